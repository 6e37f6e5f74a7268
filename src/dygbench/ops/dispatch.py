"""The one switch between a layer's definition in plain autograd and its fused CPU kernel."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import torch
from torch import Tensor

_kernels_enabled: ContextVar[bool] = ContextVar("kernels_enabled", default=True)


def has_fused_kernel(reference: Tensor) -> bool:
    """Whether an operation on tensors like `reference` runs its fused kernel."""
    return reference.is_cpu and _kernels_enabled.get()


def uses_fused_kernels(device: torch.device) -> bool:
    """`has_fused_kernel`, for code that has no tensor yet."""
    return device.type == "cpu" and _kernels_enabled.get()


@contextmanager
def disable_fused_kernels() -> Iterator[None]:
    """Run every layer's definition, as on a GPU."""
    token = _kernels_enabled.set(False)
    try:
        yield
    finally:
        _kernels_enabled.reset(token)
