"""The product of a constant sparse matrix and a dense one."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from scipy.sparse import csr_array
from torch import Tensor


class CsrMatrix(NamedTuple):
    """Compressed sparse rows. Its product with a (column, width) tensor is outside autograd."""

    row_ptr: Tensor
    column_index: Tensor
    values: Tensor | None  # None if all are 1

    @classmethod
    def from_scipy(cls, matrix: csr_array, reference: Tensor) -> CsrMatrix:
        row_ptr, column_index = (
            torch.as_tensor(array, dtype=torch.int32, device=reference.device)
            for array in (matrix.indptr, matrix.indices)
        )
        return cls(row_ptr, column_index, reference.new_tensor(matrix.data))

    def __matmul__(self, x: Tensor) -> Tensor:
        # Faster than torch.sparse.mm: embedding_bag has a vectorized kernel for each width.
        return torch.embedding_bag(
            x, self.column_index, self.row_ptr, False, 0, False, self.values, True
        )[0]


@dataclass(frozen=True)
class SparseOperand:
    """A matrix, and its transpose for the backward pass."""

    matrix: CsrMatrix
    transposed: CsrMatrix

    @classmethod
    def from_scipy(cls, matrix: csr_array, reference: Tensor) -> SparseOperand:
        """Convert `matrix` to the dtype and device of `reference`."""
        return cls(*(CsrMatrix.from_scipy(m, reference) for m in (matrix, matrix.T.tocsr())))


def sparse_matmul(operand: SparseOperand, x: Tensor) -> Tensor:
    """M X under autograd, from `x` (column, width) to (row, width)."""
    return torch.as_tensor(_SparseMatmul.apply(operand, x))


class _SparseMatmul(torch.autograd.Function):
    """The backward pass multiplies by the transpose, so it needs no atomic additions on a GPU."""

    @staticmethod
    def forward(operand: SparseOperand, x: Tensor) -> Tensor:
        return operand.matrix @ x.detach().contiguous()

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[SparseOperand, Tensor], output: Tensor) -> None:
        ctx.operand = inputs[0]

    @staticmethod
    def backward(ctx: Any, grad_output: Tensor) -> tuple[None, Tensor]:
        return None, ctx.operand.transposed @ grad_output.contiguous()

    @staticmethod
    def vmap(
        info: Any, in_dims: tuple[None, int], operand: SparseOperand, x: Tensor
    ) -> tuple[Tensor, int]:
        """The trials become further columns."""
        x = x.movedim(in_dims[1], 1)
        return sparse_matmul(operand, x.flatten(1)).unflatten(1, x.shape[1:]), 1
