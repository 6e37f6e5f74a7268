"""Placeholders past the end of a graph, which give an inference its steps or its batch."""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np

from dygbench.data.containers import (
    Array,
    EventData,
    NodeRows,
    SeriesData,
    SnapshotData,
    counts_to_ptr,
)
from dygbench.data.covariates import append_blank_steps

# Enough to recognize working days, and few enough that an earlier holiday does not interfere.
_NUM_RECENT_STEPS = 11


def extrapolate_times(graph: SeriesData | SnapshotData, count: int) -> tuple[Array, Array | None]:
    """The times and the local times of the `count` steps after the last one."""
    if graph.local_times is None:
        return _continue_sequence(graph.times, count, graph.dated), None
    local_times = _continue_sequence(graph.local_times, count, is_dated=True)
    if graph.dated:
        return local_times - (graph.local_times[-1] - graph.times[-1]), local_times
    return _continue_sequence(graph.times, count, is_dated=False), local_times


def get_step_length(times: Array) -> Array:
    """The lower median of the positive gaps between `times`, in their dtype."""
    gaps = np.diff(times)
    return np.asarray(np.quantile(gaps[gaps > 0], 0.5, method="lower"))


def count_observed_steps(series: SeriesData) -> int:
    """The number of steps up to the last one with a value to predict."""
    is_observed = ~np.isnan(series.values[:, :, list(series.measured)]).all(axis=(1, 2))
    return int(np.flatnonzero(is_observed).max(initial=-1)) + 1


def resize_series(series: SeriesData, num_steps: int) -> SeriesData:
    """The first `num_steps` steps. Those that `series` lacks are blank."""
    if (num_missing := num_steps - len(series.times)) > 0:
        return append_blank_steps(series, *extrapolate_times(series, num_missing))
    local_times = None if series.local_times is None else series.local_times[:num_steps]
    times, values = series.times[:num_steps], series.values[:num_steps]
    return replace(series, times=times, local_times=local_times, values=values)


def append_placeholder_snapshot(graph: SnapshotData) -> SnapshotData:
    """Add a step with the edges of the latest step that has any, and the last step's node rows."""
    times, local_times = extrapolate_times(graph, 1)
    if graph.local_times is not None and local_times is not None:
        local_times = np.append(graph.local_times, local_times)
    last_step, is_link = len(graph.times) - 1, graph.source != graph.target
    last_edge = np.flatnonzero(is_link).max(initial=0)
    linked_step = graph.offsets.searchsorted(last_edge, side="right") - 1
    steps = np.arange(last_step + 1)
    extended = take_snapshots(graph, np.append(steps, linked_step))
    return replace(
        extended,
        times=np.append(graph.times, times),
        local_times=local_times,
        features=_take_node_rows(graph.features, np.append(steps, last_step)),
        labels=_take_node_rows(graph.labels, np.append(steps, -1)),
    )


def append_placeholder_event(graph: EventData, time: float) -> EventData:
    """Repeat the last event at `time`, after all others."""
    extended = graph.take_events(np.append(np.arange(len(graph.times)), -1))
    return replace(extended, times=np.append(graph.times, time), file_rows=None)


def take_snapshots(graph: SnapshotData, steps: Array) -> SnapshotData:
    """The snapshots with the indices `steps`. The index -1 gives an empty one."""
    offsets, rows = _select_groups(graph.offsets, steps)
    columns: dict[str, Any] = {name: each[rows] for name, each in get_edge_columns(graph).items()}
    return replace(
        graph,
        offsets=offsets,
        times=graph.times[steps],
        local_times=None if graph.local_times is None else graph.local_times[steps],
        features=_take_node_rows(graph.features, steps),
        labels=_take_node_rows(graph.labels, steps),
        **columns,
    )


def get_edge_columns(graph: SnapshotData) -> dict[str, Array]:
    """The fields of `graph` that have a row per edge."""
    names = ("source", "target", "weight", "edge_features")
    return {name: values for name in names if (values := getattr(graph, name)) is not None}


def _take_node_rows[Values](values: Values, steps: Array) -> Values | NodeRows:
    if not isinstance(values, NodeRows):
        return values
    offsets, rows = _select_groups(values.offsets, steps)
    return NodeRows(offsets=offsets, node=values.node[rows], values=values.values[rows])


def _select_groups(offsets: Array, groups: Array) -> tuple[Array, Array]:
    """The offsets of `groups` alone, and the indices of their rows."""
    counts = np.where(groups < 0, 0, np.diff(offsets)[groups])
    new_offsets = counts_to_ptr(counts)
    shifts = np.repeat(offsets[groups] - new_offsets[:-1], counts)
    return new_offsets, np.arange(new_offsets[-1]) + shifts


def _continue_sequence(times: Array, count: int, is_dated: bool) -> Array:
    """Dates follow their calendar rule, such as months or working days, if they have one."""
    import pandas as pd

    if is_dated and len(times) >= 3:
        dates = pd.to_datetime(times[-_NUM_RECENT_STEPS:], unit="ns")
        with warnings.catch_warnings(action="ignore"):  # the result's type will change
            frequency = pd.infer_freq(dates)
        if frequency:
            future = pd.date_range(dates[-1], periods=count + 1, freq=frequency, unit="ns")
            return future[1:].to_numpy().view(np.int64)
    return np.asarray(times[-1] + get_step_length(times) * np.arange(1, count + 1))
