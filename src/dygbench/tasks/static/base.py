"""The interface between the GPU engine and a task's batches."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

from torch import Tensor, nn

from dygbench.tasks.base import State
from dygbench.types import Split

# The state before the first batch, if `Task.initial_state` belongs in the first step.
DEFERRED_STATE = object()


class StaticBatch(NamedTuple):
    """A batch whose step launches the same kernels as every other with this `key`.

    Attributes:
        key: Covers the shapes of `inputs`, and everything else that `build` uses.
        inputs: The tensors that differ between such batches.
        build: Makes the task's batch from `inputs`, or from copies of them.
        size: Proportional to the memory that the step needs.
        is_shared: Whether other batches of the same pass can have this `key`.
        selection: The items of the predictions that are not padding; None for all.
    """

    key: Hashable
    inputs: Sequence[Tensor]
    build: Callable[[Sequence[Tensor]], Any]
    size: int
    is_shared: bool = True
    selection: slice | Tensor | None = None


class BatchSource(ABC):
    """Provides the static form of a task's batches."""

    @abstractmethod
    def list_batches(self, split: Split, epoch: int = 0) -> list[StaticBatch]:
        """`Task.iter_batches`, for a split that this source covers."""

    @abstractmethod
    def list_warmup_batches(self, split: Split) -> list[StaticBatch]:
        """`Task.iter_warmup_batches`."""

    @abstractmethod
    def list_probe_batches(self) -> list[StaticBatch]:
        """A few training batches in time order."""

    @abstractmethod
    def list_reference_batches(self) -> list[Any]:
        """The probe batches in the task's own form."""

    def covers_split(self, split: Split) -> bool:
        """Whether `list_batches` gives all predictions of `split`. If not, it is scored eagerly."""
        return True

    def get_initial_state(self, network: nn.Module) -> State:
        return DEFERRED_STATE

    def flag_errors(self, batch: Any) -> Tensor | None:
        """After a step on a built batch, a flag for each error that only the device can detect."""
        return None

    def raise_errors(self, flags: list[bool]) -> None:
        """Raise the first error whose flag is set."""
        assert not any(flags)
