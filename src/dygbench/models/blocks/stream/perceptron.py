"""Dense layers of the event models that are plain modules."""

import torch
from torch import Tensor, nn

from dygbench.ops.dense import DenseLinear, apply_affine
from dygbench.ops.dispatch import has_fused_kernel


def build_mlp(input_width: int, hidden_width: int, output_width: int) -> nn.Sequential:
    """Linear, ReLU, Linear."""
    return nn.Sequential(
        DenseLinear(input_width, hidden_width), nn.ReLU(), DenseLinear(hidden_width, output_width)
    )


def apply_layer(
    inputs: list[Tensor], weight: Tensor, bias: Tensor | None = None, apply_tanh: bool = False
) -> Tensor:
    """W [inputs] + b, or its tanh. Each input is (row, any width), for any number of rows."""
    if has_fused_kernel(weight):
        return apply_affine(inputs, weight, bias, apply_tanh)
    output = nn.functional.linear(torch.cat(inputs, dim=1), weight, bias)
    return output.tanh() if apply_tanh else output


class ConcatLinear(nn.Linear):
    """`apply_layer` as a module: its arguments are concatenated."""

    def __init__(
        self, input_width: int, output_width: int, bias: bool = True, apply_tanh: bool = False
    ) -> None:
        super().__init__(input_width, output_width, bias)
        self.apply_tanh = apply_tanh

    def forward(self, *inputs: Tensor) -> Tensor:
        return apply_layer(list(inputs), self.weight, self.bias, self.apply_tanh)
