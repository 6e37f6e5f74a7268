"""Trains trials until they stop, and resumes them after an interruption."""

import logging
import math
import time
from typing import Any

import torch

from dygbench.config.plan import Trial
from dygbench.evaluation.metrics import is_higher_better
from dygbench.tasks.base import Task
from dygbench.training.cohort import TrialCohort, build_engine
from dygbench.training.loops import measure_forward_seconds, predict_split
from dygbench.training.recorder import TrialRecorder
from dygbench.training.runtime import read_clock
from dygbench.training.scheduler import release_host
from dygbench.training.storage import Artifacts, EpochObserver
from dygbench.training.trial_stack import build_stacks
from dygbench.training.trial_state import TrialState, tensors_to_arrays

CHECKPOINT_SECONDS = 20.0
PROGRESS_SECONDS = 5.0

_logger = logging.getLogger(__name__)


class Trainer:
    """Runs early stopping, checkpoints and assessment. All output goes through `recorder`."""

    def __init__(
        self, recorder: TrialRecorder, task: Task[Any], observer: EpochObserver | None = None
    ) -> None:
        self.recorder, self.task, self.observer = recorder, task, observer
        self.engine = build_engine(task)
        self.training = recorder.experiment.dataset.training

    def run_trials(self, trials: list[Trial], until: float = math.inf) -> None:
        """Train trials until they stop, or pause them in the checkpoint after epoch `until`."""
        members = [self._restore_trial(trial) for trial in trials]
        with self.engine.reserve_memory(members):
            self._notify_observer(members)
            self._run_members(members, until)

    def _run_members(self, members: list[TrialState], until: float) -> None:
        list_running = TrialCohort(self.task, members, self.engine).list_running
        for member in [member for member in members if member not in list_running()]:
            self._finish_trial(member)
        # The trials with the fewest epochs catch up with the next ones, then train with them.
        while epochs := sorted(
            {member.epochs for member in list_running() if member.epochs < until}
        ):
            earliest = [member for member in list_running() if member.epochs == epochs[0]]
            cohort = TrialCohort(self.task, earliest, self.engine)
            self._train_cohort(cohort, min([*epochs[1:], until]))

    def _restore_trial(self, trial: Trial) -> TrialState:
        member = TrialState(self.task, trial)
        if checkpoint := self.recorder.storage.find_state(trial):
            member.load_checkpoint(checkpoint)
            _logger.info(
                "seed %d, lr %s: resuming after epoch %d", trial.seed, trial.lr, member.epochs
            )
        return member

    def _train_cohort(self, cohort: TrialCohort, until: float) -> None:
        saved_at, reported_at = time.monotonic(), -math.inf
        while (active := cohort.list_running()) and active[0].epochs < until:
            start_time = time.monotonic()
            cohort.run_epoch()
            self._notify_observer(active)
            running, now = cohort.list_running(), time.monotonic()
            stopped = [member for member in active if member not in running]
            is_pausing = bool(running) and running[0].epochs >= until
            # Stopped trials are included, so that a resumed run forms the same stacks.
            if stopped or is_pausing or (now - saved_at) + (now - start_time) > CHECKPOINT_SECONDS:
                self.recorder.storage.save_checkpoint(
                    {member.trial: member.make_checkpoint() for member in active}
                )
                saved_at = now
            if stopped or now - reported_at > PROGRESS_SECONDS:
                self._report_progress(cohort)
                reported_at = now
            for member in stopped:
                self._finish_trial(member)
            with release_host():  # other architectures get a turn, and can cancel this one
                pass

    def _notify_observer(self, members: list[TrialState]) -> None:
        if self.observer:
            self.observer({member.trial: member.history for member in members})

    def _report_progress(self, cohort: TrialCohort) -> None:
        metric, running = self.recorder.experiment.dataset.select_by, cohort.list_running()
        scores = [score for member in cohort.members for score in member.history.validation]
        best = (max if is_higher_better(metric) else min)(scores, default=math.nan)
        _logger.info(
            "epoch %d: %d of %d trials running, best validation %s %.4f",
            max(member.epochs for member in cohort.members),
            len(running),
            len(cohort.members),
            metric,
            best,
        )
        self.recorder.storage.save_progress(
            {
                member.trial: {
                    "epochs": member.epochs,
                    "best_epoch": member.history.best_epoch,
                    "cpu_seconds": member.history.cpu_seconds,
                }
                for member in running
            }
        )

    def _finish_trial(self, member: TrialState) -> None:
        """Score the best weights in a stack of one, so that other trials cannot affect rounding."""
        task, history = self.task, member.history
        self.recorder.storage.save_final_state(member.trial, member.make_checkpoint())
        start_time = read_clock(task.device)
        validation, forward_seconds = math.nan, None
        artifacts: Artifacts = {}
        if not history.diverged:
            member.load_weights(member.best)
            if task.continues_from_training or not history.validation:
                validation = self.engine.compute_validation_score(member)
            else:
                validation = history.validation[history.best_epoch - 1]  # already a replay
            if self.recorder.assess:
                stacks = build_stacks(task, [member])
                [test] = predict_split(task, stacks, "test", replay=True)
                artifacts = {"weights": tensors_to_arrays(member.best), "predictions": test}
                if self.recorder.keeps_validation:
                    [artifacts["validation"]] = predict_split(
                        task, stacks, "validation", replay=True
                    )
                [forward_seconds] = measure_forward_seconds(task, stacks)
        is_cuda = task.device.type == "cuda"
        self.recorder.record_trial(
            member.trial,
            member.get_status(self.training) or "capped",
            validation,
            artifacts,
            device=torch.cuda.get_device_name(task.device) if is_cuda else "cpu",
            epochs=member.epochs,
            best_epoch=history.best_epoch,
            train_loss=history.train_loss,
            validation_curve=history.validation,
            secondary_curve=history.secondary,
            cpu_seconds=history.cpu_seconds + read_clock(task.device) - start_time,
            parameters=member.weights.numel(),
            forward_seconds=forward_seconds,
        )
