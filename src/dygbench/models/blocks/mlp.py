"""The multilayer perceptron of the encoder and the readouts."""

from collections.abc import Iterable
from itertools import pairwise
from typing import cast

from torch import Tensor, nn

from dygbench.models.blocks.trial import StackedLinear
from dygbench.ops.dispatch import has_fused_kernel
from dygbench.ops.mlp import apply_mlp, is_large_input


class StackedMLP(nn.Module):
    """Linear layers with ReLUs between them.

    It maps (step, trial or 1, widths[0], node) to (step, trial, widths[-1], node).

    Args:
        widths: The widths of the input and of each layer's output.
        rectifies_input: Whether a ReLU also precedes the first layer.
    """

    def __init__(self, *widths: int, rectifies_input: bool = False) -> None:
        super().__init__()
        self.rectifies_input = rectifies_input
        self.layers = nn.ModuleList(StackedLinear(*pair) for pair in pairwise(widths))

    def forward(self, x: Tensor) -> Tensor:
        if len(self.layers) == 2 and has_fused_kernel(x):
            layers = cast(Iterable[StackedLinear], self.layers)
            first, second = ((layer.weight, layer.bias) for layer in layers)
            if is_large_input(x, first[0]):
                return apply_mlp(x, first, second, self.rectifies_input)
        for depth, layer in enumerate(self.layers):
            x = layer(x.relu() if depth or self.rectifies_input else x)
        return x


def get_hidden_width(dim: int) -> int:
    """At least 8: a ReLU layer of one or two units often has no active unit at initialization."""
    return max(dim, 8)
