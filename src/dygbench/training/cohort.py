"""The trials of one model configuration, trained epoch by epoch together."""

from typing import Any

from dygbench.evaluation.metrics import is_higher_better
from dygbench.tasks.base import Task
from dygbench.training.engine import EagerEngine, Engine
from dygbench.training.runtime import read_clock, uses_gpu_engine
from dygbench.training.trial_state import TrialState


def build_engine(task: Task[Any]) -> Engine:
    if not uses_gpu_engine(task.device):
        return EagerEngine(task)
    from dygbench.training.static.engine import build_gpu_engine

    return build_gpu_engine(task)


class TrialCohort:
    """Trials that share each batch and its negatives. `members` must be at the same epoch."""

    def __init__(
        self, task: Task[Any], members: list[TrialState], engine: Engine | None = None
    ) -> None:
        self.task, self.members = task, members
        self.engine = engine or build_engine(task)

    def list_running(self) -> list[TrialState]:
        training = self.task.experiment.dataset.training
        return [member for member in self.members if member.get_status(training) is None]

    def run_epoch(self) -> None:
        """Train and validate the running members once."""
        task, start_time = self.task, read_clock(self.task.device)
        results = self.engine.run_epoch(self.list_running())
        seconds_per_trial = (read_clock(task.device) - start_time) / len(results)
        maximize = is_higher_better(task.experiment.dataset.select_by)
        for member, (loss, score) in results.items():
            member.history.cpu_seconds += seconds_per_trial
            member.end_epoch(loss, score, maximize)
