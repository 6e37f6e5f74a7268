"""A study's results per data set and model, from its records. Any record may be absent."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Literal

import numpy as np

from dygbench.config.catalog import load_catalog
from dygbench.config.plan import OPTIMIZER_HYPERPARAMETERS, DatasetConfig, Experiment, StudyPlan
from dygbench.data.containers import Array
from dygbench.data.prepared import DatasetMetadata, PreparedData
from dygbench.evaluation.metrics import is_higher_better
from dygbench.evaluation.records import AssessOutput, SelectedConfig, TrialRecord
from dygbench.report.study_records import DatasetRecords
from dygbench.search.selection import ConfigResult, group_by_config
from dygbench.store.paths import StudyPaths
from dygbench.store.trial_files import Artifact, read_artifact
from dygbench.types import ModelConfig


@dataclass(frozen=True)
class ExperimentResult:
    """One model on one data set."""

    experiment: Experiment
    label: str
    assessment: AssessOutput | None
    trials: list[TrialRecord]  # the finished selection trials, without their curves
    leak: str | None  # why the leak check rejected the model
    store_directory: Path

    @property
    def name(self) -> str:
        return self.experiment.model.name

    @property
    def runs(self) -> list[TrialRecord]:
        return self.assessment.runs if self.assessment else []

    @property
    def scored(self) -> list[TrialRecord]:
        """The assessed runs that did not diverge."""
        return [run for run in self.runs if run.test]

    @property
    def gap(self) -> Literal["missing", "rejected", "diverged"] | None:
        """Why there is no score, or None if there is one."""
        if self.assessment is None:
            return "rejected" if self.leak else "missing"
        return None if self.scored else "diverged"

    @property
    def num_capped(self) -> int:
        return sum(run.status == "capped" for run in self.runs)

    @property
    def num_diverged(self) -> int:
        return len(self.runs) - len(self.scored)

    @property
    def best_config(self) -> ModelConfig:
        return get_hyperparameters(self.assessment.selection) if self.assessment else {}

    @cached_property
    def configurations(self) -> list[ConfigResult]:
        return group_by_config(self.trials)

    def get_scores(self, metric: str) -> list[float]:
        return [run.test[metric] for run in self.runs if metric in run.test]

    def compute_mean(self, metric: str) -> float:
        return float(np.mean(self.get_scores(metric)))

    def compute_std(self, metric: str) -> float:
        return compute_sample_std(self.get_scores(metric))

    def load_artifact(self, run: TrialRecord, name: Artifact) -> dict[str, Array] | None:
        return read_artifact(self.store_directory, run.key, name)


@dataclass(frozen=True)
class DatasetResults:
    """All models on one data set. Iterating yields their results, with the baselines last."""

    dataset: DatasetConfig
    label: str
    metadata: DatasetMetadata | None
    results: list[ExperimentResult]
    data_directory: Path
    accepts_unverified_files: bool = False  # for a comparison with published figures
    folds: tuple[DatasetResults, ...] = ()  # that it pools; the other fields are the last one's

    def __iter__(self) -> Iterator[ExperimentResult]:
        return iter(self.results)

    def list_folds(self) -> list[DatasetResults]:
        """The results of each fold; without folds, these alone."""
        return list(self.folds) or [self]

    @property
    def is_dated(self) -> bool:
        return self.metadata is not None and self.metadata.dated

    def open_data(self) -> PreparedData | None:
        """The prepared data that the results were computed on, or None if it was deleted."""
        data = PreparedData(self.data_directory, self.metadata) if self.metadata else None
        return data if data and all(map(Path.is_file, data.list_files())) else None

    @property
    def is_verified(self) -> bool:
        """Whether its files and reader options are known to be the catalog's."""
        return self.metadata is not None and self.metadata.official

    @property
    def metric(self) -> str:
        """The selection metric."""
        return self.dataset.select_by

    @cached_property
    def metrics(self) -> list[str]:
        """Every metric that some run has; the selection metric is first."""
        names = (name for result in self.results for run in result.runs for name in run.test)
        return list(dict.fromkeys([self.metric, *names]))

    def find_result(self, model: str) -> ExperimentResult | None:
        return next((result for result in self.results if result.name == model), None)

    def rank_results(self, metric: str, baseline: bool | None = None) -> list[ExperimentResult]:
        """The results that have a score in `metric`, best first.

        Args:
            metric: The metric to sort by.
            baseline: True selects only baselines, False only the other models.
        """
        selected = [
            result
            for result in self.results
            if result.get_scores(metric) and baseline in (None, result.experiment.model.baseline)
        ]
        return sorted(
            selected, key=lambda r: r.compute_mean(metric), reverse=is_higher_better(metric)
        )


def build_dataset_results(
    plan: StudyPlan, dataset: DatasetConfig, records: DatasetRecords, paths: StudyPaths
) -> DatasetResults:
    """Join the experiments of `plan` on `dataset` with their `records`."""
    labels, results = _resolve_model_labels(plan), []
    for experiment in sorted(
        plan.list_experiments(dataset), key=lambda experiment: experiment.model.baseline
    ):
        stored, label = records.cells[experiment.model.name], labels[experiment.model.name]
        results.append(
            ExperimentResult(
                experiment, label, stored.assessment, stored.trials, stored.leak, paths.store
            )
        )
    name = dataset.entry_name
    entry = load_catalog().get(name) if name == dataset.catalogue else None
    label = entry.label if entry else name
    directory = paths.get_data_directory(dataset)
    return DatasetResults(
        dataset, label, records.description, results, directory, plan.report.compare_unverified
    )


def list_all_folds(all_results: list[DatasetResults]) -> list[DatasetResults]:
    return [fold for results in all_results for fold in results.list_folds()]


def get_hyperparameters(config: SelectedConfig) -> ModelConfig:
    """The model's and the optimizer's hyperparameters of `config`, without unset ones."""
    optimizer = {name: getattr(config, name) for name in OPTIMIZER_HYPERPARAMETERS}
    return {**(config.architecture or {}), **{k: v for k, v in optimizer.items() if v is not None}}


def compute_sample_std(values: list[float]) -> float:
    return float(np.std(values, ddof=1)) if len(values) > 1 else 0.0


def _resolve_model_labels(plan: StudyPlan) -> dict[str, str]:
    """The label by model name. A model whose label is not unique is labeled with its name."""
    labels = {
        experiment.model.name: experiment.model.label or experiment.model.name
        for experiment in plan.cells
    }
    counts = Counter(labels.values())
    return {name: label if counts[label] == 1 else name for name, label in labels.items()}
