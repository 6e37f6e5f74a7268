"""Runs a step on each batch of a pass: as a graph replay, or eagerly if that is impossible."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor

from dygbench.errors import UserError
from dygbench.tasks.base import State
from dygbench.tasks.static.base import DEFERRED_STATE, StaticBatch
from dygbench.training.scheduler import release_host
from dygbench.training.static.graphs import Graph, GraphPool, release_cached_memory, wait_for_device
from dygbench.training.static.monitor import CaptureError, StepMonitor
from dygbench.utils.tensor_layouts import (
    Constant,
    Layout,
    TensorLayout,
    flatten_tree,
    iter_leaves,
    unflatten_tree,
)

MAX_GRAPHS = 4096  # per stack; further shapes run eagerly
TOLERANCE = 1e-3  # of a difference's norm, relative to the expected value's
# A step with inputs is compared with the eager one again on other inputs.
_NUM_VERIFIED_REPLAYS = 2

type Outputs = dict[str, Tensor]
# From a task's batch, each trial's random key and the state, to the outputs and the next state.
type Step = Callable[[Any, Tensor, State], tuple[Outputs, State]]


class _BufferedState(NamedTuple):
    layout: Layout
    tensors: list[Tensor]


@dataclass
class _CapturedStep:
    graph: Graph
    placeholders: list[Tensor]
    outputs: Outputs
    next_state: _BufferedState
    constants: object  # keeps alive what the graph reads
    num_verified: int = 0


class StepRunner:
    """Holds the graphs of one stack, and the model's state in tensors of fixed address.

    Args:
        pool: Captures the graphs. With None, every step is eager.
        mutable: The other tensors that a step modifies or whose values change between steps.
        verified: Those of `mutable` that a replay must reproduce.
        report_fallback: Receives the error after which steps are eager.
    """

    def __init__(
        self,
        pool: GraphPool | None,
        mutable: list[Tensor],
        verified: list[Tensor],
        report_fallback: Callable[[Exception], None],
    ) -> None:
        self._pool, self._mutable, self._verified = pool, mutable, verified
        self._report_fallback = report_fallback
        self._device = mutable[0].device
        self._buffers: dict[Hashable, Tensor] = {}
        self._states: dict[Layout, _BufferedState] = {}
        self._steps: dict[Hashable, _CapturedStep] = {}
        self._eager_steps: set[Step] = set()
        self._state = self._store_state(None)

    def set_state(self, state: State) -> None:
        self._state = self._store_state(state)

    def run_pass(
        self, step: Step, batches: Sequence[StaticBatch], keys: Tensor, seed: Callable[[int], None]
    ) -> list[Outputs]:
        """The outputs of each batch, without padding.

        Args:
            keys: (batch, trial) random keys.
            seed: Seeds torch's global generators for the eager step on the batch of that index.
        """
        outputs: list[Outputs] = []
        inputs = [[key, *batch.inputs] for key, batch in zip(keys, batches, strict=True)]
        num_graphs = len(self._steps)
        while len(outputs) < len(batches):
            index = len(outputs)
            if not self._is_ready(captured := self._find_step(step, batches[index])):
                seed(index)
                result = self._prepare_and_run(step, batches[index], inputs[index], captured)
                outputs.append(_select_items(result, batches[index].selection))
                continue
            with release_host():
                for batch, tensors in zip(batches[index:], inputs[index:], strict=True):
                    if not self._is_ready(captured := self._find_step(step, batch)):
                        break
                    outputs.append(
                        _select_items(self._replay_graph(captured, tensors), batch.selection)
                    )
        if len(self._steps) > num_graphs:
            release_cached_memory(self._device)  # of the eager runs
        wait_for_device(self._device)
        return outputs

    def _find_step(self, step: Step, batch: StaticBatch) -> Any:
        return self._steps.get((step, batch.key, id(self._state)))

    def _is_ready(self, captured: _CapturedStep | None) -> bool:
        return captured is not None and captured.num_verified >= _NUM_VERIFIED_REPLAYS

    def _replay_graph(self, captured: _CapturedStep, inputs: list[Tensor]) -> Outputs:
        for placeholder, tensor in zip(captured.placeholders, inputs, strict=True):
            placeholder.copy_(tensor)
        captured.graph.replay()
        self._state = captured.next_state
        return captured.outputs

    def _prepare_and_run(
        self, step: Step, batch: StaticBatch, inputs: list[Tensor], captured: _CapturedStep | None
    ) -> Outputs:
        """Run the step eagerly, and then, unless it cannot be captured, again as a replay."""
        is_full = captured is None and len(self._steps) >= MAX_GRAPHS
        if self._pool is None or step in self._eager_steps or is_full:
            return self._run_eagerly(step, batch, inputs)
        state, key = self._state, (step, batch.key, id(self._state))
        modified = [*self._mutable, *state.tensors]
        saved = [tensor.clone() for tensor in modified]

        def roll_back() -> None:
            self._state = state
            for tensor, value in zip(modified, saved, strict=True):
                tensor.copy_(value)

        expected = self._copy_results(self._run_eagerly(step, batch, inputs))
        try:
            _require_same_constants(state.layout, self._state.layout)
            roll_back()
            captured = captured or self._capture_step(step, batch, inputs, roll_back)
            outputs = self._replay_graph(captured, inputs)
            if not are_close(self._copy_results(outputs), expected):
                raise CaptureError("a replay differs from the eager step, so it uses a host value")
        except UserError, torch.OutOfMemoryError:
            raise
        except Exception as error:
            self._report_fallback(error)
            self._eager_steps.add(step)
            for other_key, other in self._steps.items():
                if other_key[0] == step:  # type: ignore[index]
                    other.num_verified = 0
            roll_back()
            return self._run_eagerly(step, batch, inputs)
        # Without other inputs, a second comparison would repeat the first.
        captured.num_verified += 1 if batch.is_shared else _NUM_VERIFIED_REPLAYS
        self._steps[key] = captured
        return outputs

    def _capture_step(
        self, step: Step, batch: StaticBatch, inputs: list[Tensor], roll_back: Callable[[], None]
    ) -> _CapturedStep:
        assert self._pool is not None
        placeholders = [
            self._get_buffer(("input", index), tensor).copy_(tensor)
            for index, tensor in enumerate(inputs)
        ]
        monitor = StepMonitor([*self._mutable, *self._buffers.values()], self._device)

        def run_monitored(is_capturing: bool = True) -> Outputs:
            with monitor.watch_step(is_capturing):
                return self._run_eagerly(step, batch, placeholders)

        run_monitored(is_capturing=False)
        roll_back()
        graph, outputs = self._pool.capture_graph(run_monitored)
        constants = batch, monitor.constants
        captured = _CapturedStep(graph, placeholders, outputs, self._state, constants)
        roll_back()
        return captured

    def _run_eagerly(self, step: Step, batch: StaticBatch, inputs: list[Tensor]) -> Outputs:
        keys, *tensors = inputs
        state = unflatten_tree(*self._state)
        # The backward pass must run in the thread that captures.
        with torch.autograd.set_multithreading_enabled(False):
            outputs, state = step(batch.build(tensors), keys, state)
        self._state = self._store_state(state)
        return outputs

    @torch.no_grad()
    def _store_state(self, state: State) -> _BufferedState:
        """Copy the tensors of `state` into buffers. Equal layouts give the same object."""
        tensors, layout = flatten_tree(state)
        if layout not in self._states:
            buffers = [self._get_buffer(("state", i), tensor) for i, tensor in enumerate(tensors)]
            self._states[layout] = _BufferedState(layout, buffers)
        buffers = self._states[layout].tensors
        addresses = {buffer.untyped_storage().data_ptr() for buffer in buffers}
        copies = [
            (buffer, tensor.clone() if tensor.untyped_storage().data_ptr() in addresses else tensor)
            for buffer, tensor in zip(buffers, tensors, strict=True)
            if (buffer.data_ptr(), buffer.stride()) != (tensor.data_ptr(), tensor.stride())
        ]
        for buffer, tensor in copies:
            buffer.copy_(tensor)
        return self._states[layout]

    def _get_buffer(self, name: Hashable, reference: Tensor) -> Tensor:
        key = name, TensorLayout(reference.shape, reference.dtype)
        if key not in self._buffers:
            self._buffers[key] = reference.new_empty(reference.shape)
        return self._buffers[key]

    def _copy_results(self, outputs: Outputs) -> list[Tensor]:
        return [t.clone() for t in (*outputs.values(), *self._verified, *self._state.tensors)]


def are_close(actual: Sequence[Tensor], expected: Sequence[Tensor]) -> bool:
    """Whether each pair has one shape and differs by at most `TOLERANCE`. NaN counts as 0."""
    if [tensor.shape for tensor in actual] != [tensor.shape for tensor in expected]:
        return False
    for pair in zip(actual, expected, strict=True):
        first, second = (tensor.double().nan_to_num(0, 0, 0) for tensor in pair)
        if (first - second).norm() > TOLERANCE * second.norm():
            return False
    return True


def _require_same_constants(layout: Layout, next_layout: Layout) -> None:
    """A replay cannot compute the leaves of a state that are not tensors."""
    known = {*iter_leaves(layout), Constant(None)}
    if layout in (Constant(DEFERRED_STATE), Constant(None)):
        return
    for leaf in iter_leaves(next_layout):
        if isinstance(leaf, Constant) and leaf not in known:
            raise CaptureError(f"its state holds a changing {type(leaf.value).__name__}")


def _select_items(outputs: Outputs, selection: slice | Tensor | None) -> Outputs:
    """Copies, since the next replay overwrites `outputs`."""
    if isinstance(selection, Tensor):
        return {name: values.index_select(1, selection) for name, values in outputs.items()}
    return {name: values[:, selection or slice(None)].clone() for name, values in outputs.items()}
