"""Row padding for oneDNN, applied once around a whole network."""

from collections.abc import Callable

from torch import Tensor

from dygbench.ops.dense import pad_rows
from dygbench.ops.dispatch import has_fused_kernel


def apply_rowwise(function: Callable[..., Tensor], *inputs: Tensor) -> Tensor:
    """`function(*inputs)`, for a function that maps each index of the first axis independently.

    The fused path appends zero rows, so that each `DenseLinear` in `function` gets the row counts
    that oneDNN needs, and drops them from the result. Their dropout draws follow all others.
    """
    if not has_fused_kernel(inputs[0]):
        return function(*inputs)
    output = function(*(pad_rows(x, -x.dim()) for x in inputs))
    return output if len(output) == len(inputs[0]) else output[: len(inputs[0])]
