"""Mocks of the `torch.cuda` functions that the scheduler calls, with their real signatures."""

import threading
from contextlib import contextmanager
from unittest.mock import create_autospec

import torch

from dygbench.training import scheduler


def install_fake_cuda(monkeypatch, free_bytes=10**9):
    """No tensor can be placed on this device. Its current stream is thread-local, as in torch."""
    stream_class, current = torch.cuda.Stream, threading.local()
    default_stream = create_autospec(stream_class, instance=True)

    @contextmanager
    def use_stream(stream):
        current.stream = stream
        try:
            yield
        finally:
            del current.stream

    fakes = {
        "is_available": lambda: True,
        "current_device": lambda: 0,
        "current_stream": lambda: getattr(current, "stream", default_stream),
        "stream": use_stream,
        "Stream": lambda device: create_autospec(stream_class, instance=True),
        "mem_get_info": lambda: (free_bytes, 2 * free_bytes),
        "get_rng_state": lambda device: torch.zeros(16, dtype=torch.uint8),
        "set_rng_state": lambda state, device: None,
    }
    for name, fake in fakes.items():
        mock = create_autospec(getattr(torch.cuda, name), side_effect=fake)
        monkeypatch.setattr(torch.cuda, name, mock)
    # Without its cache, which would keep the mocks for later tests.
    monkeypatch.setattr(scheduler, "_get_stream", scheduler._get_stream.__wrapped__)
