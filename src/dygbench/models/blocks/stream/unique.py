"""Deduplication, so that equal inputs are computed once.

Without fused kernels, every shape is independent of the data, and so duplicates may remain.
"""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from dygbench.loaders.event_history import Queries
from dygbench.models.blocks.stream.lookup import gather_rows
from dygbench.models.blocks.stream.pairs import score_pairs
from dygbench.ops.dispatch import has_fused_kernel

_MAX_KEY = 2**62
_MAX_DENSE_RATIO = 16  # up to this many nodes per element, a mask is faster than sorting
_MIN_STATIC_CHUNK_SIZE = 1024  # a GPU gains nothing from chunks that fit a CPU's cache


def find_unique_nodes(nodes: Tensor, num_nodes: int) -> tuple[Tensor, Tensor]:
    """Ascending ids that cover `nodes`, and for each of `nodes` the index of its first match.

    There are at most `num_nodes` ids. Without fused kernels, they may repeat or include others.
    """
    if not has_fused_kernel(nodes):
        if nodes.numel() >= num_nodes:
            return torch.arange(num_nodes, device=nodes.device), nodes
        node_ids = nodes.flatten().sort().values
        return node_ids, torch.searchsorted(node_ids, nodes.contiguous())
    if num_nodes > _MAX_DENSE_RATIO * nodes.numel():
        node_ids, inverse = nodes.unique(return_inverse=True)
        return node_ids, inverse
    is_present = np.zeros(num_nodes, bool)
    is_present[nodes.numpy()] = True
    ranks = is_present.cumsum() - 1
    return torch.from_numpy(np.flatnonzero(is_present)), torch.from_numpy(ranks.take(nodes.numpy()))


def find_unique_rows(*columns: Tensor) -> tuple[Tensor, Tensor]:
    """Group the equal rows of non-negative integer `columns`, each (row,).

    Returns:
        One row of each group, in lexicographic order, and each row's group. Without fused kernels,
        each row is its own group.
    """
    if not has_fused_kernel(columns[0]):
        rows = torch.arange(len(columns[0]), device=columns[0].device)
        return rows, rows
    keys, num_keys = np.zeros(len(columns[0]), np.int64), 1
    for column in map(Tensor.numpy, columns):
        num_values = int(column.max(initial=0)) + 1
        if num_keys * num_values > _MAX_KEY:
            keys, num_keys = np.unique(keys, return_inverse=True)[1], len(keys)
        keys, num_keys = keys * num_values + column, num_keys * num_values
    unique_keys, groups = np.unique(keys, return_inverse=True)
    representatives = np.empty(len(unique_keys), np.int64)
    representatives[groups] = np.arange(len(keys))
    return torch.from_numpy(representatives), torch.from_numpy(groups)


def score_unique_pairs(
    score_chunk: Callable[[Tensor], Tensor],
    queries: Queries,
    chunk_size: int,
    compute_sort_keys: Callable[[Tensor], Tensor] | None = None,
) -> Tensor:
    """Like `score_pairs`, but a repeated pair is scored once, and chunks are sorted by candidate.

    Args:
        score_chunk: Maps (pair, 2) node ids, source first, to logits.
        compute_sort_keys: Maps the same to non-negative integers, which take priority in sorting.
    """
    nodes = queries.points.nodes
    return score_unique_points(
        lambda index: score_chunk(nodes[index]),
        queries,
        chunk_size,
        (lambda index: compute_sort_keys(nodes[index])) if compute_sort_keys else None,
    )


def score_unique_points(
    score_chunk: Callable[[Tensor], Tensor],
    queries: Queries,
    chunk_size: int,
    compute_sort_keys: Callable[[Tensor], Tensor] | None = None,
) -> Tensor:
    """`score_unique_pairs` for functions of (pair, 2) indices into `queries.points`."""

    def score_all(index: Tensor) -> Tensor:
        if not has_fused_kernel(index):
            chunks = index.split(max(chunk_size, _MIN_STATIC_CHUNK_SIZE))
            return torch.cat([score_chunk(chunk) for chunk in chunks])
        pairs = queries.points.nodes[index]
        sort_keys = [compute_sort_keys(index)] if compute_sort_keys else []
        # The source's point separates equal pairs at different times.
        rows, groups = find_unique_rows(*sort_keys, pairs[:, 1], pairs[:, 0], index[:, 0])
        logits = [score_chunk(chunk) for chunk in index[rows].split(chunk_size)]
        return gather_rows(torch.cat(logits), groups)

    return score_pairs(score_all, queries, queries.candidates.numel())
