"""Assigns the GPUs of this machine to local jobs, one job each. It does not import torch."""

import itertools
import logging
import os
import socket
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from dygbench.pipeline.locks import RUN_LOCKS, acquire_lock
from dygbench.store.paths import slugify_name

VISIBLE_DEVICES = "CUDA_VISIBLE_DEVICES"
# Set only for jobs that Snakemake runs on its own machine. It lists the GPUs that they share.
LOCAL_GPUS = "DYGBENCH_LOCAL_GPUS"
POLL_SECONDS = 1.0
_QUERY_TIMEOUT_SECONDS = 60

_logger = logging.getLogger(__name__)


def list_visible_gpus() -> list[str]:
    """The ids in `CUDA_VISIBLE_DEVICES` or, if that is unset, the UUIDs of all GPUs."""
    if VISIBLE_DEVICES in os.environ:
        return _parse_gpu_ids(os.environ[VISIBLE_DEVICES].split(","))
    command = ["nvidia-smi", "--query-gpu=uuid", "--format=csv,noheader"]
    try:
        output = subprocess.check_output(command, text=True, timeout=_QUERY_TIMEOUT_SECONDS)
    except OSError, subprocess.SubprocessError:
        return []
    return _parse_gpu_ids(output.splitlines())


@contextmanager
def claim_gpu(root: Path) -> Iterator[None]:
    """Wait for a free GPU among `LOCAL_GPUS`, and hide the others. CUDA must not be initialized.

    Without that variable, as under a scheduler, the job keeps the GPU that it was given. `root` is
    the directory that the study runs in; all studies there share the locks.
    """
    gpu_ids = _parse_gpu_ids(os.environ.get(LOCAL_GPUS, "").split(","))
    if not gpu_ids:
        yield
        return
    for attempt in itertools.count():
        for gpu_id in gpu_ids:
            if lock := acquire_lock(_get_gpu_lock(root, gpu_id), wait=False):
                with lock:
                    os.environ[VISIBLE_DEVICES] = gpu_id
                    _logger.info("using GPU %s", gpu_id)
                    yield
                return
        if attempt == 0:
            _logger.info("waiting for a free GPU")
        time.sleep(POLL_SECONDS)


def _parse_gpu_ids(entries: list[str]) -> list[str]:
    """CUDA ignores an invalid entry, such as -1, and all that follow it."""

    def is_valid(entry: str) -> bool:
        return entry.isdecimal() or entry.startswith(("GPU-", "MIG-"))

    return list(dict.fromkeys(itertools.takewhile(is_valid, map(str.strip, entries))))


def _get_gpu_lock(root: Path, gpu_id: str) -> Path:
    """Each host, and each allocation of a scheduler on it, numbers its GPUs from 0."""
    allocation = os.environ.get("SLURM_JOB_ID") or os.environ.get("PBS_JOBID")
    name = "-".join(filter(None, [socket.gethostname(), allocation, gpu_id]))
    return root / RUN_LOCKS / "gpus" / f"{slugify_name(name)}.lock"
