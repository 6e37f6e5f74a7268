"""The state of a run under `dygbench run`, which Snakemake's log events and the session update."""

import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from dygbench.pipeline.jobs import Job, JobGraph


@dataclass
class StartedJob:
    """`job` is None for a rule that a user has added."""

    label: str
    job: Job | None
    logs: list[Path]
    start_time: float = field(default_factory=time.monotonic)
    error: str = ""  # the executor's message, if it failed


@dataclass
class RunMonitor:
    """Several threads use it, so a reader copies a container before it iterates.

    Attributes:
        on_start: Called in the main thread before the first job starts.
        messages: Warnings and errors that have not been printed yet.
        job_graph: None until the study has been read.
        is_local: Whether the jobs are known to run on this machine. It stays False if Snakemake
            prints its own log, as under --quiet.
        scheduled_jobs: The study's jobs that this run has to execute.
        num_jobs: Those, and the jobs of a user's rules.
        running: By Snakemake's job id, as is `failed`. On a cluster they may be queued.
        durations: The seconds from the submission of each finished job to its end.
        has_report: Whether the run should end with the summary of the study's report.
        has_started_other_rule: Whether a job that is not the study's has started.
    """

    on_start: Callable[[], None] = lambda: None
    messages: deque[str] = field(default_factory=deque)
    job_graph: JobGraph | None = None
    is_local: bool = False
    log_file: Path | None = None
    start_time: float | None = None
    scheduled_jobs: list[Job] = field(default_factory=list)
    num_jobs: int = 0
    num_finished: int = 0
    max_concurrency: int = 1
    running: dict[int, StartedJob] = field(default_factory=dict)
    failed: dict[int, StartedJob] = field(default_factory=dict)
    durations: dict[Job, float] = field(default_factory=dict)
    is_up_to_date: bool = False
    is_interrupted: bool = False
    has_report: bool = False
    has_started_other_rule: bool = False

    def start_run(self, jobs: list[tuple[str, list[str]]], log_file: Path | None) -> None:
        """`jobs` holds the rule name and the wildcards of each job to run."""
        self.scheduled_jobs = [job for each in jobs if (job := self._find_job(*each))]
        self.num_jobs, self.log_file, self.start_time = len(jobs), log_file, time.monotonic()
        self.on_start()

    def start_job(self, job_id: int, rule: str, wildcards: list[str], logs: list[Path]) -> None:
        job = self._find_job(rule, wildcards)
        label = job.label if job else f"{rule} {'/'.join(wildcards)}".strip()
        self.has_started_other_rule |= job is None
        self.failed.pop(job_id, None)  # this is a retry
        self.running[job_id] = StartedJob(label, job, logs)
        self.max_concurrency = max(self.max_concurrency, len(self.running))

    def finish_job(self, job_id: int) -> None:
        if started := self.running.pop(job_id, None):
            self.num_finished += 1
            if started.job:
                self.durations[started.job] = time.monotonic() - started.start_time

    def fail_job(self, job_id: int, error: str) -> None:
        """A job that an interrupt has ended stays in `running`."""
        if not self.is_interrupted and (started := self.running.pop(job_id, None)):
            started.error = error
            self.failed[job_id] = started

    def _find_job(self, rule: str, wildcards: list[str]) -> Job | None:
        return self.job_graph.find_job(rule, wildcards) if self.job_graph else None
