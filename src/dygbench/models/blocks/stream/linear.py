"""A linear map with a trial axis, of inputs that are concatenated."""

import torch
from torch import Tensor

from dygbench.ops.dense import apply_affine
from dygbench.ops.dispatch import has_fused_kernel


def apply_linear(
    inputs: list[Tensor], weight: Tensor, bias: Tensor, apply_tanh: bool = False
) -> Tensor:
    """W [inputs] + b, or its tanh.

    Args:
        inputs: Each (trial, node, any width).
        weight: (trial, output, total width).
        bias: (trial, output).

    Returns:
        (trial, node, output)
    """
    if has_fused_kernel(weight):
        return apply_affine(inputs, weight, bias, apply_tanh)
    output = torch.cat(inputs, dim=2) @ weight.mT + bias[:, None]
    return output.tanh() if apply_tanh else output
