"""The number of time-respecting walks between any two nodes, which depends on no weight."""

from typing import NamedTuple

import torch
from torch import Tensor

from dygbench.errors import ModelError
from dygbench.loaders.event_history import Past
from dygbench.ops.dispatch import has_fused_kernel

MAX_LENGTH = 3
MAX_NODES = 10_000  # 1.2 GB in single precision
EPSILON = 1e-4


class WalkCounts(NamedTuple):
    """`table[u, k - 1, j]` counts the walks of k events, in stream order, from j to u."""

    table: Tensor  # (node, MAX_LENGTH, node)
    num_events: Tensor  # (): how many of the stream's events it includes


def require_few_nodes(model_name: str, num_nodes: int) -> None:
    if num_nodes > MAX_NODES:
        raise ModelError(
            f"{model_name} supports at most {MAX_NODES:,} nodes, but the data has {num_nodes:,}. "
            f"Its walk counts for all node pairs would take "
            f"{4 * MAX_LENGTH * num_nodes**2 / 1e9:.1f} GB. Remove the model from this data set."
        )


def create_walk_counts(num_nodes: int, reference: Tensor) -> WalkCounts:
    """The counts at the stream's start. On a CPU they take no memory until the first update."""
    table = reference.new_zeros(()).expand(num_nodes, MAX_LENGTH, num_nodes)
    if not has_fused_kernel(reference):
        table = table.contiguous()
    return WalkCounts(table, reference.new_zeros((), dtype=torch.long))


def update_walk_counts(counts: WalkCounts, past: Past) -> WalkCounts:
    """Add the walks that end with an event of `past.latest`, in place.

    On a CPU, the trials that receive the same `past` continue with one table.
    """
    if not has_fused_kernel(counts.table):
        _add_batch(counts.table, past)
        return counts

    def add_events() -> WalkCounts:
        if counts.num_events >= past.count:  # another trial has advanced the shared table
            return counts
        table = counts.table.contiguous()
        _add_each_event(table, past)
        return WalkCounts(table, counts.num_events.fill_(past.count))

    shared = past.shared("walk counts", add_events)
    if shared.num_events != past.count:
        raise ModelError(
            f"The shared walk counts include {int(shared.num_events)} events, not {past.count}. "
            "Each pass over the stream needs new `Past` objects."
        )
    return shared


def read_walk_fractions(counts: WalkCounts, starts: Tensor, ends: Tensor) -> Tensor:
    """(1 + MAX_LENGTH, *shape): the fraction of each length among the walks from start to end.

    `starts` and `ends` broadcast to `shape`. A node has one walk of length 0 to itself.
    """
    num_nodes = len(counts.table)
    index = ends * (MAX_LENGTH * num_nodes) + starts
    if counts.table.is_contiguous():
        table = counts.table.flatten()
        longer = [
            table[k * num_nodes :].index_select(0, index.flatten()) for k in range(MAX_LENGTH)
        ]
    else:
        longer = [counts.table.new_zeros(index.numel())] * MAX_LENGTH
    walks = torch.stack([(starts == ends).flatten().to(counts.table.dtype), *longer])
    return (walks / (walks.sum(dim=0) + EPSILON)).view(-1, *index.shape)


def _add_each_event(table: Tensor, past: Past) -> None:
    """The definition: an event extends each walk that ends at one endpoint to the other."""
    rows, latest = table.numpy(), past.latest
    for source, target in zip(latest.source.tolist(), latest.target.tolist(), strict=True):
        to_source, to_target = rows[source], rows[target]
        previous_source, previous_target = to_source[:-1].copy(), to_target[:-1]
        to_source[1:] += previous_target
        to_target[1:] += previous_source
        to_source[0, target] += 1
        to_target[0, source] += 1


def _add_batch(table: Tensor, past: Past) -> None:
    """The same with fixed shapes: one product per length, over both directions of each event."""
    position, source, target, _ = past.latest
    tails, heads = torch.cat([source, target]), torch.cat([target, source])
    position = position.repeat(2)
    follows = ((tails[:, None] == heads) & (position[:, None] > position)).to(table.dtype)
    all_nodes = torch.arange(len(table), device=tails.device)
    previous = table[tails]  # (direction, length, node)
    increments = [(tails[:, None] == all_nodes).to(table.dtype)]
    for length in range(1, MAX_LENGTH):
        increments.append(previous[:, length - 1] + follows @ increments[-1])
    table.index_put_((heads,), torch.stack(increments, dim=1), accumulate=True)
