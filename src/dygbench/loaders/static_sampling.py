"""The multi-hop neighborhood of a batch in static shapes, and the capacities that it needs."""

import torch
from torch import Tensor

from dygbench.loaders.neighbor_sampling import MessageBlock, SampledSubgraph
from dygbench.loaders.static_history import (
    DeviceEventTables,
    StaticPast,
    StaticQueries,
    find_new_nodes,
)

_MAX_SORTED_ELEMENTS = 1 << 24  # per call, when capacities are measured
_CAPACITY_BITS = 4  # significant bits: rounding up adds at most an eighth
_MIN_CAPACITY_STEP = 8


def sample_static_subgraph(
    past: StaticPast, queries: StaticQueries, num_layers: int, num_neighbors: int
) -> SampledSubgraph:
    """`sample_subgraph`, with the nodes at each distance padded to their capacity."""
    hops = past.device_tables.sampled_hops
    hops[num_neighbors] = max(num_layers, hops.get(num_neighbors, 0))
    nodes = frontier = queries.distinct.nodes
    columns, output_counts = [], []
    for distance in range(1, num_layers + 1):
        output_counts.append(len(nodes))
        neighbors, events, valid_mask = past.neighbors(frontier, num_neighbors)
        frontier, index = queries.append_distinct_nodes(
            nodes, neighbors.flatten(), num_neighbors, distance
        )
        columns.append((index.view(events.shape), events, valid_mask))
        nodes = torch.cat([nodes, frontier])
    neighbor_index, events, valid_mask = map(torch.cat, zip(*columns, strict=True))
    input_counts = [*output_counts[1:], len(nodes)]
    blocks = [
        MessageBlock(neighbor_index[:count], None, valid_mask[:count], 0, num_inputs, 0)
        for count, num_inputs in zip(output_counts, input_counts, strict=True)
    ]
    ages = past.gap(past.now, past.times(events))
    return SampledSubgraph(queries.distinct, nodes, past.features(events), ages, blocks[::-1])


def measure_capacities(
    tables: DeviceEventTables, endpoints: Tensor, counts: Tensor
) -> dict[int, tuple[int, ...]]:
    """The `capacities` of `StaticQueries` that suffice for several batches.

    Args:
        tables: Gives the numbers of hops and neighbors.
        endpoints: (batch, endpoint) the sources and candidates.
        counts: (batch,) the number of events before each batch.
    """
    num_nodes = len(tables.host.node_features)
    capacities = {}
    for num_neighbors, num_hops in ({0: 0} | tables.sampled_hops).items():
        frontier_size = min(endpoints.shape[1] * num_neighbors ** max(num_hops - 1, 0), num_nodes)
        num_sorted = max(frontier_size * (num_neighbors + 1), endpoints.shape[1])
        chunk_size = max(1, _MAX_SORTED_ELEMENTS // num_sorted)
        sizes = [
            _count_nodes_by_distance(tables, *chunk, num_neighbors, num_hops)
            for chunk in zip(endpoints.split(chunk_size), counts.split(chunk_size), strict=True)
        ]
        capacities[num_neighbors] = tuple(
            _round_capacity(max(chunk_sizes)) for chunk_sizes in zip(*sizes, strict=True)
        )
    return capacities


def _count_nodes_by_distance(
    tables: DeviceEventTables, candidates: Tensor, counts: Tensor, num_neighbors: int, num_hops: int
) -> list[int]:
    visited, sizes = candidates[:, :0], []
    for distance in range(num_hops + 1):
        frontier, _, num_new = find_new_nodes(visited, candidates, candidates.shape[1])
        sizes.append(max(int(num_new.max()), 1))
        frontier = frontier[:, : sizes[-1]]
        if distance < num_hops:
            visited = torch.cat([visited, frontier], dim=1)
            neighbors = tables.find_neighbors(frontier, num_neighbors, counts[:, None])
            candidates = neighbors.nodes.flatten(1)
    return sizes


def _round_capacity(size: int) -> int:
    """Round up, so that other epochs' negatives usually give the same capacity."""
    step = max(1 << max(size.bit_length() - _CAPACITY_BITS, 0), _MIN_CAPACITY_STEP)
    return -(-size // step) * step
