"""The outputs of the pipeline's steps, stored as versioned JSON."""

from typing import Literal

from dygbench.config.plan import Trial
from dygbench.types import FrozenModel, ModelConfig

# converged: stopped early, or needs no training; capped: reached max_epochs; diverged: not finite;
# dropped: stopped by successive halving.
Status = Literal["converged", "capped", "diverged", "dropped"]


class VersionedRecord(FrozenModel):
    format: Literal[1] = 1


class TrialRecord(VersionedRecord):
    """The result of training one configuration with one seed."""

    key: str  # "<architecture's key>/<trial's key>": its files in the store start with this
    architecture: ModelConfig
    trial: Trial
    status: Status
    validation: float | None  # the `select_by` score of the best epoch; None if diverged
    epochs: int
    best_epoch: int
    train_loss: list[float]
    validation_curve: list[float]
    cpu_seconds: float  # its share of the cohort's time
    parameters: int
    environment: dict[str, str]  # versions, hardware and the data's fingerprint
    test: dict[str, float] = {}  # assessed runs only
    secondary_curve: list[float] = []  # the other validation score of `joint_stopping`
    forward_seconds: float | None = None  # assessed runs only: one pass over the whole data


class TrainOutput(VersionedRecord):
    """The output of one `train` job."""

    trials: list[TrialRecord]


class SelectedConfig(VersionedRecord):
    """A configuration without its scores, so that its file changes only if the selection does."""

    architecture: ModelConfig | None  # None if every configuration had a diverged seed
    lr: float | None = None
    weight_decay: float | None = None


class AssessOutput(VersionedRecord):
    """The output of one `assess` job."""

    selection: SelectedConfig
    runs: list[TrialRecord]
