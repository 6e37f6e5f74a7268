"""The learning curves of a study's trials, as one data frame."""

import logging
from collections.abc import Iterator
from contextlib import suppress

import pandas as pd

from dygbench.config.plan import Experiment
from dygbench.evaluation.records import TrainOutput, TrialRecord
from dygbench.report.study_records import ExperimentRecords
from dygbench.store.paths import StudyPaths
from dygbench.store.trial_files import read_record

_LEADING_COLUMNS = ["dataset", "fold", "model", "stage", "trial"]
_TRAILING_COLUMNS = ["lr", "weight_decay", "seed", "epoch", "train_loss", "validation_score"]

_logger = logging.getLogger(__name__)


def build_curve_frame(
    experiments: list[tuple[Experiment, ExperimentRecords]], paths: StudyPaths
) -> pd.DataFrame:
    """A row per trial and epoch. A hyperparameter named like a column gets the suffix `_axis`."""
    trials: list[dict[str, object]] = []
    reserved, hyperparameters = {*_LEADING_COLUMNS, *_TRAILING_COLUMNS}, set[str]()
    for experiment, records in experiments:
        for stage, record in _iter_trained_records(experiment, records, paths):
            model_config = {
                f"{name}_axis" if name in reserved else name: value
                for name, value in record.architecture.items()
            }
            hyperparameters.update(model_config)
            trials.append(
                {
                    "dataset": experiment.dataset.entry_name,
                    "fold": experiment.dataset.fold,
                    "model": experiment.model.name,
                    "stage": stage,
                    "trial": len(trials),
                    **model_config,
                    **dict(record.trial),
                    "epoch": range(1, record.epochs + 1),
                    "train_loss": record.train_loss,
                    "validation_score": record.validation_curve,
                }
            )
    columns = [*_LEADING_COLUMNS, *sorted(hyperparameters), *_TRAILING_COLUMNS]
    if not any(experiment.dataset.fold for experiment, _ in experiments):
        columns.remove("fold")
    types = {"epoch": int, "train_loss": float, "validation_score": float}
    frame = pd.DataFrame(trials, columns=columns)
    return frame.explode(list(types), ignore_index=True).astype(types)


def _iter_trained_records(
    experiment: Experiment, records: ExperimentRecords, paths: StudyPaths
) -> Iterator[tuple[str, TrialRecord]]:
    """The stage and the record, with its curves, of each trial that has trained for an epoch.

    A report's archive omits the curves of the selection. The store has them, except for trials that
    halving has dropped, which are in the `train` jobs' outputs.
    """
    trained = [record for record in records.trials if record.epochs]
    outputs, num_missing = _read_train_outputs(experiment, paths) if trained else {}, 0
    for record in trained:
        source = outputs.get(record.key)
        if source is None or source.epochs < record.epochs:
            source = read_record(paths.store / f"{record.key}.json")
        if source is None or source.epochs < record.epochs:
            num_missing += 1
            continue
        curves = {name: getattr(source, name) for name in ("train_loss", "validation_curve")}
        update = {name: curve[: record.epochs] for name, curve in curves.items()}
        yield "selection", record.model_copy(update=update)
    if num_missing:
        _logger.warning(
            "The curves of %d selection trials of %s on %s are no longer in results/.",
            *(num_missing, experiment.model.name, experiment.dataset.name),
        )
    runs = records.assessment.runs if records.assessment else []
    yield from (("assessment", run) for run in runs if run.train_loss)


def _read_train_outputs(experiment: Experiment, paths: StudyPaths) -> dict[str, TrialRecord]:
    """By key. The files' names depend on the device, so the whole directory is read."""
    records: dict[str, TrialRecord] = {}
    for directory in {path.parent for path in paths.map_train_outputs(experiment)}:
        for path in directory.glob("*.json"):
            with suppress(OSError, ValueError):
                trials = TrainOutput.model_validate_json(path.read_bytes()).trials
                longer = (t for t in trials if t.epochs >= records.get(t.key, t).epochs)
                records.update({trial.key: trial for trial in longer})
    return records
