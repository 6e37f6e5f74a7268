"""Pools a data set's folds: a seed's scores come from its test predictions in all folds."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache, partial

import numpy as np

from dygbench.data.containers import Array
from dygbench.data.scored_items import list_scored_items
from dygbench.evaluation.measures import Arrays
from dygbench.evaluation.records import TrialRecord
from dygbench.evaluation.scoring import compute_pooled_scores
from dygbench.report.results import DatasetResults, ExperimentResult

type PooledScores = Mapping[str, dict[str, float]]  # by the `key` of a pooled run


def pool_folds(folds: Sequence[DatasetResults], stored_scores: PooledScores) -> DatasetResults:
    """The last fold's results, with each run's test scores and status replaced by those of all.

    A model has no result unless every fold has one, and its scores are stored or computable.
    """
    if len(folds) == 1:
        return folds[0]
    get_items = cache(partial(list_test_items, folds))

    def compute_scores(model: str, seed: int) -> dict[str, float] | None:
        items, predictions = get_items(), load_test_predictions(folds, model, seed)
        if items is None or predictions is None:
            return None
        return compute_pooled_scores(folds[-1].dataset.task, items, predictions)

    def pool_results(results: Sequence[ExperimentResult]) -> ExperimentResult:
        last, leak = results[-1], next((each.leak for each in results if each.leak), None)
        unfinished = replace(last, assessment=None, leak=leak)
        if last.assessment is None or any(each.assessment is None for each in results):
            return unfinished
        runs = [_merge_runs(results, run) for run in last.runs]
        for index, run in enumerate(runs):
            if run.status != "diverged":
                scores = stored_scores.get(run.key) or compute_scores(last.name, run.trial.seed)
                if scores is None:
                    return unfinished
                runs[index] = run.model_copy(update={"test": scores})
        return replace(last, assessment=last.assessment.model_copy(update={"runs": runs}))

    pooled = [pool_results(results) for results in zip(*folds, strict=True)]
    labeled = [replace(each, label=each.dataset.format_fold_label(each.label)) for each in folds]
    return replace(folds[-1], results=pooled, folds=tuple(labeled))


def list_test_items(folds: Sequence[DatasetResults]) -> Arrays | None:
    """The test items of all `folds` in time order; None if prepared data is missing.

    Class indices are those of the last fold. Node indices remain each fold's own.
    """
    all_items = []
    for fold in folds:
        data = fold.open_data()
        if data is None:
            return None
        items = list_scored_items(data, "test")
        if (class_indices := _map_classes(fold, folds[-1])) is not None:
            items["target"] = class_indices[items["target"]]
        all_items.append(items)
    return _concatenate_arrays(all_items)


def load_test_predictions(folds: Sequence[DatasetResults], model: str, seed: int) -> Arrays | None:
    """A run's predictions for `list_test_items`; None if some are missing from the store."""
    all_predictions = []
    for fold in folds:
        result = fold.find_result(model)
        run = result and _find_run(result, seed)
        predictions = result.load_artifact(run, "predictions") if result and run else None
        if predictions is None:
            return None
        if (class_indices := _map_classes(fold, folds[-1])) is not None:
            probabilities = predictions["prediction"]
            shape = len(probabilities), len(_list_classes(folds[-1]))
            predictions["prediction"] = np.zeros(shape, probabilities.dtype)
            predictions["prediction"][:, class_indices] = probabilities
        all_predictions.append(predictions)
    return _concatenate_arrays(all_predictions)


def _merge_runs(results: Sequence[ExperimentResult], last_run: TrialRecord) -> TrialRecord:
    """`last_run` without scores, with the worst status of its seed and the keys of all folds."""
    runs = [_find_run(result, last_run.trial.seed) for result in results]
    statuses = {run.status if run else "diverged" for run in runs}
    status = next((each for each in ("diverged", "capped") if each in statuses), last_run.status)
    key = "+".join(run.key for run in runs if run)
    return last_run.model_copy(update={"key": key, "status": status, "test": {}})


def _find_run(result: ExperimentResult, seed: int) -> TrialRecord | None:
    return next((run for run in result.runs if run.trial.seed == seed), None)


def _list_classes(results: DatasetResults) -> list[str]:
    return list(results.metadata.details.get("classes", [])) if results.metadata else []


def _map_classes(fold: DatasetResults, last_fold: DatasetResults) -> Array | None:
    """The index in `last_fold` of each class of `fold`; None if no index changes."""
    classes, all_classes = _list_classes(fold), _list_classes(last_fold)
    if classes == all_classes or not all_classes:
        return None
    return np.array([all_classes.index(name) for name in classes])


def _concatenate_arrays(parts: Sequence[Arrays]) -> Arrays:
    if len(parts) == 1:
        return parts[0]
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
