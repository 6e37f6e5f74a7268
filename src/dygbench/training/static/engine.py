"""Trains a cohort with static batches and captured steps, as far as its model allows."""

import logging
import math
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import torch

from dygbench.tasks.base import Task
from dygbench.training.engine import EagerEngine, Engine
from dygbench.training.scheduler import reserve_memory
from dygbench.training.static.graphs import GraphPool, release_cached_memory
from dygbench.training.static.probe import EngineSupport, describe_error, probe_task
from dygbench.training.static.scores import StackScorer
from dygbench.training.static.slots import assign_rows
from dygbench.training.static.stack import StackContext, StaticStack
from dygbench.training.trial_state import TrialState

# A stack's saved activations take at most this fraction of the GPU's memory.
_ACTIVATION_FRACTION = 1 / 8
_EMULATED_MEMORY_BYTES = 1 << 32
# The peak over the saved activations: gradients, and the eager runs before a capture.
_PEAK_FACTOR = 3
_NUM_WEIGHT_COPIES = 12  # the moments, the best weights, gradients, and the copies for a rollback

_logger = logging.getLogger(__name__)


def build_gpu_engine(task: Task[Any]) -> Engine:
    """The fastest engine that gives the model's eager results. The log says what it lacks."""
    model = task.experiment.model
    support = probe_task(task, is_trusted=model.is_built_in)
    for obstacle in support.describe_obstacles():
        _logger.warning("Note: %s runs more slowly on a GPU, because %s.", model.name, obstacle)
    if support.source is None or (support.stacking_obstacle and support.capture_obstacle):
        return EagerEngine(task)
    return StaticEngine(task, support)


class StaticEngine(Engine):
    def __init__(self, task: Task[Any], support: EngineSupport) -> None:
        assert support.source is not None
        self.task, self._support, self._source = task, support, support.source
        is_vectorized = not (support.has_trial_axis or support.stacking_obstacle)
        self._context = StackContext(task, self._source, is_vectorized, self._report_fallback)
        self._scorer = StackScorer(task.data, task.experiment.dataset.select_by, task.device)
        self._stacks: list[StaticStack] = []
        self._scoring_stack: StaticStack | None = None

    @contextmanager
    def reserve_memory(self, members: list[TrialState]) -> Iterator[None]:
        activation_bytes = self._trial_bytes * min(len(members), self._max_stack_size)
        weight_bytes = _NUM_WEIGHT_COPIES * sum(member.weights.nbytes for member in members)
        with reserve_memory(math.ceil(_PEAK_FACTOR * activation_bytes + weight_bytes)):
            try:
                yield
            finally:
                self._discard_stacks([*self._stacks, *filter(None, [self._scoring_stack])])
                self._stacks, self._scoring_stack = [], None

    def run_epoch(self, members: list[TrialState]) -> dict[TrialState, tuple[float, float]]:
        self._update_stacks(members)
        epoch, replay = members[0].epochs, not self.task.continues_from_training
        batches = self._source.list_batches("train", epoch)
        losses = [loss for stack in self._stacks for loss in stack.train_epoch(batches, epoch)]
        scores = [score for stack in self._stacks for score in self._validate_stack(stack, replay)]
        members = [member for stack in self._stacks for member in stack.members]
        return dict(zip(members, zip(losses, scores, strict=True), strict=True))

    def compute_validation_score(self, member: TrialState) -> float:
        # A model that cannot be stacked may have attributes that differ between seeds.
        if self._scoring_stack is None or self._support.stacking_obstacle:
            self._scoring_stack = StaticStack(self._context, [member], self._make_pool())
        self._scoring_stack.load_trial(member)
        return self._validate_stack(self._scoring_stack, replay=True)[0]

    def _validate_stack(self, stack: StaticStack, replay: bool) -> list[float]:
        if not self._source.covers_split("validation"):
            return [self._validate_eagerly(member) for member in stack.members]
        if replay:
            stack.replay_history(self._source.list_warmup_batches("validation"))
        return self._scorer.compute_scores(stack.predict(self._source.list_batches("validation")))

    def _validate_eagerly(self, member: TrialState) -> float:
        """On a copy, because an eager stack rebinds its members' weights."""
        duplicate = TrialState(self.task, member.trial)
        duplicate.load_weights(member.copy_weights())
        return EagerEngine(self.task).compute_validation_score(duplicate)

    def _update_stacks(self, members: list[TrialState]) -> None:
        """Mask the trials that have stopped, or build new stacks for the others."""
        # Without `vmap`, and for cached embeddings, a stack has only one set of buffers.
        stacks_buffers = self._context.is_vectorized and not getattr(self.task, "reservoirs", None)
        layout = assign_rows(members, self._max_stack_size, self.task.mixes_seeds or stacks_buffers)
        pairs = [
            (stack, rows) for rows in layout for stack in self._stacks if stack.holds_rows(rows)
        ]
        kept = dict(pairs) if len(pairs) == len(layout) else {}
        self._discard_stacks([stack for stack in self._stacks if stack not in kept])
        for stack, rows in kept.items():
            stack.rows = rows
        self._stacks = list(kept)
        if not kept:
            pool = self._make_pool()
            self._stacks = [StaticStack(self._context, rows, pool) for rows in layout]

    def _discard_stacks(self, stacks: list[StaticStack]) -> None:
        for stack in stacks:
            stack.discard_graphs()
        if stacks:
            release_cached_memory(self.task.device)

    def _make_pool(self) -> GraphPool | None:
        return None if self._support.capture_obstacle else GraphPool(self.task.device)

    def _report_fallback(self, error: Exception) -> None:
        model = self.task.experiment.model
        cause = describe_error(error, model.path)
        _logger.warning("Note: a step of %s is not captured: %s.", model.name, cause)

    @cached_property
    def _trial_bytes(self) -> float:
        largest = max(batch.size for batch in self._source.list_batches("train"))
        return max(self._support.bytes_per_size * largest, 1)

    @cached_property
    def _max_stack_size(self) -> int:
        if self._support.stacking_obstacle:
            return 1
        total_bytes = _EMULATED_MEMORY_BYTES
        if self.task.device.type == "cuda":
            total_bytes = torch.cuda.get_device_properties(self.task.device).total_memory
        return max(1, int(_ACTIVATION_FRACTION * total_bytes / self._trial_bytes))
