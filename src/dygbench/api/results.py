"""A study's results as data frames."""

import logging
from collections.abc import Collection
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import Any

import pandas as pd

from dygbench.api.learning_curves import build_curve_frame
from dygbench.api.predictor import TrainedRun, predict_unknown_targets
from dygbench.api.trained import TrainedModel
from dygbench.config.numerics import describe_changes, list_model_components
from dygbench.config.plan import StudyPlan
from dygbench.config.validation import make_unknown_name_error
from dygbench.errors import UserError
from dygbench.evaluation.metrics import is_higher_better
from dygbench.evaluation.records import TrialRecord
from dygbench.pipeline.latest_run import collect_latest_records, read_latest_plan
from dygbench.report.csv_export import escape_csv_formula
from dygbench.report.results import DatasetResults, ExperimentResult, build_dataset_results
from dygbench.report.study_records import read_archive
from dygbench.store.paths import StudyPaths
from dygbench.store.provenance import list_changed_model_files
from dygbench.store.stored_plan import read_plan

_logger = logging.getLogger(__name__)


class Results:
    """The results of the study called `study`, as its report in `directory` shows them.

    Args:
        study: The study's `name`.
        directory: Where it ran.
        history: The number of an earlier report, in `reports/<study>/history/`.
    """

    def __init__(self, study: str, directory: Path | str = ".", history: int | None = None) -> None:
        paths = self._paths = StudyPaths(study, Path(directory).absolute())
        self._is_current = history is None
        self._report_directory = paths.report
        if history is not None:
            _require_name("history", "report", history, paths.list_previous_reports())
            self._report_directory = paths.get_previous_report(history)
        archive = read_archive(self._report_directory, paths.root, dataset_names=())
        plan = archive.plan if archive else read_latest_plan(paths)
        if plan is None:
            plan_files = paths.plan.parent.parent.glob(f"*/{paths.plan.name}")
            names = ", ".join(sorted(read_plan(path).name for path in plan_files)) or "none"
            raise UserError(
                f"No study called {study!r} has run in {paths.root}. Studies there: {names}."
            )
        self._plan = plan

    def scores(self) -> pd.DataFrame:
        """`results.csv`: test scores over seeds."""
        return self._read_table("results")

    def runs(self) -> pd.DataFrame:
        """`runs.csv`: test scores per seed."""
        return self._read_table("runs")

    def folds(self) -> pd.DataFrame:
        """`folds.csv`: test scores over seeds in each fold. `scores` pools the folds."""
        if not any(dataset.folds for dataset in self._plan.datasets):
            raise UserError(f"No data set of the study {self._plan.name!r} has `folds`.")
        return self._read_table("folds")

    def trials(self) -> pd.DataFrame:
        """`trials.csv`: every selection trial."""
        return self._read_table("trials")

    def differences(self) -> pd.DataFrame:
        """`differences.csv`: each pair of models under each metric, with the adjusted p-value."""
        return self._read_table("differences")

    def learning_curves(self, dataset: str | None = None, model: str | None = None) -> pd.DataFrame:
        """`train_loss` and `validation_score`, with a row per trial and epoch.

        The column `stage` is "selection" or "assessment", and `trial` numbers the curves.
        `dataset` and `model` default to all.
        """
        records = read_archive(self._report_directory, self._paths.root)
        if records is None and self._is_current:
            records = collect_latest_records(self._paths)
        if records is None:
            raise UserError(f"{self._report_directory} has no records of its trials.")
        experiments = records.plan.cells
        if dataset is not None:
            names = dict.fromkeys(each.entry_name for each in records.plan.datasets)
            _require_name("dataset", "data set", dataset, names)
            experiments = [each for each in experiments if each.dataset.entry_name == dataset]
        if model is not None:
            _require_name("model", "model", model, dict.fromkeys(e.model.name for e in experiments))
            experiments = [each for each in experiments if each.model.name == model]
        stored = dict(records.iter_experiments())
        pairs = [(each, stored[each.dataset.name, each.model.name]) for each in experiments]
        return build_curve_frame(pairs, self._paths)

    def predictions(self, dataset: str, model: str, seed: int | None = None) -> pd.DataFrame:
        """The test predictions of the assessed run with `seed`, by default the lowest.

        With folds, those of all folds, in time order and with the column `fold`.
        """
        last = self.trained(dataset, model, seed)
        frames = [
            self.trained(dataset, model, last.seed, fold).test_predictions().assign(fold=fold)
            for fold in self._map_fold_names(dataset)
        ]
        return pd.concat(frames, ignore_index=True) if frames else last.test_predictions()

    def trained(
        self, dataset: str, model: str, seed: int | None = None, fold: int | None = None
    ) -> TrainedModel:
        """The model of the assessed run with `seed` in `fold`: by default the lowest and last."""
        if fold is not None:
            names = self._map_fold_names(dataset)
            if fold not in names:
                raise UserError(f"{dataset} has {len(names) or 'no'} folds, so no fold {fold!r}.")
            dataset = names[fold]
        plan, dataset_results = self._load_dataset_results(dataset, model)
        return TrainedModel(_load_runs(plan, dataset_results, model, seed)[0])

    def predict(
        self,
        dataset: str | None = None,
        model: str | None = None,
        data: object = None,
        *,
        seed: int | None = None,
        **arguments: Any,
    ) -> pd.DataFrame:
        """Predict as `dygbench predict` does. `attrs` of the result has "model" and "seeds".

        Args:
            dataset: Optional if the study has only one.
            model: The default is the model or baseline with the best mean validation score.
            data: As for `TrainedModel.predict_next`, whose keywords are the `arguments`.
            seed: Selects one assessed run. The default is the mean of all.
        """
        if dataset is None:
            dataset, *other_names = (each.name for each in self._plan.datasets if each.is_last_fold)
            if other_names:
                raise UserError(f"Give a data set: one of {', '.join([dataset, *other_names])}.")
        plan, dataset_results = self._load_dataset_results(dataset, model)
        model = _select_best_model(dataset_results) if model is None else model
        runs = _load_runs(plan, dataset_results, model, seed)
        seeds = [run.record.trial.seed for run in runs]
        _logger.info("Predicting with %s, seeds %s.", model, seeds)
        frame = predict_unknown_targets(runs, data, **arguments)
        frame.attrs = {"model": model, "seeds": seeds}
        return frame

    def _map_fold_names(self, dataset: str) -> dict[int, str]:
        """The name of each fold in the plan, by its number. Empty without folds."""
        configs = self._plan.datasets
        return {
            each.fold: each.name for each in configs if each.fold and each.entry_name == dataset
        }

    def _load_dataset_results(
        self, dataset: str, model: str | None
    ) -> tuple[StudyPlan, DatasetResults]:
        """Read the report or, if it does not have `model` on `dataset` yet, the latest run."""
        records = read_archive(self._report_directory, self._paths.root, [dataset])
        is_reported = records is not None and any(
            name == dataset and model in (None, model_name)
            for name, model_name in records.get_test_scores()
        )
        if not is_reported and self._is_current:
            records = collect_latest_records(self._paths) or records
        if records is None:
            raise UserError(f"{self._report_directory} has no records of its trials.")
        plan = records.plan
        configs = {config.name: config for config in plan.datasets}
        _require_name("dataset", "data set", dataset, configs)
        return plan, build_dataset_results(
            plan, configs[dataset], records.datasets[dataset], self._paths
        )

    def _read_table(self, table_name: str) -> pd.DataFrame:
        path = self._report_directory / f"{table_name}.csv"
        if not path.is_file():
            raise UserError(
                f"{path} does not exist yet; `dygbench report` writes what has finished."
            )
        # Names such as NA and 007 must stay strings, and the CSV file escapes one such as =1+1.
        names = {
            escape_csv_formula(name): name
            for experiment in self._plan.cells
            for name in (experiment.dataset.name, experiment.model.name)
        }
        converters = dict.fromkeys(
            ["dataset", "model", "other"], lambda text: names.get(text, text)
        )
        return pd.read_csv(path, converters=converters, keep_default_na=False, na_values=[""])


def _select_best_model(results: DatasetResults) -> str:
    """The name with the best mean validation score. Test scores have no influence."""
    scores = {
        result.name: fmean(run.validation for run in result.scored if run.validation is not None)
        for result in results
        if result.scored and not result.leak
    }
    if not scores:
        raise UserError(f"No model on {results.dataset.name} has finished.")
    if unfinished_names := [result.name for result in results if result.gap == "missing"]:
        _logger.warning("Not considered, because unfinished: %s.", ", ".join(unfinished_names))
    select = max if is_higher_better(results.metric) else min
    name = select(scores, key=scores.__getitem__)
    _logger.info("%s has the best validation %s: %.4g.", name, results.metric, scores[name])
    return name


def _load_runs(
    plan: StudyPlan, dataset_results: DatasetResults, model: str, seed: int | None
) -> list[TrainedRun]:
    """The assessed runs of `model` by ascending seed, or only the one with `seed`."""
    dataset = dataset_results.dataset.name
    results = {result.name: result for result in dataset_results.results}
    _require_name("model", f"model on {dataset}", model, results)
    result = results[model]
    if result.leak:
        raise UserError(result.leak)
    records = {record.trial.seed: record for record in result.scored}
    if not records or dataset_results.metadata is None:
        reason = "diverged" if result.gap == "diverged" else "has not finished"
        raise UserError(f"{model} on {dataset} {reason}.")
    if seed not in (None, *records):
        raise UserError(f"{model} on {dataset} has the seeds {list(records)}, not {seed}.")
    data = dataset_results.open_data()
    if data is None:
        raise UserError(f"The prepared data of {dataset} is missing. Run the study again.")
    return [
        TrainedRun(
            result.experiment,
            record,
            data,
            load_artifact=partial(result.load_artifact, record),
            list_code_changes=partial(_list_code_changes, plan, result, record),
        )
        for run_seed, record in sorted(records.items())
        if seed in (None, run_seed)
    ]


def _list_code_changes(plan: StudyPlan, result: ExperimentResult, record: TrialRecord) -> list[str]:
    experiment = result.experiment
    files = list_changed_model_files(plan, experiment, record, result.store_directory)
    versions = plan.get_signature(experiment).versions
    return [
        *(f"its code has changed since it was trained ({path.name})" for path in files),
        *describe_changes(list_model_components(experiment), versions),
    ]


def _require_name(
    parameter: str, description: str, name: object, valid_names: Collection[object]
) -> None:
    if name not in valid_names:
        raise make_unknown_name_error(parameter, description, name, valid_names)
