"""The fused CPU kernel of DyRep's `pool_neighbors`."""

from typing import Any

import torch
from torch import Tensor

from dygbench.ops.dense import tanh_


def apply_fused_pooling(queries: Tensor, neighbor_memory: Tensor, valid_mask: Tensor) -> Tensor:
    """`pool_neighbors`, with a gradient for `queries` only."""
    return _FusedPooling.apply(queries, neighbor_memory, valid_mask.to(queries))


class _FusedPooling(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, queries: Tensor, neighbor_memory: Tensor, valid_mask: Tensor) -> Tensor:
        ctx.scale = queries.shape[2] ** -0.5
        weighted = neighbor_memory * queries.unsqueeze(1)
        # Padding repeats the first neighbor, so it may enter the maximum but not the normalization.
        weights = weighted.sum(3).mul_(ctx.scale).softmax(1)
        valid_weights = weights * valid_mask
        total = valid_weights.sum(1, keepdim=True)
        maximum = torch.mul(neighbor_memory, weights.div_(total).unsqueeze(3), out=weighted).amax(1)
        pooled = tanh_(maximum.clone())
        ctx.save_for_backward(neighbor_memory, weighted, maximum, valid_weights.div_(total), pooled)
        return pooled

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        neighbor_memory, weighted, maximum, weights, pooled = ctx.saved_tensors
        is_maximum = torch.eq(weighted, maximum.unsqueeze(1), out=torch.empty_like(weighted))
        # The gradient of the log weight of each column's argmax, split equally among ties.
        grad_log_weight = torch.ops.aten.tanh_backward.default(grad, pooled)
        grad_log_weight.mul_(maximum).div_(is_maximum.sum(1))
        grad_scores = is_maximum.mul_(grad_log_weight.unsqueeze(1)).sum(3)
        grad_scores.addcmul_(weights, grad_scores.sum(1, keepdim=True), value=-1).mul_(ctx.scale)
        terms = torch.mul(neighbor_memory, grad_scores.unsqueeze(3), out=is_maximum)
        return terms.sum(1), None, None
