"""Running one job: under its lock, and leaving a manifest of its success or failure."""

import logging
import time
import uuid
from collections.abc import Iterable
from contextlib import nullcontext, suppress
from pathlib import Path

from dygbench.config.catalog import list_raw_paths
from dygbench.config.plan import RunInfo
from dygbench.errors import LeakError, UserError
from dygbench.pipeline.gpus import claim_gpu
from dygbench.pipeline.jobs import Job, JobGraph, PrepareJob
from dygbench.pipeline.locks import get_job_lock, hold_lock
from dygbench.pipeline.manifests import JobManifest, get_manifest_path, sign_files, write_manifest
from dygbench.pipeline.process_setup import configure_job_process
from dygbench.pipeline.publishing import archive_format1_report
from dygbench.pipeline.resources import is_training_job, uses_gpu
from dygbench.pipeline.steps import STEPS
from dygbench.store.cache_keys import compute_code_signature
from dygbench.store.stored_plan import read_plan, serialize_plan
from dygbench.utils.files import write_atomically
from dygbench.utils.peak_memory import measure_peak_megabytes

_logger = logging.getLogger(__name__)
# Stands in a job's manifest until the job replaces it.
KILLED = "it was killed, perhaps for lack of memory or time"


def freeze_plan(
    job_graph: JobGraph, forced_jobs: Iterable[Job] = (), is_narrowed: bool = False
) -> None:
    """Fix the plan for this run's jobs, so that the study file is free to be edited."""
    plan, paths = job_graph.plan, job_graph.paths
    archive_format1_report(paths)
    run_info = RunInfo(
        id=uuid.uuid4().hex,
        job_keys={job.label: job.key for job in job_graph},
        forced_jobs=[job.label for job in forced_jobs],
        is_narrowed=is_narrowed,
        signatures={
            dataset.name: {
                c.model.name: compute_code_signature(c) for c in plan.list_experiments(dataset)
            }
            for dataset in plan.datasets
        },
    )
    frozen = plan.model_copy(update={"run": run_info})
    write_atomically(paths.plan, serialize_plan(frozen, paths.root))


def execute_job_command(plan: Path, step: str, name: str) -> None:
    job = JobGraph(read_plan(plan)).jobs.get((step, name))
    if job is None:
        raise UserError(f"{plan} has no {step} job called {name}.")
    configure_job_process(is_training_job(job))
    # A job that outlived its killed Snakemake may still be at work.
    with (
        hold_lock(get_job_lock(job)),
        claim_gpu(job.paths.root) if uses_gpu(job) else nullcontext(),
    ):
        run_job(job)


def run_job(job: Job) -> None:
    # Taken first, so that an edit while the job runs leaves it out of date.
    key, started = job.key, time.monotonic()
    files = sign_files(
        job.list_inputs() + (list_raw_paths(job.dataset) if isinstance(job, PrepareJob) else [])
    )
    write_manifest(job, JobManifest(key=key, error=KILLED))
    try:
        files |= sign_files([*_run_step(job), job.output])
    except KeyboardInterrupt:
        get_manifest_path(job).unlink()
        raise
    except Exception as error:
        reason = str(error) if isinstance(error, UserError) else f"{type(error).__name__}: {error}"
        with suppress(OSError):  # the disk may be full
            write_manifest(
                job, JobManifest(key=key, error=reason, is_leak=isinstance(error, LeakError))
            )
        raise
    megabytes = measure_peak_megabytes()
    seconds = time.monotonic() - started
    write_manifest(
        job, JobManifest(key=key, files=files, seconds=seconds, peak_megabytes=megabytes)
    )
    _logger.info("done in %.1f s, with at most %d MB", seconds, megabytes)


def _run_step(job: Job) -> list[Path]:
    """A model's file may exit, as `parse_args` does, which must not pass for a killed job."""
    try:
        return STEPS[job.step](job)
    except SystemExit as error:
        failure = RuntimeError(f"sys.exit({error.code!r}) was called.")
        raise failure.with_traceback(error.__traceback__) from None
