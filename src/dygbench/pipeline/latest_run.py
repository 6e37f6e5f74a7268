"""The records of a study's latest run, judged by that run's plan and not by today's files."""

from pathlib import Path

from pydantic import ValidationError

from dygbench.config.plan import StudyPlan
from dygbench.pipeline.jobs import ExperimentJob, Job, JobGraph
from dygbench.pipeline.manifests import JobManifest, is_intact, read_manifest
from dygbench.report.study_records import ExperimentRecords, StudyRecords, collect_records
from dygbench.store.paths import StudyPaths
from dygbench.store.stored_plan import read_plan


def read_latest_plan(paths: StudyPaths) -> StudyPlan | None:
    try:
        return read_plan(paths.plan)
    except FileNotFoundError, ValidationError:
        return None


def collect_latest_records(paths: StudyPaths) -> StudyRecords | None:
    """Needs neither the raw data, the models' code nor the store. None if nothing has run."""
    plan = read_latest_plan(paths)
    if plan is None:
        return None
    job_graph = JobGraph(plan, paths.root, is_stored=True)
    manifests = {job: manifest for job in job_graph if (manifest := _read_run_manifest(job))}
    finished = _find_finished_jobs(job_graph, manifests)
    stale_outputs = {job.output for job in job_graph if job not in finished}
    records = collect_records(plan, job_graph.paths, stale_outputs)
    for job, manifest in manifests.items():
        if isinstance(job, ExperimentJob) and manifest.is_leak:
            experiments = records.datasets[job.dataset.name].cells
            experiments[job.experiment.model.name] = ExperimentRecords(leak=manifest.error)
    return records


def _read_run_manifest(job: Job) -> JobManifest | None:
    """The job's manifest, unless it is from other settings or code than the run's."""
    manifest, run = read_manifest(job), job.plan.run
    is_from_run = manifest and (run is None or run.job_keys.get(job.label) == manifest.key)
    return manifest if is_from_run else None


def _find_finished_jobs(job_graph: JobGraph, manifests: dict[Job, JobManifest]) -> set[Job]:
    """Those with an intact output that saw the same version of each file as the jobs before."""
    root, checksums = job_graph.paths.root, dict[Job, dict[str, str]]()
    for job, manifest in manifests.items():
        if manifest.error is not None or not all(
            dependency in checksums for dependency in job.dependencies
        ):
            continue
        signature = manifest.files.get(str(job.output.relative_to(root)))
        if signature is None or not is_intact(Path(job.output), signature):
            continue
        merged = {name: signature.sha256 for name, signature in manifest.files.items()}
        upstream = (
            item for dependency in job.dependencies for item in checksums[dependency].items()
        )
        if all(merged.setdefault(name, checksum) == checksum for name, checksum in upstream):
            checksums[job] = merged
    return set(checksums)
