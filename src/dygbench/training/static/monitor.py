"""Finds the operations of a step that a CUDA graph cannot hold, and folds the constant ones.

A graph cannot wait for the host. If such an operation reads only constants, as when a PyG layer
removes the self-loops from `edge_index`, its result in an eager run is reused in the capture.
"""

import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any
from weakref import WeakSet

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

from dygbench.utils.tensor_trees import map_tensors

aten = torch.ops.aten
_SYNCHRONIZING_TAGS = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}
_INDEX_OPERATORS = (aten.index.Tensor, aten.index_put_.default, aten.index_put.default)
_UPLOADS = {torch.tensor, torch.as_tensor, torch.asarray, Tensor.new_tensor}
_DOWNLOADS = {Tensor.numpy, Tensor.tolist, Tensor.__array__}


class CaptureError(Exception):
    """A step cannot be captured. The message completes the sentence "It cannot, because ..."."""


class StepMonitor:
    """Watches two runs of a step: an eager one, and then its capture.

    Args:
        variables: The tensors whose values change between replays. All others are constants.
    """

    def __init__(self, variables: Iterable[Tensor], device: torch.device) -> None:
        self._variables = WeakSet(tensor.untyped_storage() for tensor in variables)
        self._device = device
        self._is_capturing = self._is_folding = False
        self._pending: deque[Any] = deque()
        self.constants: list[Any] = []  # they must live as long as the graph

    @contextmanager
    def watch_step(self, is_capturing: bool) -> Iterator[None]:
        """Raises `CaptureError` from the operation that cannot be captured."""
        self._is_capturing, self._pending = is_capturing, deque(self.constants)
        with self._set_sync_debug_mode("error"), _FunctionHook(self), _OperatorHook(self):
            yield

    def call_function(self, func: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        """Handle the functions that transfer data without passing through the dispatcher."""
        if func in _DOWNLOADS:
            if self._is_variable(args[0]):
                raise CaptureError("it copies a tensor to the host")
            return self._fold_constant(lambda: func(*args, **kwargs))
        if func in _UPLOADS and not _list_tensors(args[func is Tensor.new_tensor :], kwargs):
            return self._fold_constant(lambda: func(*args, **kwargs))
        return func(*args, **kwargs)

    def call_operator(self, func: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        if self._is_folding:
            return func(*args, **kwargs)
        tensors = _list_tensors(args, kwargs)
        is_variable = any(map(self._is_variable, tensors))
        if func in _INDEX_OPERATORS:
            args = (args[0], self._replace_masks(args), *args[2:])
        elif _draws_random_numbers(func, args, kwargs):
            raise CaptureError(f"`{func.overloadpacket}` draws from torch's global generator")
        elif _is_synchronizing(func, args, kwargs):
            if is_variable:
                raise CaptureError(f"`{func.overloadpacket}` makes the host wait for a tensor")
            return self._fold_constant(lambda: func(*args, **kwargs))
        result = func(*args, **kwargs)
        if is_variable:
            outputs = _list_tensors(result if isinstance(result, tuple) else (result,), {})
            self._variables.update(self._get_storage(tensor) for tensor in outputs)
        return result

    def _replace_masks(self, args: Any) -> list[Tensor | None]:
        """Turn constant Boolean indices into integer ones."""
        indices, value = args[1], args[2] if len(args) > 2 else None
        replaced: list[Tensor | None] = []
        for index in indices:
            if index is None or index.dtype != torch.bool:
                replaced.append(index)
            elif not self._is_variable(index):
                replaced += self._fold_constant(index.nonzero).unbind(1)
            elif len(indices) == 1 and value is not None and value.is_cpu and not value.dim():
                replaced.append(index)  # torch runs this as `masked_fill_`
            else:
                raise CaptureError("indexing with a Boolean mask gives a shape that varies")
        return replaced

    def _fold_constant(self, compute: Callable[[], Any]) -> Any:
        if self._is_folding:
            return compute()
        if not self._is_capturing:
            self._is_folding = True
            try:
                with self._set_sync_debug_mode("default"):
                    self.constants.append(value := compute())
            finally:
                self._is_folding = False
        elif self._pending:
            value = self._pending.popleft()
        else:
            raise CaptureError("it runs other operations in each call")
        return map_tensors(Tensor.clone, value)  # the step may modify the result

    def _is_variable(self, tensor: Tensor) -> bool:
        is_batched = torch._C._functorch.is_batchedtensor(tensor)
        return is_batched or self._get_storage(tensor) in self._variables

    def _get_storage(self, tensor: Tensor) -> torch.UntypedStorage:
        if tensor.layout != torch.strided:
            raise CaptureError("it uses a sparse tensor")
        return tensor.untyped_storage()

    @contextmanager
    def _set_sync_debug_mode(self, mode: str) -> Iterator[None]:
        """On CUDA, "error" also finds the kernels that synchronize internally."""
        if self._device.type != "cuda":
            yield
            return
        previous_mode = torch.cuda.get_sync_debug_mode()
        with warnings.catch_warnings(action="ignore"):
            torch.cuda.set_sync_debug_mode(mode)
        try:
            yield
        finally:
            torch.cuda.set_sync_debug_mode(previous_mode)


class _FunctionHook(TorchFunctionMode):
    def __init__(self, monitor: StepMonitor) -> None:
        super().__init__()
        self._monitor = monitor

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return self._monitor.call_function(func, args, kwargs or {})


class _OperatorHook(TorchDispatchMode):
    def __init__(self, monitor: StepMonitor) -> None:
        super().__init__()
        self._monitor = monitor

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        with torch._C.DisableTorchFunction():
            return self._monitor.call_operator(func, args, kwargs or {})


def _list_tensors(args: Iterable[Any], kwargs: dict[str, Any]) -> list[Tensor]:
    tensors = []
    for value in (*args, *kwargs.values()):
        if isinstance(value, Tensor):
            tensors.append(value)
        elif isinstance(value, list | tuple):
            tensors += [item for item in value if isinstance(item, Tensor)]
    return tensors


def _is_synchronizing(func: Any, args: Any, kwargs: dict[str, Any]) -> bool:
    if func is aten._to_copy.default:
        source = getattr(args[0], "device", torch.device("cpu"))  # `vmap` passes numbers too
        return bool((kwargs.get("device") or source).type != source.type)
    return not _SYNCHRONIZING_TAGS.isdisjoint(func.tags) and kwargs.get("output_size") is None


def _draws_random_numbers(func: Any, args: Any, kwargs: dict[str, Any]) -> bool:
    if torch.Tag.nondeterministic_seeded not in func.tags:
        return False
    names = [argument.name for argument in func._schema.arguments]
    values = dict(zip(names, args, strict=False)) | kwargs
    # Attention and RNN kernels have that tag even without dropout.
    rates = [values.get(name, 0) for name in ("dropout_p", "dropout") if name in names]
    return not rates or any(rates)
