"""A training job's progress, in a small file that the live display reads from any host."""

import time
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from statistics import fmean

from dygbench.config.plan import Trial
from dygbench.evaluation.metrics import is_higher_better
from dygbench.pipeline.jobs import ExperimentJob, Job
from dygbench.search.checkpoints import TrialHistory
from dygbench.search.stopping import estimate_total_epochs
from dygbench.types import FrozenModel
from dygbench.utils.throttle import Throttle

PROGRESS_DIRECTORY = "progress"

# A trial, after the index of its model configuration.
type TrialIndex = tuple[int, Trial]


class JobProgress(FrozenModel):
    """Of the trials that a job is training; under halving, of the present rung."""

    num_trials: int
    num_running: int
    epoch: int  # the highest among the running trials
    best_score: float | None  # on the validation split
    seconds_left: float | None


def get_progress_path(job: Job) -> Path:
    return job.get_companion_path(PROGRESS_DIRECTORY, ".json")


def read_progress(job: Job) -> JobProgress | None:
    try:
        return JobProgress.model_validate_json(get_progress_path(job).read_bytes())
    except OSError, ValueError:
        return None


class ProgressWriter:
    """Publishes the progress of `trials`. A write error is ignored, since no result depends on it.

    Args:
        job: The job that trains them.
        trials: All trials of the job or the rung, those in the store included.
        until: The epoch at which they pause.
        num_later_rungs: Each is estimated to train as many epochs in total as this one.
    """

    def __init__(
        self, job: ExperimentJob, trials: Iterable[TrialIndex], until: float, num_later_rungs: int
    ) -> None:
        self._job, self._until, self._num_later_rungs = job, until, num_later_rungs
        self._unfinished = set(trials)
        self._num_trials = len(self._unfinished)
        self._histories: dict[TrialIndex, TrialHistory] = {}
        self._num_restored_epochs = 0
        self._start_time = 0.0
        self._path = get_progress_path(job)
        self._throttle = Throttle(self._write_file)

    def update_trials(self, config_index: int, histories: Mapping[Trial, TrialHistory]) -> None:
        """The first call for a trial precedes its training, which extends its history in place."""
        self._start_time = self._start_time or time.monotonic()
        for trial, history in histories.items():
            if (config_index, trial) not in self._histories:
                self._histories[config_index, trial] = history
                self._num_restored_epochs += len(history.validation)
        self._throttle.call_if_due()

    def finish_trials(self, config_index: int, trials: Iterable[Trial]) -> None:
        self._unfinished -= {(config_index, trial) for trial in trials}

    def remove_file(self) -> None:
        with suppress(OSError):
            self._path.unlink()

    def build_progress(self) -> JobProgress:
        training = self._job.dataset.training
        epochs = {key: len(history.validation) for key, history in self._histories.items()}
        totals = {
            key: epochs[key]
            if key not in self._unfinished or history.diverged
            else min(self._until, estimate_total_epochs(epochs[key], history.best_epoch, training))
            for key, history in self._histories.items()
        }
        running = [key for key in epochs if epochs[key] < totals[key]]
        scores = [h.validation[h.best_epoch - 1] for h in self._histories.values() if h.best_epoch]
        select = max if is_higher_better(self._job.dataset.select_by) else min
        seconds_left = None
        if num_new_epochs := sum(epochs.values()) - self._num_restored_epochs:
            num_unstarted = len(self._unfinished - epochs.keys())
            planned = sum(totals.values()) + num_unstarted * fmean(totals.values())
            epochs_left = planned * (1 + self._num_later_rungs) - sum(epochs.values())
            seconds_left = epochs_left * (time.monotonic() - self._start_time) / num_new_epochs
        return JobProgress(
            num_trials=self._num_trials,
            num_running=len(running),
            epoch=max((epochs[key] for key in running or epochs), default=0),
            best_score=select(scores, default=None),
            seconds_left=seconds_left,
        )

    def _write_file(self) -> None:
        """Atomic, but without the `fsync` of `write_atomically`, which would stall training."""
        temporary_path = self._path.with_suffix(".partial")
        with suppress(OSError):
            self._path.parent.mkdir(parents=True, exist_ok=True)
            temporary_path.write_text(self.build_progress().model_dump_json())
            temporary_path.replace(self._path)
