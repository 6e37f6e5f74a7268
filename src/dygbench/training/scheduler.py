"""Runs several functions on one GPU at once, each in a thread with its own CUDA stream.

The threads are cooperative. A worker holds the host lock except inside `release_host`, so no two
workers use torch's global generators, `sys.path`, the store or graph capture at the same time.
Torch is imported only if threads are started.
"""

import gc
import logging
import math
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar, copy_context
from dataclasses import dataclass, field
from functools import cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import torch

THREADED_DEVICES = ("cuda",)
MAX_CONCURRENCY = 8
# The rest of the free memory is left for library workspaces and fragmentation.
RESERVABLE_FRACTION = 0.85

_logger = logging.getLogger(__name__)


class _Cancelled(BaseException):
    """Unwinds a worker after another has failed. `except Exception` must not catch it."""


@dataclass(eq=False)
class _Worker:
    """One call of a function."""

    pool: _WorkerPool
    has_overlapped: bool = False  # another function ran at some time during this call
    reserved_bytes: int = 0
    is_waiting: bool = False
    memory_released: threading.Event = field(default_factory=threading.Event)


# None outside a worker, and while the worker does not hold the host lock.
_current_worker: ContextVar[_Worker | None] = ContextVar("current_worker", default=None)


def run_concurrently[T](
    functions: Sequence[Callable[[], T]], device: str, max_concurrency: int = MAX_CONCURRENCY
) -> list[T]:
    """Call `functions`, and return their results in the same order.

    On a CPU, and inside a worker, the calls are sequential. The first error, or an interrupt, stops
    the other workers at their next `release_host` and is then raised. A function that runs out of
    GPU memory beside others is called again, alone, after they have finished.

    Raises:
        ValueError: `max_concurrency` is less than 1.
    """
    if max_concurrency < 1:
        raise ValueError(f"max_concurrency must be at least 1, not {max_concurrency}.")
    if device not in THREADED_DEVICES or not functions or _current_worker.get():
        return [function() for function in functions]
    from dygbench.training.runtime import configure_runtime

    # The workers' nested calls interleave, and can therefore only restore equal settings.
    with configure_runtime(device):
        results = _WorkerPool(device).run(functions, range(len(functions)), max_concurrency)
        for index in sorted(set(range(len(functions))) - results.keys()):
            gc.collect()  # the failed call's tensors may be in reference cycles
            results |= _WorkerPool(device).run(functions, [index], 1)
    return [results[index] for index in range(len(functions))]


@contextmanager
def release_host() -> Iterator[None]:
    """Let other workers run Python while this one launches graph replays or waits for its stream.

    The body must not use torch's global generators or `sys.path`; both have this worker's values
    again on exit. Outside a worker, and when nested, this does nothing.
    """
    worker = _current_worker.get()
    if worker is None:
        yield
        return
    pool = worker.pool
    pool.raise_if_cancelled()
    with _preserve_global_state(pool.device):
        token = _current_worker.set(None)
        pool.host_lock.release()
        try:
            yield
        finally:
            pool.acquire_host()
            _current_worker.reset(token)
    pool.raise_if_cancelled()


@contextmanager
def reserve_memory(num_bytes: int) -> Iterator[None]:
    """Wait until `num_bytes` of GPU memory fit beside the other workers' reservations.

    A request of any size is granted if no other worker holds a reservation. Outside a worker, and
    inside `release_host`, this does nothing.
    """
    worker = _current_worker.get()
    if worker is None:
        yield
        return
    pool = worker.pool
    while not pool.can_reserve(worker, num_bytes):
        worker.memory_released.clear()
        worker.is_waiting = True
        try:
            with release_host():
                worker.memory_released.wait()
        finally:
            worker.is_waiting = False
    worker.reserved_bytes += num_bytes
    try:
        yield
    finally:
        worker.reserved_bytes -= num_bytes
        if waiting := [other for other in pool.workers if other.is_waiting]:
            for other in waiting:
                other.memory_released.set()
            # The allocator caches blocks per stream, where other workers cannot reuse them.
            _empty_cache()


class _WorkerPool:
    """The threads of one `run` call. `host_lock` guards `workers` and their attributes."""

    def __init__(self, device: str) -> None:
        self.device = device
        self.host_lock = threading.Lock()
        self._queue_lock = threading.Lock()
        self.workers: list[_Worker] = []
        self._errors: list[BaseException] = []
        self._reservable_bytes = RESERVABLE_FRACTION * _measure_free_bytes(device)

    def run[T](
        self, functions: Sequence[Callable[[], T]], indices: Iterable[int], max_concurrency: int
    ) -> dict[int, T]:
        """The results of the functions at `indices`, without those that must run again alone."""
        pending = deque(indices)
        results: dict[int, T] = {}
        streams = _list_streams(self.device, min(max_concurrency, len(pending)))
        with ThreadPoolExecutor(len(streams), "dygbench-worker") as executor:
            try:
                futures = [
                    executor.submit(
                        copy_context().run, self._run_thread, stream, functions, pending, results
                    )
                    for stream in streams
                ]
                for future in futures:
                    future.result()
            except BaseException as error:  # only the main thread receives KeyboardInterrupt
                self._errors.insert(0, error)
        if self._errors:
            raise self._errors[0]
        return results

    def acquire_host(self) -> None:
        """A waiting thread holds `_queue_lock`, so the last holder cannot overtake it."""
        with self._queue_lock:
            self.host_lock.acquire()

    def raise_if_cancelled(self) -> None:
        if self._errors:
            raise _Cancelled

    def can_reserve(self, worker: _Worker, num_bytes: int) -> bool:
        holders = [other for other in self.workers if other.reserved_bytes]
        if sum(other.reserved_bytes for other in holders) + num_bytes <= self._reservable_bytes:
            return True
        if worker in holders:  # nested requests that all wait for each other would deadlock
            return all(other.is_waiting for other in holders if other is not worker)
        return not holders

    def _run_thread[T](
        self,
        stream: torch.cuda.Stream | None,
        functions: Sequence[Callable[[], T]],
        pending: deque[int],
        results: dict[int, T],
    ) -> None:
        import torch

        self.acquire_host()
        try:
            while pending and not self._errors:
                index, worker = pending.popleft(), _Worker(self)
                try:
                    with self._register_worker(worker), _configure_thread(self.device, stream):
                        results[index] = functions[index]()
                except BaseException as error:
                    if isinstance(error, torch.OutOfMemoryError) and worker.has_overlapped:
                        notes = getattr(error, "__notes__", [f"call {index + 1}"])
                        _logger.info("%s: out of GPU memory; will run again alone", notes[-1])
                    else:
                        self._errors.append(error)
        finally:
            self.host_lock.release()

    @contextmanager
    def _register_worker(self, worker: _Worker) -> Iterator[None]:
        self.workers.append(worker)
        for each in self.workers:
            each.has_overlapped |= len(self.workers) > 1
        token = _current_worker.set(worker)
        try:
            yield
        finally:
            _current_worker.reset(token)
            self.workers.remove(worker)


@contextmanager
def _configure_thread(device: str, stream: torch.cuda.Stream | None) -> Iterator[None]:
    """The current stream, the thread count and denormal flushing are all thread-local."""
    import torch

    from dygbench.training.runtime import configure_runtime

    with (
        nullcontext() if stream is None else torch.cuda.stream(stream),
        configure_runtime(device),
        # Otherwise all backward passes share the autograd engine's one thread for the device.
        torch.autograd.set_multithreading_enabled(False),
    ):
        yield
        if stream is not None:
            stream.synchronize()


@contextmanager
def _preserve_global_state(device: str) -> Iterator[None]:
    import torch

    from dygbench.models.loading import preserve_import_path

    cuda_devices = [torch.cuda.current_device()] if device == "cuda" else []
    with preserve_import_path(), torch.random.fork_rng(cuda_devices):
        yield


def _list_streams(device: str, num_streams: int) -> list[torch.cuda.Stream | None]:
    """A stream per thread, ordered after the kernels that the calling thread has launched."""
    import torch

    if device != "cuda":
        return [None] * num_streams
    streams = [_get_stream(torch.cuda.current_device(), index) for index in range(num_streams)]
    for stream in streams:
        stream.wait_stream(torch.cuda.current_stream())
    return [*streams]


@cache
def _get_stream(device_index: int, thread_index: int) -> torch.cuda.Stream:
    """Cached by `thread_index`, since cuBLAS allocates a permanent workspace for each stream."""
    import torch

    return torch.cuda.Stream(device_index)


def _measure_free_bytes(device: str) -> float:
    import torch

    _empty_cache()
    return torch.cuda.mem_get_info()[0] if device == "cuda" else math.inf


def _empty_cache() -> None:
    import torch

    torch.cuda.empty_cache()  # does nothing unless CUDA is initialized
