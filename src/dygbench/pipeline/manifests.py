"""What each finished job read and wrote, so that stale and damaged results are found.

Snakemake's own triggers miss damaged files, data replaced by an older file, and everything once
its `.snakemake` directory is gone.
"""

from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import NamedTuple

from pydantic import ValidationError

from dygbench.evaluation.records import VersionedRecord
from dygbench.pipeline.jobs import Job
from dygbench.pipeline.locks import get_job_lock, is_held
from dygbench.store.paths import relativize_path
from dygbench.utils.files import compute_file_checksum, write_atomically


class FileSignature(NamedTuple):
    size: int
    changed: int  # ctime, which no copy or `touch` can set back
    sha256: str


class JobManifest(VersionedRecord):
    key: str
    files: dict[str, FileSignature] = {}
    error: str | None = None
    is_leak: bool = False  # the error is the leak check's verdict
    seconds: float = 0
    peak_megabytes: int = 0


def get_manifest_path(job: Job) -> Path:
    return job.get_companion_path("receipts", ".json")


def read_current_manifest(job: Job) -> JobManifest | None:
    """Its manifest, unless that is from other settings or code."""
    manifest = read_manifest(job)
    return manifest if manifest and manifest.key == job.key else None


def read_manifest(job: Job) -> JobManifest | None:
    try:
        return JobManifest.model_validate_json(get_manifest_path(job).read_bytes())
    except FileNotFoundError, ValidationError:
        return None


def describe_failure(job: Job, manifest: JobManifest | None) -> str | None:
    """Why a job failed, if it did."""
    if manifest is None or manifest.error is None or is_held(get_job_lock(job)):
        return None
    return f"Failed: {job.step} {job.name}: {manifest.error}\n  (see {job.log})"


def write_manifest(job: Job, manifest: JobManifest) -> None:
    write_atomically(get_manifest_path(job), manifest.model_dump_json())


def sign_files(targets: list[Path]) -> dict[str, FileSignature]:
    """Signatures of these files and of the files in these directories."""
    files = (file for path in targets for file in (path.rglob("*") if path.is_dir() else [path]))
    return {
        str(relativize_path(file)): FileSignature(
            file.stat().st_size, file.stat().st_ctime_ns, compute_file_checksum(file)
        )
        for file in files
        if file.is_file() and (file in targets or not file.name.startswith("."))
    }


def get_checksum(file: Path, signature: FileSignature | None) -> str:
    """The file's SHA-256, taken from `signature` if the file system shows no change since."""
    status = file.stat()
    is_untouched = signature and (status.st_size, status.st_ctime_ns) == (
        signature.size,
        signature.changed,
    )
    return signature.sha256 if signature and is_untouched else compute_file_checksum(file)


def is_intact(file: Path, signature: FileSignature) -> bool:
    has_size = file.is_file() and file.stat().st_size == signature.size
    return has_size and get_checksum(file, signature) == signature.sha256


def find_stale_jobs(jobs: Iterable[Job]) -> set[Job]:
    """The jobs whose results cannot be trusted. Each job must follow those that it needs."""
    check_file = cache(is_intact)
    stale_jobs: set[Job] = set()
    for job in jobs:
        manifest = read_current_manifest(job) if stale_jobs.isdisjoint(job.dependencies) else None
        if (
            manifest is None
            or manifest.error is not None
            or not all(
                check_file(Path(file), signature) for file, signature in manifest.files.items()
            )
        ):
            stale_jobs.add(job)
    return stale_jobs
