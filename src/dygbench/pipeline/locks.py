"""Locks that the system releases when their holder dies, and so prove who is alive."""

import fcntl
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from dygbench.pipeline.jobs import Job
from dygbench.store.paths import StudyPaths, slugify_name

RUN_LOCKS = Path(".snakemake/dygbench")


def get_run_lock(paths: StudyPaths) -> Path:
    return paths.root / RUN_LOCKS / f"{slugify_name(paths.study)}.lock"


def get_report_lock(paths: StudyPaths) -> Path:
    return paths.root / RUN_LOCKS / "reports" / f"{slugify_name(paths.study)}.lock"


def get_job_lock(job: Job) -> Path:
    return job.get_companion_path("receipts", ".lock")


def acquire_lock(path: Path, wait: bool) -> IO[bytes] | None:
    """The open file that holds the lock, or None if another process has it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    file = path.open("ab")
    try:
        fcntl.flock(file, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
    except BlockingIOError:
        file.close()
        return None
    return file


@contextmanager
def hold_lock(path: Path) -> Iterator[None]:
    file = acquire_lock(path, wait=True)
    assert file is not None
    with file:
        yield


def is_held(path: Path) -> bool:
    if not path.exists():
        return False
    file = acquire_lock(path, wait=False)
    if file is not None:
        file.close()
    return file is None
