"""The interface through which the trainer saves and restores trials."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Literal, Protocol

from dygbench.config.plan import Trial
from dygbench.data.containers import Array
from dygbench.evaluation.records import TrialRecord
from dygbench.search.checkpoints import TrialCheckpoint, TrialHistory

type Artifacts = dict[Literal["weights", "predictions", "validation"], dict[str, Array]]
# Called before trials train and after each of their epochs. It must not modify the histories.
type EpochObserver = Callable[[Mapping[Trial, TrialHistory]], None]


class TrialStorage(Protocol):
    """Holds the trials of one model configuration. `store.trials.TrialStore` does so on disk."""

    def get_key(self, trial: Trial, /) -> str:
        """The `key` of the trial's record."""

    def find_record(self, trial: Trial, /) -> TrialRecord | None:
        """The record of a finished trial."""

    def find_state(self, trial: Trial, /) -> TrialCheckpoint | None:
        """The checkpoint from which the trial resumes."""

    def save_checkpoint(self, checkpoints: dict[Trial, TrialCheckpoint], /) -> None:
        """Save the checkpoints of a cohort's trials atomically."""

    def save_final_state(self, trial: Trial, checkpoint: TrialCheckpoint, /) -> None:
        """Save the checkpoint of a trial that has stopped."""

    def save_progress(self, progress: dict[Trial, dict[str, float]], /) -> None:
        """Publish each running trial's `epochs`, `best_epoch` and `cpu_seconds`."""

    def save_record(self, record: TrialRecord, artifacts: Artifacts, /) -> None:
        """Save the result of a finished trial."""


@dataclass(frozen=True)
class FittedTrial:
    """The result of `fit_trials` for one trial. If it diverged, the dicts are empty.

    Attributes:
        weights: The parameters and buffers after the best epoch. A baseline has none.
        predictions: Arrays (item, ...) for the test split.
        validation: The same for the validation split, if the task is a regression.
    """

    record: TrialRecord
    weights: dict[str, Array]
    predictions: dict[str, Array]
    validation: dict[str, Array]


class MemoryTrialStorage:
    """Keeps the results of finished trials. It discards checkpoints, since nothing can resume."""

    def __init__(self) -> None:
        self.results: dict[Trial, FittedTrial] = {}

    def get_key(self, trial: Trial) -> str:
        return f"seed={trial.seed},lr={trial.lr},weight_decay={trial.weight_decay}"

    def find_record(self, trial: Trial) -> TrialRecord | None:
        return self.results[trial].record if trial in self.results else None

    def find_state(self, trial: Trial) -> TrialCheckpoint | None:
        return None

    def save_checkpoint(self, checkpoints: dict[Trial, TrialCheckpoint]) -> None:
        pass

    def save_final_state(self, trial: Trial, checkpoint: TrialCheckpoint) -> None:
        pass

    def save_progress(self, progress: dict[Trial, dict[str, float]]) -> None:
        pass

    def save_record(self, record: TrialRecord, artifacts: Artifacts) -> None:
        weights, predictions = artifacts.get("weights", {}), artifacts.get("predictions", {})
        self.results[record.trial] = FittedTrial(
            record, weights, predictions, artifacts.get("validation", {})
        )
