"""CUDA graphs, and their semantics on a CPU: a replay reruns operators, but no Python."""

import gc
import warnings
from collections.abc import Callable
from functools import cache
from typing import Any, Protocol

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from dygbench.training.scheduler import release_host


class Graph(Protocol):
    def replay(self) -> None: ...


class GraphPool:
    """Captures graphs that share their memory, so a replay overwrites the others' outputs."""

    def __init__(self, device: torch.device) -> None:
        self.device = device
        self._handle = torch.cuda.graph_pool_handle() if device.type == "cuda" else None

    def capture_graph[Result](self, function: Callable[[], Result]) -> tuple[Graph, Result]:
        """The graph of `function`, and its result, whose tensors every replay refills.

        The side effects of `function` may or may not have happened.
        """
        if self._handle is None:
            with RecordedGraph() as recorded:
                return recorded, function()
        graph, was_collecting = torch.cuda.CUDAGraph(), gc.isenabled()
        gc.disable()  # destroying another graph would invalidate the capture
        # Each pool gets its own cuBLAS workspace, since other pools replay at the same time.
        torch._C._cuda_clearCublasWorkspaces()
        try:
            with torch.cuda.stream(_get_capture_stream(self.device)), warnings.catch_warnings():
                warnings.filterwarnings("ignore", "The CUDA Graph is empty")
                graph.capture_begin(self._handle, capture_error_mode="thread_local")
                try:
                    result = function()
                finally:
                    graph.capture_end()
        finally:
            torch._C._cuda_clearCublasWorkspaces()
            if was_collecting:
                gc.enable()
        return graph, result


class RecordedGraph(TorchDispatchMode):
    """Records the operators that run within it. Every tensor keeps its address in a replay."""

    def __init__(self) -> None:
        super().__init__()
        self._calls: list[tuple[Any, Any, dict[str, Any], list[Any]]] = []

    def __torch_dispatch__(
        self, func: Any, types: Any, args: Any = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        # Aliases are recorded, because later operators may change a tensor's shape in place.
        arguments = [_make_alias(argument) for argument in args]
        result = func(*args, **kwargs or {})
        if not (func.is_view or torch.Tag.inplace_view in func.tags):
            outputs = [_make_alias(output) for output in tree_leaves(result)]
            self._calls.append((func, arguments, kwargs or {}, outputs))
        return result

    @torch.no_grad()
    def replay(self) -> None:
        for func, arguments, kwargs, outputs in self._calls:
            for output, value in zip(outputs, tree_leaves(func(*arguments, **kwargs)), strict=True):
                if isinstance(output, Tensor) and output.data_ptr() != value.data_ptr():
                    output.copy_(value)


def wait_for_device(device: torch.device) -> None:
    """Let other architectures use the host until this thread's stream is idle."""
    event = torch.cuda.Event(blocking=True) if device.type == "cuda" else None
    with release_host():
        if event is not None:
            event.record()
            event.synchronize()


def release_cached_memory(device: torch.device) -> None:
    """Return unused blocks to the GPU if they are many. No graph or other stream can get them."""
    if device.type == "cuda":
        free_bytes, _ = torch.cuda.mem_get_info()
        if torch.cuda.memory_reserved() - torch.cuda.memory_allocated() > free_bytes / 8:
            torch.cuda.empty_cache()  # it waits for all streams


def _make_alias(value: object) -> object:
    return value.data if isinstance(value, Tensor) else value


@cache
def _get_capture_stream(device: torch.device) -> torch.cuda.Stream:
    """Torch reuses the streams of each priority, and no worker has this one."""
    return torch.cuda.Stream(device, priority=-1)
