"""The input of `TemporalAttention`."""

from typing import Any

from dygbench.loaders.event_history import Past, Queries
from dygbench.loaders.neighbor_sampling import SampledSubgraph, sample_subgraph
from dygbench.loaders.static_history import StaticPast
from dygbench.loaders.static_sampling import sample_static_subgraph


def hops(past: Past, queries: Queries, layers: int, neighbors: int) -> SampledSubgraph:
    """The queries' `layers`-hop neighborhood over each node's `neighbors` latest events.

    It is sampled once per batch and shared by all trials.
    """
    sample: Any = sample_static_subgraph if isinstance(past, StaticPast) else sample_subgraph
    key = ("hops", layers, neighbors)
    return queries.shared(key, lambda: sample(past, queries, layers, neighbors))
