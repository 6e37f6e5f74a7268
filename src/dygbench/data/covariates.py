"""A series' covariates: the rows of a second file on its steps, and those known in advance."""

from dataclasses import replace

import numpy as np

from dygbench.config.reader_options import MONTHS, NANOSECONDS, parse_period
from dygbench.data.containers import Array, CovariateRows, SeriesData
from dygbench.data.observations import average_by_cell
from dygbench.data.prepared import PreparedData
from dygbench.errors import DataError

_DAY, _HOUR = NANOSECONDS["d"], NANOSECONDS["h"]


def align_covariates(
    rows: CovariateRows, times: Array, local_times: Array | None, num_nodes: int
) -> tuple[Array, int]:
    """The values (step, node, channel) at the steps that start at `times`, NaN without a row.

    Returns:
        Those values, and the number of rows that belong to a step.
    """
    starts, step_indices = times, np.arange(len(times))
    if rows.has_plain_dates:
        starts = times if local_times is None else local_times
        starts, step_indices = np.unique(starts - starts % _DAY, return_inverse=True)
    step = np.searchsorted(starts, rows.times, side="right") - 1
    if rows.every is None:
        is_used = rows.times == starts[step]
    else:
        offsets = 0 if rows.has_plain_dates or local_times is None else local_times - times
        ends = _add_period(starts + offsets, rows.every) - offsets
        if np.any(offsets):  # a period with a change of the UTC offset may be an hour longer
            ends[:-1] = np.where(starts[1:] - ends[:-1] <= _HOUR, starts[1:], ends[:-1])
        is_used = (step >= 0) & (rows.times < ends[step])
    num_columns = 1 if rows.node is None else num_nodes
    cells = (step * num_columns + (0 if rows.node is None else rows.node))[is_used]
    grid: Array = np.empty((len(starts) * num_columns, rows.values.shape[1]), np.float32)
    for index, channel in enumerate(rows.values[is_used].T):
        grid[:, index] = average_by_cell(cells, channel, len(grid))
    grid = grid.reshape(len(starts), num_columns, -1)[step_indices]
    return np.broadcast_to(grid, (len(times), num_nodes, grid.shape[2])), int(is_used.sum())


def _add_period(starts: Array, every: str | float) -> Array:
    if not isinstance(every, str):
        return starts + every
    count, unit = parse_period(every)
    if unit not in MONTHS:
        return starts + count * NANOSECONDS[unit]
    months = starts.view("datetime64[ns]").astype("datetime64[M]").view(np.int64)
    ends = (months + count * MONTHS[unit]).view("datetime64[M]")
    return np.asarray(ends.astype("datetime64[ns]").view(np.int64))


def append_blank_steps(
    series: SeriesData, times: Array, local_times: Array | None = None
) -> SeriesData:
    """Add the later steps `times`. They are missing, except for the covariates file's values.

    Args:
        local_times: Their wall-clock times. By default, the last step's UTC offset applies.
    """
    if series.local_times is not None and local_times is None:
        local_times = times + (series.local_times[-1] - series.times[-1])
    values = np.full((len(times), *series.values.shape[1:]), np.nan, np.float32)
    if rows := series.covariate_rows:
        aligned, _ = align_covariates(rows, times, local_times, len(series.node_ids))
        values[..., -aligned.shape[2] :] = aligned
    if series.local_times is not None and local_times is not None:
        series = replace(series, local_times=np.concatenate([series.local_times, local_times]))
    return replace(
        series,
        times=np.concatenate([series.times, times]),
        values=np.concatenate([series.values, values]),
    )


def drop_future_steps(series: SeriesData) -> SeriesData:
    """Drop the steps after the last observed target, which only supply known covariates."""
    if not series.known:
        return series
    has_target = ~np.isnan(series.values[..., series.measured]).all(axis=(1, 2))
    steps = slice(len(has_target) - int(has_target[::-1].argmax()))
    local_times = None if series.local_times is None else series.local_times[steps]
    return replace(
        series, times=series.times[steps], values=series.values[steps], local_times=local_times
    )


def require_known_covariates(series: SeriesData, steps: range, reference: PreparedData) -> None:
    """Raise if a known covariate is missing at `steps`, unless it had gaps in training too."""
    masked_channels = reference.metadata.details["masked"]
    channels = [channel for channel in series.known if channel not in masked_channels]
    missing = np.argwhere(np.isnan(series.values[steps.start : steps.stop][..., channels]))
    if len(missing):
        step, node, index = missing[0]
        time = (series.times if series.local_times is None else series.local_times)[steps[step]]
        text = np.datetime_as_string(time.view("datetime64[ns]"), "auto") if series.dated else time
        raise DataError(
            f"The known covariate {series.channels[channels[index]]!r} has no value for node "
            f"{series.node_ids[node]!r} at time {text}, which the forecast needs. Supply it in the "
            "`covariates` file, or in rows of the data whose target is empty."
        )


def stack_future_inputs(inputs: Array, horizon: int) -> Array:
    """From (step, column, node) to (step, horizon x column, node): the steps t + 1 to t + horizon.

    The last step pads, which affects only forecasts that reach beyond the data.
    """
    steps = np.arange(len(inputs))[:, None] + np.arange(1, horizon + 1)
    return inputs[np.minimum(steps, len(inputs) - 1)].reshape(len(inputs), -1, inputs.shape[2])
