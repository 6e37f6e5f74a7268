"""Checks that a series' channels and nodes have the roles that were inferred."""

from pathlib import Path

import numpy as np

from dygbench.data.containers import Array, SeriesData
from dygbench.errors import DataError

_SAMPLE_STEPS = 128
_MAX_LEAD = 12
_MIN_CHANGES, _MIN_STEPS = 20, 8  # less evidence than this can be a coincidence
_MIN_MATCHING_SHARE = 0.95
_SUM_TOLERANCE = 0.01  # published totals are rounded


def refuse_leaking_channel(series: SeriesData, path: Path, first_channel: int = 0) -> None:
    """Raise if a channel from `first_channel` on holds a later value of a target."""
    if series.values.shape[2] == 1:
        return
    for lead in range(1, min(_MAX_LEAD + 1, len(series.values))):
        for target in series.measured:
            for channel in find_target_copies(series.values, target, lead):
                if channel >= first_channel:
                    raise DataError(
                        f"{path}: column {series.channels[channel]!r} is an input at step t, and "
                        f"determines the value of {series.channels[target]!r} at step t + {lead}: "
                        "the two are equal. List it under `columns: {ignore: [...]}`, or set "
                        "`target` to the column with the latest value."
                    )


def find_target_copies(values: Array, target: int, lead: int, shift: int = 0) -> list[int]:
    """The channels that at step t + `shift` equal `target` at t + `lead`, at all nodes or at one.

    `values` is (step, node, channel).
    """
    steps = _sample_steps(len(values) - max(lead, shift))
    inputs, future = values[steps + shift], values[steps + lead, :, target]
    is_equal = inputs == future[..., None]
    # A target that keeps its value matches its own past, which is not a leak.
    has_changed = ~np.isnan(future) & (future != values[steps, :, target])
    copies = []
    for channel in np.flatnonzero(is_equal.sum(axis=(0, 1)) >= _MIN_CHANGES).tolist():
        is_known = ~np.isnan(future) & ~np.isnan(inputs[..., channel])
        if _is_copy(is_equal[..., channel], is_known, has_changed & is_known):
            copies.append(channel)
    return copies


def _is_copy(is_equal: Array, is_known: Array, has_changed: Array) -> bool:
    """The masks are (step, node)."""
    counts = np.sum([is_equal, is_known, is_equal & has_changed, has_changed], axis=1)
    equal, known, equal_changes, changes = np.c_[counts, counts.sum(axis=1)]
    is_copy = (equal >= _MIN_MATCHING_SHARE * known) & (changes >= _MIN_CHANGES)
    return bool((is_copy & (equal_changes >= _MIN_MATCHING_SHARE * changes)).any())


def refuse_total_node(series: SeriesData, path: Path) -> None:
    """Raise if one node's first target is the sum of the other nodes'."""
    values = series.values[_sample_steps(len(series.values)), :, series.measured[0]]
    values = values[(np.nan_to_num(values) != 0).sum(axis=1) > 2].astype(np.float64)
    totals = np.nansum(values, axis=1, keepdims=True)
    is_sum = np.abs(totals - 2 * values) <= _SUM_TOLERANCE * np.abs(values)
    known_counts = (~np.isnan(values)).sum(axis=0)
    is_total = is_sum.sum(axis=0) >= np.maximum(_MIN_MATCHING_SHARE * known_counts, _MIN_STEPS)
    if is_total.any():
        name = series.node_ids[is_total.argmax()]
        raise DataError(
            f"{path}: node {name!r} is the sum of the other nodes. Set `drop_nodes: [{name!r}]` "
            "to leave it out, or `drop_nodes: []` to keep it."
        )


def _sample_steps(step_count: int) -> Array:
    return np.linspace(0, step_count - 1, min(step_count, _SAMPLE_STEPS)).round().astype(np.int64)
