"""The scheduler's threads, on the CPU. Events and barriers fix the order in which they run."""

import logging
import random
import signal
import sys
import threading
import time
from functools import partial

import pytest
import torch
from helpers.fake_cuda import install_fake_cuda

from dygbench.ops.dispatch import disable_fused_kernels, has_fused_kernel
from dygbench.training import scheduler
from dygbench.training.runtime import configure_runtime, is_flushing_denormals
from dygbench.training.scheduler import release_host, reserve_memory, run_concurrently

TIMEOUT_SECONDS = 60


@pytest.fixture(autouse=True)
def use_threads(monkeypatch):
    """850 bytes can be reserved."""
    monkeypatch.setattr(scheduler, "THREADED_DEVICES", ("cpu",))
    monkeypatch.setattr(scheduler, "_measure_free_bytes", lambda device: 1000)


def make_barrier(num_threads):
    barrier = threading.Barrier(num_threads, timeout=TIMEOUT_SECONDS)

    def wait_for_others():
        with release_host():
            barrier.wait()

    return wait_for_others


def wait_until(condition):
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not condition():
        assert time.monotonic() < deadline
        with release_host():
            time.sleep(0.001)


def test_cpu_calls_are_sequential_and_in_the_calling_thread(monkeypatch):
    monkeypatch.setattr(scheduler, "THREADED_DEVICES", ("cuda",))

    def get_thread(index):
        with reserve_memory(10**15), release_host():
            return index, threading.get_ident()

    results = run_concurrently([partial(get_thread, index) for index in range(3)], "cpu")
    assert results == [(index, threading.get_ident()) for index in range(3)]


def test_empty_list_and_invalid_concurrency():
    assert run_concurrently([], "cpu") == []
    with pytest.raises(ValueError, match="max_concurrency must be at least 1, not 0"):
        run_concurrently([int], "cpu", 0)


def test_workers_overlap_only_inside_release_host():
    wait_for_others, holders, threads = make_barrier(3), [], set()

    def run_worker(index):
        threads.add(threading.get_ident())
        for _ in range(3):
            holders.append(index)
            time.sleep(0.001)
            assert holders == [index]
            holders.clear()
            wait_for_others()
        return index

    assert run_concurrently([partial(run_worker, i) for i in range(6)], "cpu", 3) == list(range(6))
    assert len(threads) == 3


def test_release_host_with_an_empty_body_passes_the_host_to_a_waiting_worker():
    wait_for_others, order = make_barrier(2), []

    def run_worker(index):
        wait_for_others()
        pool = scheduler._current_worker.get().pool
        for _ in range(5):
            order.append(index)
            while len(pool.workers) > 1 and not pool._queue_lock.locked():
                time.sleep(0.001)
            with release_host():
                pass

    run_concurrently([partial(run_worker, 0), partial(run_worker, 1)], "cpu")
    assert order in ([0, 1] * 5, [1, 0] * 5)


def test_nested_calls_do_not_deadlock():
    def run_worker():
        with release_host(), release_host():
            pass
        return run_concurrently([threading.get_ident], "cpu") == [threading.get_ident()]

    assert run_concurrently([run_worker, run_worker], "cpu") == [True, True]


def test_each_worker_keeps_its_random_state_and_import_path():
    wait_for_others = make_barrier(2)
    original_path, original_state = list(sys.path), torch.get_rng_state()

    def draw_numbers(seed):
        with configure_runtime():
            torch.manual_seed(seed)
            sys.path.append(f"directory{seed}")
            values = []
            for _ in range(3):
                wait_for_others()
                assert sys.path[-1] == f"directory{seed}"
                values.append(torch.rand(()).item())
            return values

    results = run_concurrently([partial(draw_numbers, 1), partial(draw_numbers, 2)], "cpu")
    generators = [torch.Generator().manual_seed(seed) for seed in (1, 2)]
    assert results == [[torch.rand((), generator=g).item() for _ in range(3)] for g in generators]
    assert sys.path == original_path
    assert torch.equal(torch.get_rng_state(), original_state)


def test_workers_have_the_runtime_settings_and_the_callers_context():
    def get_settings():
        is_multithreaded = torch.autograd.is_multithreading_enabled()
        is_fused = has_fused_kernel(torch.empty(0))
        return torch.get_num_threads(), is_flushing_denormals(), is_multithreaded, is_fused

    with disable_fused_kernels():
        original = get_settings()
        assert run_concurrently([get_settings] * 2, "cpu") == [(1, True, False, False)] * 2
        assert get_settings() == original


@pytest.mark.parametrize("error_type", [ZeroDivisionError, KeyboardInterrupt])
def test_error_or_interrupt_stops_running_waiting_and_pending_functions(error_type):
    events = []

    def run_forever():
        with reserve_memory(800):
            events.append("reserved")
            try:
                wait_until(lambda: False)
            except Exception:
                events.append("caught")
            finally:
                events.append("unwound")

    def wait_for_memory():
        wait_until(lambda: "reserved" in events)
        events.append("waiting")
        with reserve_memory(800):
            events.append("granted")

    def raise_error():
        wait_until(lambda: "waiting" in events)
        if error_type is not KeyboardInterrupt:
            raise error_type
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        wait_until(lambda: False)

    functions = [run_forever, wait_for_memory, raise_error, partial(events.append, "started")]
    # A background process inherits an ignored SIGINT.
    original_handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(error_type):
            run_concurrently(functions, "cpu", 3)
    finally:
        signal.signal(signal.SIGINT, original_handler)
    assert events == ["reserved", "waiting", "unwound"]


def test_out_of_memory_is_retried_alone(caplog):
    wait_for_others, events = make_barrier(2), []

    def allocate_memory():
        if "failed" not in events:
            wait_for_others()
            events.append("failed")
            raise torch.OutOfMemoryError
        events.append("retried")
        return "large"

    def run_worker():
        wait_for_others()
        wait_until(lambda: "failed" in events)
        events.append("finished")
        return "small"

    with caplog.at_level(logging.INFO, "dygbench"):
        assert run_concurrently([allocate_memory, run_worker], "cpu") == ["large", "small"]
    assert events == ["failed", "finished", "retried"]
    assert caplog.messages == ["call 1: out of GPU memory; will run again alone"]


def test_out_of_memory_without_other_workers_is_raised():
    calls = []

    def allocate_memory():
        calls.append(None)
        raise torch.OutOfMemoryError

    with pytest.raises(torch.OutOfMemoryError):
        run_concurrently([allocate_memory], "cpu")
    assert len(calls) == 1


def test_reservations_that_fit_are_held_together():
    wait_for_others = make_barrier(2)

    def run_worker():
        with reserve_memory(425):
            wait_for_others()
        return True

    assert run_concurrently([run_worker, run_worker], "cpu") == [True, True]


@pytest.mark.parametrize("seed", range(5))
def test_reservations_exceed_the_limit_only_alone(seed):
    sizes, held = random.Random(seed).choices([100, 300, 426, 2000], k=12), []

    def run_worker(num_bytes):
        with reserve_memory(num_bytes):
            held.append(num_bytes)
            assert sum(held) <= 850 or len(held) == 1
            with release_host():
                time.sleep(0.002)
            held.remove(num_bytes)
        return num_bytes

    assert run_concurrently([partial(run_worker, size) for size in sizes], "cpu") == sizes


def test_nested_reservations_are_granted_in_turn_and_empty_the_cache(monkeypatch):
    wait_for_others, events = make_barrier(2), []
    monkeypatch.setattr(torch.cuda, "empty_cache", partial(events.append, "emptied"))

    def run_worker():
        with reserve_memory(400):
            wait_for_others()
            with reserve_memory(400):
                events.append("granted")

    run_concurrently([run_worker, run_worker], "cpu")
    assert events == ["granted", "emptied", "emptied", "granted"]


def test_cuda_workers_have_separate_streams_and_a_share_of_the_free_memory(monkeypatch):
    monkeypatch.undo()
    install_fake_cuda(monkeypatch, free_bytes=1000)
    wait_for_others, held = make_barrier(2), []

    def run_worker():
        assert torch.are_deterministic_algorithms_enabled()
        wait_for_others()
        with reserve_memory(426):
            held.append(None)
            with release_host():
                time.sleep(0.01)
            assert len(held) == 1
            held.clear()
        return torch.cuda.current_stream()

    first, second = run_concurrently([run_worker, run_worker], "cuda")
    assert len({first, second, torch.cuda.current_stream()}) == 3
    for stream in (first, second):
        stream.wait_stream.assert_called_once_with(torch.cuda.current_stream())
        stream.synchronize.assert_called_once_with()
    assert not torch.are_deterministic_algorithms_enabled()
