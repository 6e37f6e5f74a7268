"""The interface through which the trainer runs epochs, and its eager implementation."""

from abc import ABC, abstractmethod
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from dygbench.tasks.base import Task
from dygbench.training.loops import compute_validation_scores, train_epoch
from dygbench.training.trial_stack import TrialStack, build_stacks
from dygbench.training.trial_state import TrialState


class Engine(ABC):
    @abstractmethod
    def run_epoch(self, members: list[TrialState]) -> dict[TrialState, tuple[float, float]]:
        """Train trials that are at the same epoch. Returns each one's loss and validation score."""

    @abstractmethod
    def compute_validation_score(self, member: TrialState) -> float:
        """After a replay, in a stack of one, so that other trials cannot affect rounding."""

    def reserve_memory(self, members: list[TrialState]) -> AbstractContextManager[None]:
        """Wait until training `members` fits beside the other architectures on the device."""
        return nullcontext()


class EagerEngine(Engine):
    """Calls the model for each batch. On a CPU, the layers run their fused kernels."""

    def __init__(self, task: Task[Any]) -> None:
        self.task = task
        self._stacks: list[TrialStack] = []

    def run_epoch(self, members: list[TrialState]) -> dict[TrialState, tuple[float, float]]:
        task = self.task
        if set(members) != set(self._list_members()):
            self._stacks = build_stacks(task, members)
        losses = train_epoch(task, self._stacks, epoch=members[0].epochs)
        replay = not task.continues_from_training
        scores = compute_validation_scores(task, self._stacks, replay)
        return dict(zip(self._list_members(), zip(losses, scores, strict=True), strict=True))

    def compute_validation_score(self, member: TrialState) -> float:
        stacks = build_stacks(self.task, [member])
        return compute_validation_scores(self.task, stacks, replay=True)[0]

    def _list_members(self) -> list[TrialState]:
        return [member for stack in self._stacks for member in stack.members]
