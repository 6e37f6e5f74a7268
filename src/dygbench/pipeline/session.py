"""One start of Snakemake on a study: everything that the Snakefile needs beyond its rules."""

import math
import os
import shlex
import shutil
from collections.abc import Iterable
from functools import cached_property
from itertools import filterfalse
from pathlib import Path
from typing import IO, Any

import psutil

from dygbench.config.plan import StudyPlan
from dygbench.config.source_hash import clear_source_cache
from dygbench.config.yaml_loader import read_overrides
from dygbench.errors import StudyError, UserError
from dygbench.pipeline import locks, resources
from dygbench.pipeline.execution import freeze_plan
from dygbench.pipeline.gpu_requests import has_gres_request, restrict_gpu_resources
from dygbench.pipeline.gpus import LOCAL_GPUS, list_visible_gpus
from dygbench.pipeline.job_progress import PROGRESS_DIRECTORY
from dygbench.pipeline.jobs import AssessJob, Job, JobGraph, PrepareJob, TrainJob
from dygbench.pipeline.latest_run import read_latest_plan
from dygbench.pipeline.manifests import (
    describe_failure,
    find_stale_jobs,
    get_manifest_path,
    read_manifest,
)
from dygbench.pipeline.preloading import CLIENT_COMMAND, start_fork_server
from dygbench.pipeline.publishing import update_report
from dygbench.pipeline.snakemake_adapter import (
    SnakemakeAdapter,
    WorkflowError,
    logger,
    remove_leftovers,
)
from dygbench.pipeline.staleness import explain_retraining
from dygbench.pipeline.tensorboard_events import (
    export_finished_curves,
    get_event_directory,
    require_tensorboard,
)
from dygbench.report.console import print_summary
from dygbench.store.paths import DEFAULT_STUDY
from dygbench.store.stored_plan import read_plan
from dygbench.utils.files import PACKAGE_DIRECTORY
from dygbench.utils.terminal import describe_encoding_error

CGROUP_MEMORY = Path("/sys/fs/cgroup/memory.max")


class Session:
    """The rule files that `dygbench init` has copied call the public members, so their names stay.

    Attributes:
        layout: The study's `StudyPaths`.
    """

    def __init__(self, workflow: Any) -> None:
        self._snakemake = SnakemakeAdapter(workflow)
        self._monitor = self._snakemake.monitor
        self._run_lock: IO[bytes] | None = None
        try:
            self._job_graph = JobGraph(self._load_plan())
            self.layout = self._job_graph.paths
            if self._snakemake.is_main_process:
                self._check_study()
                self._acquire_run_lock()
                self._prepare_tensorboard()
        except UserError as error:
            logger.error(f"Error: {error}")
            raise SystemExit(1) from None
        except UnicodeEncodeError as error:
            logger.error(f"Error: {describe_encoding_error(error)}")
            raise SystemExit(1) from None
        if self._monitor:
            self._monitor.job_graph = self._job_graph
        self._gpu_ids: list[str] = []
        if self._job_graph.plan.device == "cuda":
            restrict_gpu_resources(self._snakemake, self._job_graph.find_job)
            self._gpu_ids = list_visible_gpus() if self._snakemake.is_main_process else []
            self._snakemake.set_resource_limit("gpu_share", max(1, len(self._gpu_ids)))

    def job(self, step: str, wildcards: Iterable[str]) -> Job:
        if job := self._job_graph.find_job(step, wildcards):
            return job
        raise WorkflowError(f"The study has no {step} job called {'/'.join(wildcards)}.")

    def force_if_stale(self, job: Job) -> None:
        """Call this from an input function: a job can be forced only while the DAG is built."""
        if job in self._stale_jobs and job.output.exists():
            self._snakemake.force_output(job.output)

    def inputs(self, job: Job) -> list[Path]:
        """All of a job's inputs, for rule files that do not spell them out."""
        self.force_if_stale(job)
        return job.list_inputs()

    @property
    def command(self) -> str:
        """How a job calls dygbench. -P keeps the user's files from shadowing a library."""
        if self._snakemake.uses_conda:
            return shlex.join(["python", "-P", str(PACKAGE_DIRECTORY / "pipeline" / "launcher.py")])
        return shlex.join(CLIENT_COMMAND)

    def gpus(self, job: Job, attempt: int) -> int:
        """The number of GPUs to ask a scheduler for, beyond those that `gres` asks for."""
        return int(resources.uses_gpu(job) and not has_gres_request(self._snakemake, job.step))

    def share_of_memory(self, job: Job, attempt: int) -> int:
        """In thousandths of this machine's memory, of which the default profile has 1,000."""
        if not self._snakemake.is_local:
            return 0
        total_bytes = psutil.virtual_memory().total
        if CGROUP_MEMORY.exists() and (limit := CGROUP_MEMORY.read_text().strip()).isdigit():
            total_bytes = min(total_bytes, int(limit))
        requested_bytes = resources.estimate_process_megabytes(job, attempt) * resources.MEGABYTE
        return min(1000, math.ceil(1000 * requested_bytes / (0.9 * total_bytes)))

    def share_of_gpu(self, job: Job, attempt: int) -> int:
        """In GPUs of this machine."""
        return int(resources.uses_gpu(job) and self._snakemake.is_local)

    def start(self) -> None:
        """The `onstart` handler."""
        lock_path = locks.get_run_lock(self.layout)
        self._run_lock = self._run_lock or locks.acquire_lock(lock_path, wait=True)
        overrides = read_overrides(self._snakemake.list_config_arguments())
        is_narrowed = not overrides.keys().isdisjoint({"datasets", "models"})
        freeze_plan(self._job_graph, self._list_forced_jobs(), is_narrowed)
        for job in self._collect_failures():
            get_manifest_path(job).unlink()
        # Each cluster job starts Snakemake anew, which must not see later edits of the study.
        self._snakemake.set_job_config_file(self.layout.plan)
        os.environ[LOCAL_GPUS] = ",".join(self._gpu_ids) if self._snakemake.is_local else ""
        if self._snakemake.is_local and not self._snakemake.uses_conda:
            start_fork_server(self._job_graph)
        shutil.rmtree(self.layout.folder / PROGRESS_DIRECTORY, ignore_errors=True)
        if self._monitor:
            self._monitor.is_local = self._snakemake.is_local
            self._monitor.start_run(self._snakemake.list_scheduled_jobs(), self._snakemake.log_file)

    def succeed(self) -> None:
        """The `onsuccess` handler."""
        if stale_jobs := find_stale_jobs(self._job_graph):
            logger.warning(f"{len(stale_jobs)} jobs of the study are still to be run.")
        else:
            self._print_results()

    def fail(self) -> None:
        """The `onerror` handler: report what is finished, unless the run was only interrupted."""
        if self._monitor and self._monitor.is_interrupted:
            return
        failures = self._collect_failures()
        if failures:
            try:
                clear_source_cache()  # a model may have been edited since the run began
                update_report(self.layout, self._job_graph.plan)
                self._print_results()
            except (UserError, OSError) as error:
                logger.error(f"No report could be written: {error}")
        # A monitor's command prints the causes after the summary, so they only go to the log file.
        log = logger.info if self._monitor else logger.error
        for message in failures.values():
            log(message)
        log("Finished trials are kept: the same command continues the study.")

    def _load_plan(self) -> StudyPlan:
        files = self._snakemake.list_config_files()
        if not self._snakemake.is_main_process:
            return read_plan(files[0])
        from dygbench.config.planning import load_plan

        if len(files) > 1:
            raise StudyError("A study is one file: give --configfile once.")
        shipped_study = self._snakemake.snakefile.with_name(DEFAULT_STUDY.name)
        default = DEFAULT_STUDY if DEFAULT_STUDY.exists() else shipped_study
        overrides = read_overrides(self._snakemake.list_config_arguments())
        return load_plan(files[0] if files else default, overrides)

    def _check_study(self) -> None:
        from dygbench.pipeline.study_identity import require_unused_name

        plan, previous = self._job_graph.plan, read_latest_plan(self.layout)
        require_unused_name(plan, self.layout)
        for note in [*plan.notes, *(explain_retraining(previous, plan) if previous else ())]:
            logger.warning(f"Note: {note}")
        for job in self._job_graph:
            if isinstance(job, PrepareJob):
                for path in filterfalse(Path.exists, job.list_user_files()):
                    raise StudyError(f"Data set {job.dataset.name}: there is no file {path}.")

    def _acquire_run_lock(self) -> None:
        """Holding it proves that no other run of the study is alive."""
        if not self._snakemake.is_dry_run:
            self._run_lock = locks.acquire_lock(locks.get_run_lock(self.layout), wait=False)
            if self._run_lock and remove_leftovers([self.layout.folder, self.layout.report]):
                logger.warning("Removed the lock of an earlier run, which is no longer alive.")

    def _prepare_tensorboard(self) -> None:
        if self._job_graph.plan.tensorboard and self._run_lock:
            require_tensorboard()
            export_finished_curves(job for job in self._job_graph if job not in self._stale_jobs)
            directory = shlex.quote(str(get_event_directory(self.layout)))
            logger.info(f"Learning curves: tensorboard --logdir {directory}")

    @cached_property
    def _stale_jobs(self) -> set[Job]:
        return find_stale_jobs(self._job_graph) if self._snakemake.is_main_process else set()

    def _collect_failures(self) -> dict[Job, str]:
        messages = {job: describe_failure(job, read_manifest(job)) for job in self._job_graph}
        return {job: message for job, message in messages.items() if message}

    def _list_forced_jobs(self) -> list[Job]:
        """The training jobs that the user has forced, and the assessments that follow them."""
        forced: dict[Job, None] = {}
        for job in self._job_graph:
            follows = isinstance(job, AssessJob) and forced.keys() & job.collect_upstream()
            is_training = isinstance(job, TrainJob | AssessJob)
            if is_training and (follows or self._snakemake.is_forced(job.step, job.output)):
                forced[job] = None
        return list(forced)

    def _print_results(self) -> None:
        if self._monitor:
            self._monitor.has_report = True  # printed once the live display has ended
        else:
            print_summary(self.layout)
