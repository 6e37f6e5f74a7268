"""Dense products and tanh through the fastest exact CPU kernels that torch offers.

Torch dispatches both to MKL. On AMD processors with AVX-512, oneDNN is twice as fast at large
products; without AVX-512, MKL is faster. MKL's tanh is several times slower than torch's sigmoid.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from dygbench.ops.dispatch import has_fused_kernel

_MIN_MULTIPLICATIONS = 1_500_000  # in smaller products, oneDNN's overhead dominates
_HAS_AVX512 = torch.cpu.get_capabilities().get("avx512_bw", False)
_PREFERS_ONEDNN = torch.backends.mkldnn.is_available() and _HAS_AVX512
_ROW_BLOCK = 32


def get_row_block() -> int:
    """Callers pad their rows to a multiple of this: oneDNN compiles a kernel for each shape."""
    return _ROW_BLOCK if _PREFERS_ONEDNN else 1


def pad_rows(x: Tensor, axis: int = -2) -> Tensor:
    """Append zeros along the negative `axis`, up to a multiple of `get_row_block()`.

    The caller must drop them from its result, since their number depends on the processor.
    """
    num_padding_rows = -x.shape[axis] % get_row_block()
    if not (num_padding_rows and has_fused_kernel(x)):
        return x
    return nn.functional.pad(x, (0, 0) * ~axis + (0, num_padding_rows))


def apply_dense(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`torch.nn.functional.linear`."""
    if x.dim() != 2:
        return apply_dense(x.reshape(-1, x.shape[-1]), weight, bias).view(
            *x.shape[:-1], len(weight)
        )
    if _should_use_onednn(x, weight.shape[0]):
        return apply_affine([x], weight, bias)
    return nn.functional.linear(x, weight, bias)


def apply_affine(
    parts: list[Tensor], weight: Tensor, bias: Tensor | None, apply_tanh: bool = False
) -> Tensor:
    """A linear layer on the concatenation of `parts`, under autograd.

    Args:
        parts: Each is (row, feature) or (trial, row, feature). Only those that require a gradient
            get one.
        weight: (output, feature) or (trial, output, feature).
        bias: (output,) or (trial, output).
        apply_tanh: Whether tanh follows.
    """
    if torch.is_grad_enabled():
        y = _Affine.apply(weight, bias, apply_tanh, *parts)
    else:
        y = _compute_affine(pad_rows(concatenate_columns(parts)), weight, bias, apply_tanh)
    num_rows = parts[0].shape[-2]
    return y if y.shape[-2] == num_rows else y[..., :num_rows, :]


def _compute_affine(
    x: Tensor, weight: Tensor, bias: Tensor | None = None, apply_tanh: bool = False
) -> Tensor:
    """`apply_affine` of one tensor, outside autograd."""
    if x.dim() == 2:
        use_onednn = _should_use_onednn(x, len(weight))
        y = (_apply_onednn_linear if use_onednn else nn.functional.linear)(x, weight, bias)
        return tanh_(y) if apply_tanh else y
    y, bias_row = multiply_batches(x, weight.mT), None if bias is None else bias.unsqueeze(1)
    if apply_tanh:
        return tanh_(y, bias_row)
    return y if bias_row is None else y.add_(bias_row)


def compute_weight_gradient(grad: Tensor, x: Tensor) -> Tensor:
    """`grad.mT @ x`, outside autograd."""
    if x.dim() == 3:
        # MKL is several times slower if the result has one column than if it has one row.
        return multiply_batches(grad.mT, x) if x.shape[2] > 1 else multiply_batches(x.mT, grad).mT
    narrow, wide = (grad, x) if grad.shape[1] <= x.shape[1] else (x, grad)
    # oneDNN needs a transposed copy of one operand, which costs more than a narrow product saves.
    if narrow.shape[1] < _ROW_BLOCK or not _should_use_onednn(x, grad.shape[1]):
        return grad.T @ x
    total = _apply_onednn_linear(narrow.T, wide.T)
    return total if narrow is grad else total.T


class DenseLinear(nn.Linear):
    """`torch.nn.Linear`, through oneDNN where that is faster."""

    def forward(self, x: Tensor) -> Tensor:
        return apply_dense(x, self.weight, self.bias)


def tanh_(x: Tensor, bias: Tensor | None = None) -> Tensor:
    """tanh(x + bias), in place and outside autograd."""
    if not has_fused_kernel(x):
        return (x if bias is None else x.add_(bias)).tanh_()
    # tanh(a) = 2 sigmoid(2 a) - 1
    doubled = x.add_(x) if bias is None else torch.add(bias + bias, x, alpha=2, out=x)
    return torch.add(doubled.new_full((), -1), doubled.sigmoid_(), alpha=2, out=doubled)


def _should_use_onednn(x: Tensor, out_features: int) -> bool:
    return (
        _PREFERS_ONEDNN
        and x.numel() * out_features >= _MIN_MULTIPLICATIONS
        and x.shape[0] % _ROW_BLOCK == 0
        and x.dtype is torch.float32
        and has_fused_kernel(x)
    )


def _apply_onednn_linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    if weight.stride() != (1, weight.shape[0]):
        weight = weight.contiguous()  # other strides get a slow reference kernel
    return torch.ops.mkldnn._linear_pointwise.default(x, weight, bias, "none", [], "")


def concatenate_columns(parts: Sequence[Tensor]) -> Tensor:
    return torch.cat(list(parts), dim=-1) if len(parts) > 1 else parts[0]


class _Affine(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, weight: Tensor, bias: Tensor | None, apply_tanh: bool, *parts: Tensor
    ) -> Tensor:
        x = pad_rows(concatenate_columns(parts))
        y = _compute_affine(x, weight, bias, apply_tanh)
        ctx.save_for_backward(x, weight, y if apply_tanh else None)
        ctx.widths, ctx.num_rows = [part.shape[-1] for part in parts], parts[0].shape[-2]
        return y

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        x, weight, y = ctx.saved_tensors
        needs_weight_grad, needs_bias_grad, _, *needs_part_grads = ctx.needs_input_grad
        grad = grad.contiguous() if y is None else torch.ops.aten.tanh_backward.default(grad, y)
        blocks = zip(weight.mT.split_with_sizes(ctx.widths, -2), needs_part_grads, strict=True)
        return (
            compute_weight_gradient(grad, x) if needs_weight_grad else None,
            grad.sum(-2) if needs_bias_grad else None,
            None,
            *(
                _compute_affine(grad, block)[..., : ctx.num_rows, :] if needed else None
                for block, needed in blocks
            ),
        )


def multiply_batches(left: Tensor, right: Tensor) -> Tensor:
    """`torch.bmm` outside autograd. An outer product is faster as a broadcast."""
    if left.shape[2] == 1:
        return left * right
    return torch.bmm(left, right)


class TensorAccumulator:
    """A sum (trial, row, ...), outside autograd. Its first term is not added to zeros."""

    def __init__(self, reference: Tensor, shape: Sequence[int]) -> None:
        self._reference, self._shape = reference, shape
        self._sum: Tensor | None = None

    def get_tensor(self) -> Tensor:
        if self._sum is None:
            self._sum = self._reference.new_zeros(self._shape)
        return self._sum

    def add_term(self, term: Tensor) -> None:
        """Add `term`, whose memory may be overwritten."""
        self._sum = term if self._sum is None else self._sum.add_(term)

    def add_product(self, left: Tensor, right: Tensor, rows: slice | None = None) -> None:
        """Add `left @ right` to the rows `rows`; None selects all."""
        if self._sum is None and left.shape[1] == self._shape[1]:
            self._sum = multiply_batches(left, right)
        else:
            self.get_tensor()[:, rows or slice(None)].baddbmm_(left, right)
