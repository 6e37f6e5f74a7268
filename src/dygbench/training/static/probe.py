"""Tries a model on a few batches, to find which parts of the GPU engine it allows."""

import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from dygbench.config.plan import Trial
from dygbench.ops.counter_random import CounterGenerator, use_counter_generator
from dygbench.tasks.base import Task
from dygbench.tasks.event_classification import EventClassification
from dygbench.tasks.events import StreamTask
from dygbench.tasks.links import EventLinkPrediction
from dygbench.tasks.sequences import SequenceTask
from dygbench.tasks.static.base import BatchSource, StaticBatch
from dygbench.tasks.static.event_classification import LabeledEventSource
from dygbench.tasks.static.events import EventSource
from dygbench.tasks.static.windows import WindowSource
from dygbench.training.runtime import seed_generator
from dygbench.training.static.graphs import GraphPool
from dygbench.training.static.monitor import CaptureError
from dygbench.training.static.runner import Outputs, are_close
from dygbench.training.static.stack import StackContext, StaticStack
from dygbench.training.trial_state import TrialState, get_trainable_parameters
from dygbench.utils.tensor_trees import map_tensors


@dataclass(frozen=True)
class EngineSupport:
    """What a model allows. Each `*_obstacle` is the reason why not, or None.

    Attributes:
        source: Its static batches; None if it cannot use any.
        has_trial_axis: Whether it stacks trials without `vmap`.
        bytes_per_size: One trial's activations per unit of `StaticBatch.size`.
    """

    source: BatchSource | None
    has_trial_axis: bool = False
    stacking_obstacle: str | None = None
    capture_obstacle: str | None = None
    bytes_per_size: float = 0.0

    def describe_obstacles(self) -> list[str]:
        if self.source is None:
            return [f"its trials are neither stacked nor captured: {self.capture_obstacle}"]
        obstacles = {"stacked": self.stacking_obstacle, "captured": self.capture_obstacle}
        return [f"its trials are not {name}: {text}" for name, text in obstacles.items() if text]


def probe_task(task: Task[Any], is_trusted: bool) -> EngineSupport:
    """With `is_trusted`, tests cover the model, and the comparisons are skipped."""
    source = _build_source(task)
    if source is None:
        return _refuse_static_batches("`refit` and shuffled snapshots have no static batches")
    if task.continues_from_training and not source.covers_split("validation"):
        return _refuse_static_batches("`select_by: mrr` cannot continue from training's state")
    members = [TrialState(task, Trial(seed=seed, lr=0, weight_decay=0)) for seed in (0, 1)]
    network: Any = members[0].network
    has_trial_axis = getattr(network, "model", network).has_trial_axis
    if getattr(task, "reservoirs", None):  # a stack has one seed
        members[0] = TrialState(task, members[1].trial)
    context = StackContext(task, source, False, _raise_error, is_random=False)
    batches = source.list_probe_batches()
    # An error here is the model's own, and no fallback would avoid it.
    expected = None if is_trusted else _compute_reference(task, source.list_reference_batches())
    saved_bytes: dict[int, int] = {}

    def find_obstacle(attempt: Callable[[], list[Outputs]], difference: str) -> str | None:
        try:
            actual = attempt()
        except torch.OutOfMemoryError:
            raise
        except Exception as error:
            return describe_error(error, task.experiment.model.path)
        results = [values[-1] for outputs in actual for values in outputs.values()]
        return None if expected is None or are_close(results, expected) else difference

    def run_single_trial() -> list[Outputs]:
        with _count_saved_bytes(saved_bytes):
            return StaticStack(context, members[1:], None).compute_gradients(batches)

    if obstacle := find_obstacle(run_single_trial, "padding a batch changes its loss or gradient"):
        return _refuse_static_batches(obstacle)
    support = EngineSupport(source, has_trial_axis)
    batches = source.list_probe_batches()  # with the capacities it needs

    def run_all_steps(context: StackContext, pool: GraphPool | None) -> list[Outputs]:
        return _run_all_steps(
            context, members if context.is_vectorized else members[1:], batches, pool
        )

    if not has_trial_axis:
        vectorized = replace(context, is_vectorized=True)
        obstacle = find_obstacle(
            lambda: run_all_steps(vectorized, None), "`vmap` changes its loss or gradient"
        )
        support = replace(support, stacking_obstacle=obstacle)
        context = context if obstacle else vectorized
    if not (is_trusted and has_trial_axis):
        obstacle = find_obstacle(
            lambda: run_all_steps(context, GraphPool(task.device)), "a replay gives other results"
        )
        support = replace(support, capture_obstacle=obstacle)
    saved_bytes.clear()
    run_single_trial()
    total_size = max(sum(batch.size for batch in batches), 1)
    return replace(support, bytes_per_size=sum(saved_bytes.values()) / total_size)


def describe_error(error: Exception, model_path: Path) -> str:
    """The cause, with the last line of the model's file that led to it."""
    frames = traceback.extract_tb(error.__traceback__)
    cause = str(error).strip().partition("\n")[0].partition(". ")[0]
    cause = cause if isinstance(error, CaptureError) else f"{type(error).__name__}: {cause}"
    for frame in reversed(frames):
        if Path(frame.filename) == model_path:
            return f"{cause} ({model_path.name}, line {frame.lineno}: `{frame.line}`)"
    return cause


def _build_source(task: Task[Any]) -> BatchSource | None:
    if type(task) is SequenceTask:
        # A window with its own key must have the same steps in each epoch.
        source = WindowSource(task)
        return source if source.shares_keys or not task.training.shuffle else None
    if type(task) is StreamTask and type(task.objective) is EventLinkPrediction:
        return None if task.loader.links.sampler.replaces_source else EventSource(task)
    if type(task) is StreamTask and type(task.objective) is EventClassification:
        return LabeledEventSource(task)
    return None


def _refuse_static_batches(obstacle: str) -> EngineSupport:
    return EngineSupport(None, stacking_obstacle=obstacle, capture_obstacle=obstacle)


def _raise_error(error: Exception) -> None:
    raise error


def _run_all_steps(
    context: StackContext,
    members: list[TrialState],
    batches: list[StaticBatch],
    pool: GraphPool | None,
) -> list[Outputs]:
    """The result of `compute_gradients`. The evaluation step runs too, since it may differ."""
    stack = StaticStack(context, members, pool)
    outputs = stack.compute_gradients(batches)
    stack.reset_state()
    stack.predict(batches)
    return outputs


def _compute_reference(task: Task[Any], batches: list[Any]) -> list[Tensor]:
    """The loss and the gradient of each scored batch, as the eager engine computes them."""
    network = TrialState(task, Trial(seed=1, lr=0, weight_decay=0)).network.train()
    parameters, results = list(get_trainable_parameters(network).values()), []
    keys = torch.ones(1, dtype=torch.int32, device=task.device)
    state = task.initial_state(network)
    for index, batch in enumerate(batches):
        seed_generator(task.device, 1, 0, index)
        with use_counter_generator(CounterGenerator(keys, is_random=False)):
            loss, state = task.compute_loss(network, batch, state)
        if loss is not None:
            gradients = torch.autograd.grad(loss.sum(), parameters, materialize_grads=True)
            results += [loss.detach(), torch.cat([each.flatten() for each in gradients])]
        state = map_tensors(Tensor.detach, state)
    return results


@contextmanager
def _count_saved_bytes(sizes: dict[int, int]) -> Iterator[None]:
    """Fill `sizes` with the activations that autograd saves, by storage."""
    storages = []  # kept alive, so that no address is counted for two of them

    def record_tensor(tensor: Tensor) -> Tensor:
        if tensor.grad_fn is not None:
            storages.append(storage := tensor.untyped_storage())
            sizes[storage.data_ptr()] = storage.nbytes()
        return tensor.detach()

    with torch.autograd.graph.saved_tensors_hooks(record_tensor, lambda tensor: tensor):
        yield
