"""The process-wide torch settings under which training is fast and reproducible."""

import os
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from typing import Any

import torch
import torch.utils.deterministic

from dygbench.errors import UserError
from dygbench.models.loading import preserve_import_path
from dygbench.ops.dispatch import disable_fused_kernels

_CUDA_VARIABLES = {
    "CUBLAS_WORKSPACE_CONFIG": ":4096:8",
    # Graphs of growing windows share a pool, which would otherwise keep a segment of each size.
    "PYTORCH_CUDA_ALLOC_CONF": "expandable_segments:True",
}
_emulates_gpu: ContextVar[bool] = ContextVar("emulates_gpu", default=False)


@contextmanager
def configure_runtime(device: str = "cpu") -> Iterator[torch.device]:
    """Use one thread, flush denormals and, on CUDA, select deterministic algorithms.

    Those settings, torch's global generators and `sys.path` are restored on exit. It can be nested.

    Raises:
        UserError: `device` is "cuda", and no GPU is available.
    """
    is_cuda = device == "cuda"
    if is_cuda and not torch.cuda.is_available():
        raise UserError("`device` is cuda, but torch finds no GPU on this machine.")
    with preserve_import_path(), ExitStack() as cleanup:
        if is_cuda:
            cleanup.enter_context(_configure_cuda())
        cleanup.enter_context(
            torch.random.fork_rng([torch.cuda.current_device()] if is_cuda else [])
        )
        # Reductions round differently with each thread count.
        cleanup.callback(torch.set_num_threads, torch.get_num_threads())
        torch.set_num_threads(1)
        cleanup.callback(torch.set_flush_denormal, is_flushing_denormals())
        torch.set_flush_denormal(True)
        yield torch.device(device)


@contextmanager
def emulate_gpu() -> Iterator[None]:
    """Train on the CPU as on a GPU: static batches, the layers' definitions, and recorded steps."""
    token = _emulates_gpu.set(True)
    try:
        with disable_fused_kernels():
            yield
    finally:
        _emulates_gpu.reset(token)


def uses_gpu_engine(device: torch.device) -> bool:
    return device.type == "cuda" or _emulates_gpu.get()


def read_clock(device: torch.device) -> float:
    """The time that trials are charged: CPU seconds, or elapsed seconds on a GPU."""
    return time.perf_counter() if device.type == "cuda" else time.process_time()


def is_flushing_denormals() -> bool:
    """Torch has no getter for this processor flag, which also applies to Python's floats."""
    return sys.float_info.min / 2 == 0


@contextmanager
def _configure_cuda() -> Iterator[None]:
    """Torch reads the variables when it first uses the GPU."""
    settings: Any = torch.utils.deterministic
    with ExitStack() as cleanup:
        for name in _CUDA_VARIABLES.keys() - os.environ.keys():
            os.environ[name] = _CUDA_VARIABLES[name]
            cleanup.callback(os.environ.pop, name)
        cleanup.callback(torch.set_deterministic_debug_mode, torch.get_deterministic_debug_mode())
        torch.set_deterministic_debug_mode("warn")
        # That mode would add a kernel to each allocation.
        name = "fill_uninitialized_memory"
        cleanup.callback(setattr, settings, name, getattr(settings, name))
        setattr(settings, name, False)
        yield


def derive_seed(*keys: int) -> int:
    return hash(keys) & 0xFFFFFFFF  # the hash of integers is the same in every process


def seed_generator(device: torch.device, *keys: int) -> None:
    """Seed torch's global generator, and that of `device`, with a hash of `keys`."""
    seed = derive_seed(*keys)
    torch.default_generator.manual_seed(seed)
    if device.type == "cuda":
        torch.cuda.manual_seed(seed)
