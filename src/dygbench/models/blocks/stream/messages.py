"""The parts of a node's last message (Eq. 28) that depend on no weight."""

from typing import NamedTuple

from torch import Tensor

from dygbench.loaders.event_history import Past, Queries


class MemoryMessages(NamedTuple):
    """The latest event of each of `nodes`."""

    nodes: Tensor  # (node,) ascending
    neighbors: Tensor  # (node,) the event's other endpoint
    features: Tensor  # (node, feature)
    gaps: Tensor  # (node,) scaled time since the node's previous event


def get_latest_messages(past: Past) -> MemoryMessages:
    """The messages of the nodes in the batch `past.latest`."""
    return past.kept("latest messages", lambda: _build_messages(past, past.latest_nodes))


def get_query_messages(past: Past, queries: Queries) -> MemoryMessages:
    """The messages of those of `queries.distinct.nodes` that have had an event."""
    return queries.shared(
        "messages", lambda: _build_messages(past, queries.distinct.nodes[queries.num_isolated :])
    )


def _build_messages(past: Past, nodes: Tensor) -> MemoryMessages:
    neighbors, events, _ = past.neighbors(nodes, 2)
    times, previous_times = past.times(events).T
    gaps = past.gap(times, previous_times)
    return MemoryMessages(nodes, neighbors[:, 0].contiguous(), past.features(events[:, 0]), gaps)
