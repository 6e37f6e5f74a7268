"""Runs a benchmark's cases in a child process, so that a failed case does not end the table."""

import gc
import multiprocessing
import os
import signal
import traceback
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress

import torch

from dygbench.training.runtime import configure_runtime
from dygbench.utils.allocator import configure_allocator

STARTUP_TIMEOUT_SECONDS = 120
PROBE_TIMEOUT_SECONDS = 10
TRACEBACK_LINES = 12


def start_process_pool(num_processes):
    """CUDA cannot be used in a forked process."""
    context = multiprocessing.get_context("spawn")
    return ProcessPoolExecutor(min(num_processes, os.cpu_count()), context)


class DeviceWorker:
    """A process that owns the device. It is replaced after a timeout or a persistent CUDA error."""

    def __init__(self, device, timeout):
        self.device, self.timeout = device, timeout
        self.num_failures = 0
        self._start_process()

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self._stop_process()

    def get_device_name(self):
        return self._startup.result(STARTUP_TIMEOUT_SECONDS)

    def run_case(self, label, function, *arguments):
        """The result of `function`, or None after its error has been printed under `label`."""
        self.get_device_name()
        try:
            return self._pool.submit(_call_and_free, function, *arguments).result(self.timeout)
        except Exception as error:
            self.report_failure(label, error)
            if isinstance(error, TimeoutError) or not self._is_usable():
                self._stop_process()
                self._start_process()
            return None

    def report_failure(self, label, error):
        self.num_failures += 1
        # The cause of an error from a process pool is the child's traceback.
        text = str(error.__cause__ or "".join(traceback.format_exception_only(error)))
        lines = [line[:200] for line in text.splitlines() if line.strip(' "^~')]
        print(f"FAILED: {label}", *lines[-TRACEBACK_LINES:], sep="\n    ", flush=True)

    def _is_usable(self):
        try:
            self._pool.submit(_probe_device, self.device).result(PROBE_TIMEOUT_SECONDS)
        except Exception:
            return False
        return True

    def _start_process(self):
        self._pool = start_process_pool(1)
        self._process_id = self._pool.submit(os.getpid)
        self._startup = self._pool.submit(_probe_device, self.device)

    def _stop_process(self):
        with suppress(ProcessLookupError):
            os.kill(self._process_id.result(), signal.SIGKILL)
        self._pool.shutdown()


def _probe_device(device):
    """The device's name, once its context, generator and matrix library have been used."""
    import torch_geometric  # noqa: F401  Its import is not part of the first case's set-up.

    configure_allocator()
    with configure_runtime(device):
        matrix = torch.rand(8, 8, device=device, requires_grad=True)
        (matrix @ matrix).sum().backward()
        matrix.grad.cpu()
    return torch.cuda.get_device_name() if device == "cuda" else "one CPU core"


def _call_and_free(function, *arguments):
    gc.collect()
    torch.cuda.empty_cache()
    return function(*arguments)
