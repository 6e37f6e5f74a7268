"""For models that score each pair jointly, instead of comparing two embeddings."""

from collections.abc import Callable

import torch
from torch import Tensor

from dygbench.loaders.event_history import Queries


def score_pairs(
    score_chunk: Callable[[Tensor], Tensor], queries: Queries, chunk_size: int
) -> Tensor:
    """The logits (row, k) of all (source, candidate) pairs.

    Args:
        score_chunk: Maps (pair, 2) indices into `queries.points`, source first, to logits.
            Without a history per query, those are the indices into `queries.distinct.nodes`.
        chunk_size: The maximum number of pairs per call, which bounds the memory for ranking.
    """
    index = queries.points.places
    endpoints = torch.stack(torch.broadcast_tensors(index[:, :1], index[:, 1:]), dim=-1)
    logits = [score_chunk(chunk) for chunk in endpoints.flatten(0, 1).split(chunk_size)]
    return torch.cat(logits).view(queries.candidates.shape)
