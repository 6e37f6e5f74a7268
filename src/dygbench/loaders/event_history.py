"""The inputs of an event model: the stream's dimensions, its past, and the pairs to score."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from dygbench.data.containers import Array
from dygbench.data.events import filter_incidences
from dygbench.data.sampling import sort_unique
from dygbench.errors import ModelError
from dygbench.utils.tensor_trees import map_tensors

MAX_CACHE_BYTES = 200_000_000


@dataclass(frozen=True)
class StreamInfo:
    """What a model's constructor gets as `stream`. Durations are in the unit of `Past.elapsed`."""

    nodes: int
    node_features: int  # at least 1
    edge_features: int  # may be 0
    training_events: int
    training_duration: float
    log_gaps: bool  # whether `Past.gap` takes the logarithm
    # (node,) each node's rank by first event. It is private because it depends on later events.
    _arrival_ranks: Array = field(repr=False, compare=False)

    def draw_node_vectors(self, width: int) -> Tensor:
        """(node, width) standard normal values, seeded from torch's global generator.

        Unlike with `torch.randn`, neither a node's row nor any later draw depends on the nodes
        that first occur after it.
        """
        generator = np.random.default_rng(int(torch.randint(1 << 62, ())))
        values = generator.standard_normal((self.nodes, width), np.float32)
        return torch.from_numpy(values[self._arrival_ranks])


@dataclass
class EventTables:
    """The arrays of the whole stream, of which a `Past` exposes a prefix."""

    source: Array
    target: Array
    times: Array
    features: Array
    incidences: Array  # ascending node * events + event
    incidence_offsets: Array
    node_features: Tensor  # sets the device and the precision
    time_unit: int
    log_gaps: bool
    gap_mean: float
    gap_deviation: float
    is_skipped: Array | None = None  # (event,) the mask of those that `Past.latest` omits
    hides_skipped: bool = False  # whether no other method of `Past` returns them either
    cache: dict[Hashable, Any] = field(default_factory=dict)  # of `Past.kept`
    cache_bytes: int = 0

    def hide_skipped_events(self) -> EventTables:
        """Tables in which the skipped events read as padding. The others keep their indices."""
        if self.is_skipped is None:
            return self
        keys = filter_incidences(self.incidences, self.is_skipped)
        offsets = keys.searchsorted(np.arange(len(self.incidence_offsets)) * len(self.times))
        return replace(
            self, incidences=keys, incidence_offsets=offsets, hides_skipped=True, cache={}
        )


class EventBatch(NamedTuple):
    """The events of a batch. Each tensor is (event,)."""

    position: Tensor  # the index in the stream
    source: Tensor
    target: Tensor
    times: Tensor


class TemporalNeighbors(NamedTuple):
    """Each tensor is (*query nodes' shape, neighbor)."""

    nodes: Tensor  # the event's other endpoint; in padding, the query node
    events: Tensor  # -1 in padding
    real: Tensor  # false in padding


class BatchCache:
    """Caches values for the lifetime of one batch."""

    def __init__(self) -> None:
        self._shared: dict[Hashable, Any] = {}

    def shared[Value](self, key: Hashable, make: Callable[[], Value]) -> Value:
        """`make()`, cached under `key` for all trials, so it must depend on no weight."""
        if key not in self._shared:
            self._shared[key] = make()
        return self._shared[key]


class Past(BatchCache):
    """The events before a batch, numbered from 0 to `count` - 1. No later one can be read.

    The exception is a model that declares `query_history`, under the protocol's `history: query`.
    Its `forward` reaches the batch's own earlier events by passing `QueryPoints.before`.

    Args:
        horizon: For such a model, the number of events before the batch's last time.
        update_view: What `update` receives, if not this object.
    """

    def __init__(
        self,
        tables: EventTables,
        latest_start: int,
        count: int,
        horizon: int | None = None,
        update_view: Past | None = None,
    ) -> None:
        super().__init__()
        self.has_query_history = horizon is not None
        self._horizon = max(count, horizon or 0)
        self._update_view = update_view
        self._tables = tables
        self._latest_start = latest_start
        self.count = count
        self.is_empty = count == 0
        self.node_features = tables.node_features  # (node, feature)

    @property
    def update_view(self) -> Past:
        """The past for `update`: whole batches, and only the events that `latest` has held."""
        return self._update_view or self

    def kept[Value](self, key: Hashable, make: Callable[[], Value]) -> Value:
        """Like `shared`, for a tree of tensors, cached across epochs up to `MAX_CACHE_BYTES`."""
        tables, cache_key = self._tables, (self.count, self._horizon, key)
        if cache_key in tables.cache:
            return tables.cache[cache_key]
        value = self.shared(key, make)
        if tables.cache_bytes < MAX_CACHE_BYTES:
            tables.cache[cache_key] = map_tensors(self._count_bytes, value)
        return value

    def _count_bytes(self, tensor: Tensor) -> Tensor:
        self._tables.cache_bytes += tensor.untyped_storage().nbytes()
        return tensor

    @cached_property
    def now(self) -> Tensor:
        """The time at which the batch to be scored begins."""
        return self.to_tensor(np.array(self._tables.times[self.count]))

    @cached_property
    def latest(self) -> EventBatch:
        """The last batch of the past, which `update` processes."""
        tables, index = self._tables, self._list_latest_events()
        endpoints = (tables.source[index].astype(np.int64), tables.target[index].astype(np.int64))
        return EventBatch(*map(self.to_tensor, (index, *endpoints, tables.times[index])))

    @cached_property
    def latest_nodes(self) -> Tensor:
        """The endpoints in `latest`, ascending. Static batches pad them with duplicates."""
        tables, index = self._tables, self._list_latest_events()
        endpoints = np.concatenate([tables.source[index], tables.target[index]], dtype=np.int64)
        return self.to_tensor(sort_unique(endpoints))

    def degrees(self, nodes: Tensor, before: Tensor | int | None = None) -> Tensor:
        """How many events each node has had; with `before`, of those numbered below it."""
        first, stop = self._find_incidence_range(to_numpy(nodes), before)
        return self.to_tensor(stop - first)

    def neighbors(
        self, nodes: Tensor, choice: int | Tensor, before: Tensor | int | None = None
    ) -> TemporalNeighbors:
        """Each node's `choice` latest events, newest first; with `before`, of those below it.

        A tensor as `choice` selects events by recency rank (0 is the newest).
        """
        tables, node_ids = self._tables, to_numpy(nodes)
        first, stop = self._find_incidence_range(node_ids, before)
        ranks = np.arange(choice) if isinstance(choice, int) else to_numpy(choice)
        index = stop[..., None] - 1 - ranks
        valid_mask = (index >= first[..., None]) & (ranks >= 0)
        node_ids = node_ids[..., None].astype(np.int64)
        events = tables.incidences.take(index, mode="clip") - node_ids * len(tables.times)
        events = np.where(valid_mask, events, -1)
        neighbor_ids = tables.source[events] - node_ids + tables.target[events]
        neighbor_ids = np.where(valid_mask, neighbor_ids, node_ids)
        return TemporalNeighbors(*map(self.to_tensor, (neighbor_ids, events, valid_mask)))

    def count_before(self, times: Tensor) -> Tensor:
        """For each query time, the `before` that ends its history.

        With a history per query, that is the number of strictly earlier events; else `count`.
        """
        if not self.has_query_history:
            return torch.full_like(times, self.count, dtype=torch.int64)
        counts = self._tables.times.searchsorted(to_numpy(times))
        return self.to_tensor(np.minimum(counts, self._horizon))

    def times(self, events: Tensor) -> Tensor:
        """The events' times, in the data's dtype. Padding has the stream's first time."""
        return self.to_tensor(self._take_events(self._tables.times, events, self._tables.times[0]))

    def sources(self, events: Tensor) -> Tensor:
        """The source node of each event; -1 for padding."""
        return self.to_tensor(self._take_events(self._tables.source, events, -1)).long()

    def features(self, events: Tensor) -> Tensor:
        """(..., feature); zero for padding."""
        return self.to_tensor(self._take_events(self._tables.features, events, 0)).to(
            self.node_features
        )

    def last_times(self, nodes: Tensor, before: Tensor | int | None = None) -> Tensor:
        """The time of each node's latest event, or else the stream's first time."""
        return self.times(self.neighbors(nodes, 1, before).events[..., 0])

    def elapsed(self, later: Tensor, earlier: Tensor) -> Tensor:
        """In double precision: seconds if the data has dates, else the data's unit."""
        return (later - earlier).double() / self._tables.time_unit

    def gap(self, later: Tensor, earlier: Tensor) -> Tensor:
        """The elapsed time as an input to a network, scaled by the protocol's `time_gaps`."""
        tables, gap = self._tables, self.elapsed(later, earlier)
        if tables.log_gaps:
            gap = gap.log1p()
        return ((gap - tables.gap_mean) / tables.gap_deviation).to(self.node_features)

    def to_tensor(self, array: Array) -> Tensor:
        """`array` on the model's device."""
        return torch.from_numpy(np.asarray(array)).to(self.node_features.device)

    def build_queries(self, sources: Tensor, candidates: Tensor, times: Tensor) -> Queries:
        return Queries(self, sources, candidates, times)

    def _list_latest_events(self) -> Array:
        events, is_skipped = np.arange(self._latest_start, self.count), self._tables.is_skipped
        return events if is_skipped is None else events[~is_skipped[events]]

    def _find_incidence_range(
        self, nodes: Array, before: Tensor | int | None
    ) -> tuple[Array, Array]:
        tables = self._tables
        limit = to_numpy(before) if isinstance(before, Tensor) else before
        limit = self.count if limit is None else np.maximum(np.minimum(limit, self._horizon), 0)
        stop = tables.incidences.searchsorted(nodes.astype(np.int64) * len(tables.times) + limit)
        return tables.incidence_offsets[nodes], stop

    def _take_events(self, table: Array, events: Tensor, padding: Any) -> Array:
        index = to_numpy(events)
        if index.max(initial=-1) >= (count := self._horizon):
            raise ModelError(f"Event {index.max()} is in the future: {count} have happened.")
        rows = table.take(index.ravel(), axis=0)
        rows[index.ravel() < 0] = padding
        if self._tables.hides_skipped and self._tables.is_skipped is not None:
            rows[self._tables.is_skipped[index.ravel()]] = padding
        return rows.reshape(index.shape + table.shape[1:])


class DistinctNodes(NamedTuple):
    """For a model that embeds each node of a batch once."""

    nodes: Tensor
    places: Tensor  # (row, 1 + k): the index in `nodes` of each source and its candidates


class QueryPoints(NamedTuple):
    """Nodes at the times for which they are embedded. Each tensor but `places` is (point,)."""

    nodes: Tensor
    places: Tensor  # (row, 1 + k): the point of each source and its candidates
    times: Tensor  # what the ages of its events are measured from
    before: Tensor  # for `Past.neighbors` and `Past.degrees`: where its history ends


class Queries(BatchCache):
    """Will `sources[i]` link to `candidates[i, j]` at `times[i]`?"""

    def __init__(self, past: Past, sources: Tensor, candidates: Tensor, times: Tensor) -> None:
        super().__init__()
        self._past = past
        self.sources = sources  # (row,)
        self.candidates = candidates  # (row, k)
        self.times = times  # (row,)

    @staticmethod
    def from_nodes(past: Past, nodes: Tensor, times: Tensor) -> Queries:
        """Queries with `nodes` as the sources and no candidates, to embed those nodes."""
        return past.build_queries(nodes, nodes.new_empty(len(nodes), 0), times)

    @property
    def distinct(self) -> DistinctNodes:
        """The distinct sources and candidates: those without an event first, each group sorted."""
        return self._distinct_nodes[0]

    @cached_property
    def points(self) -> QueryPoints:
        """Each node at its own query time if the history is per query, else at `past.now`."""
        past = self._past
        if past.has_query_history:
            nodes, index, times = self._find_timed_nodes()
        else:
            nodes, index = self.distinct
            times = past.now.expand(len(nodes))
        return QueryPoints(nodes, index, times, past.count_before(times))

    def _find_timed_nodes(self) -> tuple[Tensor, Tensor, Tensor]:
        """The first three fields of `points`, without duplicates."""
        past, num_nodes = self._past, len(self._past.node_features)
        times, time_index = np.unique(to_numpy(self.times), return_inverse=True)
        endpoints = to_numpy(torch.column_stack([self.sources, self.candidates]))
        keys, index = np.unique(time_index[:, None] * num_nodes + endpoints, return_inverse=True)
        to_tensor = past.to_tensor
        return to_tensor(keys % num_nodes), to_tensor(index), to_tensor(times[keys // num_nodes])

    @property
    def num_isolated(self) -> int:
        """The number of `distinct.nodes` that have had no event."""
        return self._distinct_nodes[1]

    def zero_isolated(self, values: Tensor) -> Tensor:
        """Extend `values` (trial, node, column) of `distinct.nodes[num_isolated:]` to all of them.

        The nodes without an event get zeros.
        """
        return torch.nn.functional.pad(values, (0, 0, self.num_isolated, 0))

    @cached_property
    def _distinct_nodes(self) -> tuple[DistinctNodes, int]:
        past = self._past
        endpoints = to_numpy(torch.column_stack([self.sources, self.candidates]))
        nodes, index = np.unique(endpoints, return_inverse=True)
        has_event = to_numpy(past.degrees(past.to_tensor(nodes))) > 0
        isolated = nodes[~has_event]
        ranks = np.where(has_event, len(isolated) + has_event.cumsum(), (~has_event).cumsum()) - 1
        ordered = np.concatenate([isolated, nodes[has_event]])
        return DistinctNodes(past.to_tensor(ordered), past.to_tensor(ranks[index])), len(isolated)


def to_numpy(tensor: Tensor) -> Array:
    return tensor.cpu().numpy()
