"""The Gram matrix of a matrix's columns."""

from typing import Any

import torch
from torch import Tensor

from dygbench.ops.dispatch import has_fused_kernel


def compute_gram(x: Tensor) -> Tensor:
    """X^T X, from `x` (row, column) to (column, column)."""
    return torch.as_tensor(_Gram.apply(x)) if has_fused_kernel(x) else x.T @ x


class _Gram(torch.autograd.Function):
    """Its backward pass takes one product, where autograd takes one for each factor."""

    @staticmethod
    def forward(ctx: Any, x: Tensor) -> Tensor:
        ctx.save_for_backward(x)
        return x.T @ x

    @staticmethod
    def backward(ctx: Any, grad_output: Tensor) -> Tensor:
        [x] = ctx.saved_tensors
        return torch.as_tensor(x @ (grad_output + grad_output.T))
