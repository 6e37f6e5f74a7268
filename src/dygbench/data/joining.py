"""Continues a graph with recent data. Both must have the same nodes, in the same order."""

from dataclasses import replace
from typing import Any

import numpy as np

from dygbench.data.containers import (
    Array,
    EventData,
    LabeledEventData,
    NodeRows,
    SeriesData,
    SnapshotData,
    counts_to_ptr,
    ptr_to_group_index,
)
from dygbench.data.future import (
    count_observed_steps,
    extrapolate_times,
    get_edge_columns,
    get_step_length,
    take_snapshots,
)
from dygbench.data.observations import require_size_limit

_EVENT_KEYS = ["times", "source", "target"]


def count_missing_steps(times: Array, next_time: Array) -> int:
    """How many steps of the grid `times` lie between its last one and `next_time`."""
    length = get_step_length(times)
    gaps = np.diff(times)
    mean_length = gaps[np.round(gaps / length) == 1].mean()  # months differ in length
    return max(round(float((next_time - times[-1]) / mean_length)) - 1, 0)


def join_series(history: SeriesData, recent: SeriesData, fills_gap: bool) -> SeriesData:
    """`recent`, with the values of `history` where it has none, up to its last observed step.

    Args:
        fills_gap: Whether blank steps are inserted for the time between the two.
    """
    times, local_times = _merge_times(history, recent, fills_gap)
    values = np.full((len(times), *recent.values.shape[1:]), np.nan, np.float32)
    is_kept = np.isin(history.times, times)
    values[times.searchsorted(history.times[is_kept])] = history.values[is_kept]
    steps = times.searchsorted(recent.times)
    values[steps[count_observed_steps(recent) - 1] + 1 :, :, list(recent.measured)] = np.nan
    values[steps] = np.where(np.isnan(recent.values), values[steps], recent.values)
    return replace(recent, times=times, local_times=local_times, values=values)


def join_snapshots(history: SnapshotData, recent: SnapshotData, fills_gap: bool) -> SnapshotData:
    """`history` up to the first step of `recent`, then `recent`.

    Either may hold only a part of that step's period, so it gets the edges and rows of both.
    """
    history = take_snapshots(history, np.flatnonzero(history.times <= recent.times[0]))
    times, local_times = _merge_times(history, recent, fills_gap)
    num_nodes, graphs = len(recent.node_ids), (recent, history)

    def merge_rows(offsets: list[Array], keys: list[Array]) -> tuple[Array, Array]:
        """The offsets of the distinct rows, and their indices among the concatenated ones."""
        step = np.concatenate(
            [
                times.searchsorted(graph.times)[ptr_to_group_index(graph_offsets)]
                for graph, graph_offsets in zip(graphs, offsets, strict=True)
            ]
        )
        _, rows = np.unique(step * num_nodes**2 + np.concatenate(keys), return_index=True)
        return counts_to_ptr(np.bincount(step[rows], minlength=len(times))), rows

    def merge_node_values(name: str) -> Any:
        parts = [getattr(graph, name) for graph in graphs]
        if not all(isinstance(part, NodeRows) for part in parts):
            return parts[0]
        offsets, rows = merge_rows([part.offsets for part in parts], [part.node for part in parts])
        node = np.concatenate([part.node for part in parts])[rows]
        values = np.concatenate([part.values for part in parts])[rows]
        return NodeRows(offsets=offsets, node=node, values=values)

    pairs = [graph.source.astype(np.int64) * num_nodes + graph.target for graph in graphs]
    offsets, rows = merge_rows([graph.offsets for graph in graphs], pairs)
    edge_columns: dict[str, Any] = {
        name: np.concatenate([values, getattr(history, name)])[rows]
        for name, values in get_edge_columns(recent).items()
    }
    return replace(
        recent,
        times=times,
        local_times=local_times,
        offsets=offsets,
        features=merge_node_values("features"),
        labels=merge_node_values("labels"),
        **edge_columns,
    )


def join_events(history: EventData, recent: EventData) -> EventData:
    """The events of `recent`, and those of `history` that it neither repeats nor precedes.

    The `file_rows` of the events from `history` are negative.
    """
    import pandas as pd

    def index_events(graph: EventData, rows: slice) -> pd.MultiIndex:
        keys = pd.DataFrame({name: getattr(graph, name)[rows] for name in _EVENT_KEYS})
        return pd.MultiIndex.from_frame(keys.assign(n=keys.groupby(_EVENT_KEYS).cumcount()))

    is_kept = history.times <= recent.times[-1]
    overlap = slice(history.times.searchsorted(recent.times[0]), np.count_nonzero(is_kept))
    is_kept[overlap] = ~index_events(history, overlap).isin(index_events(recent, slice(None)))
    history = replace(history, file_rows=get_file_rows(history) - get_file_rows(history).max() - 1)
    graphs = history.take_events(is_kept), replace(recent, file_rows=get_file_rows(recent))
    names = [*_EVENT_KEYS, "features", "file_rows"]
    names += ["labels"] * isinstance(recent, LabeledEventData)
    columns: dict[str, Any] = {
        name: np.concatenate([getattr(graph, name) for graph in graphs]) for name in names
    }
    joined = replace(recent, **columns)
    return joined.take_events(np.lexsort((joined.target, joined.source, joined.times)))


def get_file_rows(graph: EventData) -> Array:
    """(event,) each event's index in its file."""
    return np.arange(len(graph.times)) if graph.file_rows is None else graph.file_rows


def _merge_times(
    history: SeriesData | SnapshotData, recent: SeriesData | SnapshotData, fills_gap: bool
) -> tuple[Array, Array | None]:
    """The times and local times of `history` outside the span of `recent`, the gap and `recent`."""
    num_missing = 0
    if fills_gap and history.times[-1] < recent.times[0]:
        num_missing = count_missing_steps(history.times, recent.times[0])
        require_size_limit("The gap before the recent data", num_missing, len(recent.node_ids))
    gap_times, gap_local_times = (
        extrapolate_times(history, num_missing) if num_missing else ((), ())
    )
    is_earlier, is_later = history.times < recent.times[0], history.times > recent.times[-1]

    def merge_column(old: Array, gap: Any, new: Array) -> Array:
        return np.concatenate([old[is_earlier], np.asarray(gap, old.dtype), new, old[is_later]])

    times = merge_column(history.times, gap_times, recent.times)
    if history.local_times is None:
        return times, None
    offset = history.local_times[-1] - history.times[-1]
    recent_times = recent.times + offset if recent.local_times is None else recent.local_times
    return times, merge_column(history.local_times, gap_local_times, recent_times)
