"""Forks a run's local jobs from one process, so that torch is imported once per run.

A rule's command is `job_client.py`, which sends its arguments, environment and standard streams.
The server imports the libraries that the job needs, never a user's code, and forks a supervisor,
which forks the job and reports its exit code. Jobs share no state, and outlive the server.

`multiprocessing`'s fork server cannot do this: it serves only the process that started it.
"""

import gc
import importlib
import marshal
import os
import pickle
import runpy
import select
import signal
import socket
import sys
import tempfile
import threading
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, NoReturn

from dygbench.pipeline.job_client import STARTED
from dygbench.utils.peak_memory import record_file_pages

# These differ between jobs, and no library reads them when it is imported.
_JOB_VARIABLES = {"TMPDIR", "TMP", "TEMPDIR", "TEMP", "SHLVL", "_", "PWD", "OLDPWD"}

type PreloadedModules = dict[tuple[str, str], tuple[str, ...]]  # by a job's step and name


class JobRequest(NamedTuple):
    connection: socket.socket
    streams: list[int]  # the descriptors of stdin, stdout and stderr
    arguments: list[str]  # the step, the plan's path and the job's name
    directory: str
    environment: dict[str, str]

    def close(self) -> None:
        self.connection.close()
        for descriptor in self.streams:
            os.close(descriptor)


def serve_jobs(listener: socket.socket, modules: PreloadedModules) -> JobRequest:
    """Returns only in a job's process. The server exits when its stdin is closed."""
    gc.disable()  # importing torch makes a million objects and no garbage to collect
    initial_environment = dict(os.environ)  # some imports add variables
    while sys.stdin not in select.select([listener, sys.stdin], [], [])[0]:
        _reap_supervisors()
        if (request := _receive_request(listener)) is None:
            continue
        job_id = request.arguments[0], request.arguments[-1]
        if job_id in modules and _has_settings(request, initial_environment):
            for name in modules[job_id]:
                importlib.import_module(name)
            gc.freeze()  # else each job's collector would copy the shared pages
            record_file_pages()
            if os.fork() == 0:
                listener.close()
                if (job_pid := os.fork()) == 0:
                    return request
                _supervise_job(job_pid, request.connection)
        request.close()  # unless a supervisor answers, the client runs the job itself
    _reap_supervisors()
    os._exit(0)


def _receive_request(listener: socket.socket) -> JobRequest | None:
    """None if the client has exited."""
    connection, _ = listener.accept()
    request = JobRequest(connection, socket.recv_fds(connection, 1, 3)[1], [], "", {})
    with suppress(EOFError, OSError), connection.makefile("rb") as file:
        return JobRequest(connection, request.streams, *marshal.load(file))
    request.close()
    return None


def _has_settings(request: JobRequest, environment: dict[str, str]) -> bool:
    """Whether a new process would import as this one does, with the same number of threads."""
    differences = request.environment.items() ^ environment.items()
    return Path(request.directory) == Path.cwd() and dict(differences).keys() <= _JOB_VARIABLES


def _reap_supervisors() -> None:
    with suppress(ChildProcessError):
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass


def _supervise_job(job_pid: int, connection: socket.socket) -> NoReturn:
    """Send the job's exit code to the client, or kill the job if the client exits first."""

    def kill_job_on_disconnect() -> None:
        with suppress(OSError):
            connection.recv(1)
        with suppress(ProcessLookupError):
            os.kill(job_pid, signal.SIGKILL)

    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.SIG_IGN)
    threading.Thread(target=kill_job_on_disconnect, daemon=True).start()
    with suppress(OSError):
        connection.sendall(STARTED)
    exit_code = os.waitstatus_to_exitcode(os.waitpid(job_pid, 0)[1])
    with suppress(OSError):
        connection.sendall(b"%d" % exit_code)
    os._exit(0)


def _configure_job(request: JobRequest) -> None:
    """Give this process the state in which the client would have started dygbench."""
    for descriptor, stream in enumerate(request.streams):
        os.dup2(stream, descriptor)
    request.close()
    # The old objects have cached that they are seekable.
    sys.stdout, sys.stderr = (
        os.fdopen(old.fileno(), "w", 1, old.encoding, old.errors, closefd=False)
        for old in (sys.stdout, sys.stderr)
    )
    for name in _JOB_VARIABLES:
        os.environ.pop(name, None)
    os.environ.update(request.environment)
    tempfile.tempdir = None
    sys.argv[1:] = request.arguments
    sys.orig_argv = [sys.executable, "-P", "-m", "dygbench", *request.arguments]
    if numpy_random := sys.modules.get("numpy.random"):
        numpy_random.seed()
    if torch := sys.modules.get("torch"):
        torch.default_generator.seed()
    gc.enable()


def main() -> None:
    listener = socket.socket(fileno=int(sys.argv[1]))
    interrupt_handler = signal.getsignal(signal.SIGINT)
    if interrupt_handler is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    request = serve_jobs(listener, pickle.load(sys.stdin.buffer))
    signal.signal(signal.SIGINT, interrupt_handler)
    _configure_job(request)
    runpy.run_module("dygbench", run_name="__main__")


if __name__ == "__main__":
    main()
