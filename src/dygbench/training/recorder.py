"""Builds the record of a finished trial."""

import math
from dataclasses import dataclass
from typing import Any

from dygbench.config.plan import Experiment, Trial
from dygbench.data.prepared import PreparedData
from dygbench.evaluation import scoring
from dygbench.evaluation.records import Status, TrialRecord
from dygbench.training.environment import describe_environment
from dygbench.training.storage import Artifacts, TrialStorage
from dygbench.types import ModelConfig


@dataclass(frozen=True)
class TrialRecorder:
    """Records the trials of one model configuration. Only with `assess` is test data scored."""

    experiment: Experiment
    model_config: ModelConfig
    data: PreparedData
    storage: TrialStorage
    assess: bool

    @property
    def keeps_validation(self) -> bool:
        """Whether validation predictions are stored, to calibrate prediction intervals."""
        return self.assess and self.data.metadata.task_spec.has_numeric_targets

    def find_record(self, trial: Trial, until: float, device: str) -> TrialRecord | None:
        """The record of a trial that has finished, or is paused at epoch `until` or later."""
        record = self.storage.find_record(trial)
        if record is not None or math.isinf(until):
            return record
        checkpoint = self.storage.find_state(trial)
        if checkpoint is None or checkpoint.epochs < until:
            return None
        history = checkpoint.history
        return TrialRecord(
            key=self.storage.get_key(trial),
            architecture=self.model_config,
            trial=trial,
            status="dropped",
            validation=history.validation[history.best_epoch - 1],
            epochs=checkpoint.epochs,
            best_epoch=history.best_epoch,
            train_loss=history.train_loss,
            validation_curve=history.validation,
            cpu_seconds=history.cpu_seconds,
            parameters=checkpoint.arrays["mean"].size,
            environment=describe_environment(self.data, device),
        )

    def record_trial(
        self,
        trial: Trial,
        status: Status,
        validation: float,
        artifacts: Artifacts,
        device: str,
        **fields: Any,
    ) -> None:
        """Save a record with these values and `fields`. A non-finite score counts as diverged."""
        test = {}
        if "predictions" in artifacts:
            test = scoring.compute_test_scores(self.data, artifacts["predictions"])
        if status == "diverged" or not math.isfinite(validation) or (self.assess and not test):
            status, test, artifacts = "diverged", {}, {}
        record = TrialRecord(
            key=self.storage.get_key(trial),
            architecture=self.model_config,
            trial=trial,
            status=status,
            validation=None if status == "diverged" else validation,
            environment=describe_environment(self.data, device),
            test=test,
            **fields,
        )
        self.storage.save_record(record, artifacts)
