"""The links before a cut, which a model's `refit` receives."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from dygbench.data.containers import Array, ptr_to_group_index
from dygbench.data.prepared import PreparedData


@dataclass(frozen=True)
class LinkHistory:
    """Links in time order, an undirected one once. A batch is a run of events or a snapshot.

    Nodes are numbered by their first link. A node therefore keeps its number at every later cut,
    and nothing here depends on the nodes that occur only later.

    Attributes:
        num_nodes: The number of nodes that have a link.
        source: (link,) int64.
        target: (link,) int64.
        weight: (link,) float32; 1 for events.
        times: (link,) float64: the time since the first event, in the unit of `Past.elapsed`, or
            the snapshot's index.
        offsets: (batch + 1,) the index of each batch's first link.
        directed: Whether (u, v) and (v, u) are different links.
    """

    num_nodes: int
    source: Array
    target: Array
    weight: Array
    times: Array
    offsets: Array
    directed: bool

    @property
    def num_batches(self) -> int:
        return len(self.offsets) - 1

    def build_adjacency(
        self, start: int = 0, stop: int | None = None, symmetric: bool = False
    ) -> csr_array:
        """(node, node) float32: 1 where the batches from `start` to `stop` - 1 have a link.

        It is symmetric if the links are undirected, or if `symmetric` is set.
        """
        span = slice(self.offsets[start], None if stop is None else self.offsets[stop])
        source, target = self.source[span], self.target[span]
        if symmetric or not self.directed:
            source, target = np.concatenate([source, target]), np.concatenate([target, source])
        shape = (self.num_nodes, self.num_nodes)
        return csr_array((np.ones(len(source), bool), (source, target)), shape).astype(np.float32)


class HistoryReader:
    """Builds the `LinkHistory` of any prefix of a data set's batches.

    Attributes:
        node_ranks: (node,) each node's number in a history. Nodes without a link come last.
    """

    def __init__(self, data: PreparedData) -> None:
        self._directed = data.links.directed
        read_links = _read_events if data.metadata.kind_spec.is_stream else _read_snapshots
        source, target, self._weight, self._times, self._offsets = read_links(data)
        self._source, self._target = source, target
        first_slots = np.full(data.metadata.nodes, 2 * len(source))
        endpoints = np.column_stack([source, target]).ravel()
        np.minimum.at(first_slots, endpoints, np.arange(len(endpoints)))
        order = first_slots.argsort(kind="stable")
        self.node_ranks = order.argsort()
        self._first_links = first_slots[order] // 2

    def count_nodes(self, num_batches: int) -> int:
        """The number of nodes that have a link in the first `num_batches` batches."""
        return int(self._first_links.searchsorted(self._offsets[num_batches]))

    def read_history(self, num_batches: int) -> LinkHistory:
        """The first `num_batches` batches. The arrays are copies, which a model may modify."""
        span = slice(self._offsets[num_batches])
        return LinkHistory(
            num_nodes=self.count_nodes(num_batches),
            source=self.node_ranks[self._source[span]],
            target=self.node_ranks[self._target[span]],
            weight=self._weight[span].copy(),
            times=self._times[span].copy(),
            offsets=self._offsets[: num_batches + 1].astype(np.int64),
            directed=self._directed,
        )


def _read_events(data: PreparedData) -> tuple[Array, ...]:
    links, events = data.links, data.events
    times = (events.times - events.times[0]).astype(np.float64) / events.time_unit
    columns = links.source, links.target, np.ones(len(times), np.float32), times
    if links.is_withheld is None:
        return *columns, links.offsets
    kept = np.flatnonzero(~links.is_withheld)
    return *(column[kept] for column in columns), kept.searchsorted(links.offsets)


def _read_snapshots(data: PreparedData) -> tuple[Array, ...]:
    graph = data.graph
    mask = (graph.source <= graph.target) | data.links.directed
    steps = ptr_to_group_index(graph.offsets)[mask]
    offsets = steps.searchsorted(np.arange(len(graph.offsets)))
    times = steps.astype(np.float64)
    return graph.source[mask], graph.target[mask], graph.weight[mask], times, offsets
