"""Random walks that lead back in time, and the position counts that anonymize their nodes."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from dygbench.loaders.event_history import Past, TemporalNeighbors


class SampledWalks(NamedTuple):
    """(start, walk, position). Position 0 is the start; after a dead end, -1 pads both."""

    nodes: Tensor
    events: Tensor  # the event that leads to each position


def draw_quantiles(num_hops: int, num_walks: int, device: torch.device) -> Tensor:
    """(hop, walk), stratified: a hop has one draw from each of `num_walks` intervals of (0, 1)."""
    strata = torch.rand(num_hops, num_walks, device=device).argsort()
    return (strata + torch.rand(strata.shape, device=device)) / num_walks


def sample_walks(
    past: Past,
    starts: Tensor,
    quantiles: Tensor,
    num_neighbors: int,
    compute_weights: Callable[[TemporalNeighbors], Tensor],
    before: Tensor | None = None,
) -> SampledWalks:
    """Walks from each of the nodes `starts` (start,), which all share the `quantiles`.

    A step picks among a node's latest `num_neighbors` events before the previous step's, with
    probabilities proportional to `compute_weights` of them. `before` (start,) limits the first.
    """
    nodes = starts[:, None]  # before the first step, all walks are identical
    before = None if before is None else before[:, None]
    steps = [SampledWalks(nodes, torch.full_like(nodes, -1))]
    for quantile in quantiles:
        neighbors = past.neighbors(nodes, num_neighbors, before)
        cumulative = (compute_weights(neighbors) * neighbors.real).cumsum(dim=-1)
        thresholds = (quantile * cumulative[..., -1]).view(*nodes.shape, -1)
        choice = torch.searchsorted(cumulative, thresholds).clamp(max=num_neighbors - 1)
        nodes, before = (column.gather(-1, choice).flatten(1) for column in neighbors[:2])
        steps.append(SampledWalks(nodes.where(before >= 0, -1), before))
    fields = zip(*steps, strict=True)
    return SampledWalks(*(torch.stack(torch.broadcast_tensors(*field), dim=-1) for field in fields))


def compute_recency_weights(past: Past, neighbors: TemporalNeighbors, rate: float) -> Tensor:
    """exp(-`rate` x age), relative to the newest event's, in single precision."""
    times = past.times(neighbors.events)
    return (-rate * past.elapsed(times[..., :1], times)).float().exp_()


def count_positions(nodes: Tensor, walks: Tensor, dtype: torch.dtype) -> Tensor:
    """g(w, S): how often each w of `nodes` occurs at each position of the `walks` S.

    Both are (..., walk, position), and the result is (..., walk, position, position in S).
    """
    node_ids = nodes.flatten(-2).int()[..., None, None]
    is_match = node_ids == walks.mT.int().contiguous()[..., None, :, :]
    return is_match.to(dtype).sum(dim=-1).view(*nodes.shape, -1)
