"""Gradient accumulation: the loss of a batch whose activations do not fit in memory at once."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import torch
from torch import Tensor

from dygbench.utils.tensor_trees import map_tensors


def accumulate_loss[Chunk](
    compute_loss: Callable[[Chunk, Any], Tensor],
    chunks: Iterable[Chunk],
    parameters: Iterable[Tensor],
    state: object,
) -> Tensor:
    """(trial,) the sum of `compute_loss(chunk, state)` over `chunks`.

    Each chunk is differentiated and freed before the next is computed. The result therefore
    supports only the gradient of its sum over the trials, which is what the optimizer takes.
    """
    if not torch.is_grad_enabled():
        return torch.stack([compute_loss(chunk, state) for chunk in chunks]).sum(dim=0)
    inputs = [parameter for parameter in parameters if parameter.requires_grad]
    leaves = inputs.copy()

    def make_leaf(tensor: Tensor) -> Tensor:
        """The graph that produced the state is then traversed once, and not once per chunk."""
        if tensor.grad_fn is None:
            return tensor
        inputs.append(tensor)
        leaves.append(tensor.detach().requires_grad_())
        return leaves[-1]

    leaf_state = map_tensors(make_leaf, state)
    totals = [torch.zeros_like(leaf) for leaf in leaves]

    def differentiate_chunk(chunk: Chunk) -> Tensor:
        losses = compute_loss(chunk, leaf_state)
        # A model may hold a part of the graph outside its state, which the next chunk needs.
        gradients = torch.autograd.grad(losses.sum(), leaves, retain_graph=True, allow_unused=True)
        for total, gradient in zip(totals, gradients, strict=True):
            if gradient is not None:
                total += gradient
        return losses.detach()

    losses = torch.stack([differentiate_chunk(chunk) for chunk in chunks]).sum(dim=0)
    return torch.as_tensor(_PrecomputedGradient.apply(losses, totals, *inputs))


class _PrecomputedGradient(torch.autograd.Function):
    """Returns `losses`, with `gradients` as the gradients of their sum with respect to `inputs`."""

    @staticmethod
    def forward(ctx: Any, losses: Tensor, gradients: Sequence[Tensor], *inputs: Tensor) -> Tensor:
        ctx.gradients = gradients
        return losses.clone()

    @staticmethod
    def backward(ctx: Any, grad_losses: Tensor) -> tuple[Tensor | None, ...]:
        return None, None, *(gradient * grad_losses.mean() for gradient in ctx.gradients)
