"""Estimates the wall time that a run still needs, from its finished and running jobs."""

from collections import defaultdict
from collections.abc import Hashable, Mapping
from statistics import fmean
from typing import NamedTuple

from dygbench.pipeline.jobs import AssessJob, ExperimentJob, Job, TrainJob
from dygbench.pipeline.resources import is_training_job

# Of a job that does not train, until one has finished: about its start-up time.
_DEFAULT_JOB_SECONDS = 2.0


class RunningTime(NamedTuple):
    elapsed: float
    left: float | None  # the job's own estimate


class TimeEstimator:
    """A job takes as long per trial as the most similar jobs whose duration is known.

    Those are the same experiment's, or else the same data set's, or else all that train.
    """

    def __init__(self, jobs: list[Job]) -> None:
        self._num_trials = {job: _count_trials(job) for job in jobs}
        self._groups = {job: _list_groups(job) for job in jobs}

    def estimate_seconds_left(
        self,
        durations: Mapping[Job, float],
        running: Mapping[Job, RunningTime],
        excluded: set[Job],
        concurrency: int,
    ) -> float | None:
        """None until a training job has an estimate. `excluded` jobs will not run."""
        known = {
            **durations,
            **{job: t.elapsed + t.left for job, t in running.items() if t.left is not None},
        }
        samples: dict[Hashable, list[float]] = defaultdict(list)
        for job, seconds in known.items():
            for group in self._groups[job]:
                samples[group].append(seconds / self._num_trials[job])
        trial_seconds = {group: fmean(values) for group, values in samples.items()}
        trial_seconds.setdefault("other", _DEFAULT_JOB_SECONDS)
        remaining = []
        for job in self._groups.keys() - durations.keys() - excluded:
            group = next(filter(trial_seconds.__contains__, self._groups[job]), None)
            if group is None:
                return None
            seconds = known.get(job, trial_seconds[group] * self._num_trials[job])
            remaining.append(max(0, seconds - (running[job].elapsed if job in running else 0)))
        return max([sum(remaining) / concurrency, *remaining])


def _count_trials(job: Job) -> int:
    """1 for a job that does not train."""
    if isinstance(job, TrainJob) and is_training_job(job):
        experiment = job.experiment
        num_configs = len(job.model_configs) * len(experiment.list_optimizer_configs())
        return num_configs * experiment.seeds.selection
    if isinstance(job, AssessJob) and is_training_job(job):
        return job.experiment.seeds.assessment
    return 1


def _list_groups(job: Job) -> list[Hashable]:
    """From the most specific to the most general."""
    if isinstance(job, ExperimentJob) and is_training_job(job):
        dataset = job.dataset.entry_name
        return [(dataset, job.experiment.model.name), (dataset,), "training"]
    return [job.step, "other"]
