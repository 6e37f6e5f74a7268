"""`Past` and `Queries` in static shapes, computed on the device from a batch's tensors."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from dygbench.data.containers import Array
from dygbench.loaders.event_history import (
    DistinctNodes,
    EventBatch,
    EventTables,
    Past,
    Queries,
    TemporalNeighbors,
)


@dataclass
class DeviceEventTables:
    """`EventTables` on the device. Each per-event table ends with the row of the padding event -1.

    Attributes:
        batch_events: The events that are not skipped, ascending; None if none is.
        event_map: Each event's own index, or -1 if it is hidden; None if none is.
        reads_latest: Whether the model has read `Past.latest`, which has no padding.
        sampled_hops: The number of hops that the model has sampled, by the number of neighbors.
    """

    host: EventTables
    source: Tensor
    target: Tensor
    times: Tensor
    features: Tensor
    incidences: Tensor
    incidence_events: Tensor
    incidence_neighbors: Tensor
    incidence_offsets: Tensor
    batch_events: Tensor | None = None
    event_map: Tensor | None = None
    reads_latest: bool = False
    sampled_hops: dict[int, int] = field(default_factory=dict)

    @classmethod
    def from_host(cls, tables: EventTables) -> DeviceEventTables:
        reference = tables.node_features

        def copy_to_device(array: Array, dtype: torch.dtype | None = torch.int64) -> Tensor:
            return torch.tensor(array, dtype=dtype, device=reference.device)

        nodes, events = np.divmod(tables.incidences, len(tables.times))
        is_skipped = tables.is_skipped
        return cls(
            tables,
            copy_to_device(np.r_[tables.source, -1]),
            copy_to_device(np.r_[tables.target, -1]),
            copy_to_device(np.r_[tables.times, tables.times[:1]], None),
            torch.nn.functional.pad(copy_to_device(tables.features, reference.dtype), (0, 0, 0, 1)),
            copy_to_device(tables.incidences),
            copy_to_device(events),
            copy_to_device(tables.source[events] - nodes + tables.target[events]),
            copy_to_device(tables.incidence_offsets),
            None if is_skipped is None else copy_to_device(np.flatnonzero(~is_skipped)),
        )

    def hide_skipped_events(self, host: EventTables) -> DeviceEventTables:
        """The tables for `host`, the result of `EventTables.hide_skipped_events`.

        They share every per-event table, and `sampled_hops`.
        """
        if self.batch_events is None:
            return self
        event_map = torch.full_like(self.source, -1)
        event_map[self.batch_events] = self.batch_events
        mask = event_map[self.incidence_events] >= 0
        return replace(
            self,
            host=host,
            incidences=self.incidences[mask],
            incidence_events=self.incidence_events[mask],
            incidence_neighbors=self.incidence_neighbors[mask],
            incidence_offsets=self.source.new_tensor(host.incidence_offsets),
            event_map=event_map,
        )

    def find_incidence_range(self, nodes: Tensor, limit: Tensor) -> tuple[Tensor, Tensor]:
        """The range of `incidences` that holds each node's events below `limit`."""
        keys = torch.add(limit, nodes, alpha=len(self.host.times)).contiguous()
        return self.incidence_offsets[nodes], torch.searchsorted(self.incidences, keys)

    def find_neighbors(
        self, nodes: Tensor, choice: int | Tensor, limit: Tensor
    ) -> TemporalNeighbors:
        """`Past.neighbors`, among the events below `limit`."""
        first, stop = (bound[..., None] for bound in self.find_incidence_range(nodes, limit))
        if isinstance(choice, int):
            index = stop - torch.arange(1, choice + 1, device=nodes.device)
            valid_mask = index >= first
        else:
            index = stop - 1 - choice
            valid_mask = (index >= first) & (choice >= 0)
        index = index * valid_mask
        return TemporalNeighbors(
            self.incidence_neighbors[index].where(valid_mask, nodes[..., None]),
            self.incidence_events[index].where(valid_mask, -1),
            valid_mask,
        )


class StaticPast(Past):
    """The events before a batch. `count` is a scalar tensor, and no method synchronizes.

    Args:
        bounds: (2,) the index of the previous batch's first event, and `count`.
        latest_size: The size of the previous batch.
        latest_capacity: The size to which that batch is padded.
        horizon: As in `Past`, a scalar tensor.
    """

    def __init__(
        self,
        tables: DeviceEventTables,
        bounds: Tensor,
        latest_size: int,
        latest_capacity: int,
        horizon: Tensor | None = None,
        update_view: StaticPast | None = None,
    ) -> None:
        super().__init__(tables.host, 0, latest_size, None, update_view)
        self.device_tables, self._bounds = tables, bounds
        self.count = self._limit = bounds[1]  # type: ignore[assignment]
        self.has_query_history = horizon is not None
        self._max_limit: Tensor = bounds[1] if horizon is None else horizon.maximum(bounds[1])
        self._latest_size, self._latest_capacity = latest_size, latest_capacity
        self._highest_events: list[Tensor] = []

    def kept[Value](self, key: Hashable, make: Callable[[], Value]) -> Value:
        return self.shared(key, make)

    @cached_property
    def now(self) -> Tensor:
        return self.device_tables.times[self._limit[None]][0]

    @cached_property
    def latest(self) -> EventBatch:
        tables = self.device_tables
        tables.reads_latest = True
        index = self._index_latest_events(self._latest_size)
        return EventBatch(index, tables.source[index], tables.target[index], tables.times[index])

    @cached_property
    def latest_nodes(self) -> Tensor:
        tables = self.device_tables
        index = self._index_latest_events(self._latest_capacity)
        return torch.cat([tables.source[index], tables.target[index]]).sort().values

    def degrees(self, nodes: Tensor, before: Tensor | int | None = None) -> Tensor:
        first, stop = self.device_tables.find_incidence_range(nodes, self._clamp_limit(before))
        return stop - first

    def neighbors(
        self, nodes: Tensor, choice: int | Tensor, before: Tensor | int | None = None
    ) -> TemporalNeighbors:
        return self.device_tables.find_neighbors(nodes.long(), choice, self._clamp_limit(before))

    def count_before(self, times: Tensor) -> Tensor:
        if not self.has_query_history:
            return self._max_limit.expand(times.shape)
        counts = torch.searchsorted(self.device_tables.times[:-1], times.contiguous())
        return counts.minimum(self._max_limit)

    def times(self, events: Tensor) -> Tensor:
        return self._select_events(self.device_tables.times, events)

    def sources(self, events: Tensor) -> Tensor:
        return self._select_events(self.device_tables.source, events)

    def features(self, events: Tensor) -> Tensor:
        return self._select_events(self.device_tables.features, events)

    def build_queries(self, sources: Tensor, candidates: Tensor, times: Tensor) -> Queries:
        return StaticQueries(self, sources, candidates, times)

    def has_read_future(self) -> Tensor:
        """Whether a future event was requested, also from `update_view`, as a scalar tensor."""
        flag = torch.zeros_like(self._max_limit, dtype=torch.bool)
        if self._highest_events:
            flag = torch.stack(self._highest_events).amax() >= self._max_limit
        view = self._update_view
        return flag | view.has_read_future() if isinstance(view, StaticPast) else flag

    def _index_latest_events(self, size: int) -> Tensor:
        """The previous batch's events, padded to `size` with the last one."""
        events, bounds = self.device_tables.batch_events, self._bounds
        start, stop = (bounds if events is None else torch.searchsorted(events, bounds)).unbind()
        index = (start + torch.arange(size, device=start.device)).minimum(stop - 1)
        return index if events is None else events[index]

    def _clamp_limit(self, before: Tensor | int | None) -> Tensor:
        return self._limit if before is None else self._max_limit.clamp(max=before).clamp(min=0)

    def _select_events(self, table: Tensor, events: Tensor) -> Tensor:
        # Indexing with a scalar tensor would read it on the host.
        index = events.to(self._limit).flatten()
        if len(index):
            self._highest_events.append(index.amax())
        index, event_map = index.clamp(-1, len(table) - 1), self.device_tables.event_map
        return table[index if event_map is None else event_map[index]].view(
            events.shape + table.shape[1:]
        )


class StaticQueries(Queries):
    """Queries whose sets of nodes are padded with duplicates. None counts as isolated.

    Args:
        capacities: By the number of neighbors, the most nodes at distance 0, 1, ... from the
            queries' nodes. The key 0 has distance 0 alone. Without an entry, the bound is the
            worst case.
    """

    def __init__(
        self,
        past: StaticPast,
        sources: Tensor,
        candidates: Tensor,
        times: Tensor,
        capacities: dict[int, tuple[int, ...]] | None = None,
    ) -> None:
        super().__init__(past, sources, candidates, times)
        self._capacities = capacities or {}
        self._overflows: list[Tensor] = []

    def append_distinct_nodes(
        self, visited: Tensor, candidates: Tensor, num_neighbors: int, distance: int
    ) -> tuple[Tensor, Tensor]:
        """`find_new_nodes` at the capacity of that `distance`, without the count."""
        capacity = min(len(candidates), len(self._past.node_features))
        if distance < len(measured := self._capacities.get(num_neighbors, ())):
            capacity = measured[distance]
        nodes, index, count = find_new_nodes(visited, candidates, capacity)
        self._overflows.append(count > capacity)
        return nodes, index

    def has_overflowed(self) -> Tensor:
        """Whether a set of nodes exceeded its capacity, as a scalar tensor."""
        if not self._overflows:
            return self.sources.new_zeros((), dtype=torch.bool)
        return torch.stack(self._overflows).any()

    def zero_isolated(self, values: Tensor) -> Tensor:
        return values * (self._past.degrees(self.distinct.nodes) > 0)[:, None]

    def _find_timed_nodes(self) -> tuple[Tensor, Tensor, Tensor]:
        endpoints = torch.cat([self.sources[:, None], self.candidates], dim=1)
        index = torch.arange(endpoints.numel(), device=endpoints.device).view(endpoints.shape)
        return endpoints.flatten(), index, self.times[:, None].expand(endpoints.shape).flatten()

    @cached_property
    def _distinct_nodes(self) -> tuple[DistinctNodes, int]:
        endpoints = torch.cat([self.sources[:, None], self.candidates], dim=1)
        nodes, index = self.append_distinct_nodes(self.sources[:0], endpoints.flatten(), 0, 0)
        return DistinctNodes(nodes, index.view(endpoints.shape)), 0


def find_new_nodes(
    visited: Tensor, candidates: Tensor, capacity: int
) -> tuple[Tensor, Tensor, Tensor]:
    """`unique` in a static shape, for the `candidates` (..., c) that are not in `visited` (..., v).

    Returns:
        The new nodes (..., capacity), ascending and then padded with a duplicate of some node;
        each candidate's first index in the concatenation of `visited` and those; and their number.
        If that exceeds `capacity`, the indices are in range but wrong.
    """
    num_visited = visited.shape[-1]
    values, order = torch.cat([visited, candidates], dim=-1).sort(stable=True)
    is_first = values != torch.nn.functional.pad(values, (1, -1), value=-1)
    is_new = is_first & (order >= num_visited)
    counts = is_new.cumsum(-1)
    ranks = torch.arange(1, capacity + 1, device=values.device).expand(*values.shape[:-1], -1)
    positions = torch.searchsorted(counts, ranks.contiguous()).clamp(max=values.shape[-1] - 1)
    local_index = torch.where(is_new, counts.clamp(max=capacity) + (num_visited - 1), order)
    index = local_index.gather(-1, torch.searchsorted(values, candidates.contiguous()))
    return values.gather(-1, positions), index, counts[..., -1]
