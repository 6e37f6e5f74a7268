"""`status`: trials done, running, failed and left, and how long the rest may take."""

import statistics
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from tabulate import tabulate

from dygbench.cli.project import open_study
from dygbench.config.plan import Experiment, Trial
from dygbench.data.prepared import PreparedData
from dygbench.evaluation.records import TrainOutput, TrialRecord
from dygbench.pipeline.jobs import AssessJob, ExperimentJob, Job, PrepareJob, TrainJob
from dygbench.pipeline.locks import get_job_lock, get_run_lock, is_held
from dygbench.pipeline.manifests import describe_failure, find_stale_jobs, read_current_manifest
from dygbench.pipeline.steps import read_selection
from dygbench.search.stopping import estimate_total_epochs
from dygbench.store.lookup import find_trial_store
from dygbench.store.trials import TrialStore
from dygbench.utils.terminal import format_duration

STATES = ("done", "running", "failed", "left")


@dataclass
class ExperimentProgress:
    """Of one experiment. A diverged trial, and one whose job crashed, count as failed."""

    counts: Counter[str] = field(default_factory=Counter)
    unfinished: int = 0
    costs: list[float] = field(default_factory=list)  # CPU seconds of a whole trial
    projected_costs: list[float] = field(default_factory=list)  # the same, from trials under way
    spent_seconds: float = 0  # on the unfinished trials

    def add_record(self, record: TrialRecord) -> None:
        self.counts["failed" if record.status == "diverged" else "done"] += 1
        if record.status != "dropped":
            self.costs.append(record.cpu_seconds)

    def estimate_trial_seconds(self) -> float | None:
        known = self.costs + self.projected_costs
        return statistics.fmean(known) if known else None


def print_status(study: Path | None, directory: Path, config: list[str]) -> None:
    job_graph = open_study(study, directory, config)
    stale_jobs = find_stale_jobs(job_graph)
    experiments: dict[tuple[str, str], ExperimentProgress] = defaultdict(ExperimentProgress)
    for job in job_graph:
        if isinstance(job, TrainJob | AssessJob):
            _count_trials(job, stale_jobs, experiments[_get_row_name(job.experiment)])
    trained = {_get_row_name(each) for each in job_graph.plan.cells if not each.model.rule}
    left = {name: _estimate_seconds_left(name, experiments, trained) for name in experiments}
    rows = [
        [*name, *(progress.counts[state] for state in STATES), _format_duration(left[name])]
        for name, progress in experiments.items()
    ]
    total = sum((progress.counts for progress in experiments.values()), Counter[str]())
    known = sum(seconds or 0 for seconds in left.values())
    estimate = _format_duration(known) if None not in left.values() else _format_lower_bound(known)
    rows.append(["all", "", *(total[state] for state in STATES), estimate])
    print(tabulate(rows, headers=("Data set", "Model", *map(str.title, STATES), "CPU time left")))
    state = "running" if is_held(get_run_lock(job_graph.paths)) else "not running"
    print(f"\n{job_graph.plan.name} is {state if stale_jobs else 'finished'}.")
    for job in job_graph:
        if isinstance(job, PrepareJob) and job in stale_jobs and job.output.exists():
            print(f"{job.name} must be prepared again. If it is unchanged, its trials are reused.")
        if message := describe_failure(job, read_current_manifest(job)):
            print(message)


def _get_row_name(experiment: Experiment) -> tuple[str, str]:
    return experiment.dataset.format_fold_label(), experiment.model.name


def _count_trials(
    job: TrainJob | AssessJob, stale_jobs: set[Job], progress: ExperimentProgress
) -> None:
    if isinstance(job, TrainJob) and job not in stale_jobs:  # quicker than asking the store
        for finished in TrainOutput.model_validate_json(job.output.read_bytes()).trials:
            progress.add_record(finished)
        return
    failed = describe_failure(job, read_current_manifest(job))
    waiting = "failed" if failed else "running" if is_held(get_job_lock(job)) else "left"
    for store, trial in _iter_trials(job, stale_jobs):
        if store and (record := store.find_record(trial)):
            progress.add_record(record)
            continue
        progress.counts[waiting] += 1
        progress.unfinished += 1
        if store and (trial_progress := store.find_progress(trial)):
            epochs = estimate_total_epochs(
                int(trial_progress["epochs"]),
                int(trial_progress["best_epoch"]),
                job.dataset.training,
            )
            progress.projected_costs.append(
                trial_progress["cpu_seconds"] * epochs / max(trial_progress["epochs"], 1)
            )
            progress.spent_seconds += trial_progress["cpu_seconds"]


def _iter_trials(
    job: ExperimentJob, stale_jobs: set[Job]
) -> Iterator[tuple[TrialStore | None, Trial]]:
    """A job's trials, with their directory in the store once that can be known."""
    experiment, ready = job.experiment, stale_jobs.isdisjoint(job.dependencies)
    if isinstance(job, TrainJob):
        model_configs, trials = job.model_configs, experiment.list_selection_trials()
    elif not ready:
        model_configs, trials = [{}], experiment.list_assessment_trials(None, None)
    elif (selection := read_selection(job)).architecture is not None:
        model_configs = [selection.architecture]
        trials = experiment.list_assessment_trials(selection.lr, selection.weight_decay)
    else:
        return
    for model_config in model_configs:
        store = None
        if ready:
            fingerprint = PreparedData(job.paths.get_data_directory(job.dataset)).fingerprint
            store = find_trial_store(
                job.paths.store,
                experiment,
                model_config,
                fingerprint,
                job.plan.device,
                assess=isinstance(job, AssessJob),
            )
        yield from ((store, trial) for trial in trials)


def _estimate_seconds_left(
    name: tuple[str, str],
    experiments: dict[tuple[str, str], ExperimentProgress],
    trained: set[tuple[str, str]],
) -> float | None:
    """From the experiment's own trials or, before it has any, from its data set's other models."""
    progress = experiments[name]
    if not progress.unfinished:
        return 0
    each = progress.estimate_trial_seconds()
    if each is None and name not in trained:
        return 0
    if each is None:
        others = [
            experiments[other].estimate_trial_seconds() for other in trained if other[0] == name[0]
        ]
        known = [seconds for seconds in others if seconds is not None]
        each = statistics.fmean(known) if known else None
    return None if each is None else max(0, progress.unfinished * each - progress.spent_seconds)


def _format_duration(seconds: float | None) -> str:
    return "unknown" if seconds is None else format_duration(seconds)


def _format_lower_bound(seconds: float) -> str:
    return f"over {_format_duration(seconds)}" if seconds >= 1 else "unknown"
