"""For an `update` that recomputes what `forward` computed for the latest batch."""

from copy import copy
from functools import partial
from typing import Any

from dygbench.loaders.event_history import Past, Queries
from dygbench.loaders.neighbor_sampling import SampledSubgraph
from dygbench.models.blocks.stream.hops import hops


def sample_latest_subgraph(past: Past, num_layers: int, num_neighbors: int) -> SampledSubgraph:
    """`hops` of the sources `past.latest_nodes`, as it was at the start of the latest batch."""

    def sample_rewound() -> SampledSubgraph:
        nodes, first_event = past.latest_nodes, past.latest.position[0]
        view: Any = copy(past)
        view.now = past.latest.times[0]
        view.neighbors = partial(past.neighbors, before=first_event)
        view.degrees = partial(past.degrees, before=first_event)
        queries = Queries.from_nodes(view, nodes, view.now.expand(len(nodes)))
        return hops(view, queries, num_layers, num_neighbors)

    return past.shared(("latest hops", num_layers, num_neighbors), sample_rewound)
