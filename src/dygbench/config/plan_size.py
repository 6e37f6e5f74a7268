"""Counts a plan's experiments and trials while it is built, without enumerating any grid."""

import math
from dataclasses import dataclass

from dygbench.config import limits
from dygbench.config.limits import check_count
from dygbench.config.plan import OPTIMIZER_HYPERPARAMETERS, Experiment
from dygbench.config.schema import StudyFile

_SPLIT_ADVICE = "Split it into several studies."


def check_study_counts(study: StudyFile) -> None:
    """Check the counts that are known before any model or data set is resolved."""
    check_count("seeds.assessment", study.seeds.assessment, "seeds", limits.MAX_SEEDS)
    num_datasets = sum(entry.folds for entry in study.datasets)
    check_count("datasets", num_datasets, "data sets and folds", limits.MAX_DATASETS, _SPLIT_ADVICE)
    num_entries = len(study.models or ()) + sum(len(each.models or ()) for each in study.datasets)
    check_count("models", num_entries, "entries", limits.MAX_EXPERIMENTS, _SPLIT_ADVICE)


@dataclass
class PlanSize:
    """Running totals. Each method raises `StudyError` if one exceeds its limit."""

    num_experiments: int = 0
    num_architectures: int = 0
    num_trials: int = 0

    def add_experiments(self, location: str, count: int) -> None:
        self.num_experiments += count
        description = "experiments in the study (data sets x folds x models)"
        check_count(
            location, self.num_experiments, description, limits.MAX_EXPERIMENTS, _SPLIT_ADVICE
        )

    def add_grid(self, location: str, experiment: Experiment) -> None:
        """Grid points that the model treats as equal are counted separately."""
        location, advice = f"{location}, model {experiment.model.name}", "Use a smaller grid."
        lengths = {name: len(values) for name, values in experiment.grid.items()}
        num_optimizers = math.prod(lengths.pop(name, 1) for name in OPTIMIZER_HYPERPARAMETERS)
        num_architectures = math.prod(lengths.values())
        trials_per_architecture = num_optimizers * experiment.count_runs(experiment.seeds.selection)
        self.num_architectures += num_architectures
        self.num_trials += num_architectures * trials_per_architecture
        self.num_trials += experiment.count_runs(experiment.seeds.assessment)
        for count, description, limit in (
            (
                trials_per_architecture,
                "trials per architecture (lr x weight_decay x seeds.selection)",
                limits.MAX_ARCHITECTURE_TRIALS,
            ),
            (self.num_architectures, "architectures in the study", limits.MAX_ARCHITECTURES),
            (self.num_trials, "trials in the study", limits.MAX_TRIALS),
        ):
            check_count(location, count, description, limit, advice)
