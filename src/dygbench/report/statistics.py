"""The `statistics` step: significance tests and scores over time from the test predictions."""

from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, Literal

import numpy as np
from pydantic import ValidationError

from dygbench.config.plan import DatasetConfig, StudyPlan
from dygbench.data.containers import Array
from dygbench.evaluation import bootstrap
from dygbench.evaluation.measures import Arrays, build_measure
from dygbench.evaluation.reweighting import make_reweighted_metric
from dygbench.report.forecasts import ForecastStatistics, compute_forecast_statistics
from dygbench.report.pooling import list_test_items, load_test_predictions, pool_folds
from dygbench.report.results import DatasetResults, build_dataset_results
from dygbench.report.study_records import DatasetRecords, collect_dataset_records
from dygbench.store.paths import StudyPaths
from dygbench.types import FrozenModel
from dygbench.utils.files import write_atomically

TIMELINE_POINTS = 30
type EvidenceLimit = Literal["seeds", "time", "sign"]


class ScoreDifference(FrozenModel):
    """The test result for one pair of models under one metric."""

    p_value: float  # adjusted over all pairs of models
    margin: float  # half the width of the simultaneous interval
    # What limits the evidence: the larger source of variance, or that the clipped and the pooled
    # difference have opposite signs. None if `DatasetStatistics.method` is "pooled".
    limited_by: EvidenceLimit | None = None

    @property
    def is_significant(self) -> bool:
        return self.p_value <= bootstrap.SIGNIFICANCE_LEVEL


class DatasetStatistics(FrozenModel):
    """The output of one `statistics` job. With folds, it is of their pooled predictions."""

    format: Literal[1, 2] = 2  # format 1 has neither `forecasts` nor `pooled_scores`
    # The tested statistic. Records stored without this field tested the pooled difference.
    method: Literal["pooled", "clipped"] = "pooled"
    runs: dict[str, list[str]] = {}  # the keys of the included runs, by model
    lost: list[str] = []  # models whose predictions are no longer in the store
    blocks: int = 0  # the number of time blocks in the bootstrap
    classes: int = 2  # the number of classes in the test split
    differences: dict[str, dict[str, dict[str, ScoreDifference]]] = {}  # by metric, model and model
    times: list[float] = []  # the start time of each interval of the test period
    timeline: dict[str, list[float | None]] = {}  # the selection metric per interval, by model
    forecasts: ForecastStatistics | None = None  # of a regression
    pooled_scores: dict[str, dict[str, float]] = {}  # with folds, by the keys in `runs`

    @property
    def uses_current_method(self) -> bool:
        return self.method == "clipped"

    @property
    def is_too_short(self) -> bool:
        return 0 < self.blocks < bootstrap.MIN_BLOCKS

    def find_difference(self, metric: str, first: str, second: str) -> ScoreDifference | None:
        return self.differences.get(metric, {}).get(first, {}).get(second)


def write_statistics(plan: StudyPlan, dataset_name: str, paths: StudyPaths) -> None:
    """Compute the statistics of one data set from its assessed runs, and store them."""
    [dataset] = [dataset for dataset in plan.datasets if dataset.name == dataset_name]
    stale = [paths.get_statistics_path(dataset)]
    records = {
        fold.name: collect_dataset_records(plan, fold, paths, stale, with_trials=False)
        for fold in plan.list_folds(dataset)
    }
    statistics = _compute_statistics(build_pooled_results(plan, dataset, records, paths))
    write_atomically(paths.get_statistics_path(dataset), statistics.model_dump_json())


def build_pooled_results(
    plan: StudyPlan,
    dataset: DatasetConfig,
    records: Mapping[str, DatasetRecords],
    paths: StudyPaths,
) -> DatasetResults:
    """The results on `dataset`, pooled over its folds if it has any. `records` is by fold name."""
    folds = [
        build_dataset_results(plan, fold, records[fold.name], paths)
        for fold in plan.list_folds(dataset)
    ]
    stored = _parse_statistics(records[dataset.name].statistics)
    return pool_folds(folds, stored.pooled_scores if stored else {})


def get_statistics(results: DatasetResults, stored_json: Any) -> DatasetStatistics:
    """The stored statistics if they cover exactly the runs of `results`, or else computed ones.

    Those of an earlier method or format are recomputed, unless predictions have been deleted since.
    """
    stored = _parse_statistics(stored_json)
    if stored is None or stored.runs != _list_run_keys(results):
        return _compute_statistics(results)
    if stored.uses_current_method and stored.format > 1 and not stored.lost:
        return stored
    computed = _compute_statistics(results)
    return stored if len(computed.lost) > len(stored.lost) else computed


def _parse_statistics(stored_json: Any) -> DatasetStatistics | None:
    with suppress(ValidationError):
        return DatasetStatistics.model_validate(stored_json)
    return None


def _list_run_keys(results: DatasetResults) -> dict[str, list[str]]:
    return {r.name: [run.key for run in r.scored] for r in results if r.scored}


def _compute_statistics(results: DatasetResults) -> DatasetStatistics:
    runs = _list_run_keys(results)
    scores = {run.key: run.test for result in results for run in result.scored if results.folds}
    test_items = list_test_items(results.list_folds()) if runs else None
    if test_items is None:
        return DatasetStatistics(method="clipped", runs=runs, lost=list(runs), pooled_scores=scores)
    # A stream's batches are only a setting, so its blocks may end at any event's time.
    bin_index, num_bins = bootstrap.assign_time_bins(
        test_items["time" if results.dataset.kind_spec.is_stream else "period"]
    )
    runs_by_metric, lost = _aggregate_runs(results, test_items, bin_index, num_bins)
    selection_runs = runs_by_metric[results.metric]
    num_blocks = bootstrap.choose_block_count(list(selection_runs.values()), num_bins)
    interval_weights = bootstrap.make_block_weights(num_bins, min(num_bins, TIMELINE_POINTS))
    has_classes = results.dataset.task_spec.has_classes
    is_regression = results.dataset.task_spec.has_numeric_targets
    return DatasetStatistics(
        method="clipped",
        runs=runs,
        lost=lost,
        blocks=num_blocks,
        classes=len(np.unique(test_items["target"])) if has_classes else 2,
        differences={
            metric: _compute_differences(models, num_bins, num_blocks)
            for metric, models in runs_by_metric.items()
            if len(models) > 1 and num_blocks >= bootstrap.MIN_BLOCKS
        },
        times=test_items["time"][np.searchsorted(bin_index, interval_weights.argmax(1))].tolist(),
        timeline={
            name: model.compute_mean(interval_weights).tolist()
            for name, model in selection_runs.items()
        },
        forecasts=compute_forecast_statistics(results) if is_regression else None,
        pooled_scores=scores,
    )


def _aggregate_runs(
    results: DatasetResults, test_items: Arrays, bin_index: Array, num_bins: int
) -> tuple[dict[str, dict[str, bootstrap.ModelRuns]], list[str]]:
    """The runs by metric and model, and the models without predictions. Loads one run at a time."""
    runs_by_metric: dict[str, dict[str, bootstrap.ModelRuns]] = defaultdict(dict)
    lost = []
    # Sorted by name, so that the random draws do not depend on the order in the study file.
    for result in sorted(results, key=lambda result: result.name):
        reweighted = defaultdict(list)
        for run in result.scored:
            predictions = load_test_predictions(results.list_folds(), result.name, run.trial.seed)
            if predictions is None:
                lost.append(result.name)
                break
            for metric in run.test:
                measure = build_measure(results.dataset.task, metric, test_items, predictions)
                reweighted[metric].append(make_reweighted_metric(measure, bin_index, num_bins))
        else:
            for metric, runs in reweighted.items():
                runs_by_metric[metric][result.name] = bootstrap.ModelRuns(
                    result.get_scores(metric), runs
                )
    return runs_by_metric, lost


def _compute_differences(
    models: dict[str, bootstrap.ModelRuns], num_bins: int, num_blocks: int
) -> dict[str, dict[str, ScoreDifference]]:
    comparison = bootstrap.compare_models(list(models.values()), num_bins, num_blocks)
    limits = np.select(
        [comparison.opposed, comparison.seed_shares > 0.5], ["sign", "seeds"], "time"
    ).tolist()
    return {
        first: {
            second: ScoreDifference(
                p_value=comparison.p_values[row, column],
                margin=comparison.margins[row, column],
                limited_by=limits[row][column],
            )
            for column, second in enumerate(models)
            if second != first
        }
        for row, first in enumerate(models)
    }
