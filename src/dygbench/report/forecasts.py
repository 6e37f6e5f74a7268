"""The test coverage of prediction intervals, and the forecasts that the report plots.

A model's forecast is the mean over its seeds. Each fold is calibrated on its own validation split.
"""

import math
from collections import defaultdict
from typing import Literal

import numpy as np

from dygbench.data.containers import Array
from dygbench.data.prepared import PreparedData
from dygbench.data.scored_items import list_scored_items
from dygbench.evaluation.intervals import DEFAULT_LEVEL, IntervalCalibrator, average_forecasts
from dygbench.evaluation.measures import Arrays
from dygbench.evaluation.metrics import divide_or_nan
from dygbench.report.results import DatasetResults, ExperimentResult
from dygbench.store.trial_files import Artifact
from dygbench.types import FrozenModel

MAX_PLOTTED_STEPS = 200
ERROR_PERCENTILES = (10, 50, 90)  # of the plotted nodes
type IntervalGap = Literal["not_stored", "too_few_errors"]


class IntervalScores(FrozenModel):
    """One model's intervals on the test split."""

    coverage: float
    width: float  # the mean, in the units of the errors
    coverage_by_step: list[float | None]  # None for a step ahead without targets


class NodeForecast(FrozenModel):
    """One value per time; None where there is no target."""

    node: str
    half_width: float | None  # None without an interval
    actual: list[float | None]
    forecast: list[float | None]


class ForecastSample(FrozenModel):
    """One model's last test forecasts for one channel, `horizon` steps ahead."""

    model: str
    channel: str
    horizon: int
    times: list[float]
    nodes: list[NodeForecast]


class ForecastStatistics(FrozenModel):
    """`intervals` has each model's scores, or the reason why it has no intervals."""

    level: float = DEFAULT_LEVEL
    intervals: dict[str, IntervalScores | IntervalGap]
    sample: ForecastSample | None


def compute_forecast_statistics(results: DatasetResults) -> ForecastStatistics:
    """The prepared data of every fold of `results` must exist."""
    models = [result.name for result in results if result.scored]
    totals: dict[str, Array] = defaultdict(lambda: np.zeros((3, results.dataset.horizon)))
    gaps: dict[str, IntervalGap] = {}
    sample = None
    for fold in results.list_folds():
        data = fold.open_data()
        assert data is not None
        calibrator, items = IntervalCalibrator(data), list_scored_items(data, "test")
        candidates = [result for result in fold if result.name in models]
        best = min(candidates, key=_get_validation_error) if fold.dataset.is_last_fold else None
        for result in candidates:
            validation = _load_forecast(result, "validation")
            forecast, half_widths = _load_forecast(result, "predictions"), None
            if validation is not None and forecast is not None:
                half_widths = calibrator.calibrate_intervals(validation).compute_half_widths(items)
                totals[result.name] += _sum_by_step(items, forecast, half_widths, data.horizon)
            else:
                gaps[result.name] = "not_stored"
            if result is best and forecast is not None:
                sample = _sample_forecasts(result.name, data, items, forecast, half_widths)
    intervals = {name: gaps.get(name) or _score_intervals(totals[name]) for name in models}
    return ForecastStatistics(intervals=intervals, sample=sample)


def _load_forecast(result: ExperimentResult, name: Artifact) -> Array | None:
    return average_forecasts(result.load_artifact(run, name) for run in result.scored)


def _get_validation_error(result: ExperimentResult) -> float:
    return float(np.mean([run.validation or 0 for run in result.scored]))


def _sum_by_step(items: Arrays, forecast: Array, half_widths: Array, horizon: int) -> Array:
    """(3, step ahead): the number of items, of covered items, and the sum of the widths."""
    step, is_covered = items["horizon"] - 1, np.abs(forecast - items["target"]) <= half_widths
    return np.array(
        [np.bincount(step, weights, horizon) for weights in (None, is_covered, 2 * half_widths)]
    )


def _score_intervals(totals: Array) -> IntervalScores | IntervalGap:
    num_items, num_covered, total_width = totals.sum(1)
    if not math.isfinite(total_width):
        return "too_few_errors"
    return IntervalScores(
        coverage=num_covered / num_items,
        width=total_width / num_items,
        coverage_by_step=_to_optional_floats(divide_or_nan(totals[1], totals[0])),
    )


def _sample_forecasts(
    model: str, data: PreparedData, items: Arrays, forecast: Array, half_widths: Array | None
) -> ForecastSample:
    """The farthest step ahead of the first channel, for the nodes at `ERROR_PERCENTILES`."""
    channel = int(items["channel"].min())
    is_selected = items["channel"] == channel
    horizon = int(items["horizon"][is_selected].max())
    rows = np.flatnonzero(is_selected & (items["horizon"] == horizon))
    rows = rows[items["period"][rows] > items["period"][rows[-1]] - MAX_PLOTTED_STEPS]
    period, node, actual = (items[name][rows] for name in ("period", "node", "target"))
    steps = np.arange(period[0], period[-1] + 1)

    counts = np.bincount(node)
    nodes = np.flatnonzero(2 * counts > counts.max())  # others would be mostly gaps
    errors = np.bincount(node, np.abs(forecast[rows] - actual))[nodes] / counts[nodes]
    ranks = np.unique(np.array(ERROR_PERCENTILES) * len(nodes) // 100)
    node_ids, node_forecasts = data.node_ids, []
    for index in nodes[np.argsort(errors, kind="stable")[ranks]]:
        is_node, values = node == index, np.full((2, len(steps)), np.nan)
        values[:, period[is_node] - steps[0]] = actual[is_node], forecast[rows[is_node]]
        half_width = math.inf if half_widths is None else half_widths[rows[is_node][0]]
        node_forecasts.append(
            NodeForecast(
                node=node_ids[index],
                half_width=half_width if math.isfinite(half_width) else None,
                actual=_to_optional_floats(values[0]),
                forecast=_to_optional_floats(values[1]),
            )
        )
    return ForecastSample(
        model=model,
        channel=data.node_targets.channels[channel],
        horizon=horizon,
        times=data.times[steps + horizon].tolist(),
        nodes=node_forecasts,
    )


def _to_optional_floats(values: Array) -> list[float | None]:
    return [value if math.isfinite(value) else None for value in values.tolist()]
