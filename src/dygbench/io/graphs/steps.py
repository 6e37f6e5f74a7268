"""Bins timestamps into steps."""

import numpy as np

from dygbench.config.reader_options import MONTHS, NANOSECONDS, parse_period
from dygbench.data.containers import Array
from dygbench.errors import DataError
from dygbench.io.context import ReadContext
from dygbench.io.limits import MAX_STEPS
from dygbench.io.tabular.timestamps import Timestamps, format_timestamp

# Months and daylight saving make steps unequal by less than this share.
_INTERVAL_TOLERANCE = 0.25
_MAX_STEPS_PER_UNIQUE_TIME = 10
# Within one time zone, the UTC offset varies by at most an hour, and at most once a week.
_MAX_OFFSET_CHANGE = NANOSECONDS["h"]
_MIN_OFFSET_DURATION = NANOSECONDS["w"]


def bin_timestamps(times: Timestamps, context: ReadContext) -> tuple[Array, Timestamps]:
    """The step index of each of `times`, and the start time of each step."""
    unique_times = np.unique(times.values)
    time_indices = np.searchsorted(unique_times, times.values)
    local = _get_local_times(times, unique_times, time_indices, context)
    offsets = local - unique_times if local is not None and times.dated else None
    local_starts = None
    if context.options.every is None:
        if context.options.drop_empty or len(unique_times) == 1:
            step_indices, starts = np.arange(len(unique_times)), unique_times
            _check_step_count(len(unique_times), context)
        else:
            step_indices, starts = _infer_regular_grid(unique_times, times.dated, context)
        if offsets is not None:
            local_starts = starts + offsets[np.searchsorted(unique_times, starts, side="right") - 1]
    elif offsets is None:
        step_indices, starts = _bin_periods(unique_times, times.dated, context)
    else:
        step_indices, starts, local_starts = _bin_local_periods(unique_times, offsets, context)
    if local is not None and not times.dated:
        local_starts = local[np.searchsorted(step_indices, np.arange(len(starts)))]
    if empty_count := len(starts) - len(np.unique(step_indices)):
        context.add_note(
            context.get_path(), f"{empty_count:,} of {len(starts):,} steps have no rows."
        )
    return step_indices[time_indices], Timestamps(starts, times.dated, local_starts)


def _get_local_times(
    times: Timestamps, unique_times: Array, time_indices: Array, context: ReadContext
) -> Array | None:
    """The local time of each of `unique_times`; None unless the rows share one time zone."""
    if times.local is None:
        return None
    local = np.empty(len(unique_times), np.int64)
    local[time_indices] = times.local
    if not times.dated:
        return local
    offsets = local - unique_times
    changes = unique_times[1:][np.diff(offsets) != 0]
    if (
        np.array_equal(local[time_indices], times.local)
        and np.ptp(offsets) <= _MAX_OFFSET_CHANGE
        and (np.diff(changes) >= _MIN_OFFSET_DURATION).all()
    ):
        return local
    context.add_note(
        context.get_path(), "the times are in several time zones, so days are UTC days."
    )
    return None


def _bin_local_periods(
    unique_times: Array, offsets: Array, context: ReadContext
) -> tuple[Array, Array, Array]:
    """Each time's step, and each step's start in UTC and in local time."""
    every = context.options.every
    count, unit = parse_period(every) if isinstance(every, str) else (1, "d")
    # In local time, a change of offset would skip or repeat periods as short as this.
    is_short = unit in NANOSECONDS and count * NANOSECONDS[unit] <= int(np.ptp(offsets))
    shifted = (
        unique_times + offsets[0] if is_short else np.maximum.accumulate(unique_times + offsets)
    )
    steps, shifted_starts = _bin_periods(shifted, True, context)
    step_offsets = offsets[np.searchsorted(steps, np.arange(len(shifted_starts)))]
    starts = shifted_starts - (offsets[0] if is_short else step_offsets)
    return steps, starts, starts + step_offsets


def _bin_periods(unique_times: Array, dated: bool, context: ReadContext) -> tuple[Array, Array]:
    every = context.options.every
    assert every is not None
    if isinstance(every, str) != dated:
        raise DataError(
            f"{context.get_path()}: the times are dates, "
            f"so `every: {every}` needs a unit, as in 1D."
            if dated
            else f"{context.get_path()}: times such as {unique_times[0]} are not dates. Set "
            f"`time_unit` (such as s) for `every: {every}`, or give `every` as a plain number."
        )
    is_monthly = False
    length: float
    if isinstance(every, str):
        count, unit = parse_period(every)
        if is_monthly := unit in MONTHS:
            unique_times = (
                unique_times.view("datetime64[ns]").astype("datetime64[M]").view(np.int64)
            )
            length, origin = count * MONTHS[unit], unique_times[0] - unique_times[0] % MONTHS[unit]
        else:
            length = min(count * NANOSECONDS[unit], 2**63 - 1)
            origin = unique_times[0] - unique_times[0] % NANOSECONDS["d"]
        if context.step_origin is not None:
            origin -= _find_period_offset(origin, length, int(context.step_origin), is_monthly)
    else:
        length, origin = every, unique_times[0] // every * every
    span = (float(unique_times[-1]) - float(origin)) / length
    if span >= 2**62 or (dated and float(unique_times[-1]) - float(origin) >= 2**63):
        raise DataError(f"{context.get_path()}: the time span is too long for `every: {every}`.")
    if unique_times.dtype.kind == "f" or isinstance(length, float):
        # In floating point, 0.3 / 0.1 is slightly less than 3.
        periods = np.floor((unique_times - origin) / length + 1e-9).astype(np.int64)
    else:
        periods = (unique_times - origin) // length
    kept_periods = np.unique(periods)
    _check_step_count(
        len(kept_periods) if context.options.drop_empty else kept_periods[-1] - kept_periods[0] + 1,
        context,
    )
    if not context.options.drop_empty:
        kept_periods = np.arange(kept_periods[0], kept_periods[-1] + 1)
    starts = origin + kept_periods * length
    if is_monthly:
        starts = starts.view("datetime64[M]").astype("datetime64[ns]").view(np.int64)
    return np.searchsorted(kept_periods, periods), starts


def _find_period_offset(origin: int, length: int, step_origin: int, is_monthly: bool) -> int:
    """How far `origin` lies into a period of the grid that has a step at the time `step_origin`."""
    day = NANOSECONDS["d"]
    if is_monthly or length % day == 0 or day % length == 0:
        step_origin = (step_origin + day // 2) // day * day  # `origin` is a local midnight
    if is_monthly:
        step_origin = int(np.datetime64(step_origin, "ns").astype("datetime64[M]").astype(np.int64))
    return (int(origin) - step_origin) % length


def _infer_regular_grid(
    unique_times: Array, dated: bool, context: ReadContext
) -> tuple[Array, Array]:
    """The regular grid that the times lie on, including the steps without rows."""
    gaps = np.diff(unique_times)
    if not dated and context.options.time_unit is None:
        _refuse_year_codes(unique_times, context)
    is_step_counter = (
        not dated and unique_times.dtype.kind == "i" and context.kind_spec.has_snapshots
    )
    interval = np.gcd.reduce(gaps) if is_step_counter else np.quantile(gaps, 0.25, method="lower")
    strides = np.round(gaps / interval)
    is_uneven = (strides < 1) | (np.abs(gaps / interval - strides) > _INTERVAL_TOLERANCE)
    if is_uneven.any() or strides.sum() > _MAX_STEPS_PER_UNIQUE_TIME * len(unique_times):
        index = int(is_uneven.argmax() if is_uneven.any() else gaps.argmax())
        before, after = (format_timestamp(time, dated) for time in unique_times[index : index + 2])
        raise DataError(
            f"{context.get_path()}: the times are not evenly spaced ({before} is followed by "
            f"{after}). Set `every` (such as 1D) to bin them into periods, or `drop_empty: true` "
            "to make each distinct time a step."
        )
    step_indices = np.concatenate([[0], np.cumsum(strides)]).astype(np.int64)
    _check_step_count(int(step_indices[-1]) + 1, context)
    steps = np.arange(step_indices[-1] + 1)
    latest = np.searchsorted(step_indices, steps, side="right") - 1
    return step_indices, unique_times[latest] + (steps - step_indices[latest]) * interval


def _refuse_year_codes(unique_times: Array, context: ReadContext) -> None:
    """Codes of quarters, weeks or days, such as 201552, skip numbers at the end of each year."""
    digit_count = len(str(unique_times[0]))
    if unique_times.dtype.kind != "i" or not 5 <= digit_count <= 7:
        return
    years, numbers = np.divmod(unique_times, 10 ** (digit_count - 4))
    year_ends = np.flatnonzero(np.diff(years))
    max_number = {5: 4, 6: 53, 7: 366}[digit_count]
    if (
        len(year_ends)
        and 1900 <= years[0] <= years[-1] < 2100
        and 1 <= numbers.min() <= numbers.max() <= max_number
        and np.diff(unique_times).min() == 1
    ):
        before, after = unique_times[year_ends[0] :][:2]
        raise DataError(
            f"{context.get_path()}: time {before} is followed by {after}, as in codes of a year "
            "and a quarter, week or day. Set `drop_empty: true` to make each distinct time a step, "
            "or `time_unit: none` if the numbers between them are missing steps."
        )


def _check_step_count(num_steps: int, context: ReadContext) -> None:
    if num_steps > MAX_STEPS:
        raise DataError(
            f"{context.get_path()} would have {num_steps:,} steps; the limit is {MAX_STEPS:,}. "
            "Set a longer `every`."
        )
