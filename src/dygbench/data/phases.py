"""Each step's position in the day, the week and the season, from the data's own times."""

import numpy as np

from dygbench.config.plan import DatasetConfig
from dygbench.config.reader_options import MONTHS, NANOSECONDS, parse_period
from dygbench.data.containers import Array, SeriesData, SnapshotData
from dygbench.errors import DataError

_DAY, _WEEK = NANOSECONDS["d"], NANOSECONDS["w"]
_MEAN_MONTH = 365.25 / 12 * _DAY
# Times lie on a grid if this share of their gaps is within the tolerance of a multiple of its step.
_MIN_GRID_SHARE, _GRID_TOLERANCE = 0.95, 0.25
# A slot of the day or week is never recorded if at most this share of its occurrences has a step.
_MAX_UNRECORDED_SHARE = 0.1


def build_phase_arrays(
    raw: SeriesData | SnapshotData, dataset: DatasetConfig, num_steps: int
) -> dict[str, Array]:
    """The array "phase", unless it equals the step index modulo `period`.

    `num_steps` may exceed the steps of `raw`; the further steps follow without a gap.
    """
    if dataset.period is None:
        return {}
    indices = _get_grid_indices(raw, dataset, dataset.period)
    indices = np.append(indices, indices[-1] + 1 + np.arange(num_steps - len(indices)))
    phases = indices % dataset.period
    is_default = np.array_equal(phases, np.arange(num_steps) % dataset.period)
    return {} if is_default else {"phase": phases}


def build_clock(raw: SeriesData, dataset: DatasetConfig) -> Array:
    """(step, feature): the local time of day on a circle, and the day of the week one-hot."""
    if raw.dated or raw.local_times is not None:
        day, phase = np.divmod(_get_local_times(raw), _DAY)
        phase = phase / _DAY
    elif dataset.period:
        day, phase = np.divmod(_get_grid_indices(raw, dataset, dataset.period), dataset.period)
        phase = phase / dataset.period
    else:
        raise DataError(
            f"{dataset.name}: `clock` needs dates in the data, or `period`: the steps in a day."
        )
    columns = {
        "time_of_day": np.stack([np.sin(2 * np.pi * phase), np.cos(2 * np.pi * phase)], axis=1),
        "day_of_week": np.eye(7)[day % 7],
    }
    selected = [columns[name] for name in sorted(dataset.clock)]
    return np.concatenate(selected, axis=1, dtype=np.float32)


def _get_local_times(raw: SeriesData | SnapshotData) -> Array:
    return raw.times if raw.local_times is None else raw.local_times


def _get_grid_indices(raw: SeriesData | SnapshotData, dataset: DatasetConfig, period: int) -> Array:
    """Each step's index on a regular grid of local time, or its own index if there is no grid."""
    every, times = dataset.source.every, _get_local_times(raw)
    step_indices = np.arange(len(times))
    has_wall_clock = raw.dated or raw.local_times is not None
    # Readers add the steps that a file lacks, so only these two conditions leave gaps.
    has_gaps = dataset.source.drop_empty or np.ptp(times - raw.times) != 0
    if not has_gaps or not (has_wall_clock or every):
        return step_indices
    gaps = np.diff(times)
    if isinstance(every, str):
        count, unit = parse_period(every)
        length = count * (MONTHS[unit] * _MEAN_MONTH if unit in MONTHS else NANOSECONDS[unit])
    else:
        length = _find_step_length(gaps) if has_wall_clock else every or 0
    if not length:
        return step_indices
    indices = np.append(0, np.cumsum(np.round(gaps / float(length)))).astype(np.int64)
    season = period * length
    if not has_wall_clock or season in (_DAY, 365 * _DAY) or season % _WEEK == 0:
        return indices
    return _skip_unrecorded_slots(indices, length)


def _find_step_length(gaps: Array) -> float:
    """The step of the grid that `gaps` fit; 0 if there is none."""
    positive_gaps = gaps[gaps > 0]
    for length in np.quantile(positive_gaps, [0.25, 0], method="lower").tolist():
        if length >= 28 * _DAY:  # months and years differ in length
            length = float(gaps[np.round(gaps / length) == 1].mean())
        residuals = np.abs(gaps / length - np.round(gaps / length))
        if np.mean(residuals <= _GRID_TOLERANCE) >= _MIN_GRID_SHARE:
            return float(length)
    return 0


def _skip_unrecorded_slots(indices: Array, length: float) -> Array:
    """Renumber `indices` without the slots of the week or day that the data never records.

    On working days, `period: 5` then counts five days a week, and a holiday still counts as one.
    """
    grid_size = int(indices.max()) + 1
    for cycle in (_WEEK, _DAY):
        num_slots = int(cycle // length)
        if cycle % length or 2 * num_slots > grid_size or num_slots > 10 * len(indices):
            continue
        cycles, slots = np.divmod(indices, num_slots)
        occurrences = (grid_size - 1 - np.arange(num_slots)) // num_slots + 1
        is_recorded = np.bincount(slots, minlength=num_slots) > _MAX_UNRECORDED_SHARE * occurrences
        # Random gaps also empty some slots, but those account for few of the absent steps.
        if is_recorded.any() and 2 * occurrences[~is_recorded].sum() > grid_size - len(indices):
            return np.asarray(cycles * is_recorded.sum() + np.cumsum(is_recorded)[slots] - 1)
    return indices
