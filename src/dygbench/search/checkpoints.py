"""What a trial needs in order to continue: weights, optimizer state and history."""

from dataclasses import dataclass, field, replace

from dygbench.config.plan import TrainingConfig
from dygbench.data.containers import Array
from dygbench.search.stopping import find_stop_point


@dataclass
class TrialHistory:
    train_loss: list[float] = field(default_factory=list)
    validation: list[float] = field(default_factory=list)
    best_epoch: int = 0  # counted from 1; 0 stands for the initial weights
    steps: int = 0
    cpu_seconds: float = 0.0
    diverged: bool = False
    secondary: list[float] = field(default_factory=list)  # validation scores of `joint_stopping`


@dataclass(frozen=True)
class TrialCheckpoint:
    arrays: dict[str, Array]
    history: TrialHistory

    @property
    def epochs(self) -> int:
        return len(self.history.validation)

    def truncate_to(self, training: TrainingConfig, maximize: bool) -> TrialCheckpoint | None:
        """The state as far as `training` lets the trial run.

        None if the trial would have stopped before its best epoch, whose weights are the only
        earlier ones that the state holds.
        """
        history = self.history
        stop = find_stop_point(history.validation, training, maximize, history.secondary)
        if stop is None:
            return self
        if stop.best_epoch != history.best_epoch:
            return None
        truncated = replace(
            history,
            train_loss=history.train_loss[: stop.epochs],
            validation=history.validation[: stop.epochs],
            secondary=history.secondary[: stop.epochs],
            cpu_seconds=history.cpu_seconds * stop.epochs / max(self.epochs, 1),
            diverged=False,
        )
        return TrialCheckpoint(self.arrays, truncated)
