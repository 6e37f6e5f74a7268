"""Indexing whose backward pass is several times faster than that of `[]`."""

from torch import Tensor

from dygbench.ops.dispatch import has_fused_kernel
from dygbench.ops.indexing import gather_with_embedding, write_sorted_rows


def gather_rows(table: Tensor, index: Tensor, axis: int = 0) -> Tensor:
    """`table[index]`, or `table[:, index]` if `axis` is 1."""
    if not has_fused_kernel(table) and table.is_floating_point() and table.numel():
        return gather_with_embedding(table, index, axis)
    return select_rows(table, index, axis)


def select_rows(table: Tensor, index: Tensor, axis: int = 0) -> Tensor:
    """`gather_rows` for a `table` that needs no gradient. It never copies the whole table."""
    if index.dim() == 1:
        return table.index_select(axis, index)
    return table.index_select(axis, index.flatten()).unflatten(axis, index.shape)


def write_rows(table: Tensor, nodes: Tensor, values: Tensor) -> None:
    """`table[:, nodes] = values`, for `Past.latest_nodes`, whose duplicates are padding."""
    if has_fused_kernel(table):
        table.index_copy_(1, nodes, values)
    else:
        write_sorted_rows(table, nodes, values)
