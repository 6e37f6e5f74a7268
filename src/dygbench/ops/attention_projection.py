"""A column block of attention's keys or values: W z, for some columns z of each neighbor's input.

Attention needs v . (W z) and sum(a W z): one in the forward pass, the other in the backward pass.
As v . (W z) = (W'v) . z and sum(a W z) = W sum(a z), W can be applied per attending node.

Vectors v are (trial, node, head x width), and weights a are (trial, head, neighbor, connected
node). Nothing here runs under autograd.
"""

from abc import ABC, abstractmethod
from typing import NamedTuple

import torch
from torch import Tensor

from dygbench.ops.dense import TensorAccumulator
from dygbench.ops.neighbor_index import NeighborIndex


class BilinearTerms(NamedTuple):
    """The factors of sum(a v . (W z)), and the intermediate results that its gradient reuses."""

    vectors: Tensor  # v
    weights: Tensor  # a
    projected_vectors: Tensor  # W'v, from `add_dot_products`
    weighted_sums: Tensor  # sum(a z), from `add_weighted_sums`


class BlockProjection(ABC):
    """W is `matrix[..., columns]`, of (trial, head, width, column); `table` holds the inputs z.

    `rows` are the connected nodes among the vectors.
    """

    def __init__(self, matrix: Tensor, columns: slice, table: Tensor, rows: slice) -> None:
        self.matrix, self.columns = matrix[..., columns], columns
        self.table, self.rows = table, rows

    def add_dot_products(self, output: Tensor, vectors: Tensor) -> Tensor:
        """Add v . (W z) to `output`, and return W'v."""
        vectors = self._split_heads(vectors)
        projected = self._allocate_vectors(*vectors.shape[:3], self.matrix.shape[3])
        _matmul_into(projected, vectors, self.matrix, accumulate=False)
        output.add_(self._sddmm(projected))
        return projected

    def add_weighted_sums(self, output: Tensor, weights: Tensor) -> Tensor:
        """Add sum(a W z) to `output`, and return sum(a z)."""
        sums = self._spmm(weights)
        _matmul_into(self._split_heads(output), sums, self.matrix.mT, accumulate=True)
        return sums

    def backward(
        self, terms: BilinearTerms, grad_matrix: Tensor, grad_table: TensorAccumulator | None
    ) -> None:
        """Write this block's columns of `grad_matrix`, and add to `grad_table` if it is given."""
        vectors, weights, projected, sums = terms
        self._write_matrix_grad(grad_matrix[..., self.columns], self._split_heads(vectors), sums)
        if grad_table is not None:
            self._add_table_grad(grad_table, weights, projected)

    def _write_matrix_grad(self, grad_matrix: Tensor, vectors: Tensor, sums: Tensor) -> None:
        _matmul_into(grad_matrix, vectors.mT, sums, accumulate=False)

    def _split_heads(self, vectors: Tensor) -> Tensor:
        return vectors[:, self.rows].unflatten(2, self.matrix.shape[1:3]).transpose(1, 2)

    @abstractmethod
    def _allocate_vectors(self, *shape: int) -> Tensor:
        """An empty (trial, head, node, column) tensor with the strides that `_sddmm` needs."""

    @abstractmethod
    def _sddmm(self, projected: Tensor) -> Tensor: ...

    @abstractmethod
    def _spmm(self, weights: Tensor) -> Tensor: ...

    @abstractmethod
    def _add_table_grad(
        self, grad_table: TensorAccumulator, weights: Tensor, projected: Tensor
    ) -> None: ...


class IndexedProjection(BlockProjection):
    """For wide inputs, which stay in their table (trial or 1, row, column)."""

    def __init__(
        self, matrix: Tensor, columns: slice, table: Tensor, rows: slice, index: NeighborIndex
    ) -> None:
        super().__init__(matrix, columns, table, rows)
        self.index = index

    def _allocate_vectors(self, *shape: int) -> Tensor:
        num_trials, num_heads, num_nodes, num_columns = shape
        return self.table.new_empty(num_trials, num_nodes, num_heads, num_columns).transpose(1, 2)

    def _sddmm(self, projected: Tensor) -> Tensor:
        return self.index.sddmm(projected.transpose(1, 2), self.table)

    def _spmm(self, weights: Tensor) -> Tensor:
        return self.index.spmm(weights, self.table).transpose(1, 2)

    def _add_table_grad(
        self, grad_table: TensorAccumulator, weights: Tensor, projected: Tensor
    ) -> None:
        grad_table.add_term(self.index.spmm_transposed(weights, projected.transpose(1, 2)))


class GatheredProjection(BlockProjection):
    """For narrow inputs, gathered as (trial, column, neighbor, node) to vectorize over nodes."""

    def _allocate_vectors(self, *shape: int) -> Tensor:
        num_trials, num_heads, num_nodes, num_columns = shape
        return self.table.new_empty(num_trials, num_heads, num_columns, num_nodes).mT

    def _sddmm(self, projected: Tensor) -> Tensor:
        return self._contract_table(projected.mT.unsqueeze(3), axis=2)

    def _spmm(self, weights: Tensor) -> Tensor:
        return self._contract_table(weights.unsqueeze(2), axis=3).mT

    def _add_table_grad(
        self, grad_table: TensorAccumulator, weights: Tensor, projected: Tensor
    ) -> None:
        heads = weights.unsqueeze(2).unbind(1), projected.mT.unsqueeze(3).unbind(1)
        for factors in zip(*heads, strict=True):
            grad_table.get_tensor().addcmul_(*factors)

    def _write_matrix_grad(self, grad_matrix: Tensor, vectors: Tensor, sums: Tensor) -> None:
        # MKL is faster if the result has fewer rows than columns.
        transposed = grad_matrix.new_empty(grad_matrix.mT.shape)
        _matmul_into(transposed, sums.mT, vectors, accumulate=False)
        grad_matrix.copy_(transposed.mT)

    def _contract_table(self, factor: Tensor, axis: int) -> Tensor:
        """`(table * factor).sum(axis)`, without an intermediate that exceeds the cache."""
        inputs = self.table[:, None]
        first_term, *other_terms = zip(inputs.unbind(axis), factor.unbind(axis), strict=True)
        total = torch.mul(*first_term)
        for term in other_terms:
            total.addcmul_(*term)
        return total


def _matmul_into(output: Tensor, left: Tensor, right: Tensor, accumulate: bool) -> None:
    # `baddbmm` takes one batch axis, so loop over the shorter of the trial and head axes.
    axis = int(len(output) > output.shape[1])
    for result, *factors in zip(*(x.unbind(axis) for x in (output, left, right)), strict=True):
        result.baddbmm_(*factors, beta=int(accumulate))
