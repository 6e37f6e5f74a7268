"""Sparse products with indexed rows of a table, which avoid gathering those rows."""

import warnings
from collections.abc import Callable, Hashable
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from dygbench.data.containers import Array, counts_to_ptr
from dygbench.data.sampling import is_run_start

type _IndexBuilder[Result] = Callable[[NeighborIndex, int, int, int], Result]


def _cache_by_shape[Result](build: _IndexBuilder[Result]) -> _IndexBuilder[Result]:
    """Cache on the instance, so that trial stacks of equal size share a batch's indices."""

    def get_cached(self: NeighborIndex, *shape: int) -> Result:
        key = (build, shape)
        if key not in self._cache:
            self._cache[key] = build(self, *shape)
        return self._cache[key]

    return get_cached


class NeighborIndex:
    """The sparsity pattern of nodes that each read some rows of a table, on the CPU.

    A table is (trial or 1, row, column), and weights are (trial, head, neighbor, node). Vectors are
    (trial, node, head, column): a node's heads are adjacent, so they reuse its rows in the cache.

    Args:
        index: (node, neighbor) row indices.
        valid_mask: (node, neighbor), false in padding.
        num_rows: The number of rows of the table.
    """

    def __init__(self, index: Array, valid_mask: Array, num_rows: int) -> None:
        self._index, self._valid_mask, self._num_rows = index.astype(np.int32), valid_mask, num_rows
        self._cache: dict[Hashable, Any] = {}

    def sddmm(self, vectors: Tensor, table: Tensor) -> Tensor:
        """The dot product of each vector with each of its node's rows, shaped like weights."""
        num_trials, _, num_heads, num_columns = vectors.shape
        ptr, columns, entries = self._build_csr_pattern(num_trials, num_heads, len(table))
        rows = table.reshape(-1, num_columns)
        values, shape = table.new_zeros(len(columns)), (len(ptr) - 1, len(rows))
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # "CSR is in beta"
            pattern = torch.sparse_csr_tensor(ptr, columns, values, shape, check_invariants=False)
        products = torch.sparse.sampled_addmm(pattern, vectors.view(-1, num_columns), rows.T)
        weights = products.values().index_select(0, entries)
        return weights.view(num_trials, num_heads, -1, len(self._index))

    def spmm(self, weights: Tensor, table: Tensor) -> Tensor:
        """The weighted sum of each node's rows, shaped like vectors."""
        num_trials, num_heads = weights.shape[:2]
        index, offsets = self._build_node_bags(num_trials, num_heads, len(table))
        sums = _sum_bags(table, index, offsets, weights.permute(0, 3, 1, 2).flatten())
        return sums.view(num_trials, len(self._index), num_heads, -1)

    def spmm_transposed(self, weights: Tensor, vectors: Tensor) -> Tensor:
        """The transpose of `spmm` over the valid neighbors: (trial, row, column)."""
        num_trials, num_heads = weights.shape[:2]
        weight_index, index, offsets = self._build_row_bags(num_trials, num_heads, num_trials)
        sums = _sum_bags(vectors, index, offsets, weights.flatten().index_select(0, weight_index))
        return sums.view(num_trials, self._num_rows, -1)

    def _repeat_by_head(self, num_heads: int) -> Array:
        """(node, head, neighbor) row indices."""
        return self._index[:, None].repeat(num_heads, axis=1)

    @_cache_by_shape
    def _build_node_bags(
        self, num_trials: int, num_heads: int, num_tables: int
    ) -> tuple[Tensor, Tensor]:
        """The indices and offsets of one bag of rows per (trial, node, head)."""
        index = self._repeat_by_head(num_heads)
        offsets = np.arange(0, index.size, index.shape[2])
        return (
            _tile_index(index, self._num_rows if num_tables > 1 else 0, num_trials),
            _tile_index(offsets, index.size, num_trials),
        )

    @_cache_by_shape
    def _build_csr_pattern(
        self, num_trials: int, num_heads: int, num_tables: int
    ) -> tuple[Tensor, Tensor, Tensor]:
        """The distinct (vector, row) pairs in CSR format, and each weight's entry among them."""
        counts, ranks = self._distinct_rows
        ptr = counts_to_ptr(counts.repeat(num_heads))
        num_entries = int(ptr[-1])
        entries = ranks + ptr[:-1].reshape(-1, num_heads).T[:, None]
        columns = np.empty(num_entries, np.int32)
        columns[entries] = self._index.T
        starts = _tile_index(ptr[:-1], num_entries, num_trials)
        return (
            torch.cat([starts, starts.new_full((1,), num_trials * num_entries)]),
            _tile_index(columns, self._num_rows if num_tables > 1 else 0, num_trials),
            _tile_index(entries, num_entries, num_trials),
        )

    @cached_property
    def _distinct_rows(self) -> tuple[Array, Array]:
        """Each node's number of distinct rows, and (neighbor, node) a row's rank among them."""
        num_nodes, num_neighbors = self._index.shape
        keys = (self._index + np.arange(num_nodes)[:, None] * self._num_rows).ravel()
        order = keys.argsort(kind="stable")
        ptr = counts_to_ptr(is_run_start(keys[order]))
        ranks = np.empty_like(order)
        ranks[order] = ptr[1:] - 1 - ptr[:-1:num_neighbors].repeat(num_neighbors)
        return np.diff(ptr[::num_neighbors]), ranks.reshape(-1, num_neighbors).T.copy()

    @_cache_by_shape
    def _build_row_bags(
        self, num_trials: int, num_heads: int, num_tables: int
    ) -> tuple[Tensor, Tensor, Tensor]:
        """The weight indices, vector indices and offsets of one bag per (table, row)."""
        num_nodes, num_neighbors = self._index.shape
        index = self._repeat_by_head(num_heads)
        entries = np.flatnonzero(self._valid_mask.repeat(num_heads, axis=0))
        rows = index.ravel()[entries]
        # NumPy sorts keys of at most 16 bits in linear time.
        entries = entries[rows.astype(np.min_scalar_type(self._num_rows)).argsort(kind="stable")]
        weight_index = np.arange(index.size, dtype=np.int32).reshape(-1, num_nodes).T.ravel()
        offsets = counts_to_ptr(np.bincount(rows, minlength=self._num_rows))[:-1]
        return (
            _tile_index(weight_index[entries], index.size, num_trials),
            _tile_index(entries // num_neighbors, num_nodes * num_heads, num_trials),
            _tile_index(offsets, len(entries), num_tables),
        )


def _tile_index(index: Array, step: int, num_copies: int) -> Tensor:
    """Concatenate flat copies of `index`, adding `i * step` to copy `i`."""
    offsets = np.arange(num_copies, dtype=np.int32)[:, None] * step
    return torch.from_numpy((index.astype(np.int32, copy=False).ravel() + offsets).ravel())


def _sum_bags(table: Tensor, index: Tensor, offsets: Tensor, weights: Tensor) -> Tensor:
    rows = table.detach().flatten(0, -2)
    return torch.embedding_bag(rows, index, offsets, False, 0, False, weights)[0]
