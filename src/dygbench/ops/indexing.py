"""Reading and writing rows reproducibly, without the slow kernels of torch's deterministic mode."""

import torch
from torch import Tensor


def gather_with_embedding(table: Tensor, index: Tensor, axis: int) -> Tensor:
    """`table[index]`, or `table[:, index]` if `axis` is 1.

    The backward pass of `embedding` is deterministic on CUDA, and unlike that of `index_select`
    it sums the gradients of a repeated index in parallel.
    """
    rows = table.movedim(axis, 0)
    gathered = torch.nn.functional.embedding(index, rows.reshape(len(rows), -1))
    gathered = gathered.view(index.shape + rows.shape[1:])
    return gathered.movedim(index.dim(), 0) if axis else gathered


def write_sorted_rows(table: Tensor, index: Tensor, values: Tensor) -> None:
    """`table[:, index] = values`, for an ascending `index`. Of equal indices, the first counts."""
    values = values.index_select(1, torch.searchsorted(index, index))
    # Equal indices now write equal values, so their order is irrelevant and they need no sort.
    mode = torch.get_deterministic_debug_mode()
    torch.set_deterministic_debug_mode(0)
    try:
        table[:, index] = values
    finally:
        torch.set_deterministic_debug_mode(mode)
