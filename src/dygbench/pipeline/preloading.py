"""Starts a run's fork server, and selects the modules that it imports for each job."""

import atexit
import os
import pickle
import shutil
import socket
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from pathlib import Path

from dygbench.config.declaration import parse_source
from dygbench.config.source_hash import iter_imported_names
from dygbench.pipeline import fork_server, job_client
from dygbench.pipeline.jobs import AssessJob, Job, JobGraph, TrainJob
from dygbench.pipeline.resources import is_training_job, uses_gpu

DISABLING_VARIABLE = "DYGBENCH_NO_FORK_SERVER"
CLIENT_COMMAND = (sys.executable, "-P", "-S", job_client.__file__)
# Snakemake sets these to a job's `threads`.
THREAD_VARIABLES = (
    *(f"{library}_NUM_THREADS" for library in ("OMP", "GOTO", "OPENBLAS", "MKL", "NUMEXPR")),
    "VECLIB_MAXIMUM_THREADS",
)
_COMMON_MODULES = ("dygbench.cli.main", "dygbench.pipeline.execution")
_STEP_MODULES = {
    "prepare": ("dygbench.datasets.loading", "dygbench.report.column_table"),
    "select": ("dygbench.search.selection",),
    "statistics": ("dygbench.report.statistics",),
    "train": ("dygbench.training.trials",),
    "assess": ("dygbench.training.trials",),
}
_TRAINING_MODULES = tuple(
    f"dygbench.{name}"
    for name in ("training.trainer", "tasks.events", "tasks.refit", "tasks.sequences")
)


def start_fork_server(job_graph: JobGraph) -> None:
    """Serve the jobs that this process starts, until it exits.

    Only Linux can safely fork after these imports. A job on a GPU gets a new process, because it
    selects its device before it imports torch.
    """
    os.environ.pop(job_client.ADDRESS_VARIABLE, None)
    if sys.platform != "linux" or os.environ.get(DISABLING_VARIABLE):
        return
    jobs = job_graph.jobs.items()
    modules = {job_id: list_job_modules(job) for job_id, job in jobs if not uses_gpu(job)}
    cleanup = ExitStack()
    atexit.register(cleanup.close)
    with suppress(OSError):  # for example, the socket's path is too long
        cleanup.enter_context(run_fork_server(modules))


@contextmanager
def run_fork_server(modules: fork_server.PreloadedModules) -> Iterator[None]:
    """Within it, a child process that runs `CLIENT_COMMAND` is served."""
    with ExitStack() as cleanup:
        # Only this user can enter the directory.
        directory = cleanup.enter_context(tempfile.TemporaryDirectory(prefix="dygbench-"))
        address = os.environ[job_client.ADDRESS_VARIABLE] = f"{directory}/socket"
        cleanup.callback(os.environ.pop, job_client.ADDRESS_VARIABLE, None)
        with socket.socket(socket.AF_UNIX) as listener:
            listener.bind(address)
            listener.listen(socket.SOMAXCONN)
            # A job's environment also passes through bash, which edits it.
            shell = shutil.which("bash") or "sh", "-c", 'exec "$@"', "-"
            server = subprocess.Popen(
                [*shell, sys.executable, "-P", "-m", fork_server.__name__, str(listener.fileno())],
                env=os.environ | dict.fromkeys(THREAD_VARIABLES, "1"),
                pass_fds=[listener.fileno()],
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
            )
        cleanup.enter_context(server)
        assert server.stdin is not None
        pickle.dump(modules, server.stdin)
        server.stdin.flush()
        yield


def list_job_modules(job: Job) -> tuple[str, ...]:
    """The slow imports of `job`. None of them initializes CUDA or reads a user's file."""
    modules = _COMMON_MODULES + _STEP_MODULES.get(job.step, ())
    if not isinstance(job, TrainJob | AssessJob):
        return modules
    model = job.experiment.model
    modules += _TRAINING_MODULES if is_training_job(job) else ()
    if model.is_built_in:
        return (*modules, f"dygbench.models.{model.path.parent.name}.{model.path.stem}")
    return (*modules, "dygbench.checks.leaks", *_list_graph_libraries(model.path))


@cache
def _list_graph_libraries(model_path: Path) -> list[str]:
    """PyTorch Geometric, if the file imports it or a library that extends it."""
    names = (name for level, name in iter_imported_names(parse_source(model_path)) if not level)
    return ["torch_geometric"] * any(name.startswith("torch_geometric") for name in names)
