"""The nodes and events that each attention layer needs for a batch. No weight affects them."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from torch import Tensor

from dygbench.data.containers import Array
from dygbench.data.sampling import sort_unique
from dygbench.loaders.event_history import DistinctNodes, Past, Queries, to_numpy
from dygbench.ops.attention_index import AttentionIndex


@dataclass(frozen=True)
class MessageBlock:
    """One layer's edges. Its output nodes are the first `num_outputs` of its input nodes.

    The first `num_isolated` output nodes have no event. The tensors describe the others, which
    are called connected. In padding, a node's newest neighbor is repeated.

    A static block counts all nodes as connected, and has no `event_index`.
    """

    neighbor_index: Tensor  # (connected node, neighbor) into the input nodes
    event_index: Tensor | None  # (connected node, neighbor) into `SampledSubgraph.features`
    valid_mask: Tensor  # (connected node, neighbor), false in padding
    num_isolated: int
    num_inputs: int
    num_events: int

    @property
    def num_connected(self) -> int:
        return len(self.valid_mask)

    @property
    def num_outputs(self) -> int:
        return self.num_isolated + self.num_connected

    def select_features(self, features: Tensor) -> Tensor:
        """The edges' rows of `SampledSubgraph.features`: (connected node, neighbor, feature)."""
        index = self.event_index
        return features[: self.num_connected] if index is None else features[index]

    @cached_property
    def kernel_index(self) -> AttentionIndex:
        """The same edges in the format of the fused kernel."""
        assert self.event_index is not None
        return AttentionIndex(
            to_numpy(self.neighbor_index),
            to_numpy(self.event_index),
            to_numpy(self.valid_mask),
            self.num_isolated,
            self.num_inputs,
            self.num_events,
        )


@dataclass(frozen=True)
class SampledSubgraph:
    """The multi-hop neighborhood of a batch's queries."""

    asked: DistinctNodes  # the queries' nodes, in the order of the last layer's output
    nodes: Tensor  # `asked.nodes`, then the nodes at distance 1, and so on
    features: Tensor  # (event, feature) of the sampled events; if static, per edge like `ages`
    ages: Tensor  # (connected node, neighbor): scaled gap from the event to the batch's start
    blocks: list[MessageBlock]  # one per layer, the first and largest first


class _NeighborTable(NamedTuple):
    nodes: Array  # (node,)
    neighbors: Array  # (node, neighbor)
    events: Array  # (node, neighbor)
    valid_mask: Array  # (node, neighbor)
    degree_class: Array  # (node,) 0 for one event, 1 for several with one neighbor, else 2


def sample_subgraph(
    past: Past, queries: Queries, num_layers: int, num_neighbors: int
) -> SampledSubgraph:
    """Expand the queries' nodes `num_layers` times by each node's `num_neighbors` latest events."""
    query_nodes, query_index = map(to_numpy, queries.distinct)
    isolated, connected = np.split(query_nodes, [queries.num_isolated])
    node_buffer = np.empty(len(past.node_features), np.int64)  # entries are written before use
    visited, frontier = connected[:0], sort_unique(connected)
    frontiers: list[_NeighborTable] = []
    for _ in range(num_layers):
        frontiers.append(_sample_neighbors(past, frontier, num_neighbors))
        visited, reached = np.concatenate([visited, frontier]), frontiers[-1].neighbors.ravel()
        node_buffer[reached] = -1
        node_buffer[visited] = 0
        frontier = sort_unique(reached[node_buffer[reached] < 0])
    table = _merge_frontiers(frontiers, node_buffer)
    nodes = np.concatenate([isolated, table.nodes, frontier])
    local_index = node_buffer
    local_index[nodes] = np.arange(len(nodes))
    events, event_index = map(past.to_tensor, np.unique(table.events, return_inverse=True))

    edges = (local_index[table.neighbors], table.valid_mask)
    neighbor_index, valid_mask = map(past.to_tensor, edges)
    blocks: list[MessageBlock] = []
    for count in np.cumsum([len(hop.nodes) for hop in frontiers])[::-1].tolist():
        blocks.append(
            MessageBlock(
                neighbor_index[:count],
                event_index[:count],
                valid_mask[:count],
                num_isolated=len(isolated),
                num_inputs=blocks[-1].num_outputs if blocks else len(nodes),
                num_events=len(events),
            )
        )
    asked = nodes[: len(query_nodes)], local_index[query_nodes[query_index]]
    return SampledSubgraph(
        asked=DistinctNodes(*map(past.to_tensor, asked)),
        nodes=past.to_tensor(nodes),
        features=past.features(events),
        ages=past.gap(past.now, past.times(events))[event_index],
        blocks=blocks,
    )


def _sample_neighbors(past: Past, nodes: Array, num_neighbors: int) -> _NeighborTable:
    sampled = past.neighbors(past.to_tensor(nodes), num_neighbors)
    neighbors, events, valid_mask = map(to_numpy, sampled)
    neighbors = np.where(valid_mask, neighbors, neighbors[:, :1])
    degree_class = valid_mask[:, 1:2].sum(1) + (neighbors != neighbors[:, :1]).any(1)
    return _NeighborTable(nodes, neighbors, events, valid_mask, degree_class)


def _merge_frontiers(frontiers: list[_NeighborTable], node_buffer: Array) -> _NeighborTable:
    """Concatenate the frontiers, each sorted by degree class.

    The class ascends in the first frontier and descends in the others. If the distinct neighbors
    are few, it instead descends among the nodes that are neighbors, which end each frontier. The
    order assigns the dropout draws, so changing it needs a new numerics version.
    """
    table = _NeighborTable(*map(np.concatenate, zip(*frontiers, strict=True)))
    distance = np.repeat(np.arange(len(frontiers)), [len(hop.nodes) for hop in frontiers])
    is_descending = distance > 0
    weighted_count = len(table.nodes) + int(np.count_nonzero(table.degree_class > 1))
    if 2 * len(sort_unique(table.neighbors.ravel())) < 1.2 * weighted_count:
        node_buffer[table.nodes] = 0
        node_buffer[table.neighbors] = 1
        is_descending = node_buffer[table.nodes] > 0
    signed_class = np.where(is_descending, -table.degree_class, table.degree_class)
    order = np.lexsort((signed_class, is_descending, distance))
    return _NeighborTable(*(column[order] for column in table))
