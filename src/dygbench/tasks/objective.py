"""The torch side of a task: its head, targets, loss and predictions."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Self

from torch import Tensor, nn

from dygbench.config.protocol import ProtocolConfig
from dygbench.config.specs import KindSpec
from dygbench.config.training_options import TrainingOptions
from dygbench.data.containers import Array
from dygbench.data.prepared import PreparedData
from dygbench.errors import StudyError
from dygbench.loaders.conversion import TensorConverter
from dygbench.loaders.event_history import Past, Queries
from dygbench.models.adapters import check_logits
from dygbench.models.base import StreamTrialModel
from dygbench.types import Split

# Tensors (trial, item, ...), named and ordered as the task's metrics expect them.
type Predictions = dict[str, Tensor]


@dataclass(frozen=True)
class SegmentOutput:
    """A sequence model's `embeddings`, (step, trial or 1, dim, row), and the task's `head`."""

    head: nn.Module
    embeddings: Tensor


@dataclass(frozen=True)
class StreamOutput:
    """An event model with its `state` after the events in `past`."""

    model: StreamTrialModel[object]
    state: object
    past: Past

    @property
    def head(self) -> nn.Module:
        return self.model.task_head

    def embed_nodes(self, nodes: Tensor, times: Tensor) -> Tensor:
        """(trial, node, width) from `nodes` and `times`, both (node,)."""
        return self.model.embed_nodes(self.state, self.past, nodes, times)

    def compute_logits(self, queries: Queries) -> Tensor:
        """(trial, row, candidate)"""
        shape = (self.model.count_trials(), *queries.candidates.shape)
        if not len(queries.sources):
            return self.past.node_features.new_empty(shape)
        return check_logits(self.model, self.model(self.state, self.past, queries), shape)


class Objective[Batch, Output, Targets](ABC):
    """The class that a `TaskSpec` names as its `objective`.

    For series and snapshots, `Batch` is `Segment` and `Output` is `SegmentOutput`. For events they
    are `StreamBatch` and `StreamOutput`. `Targets` is the subclass's own type.

    Attributes:
        split: The split whose batches are being built.
        needs_head: Whether an event model gets `build_head`'s module. A sequence model always does.
        reads_few_nodes: Whether a step's targets read the embeddings of few nodes. If so, the
            loader may skip nodes, and `Segment.find_rows` locates the embeddings.
    """

    split: Split
    needs_head = True
    reads_few_nodes = False

    def __init__(
        self,
        data: PreparedData,
        protocol: ProtocolConfig,
        converter: TensorConverter,
        training: TrainingOptions | None = None,
    ) -> None:
        self.data, self.protocol, self.converter = data, protocol, converter
        self.training = training or TrainingOptions()

    @classmethod
    def select_subclass(cls, kind: KindSpec) -> type[Self]:
        """The class to instantiate for this kind of data."""
        return cls

    def start_split(self, split: Split, epoch: int) -> None:
        """Called before the batches of `split` are built."""
        self.split = split

    def list_scored_nodes(self, steps: range) -> Array | None:
        """The nodes whose embeddings are read in `steps`; None if any may be."""
        return None

    def has_fixed_targets(self) -> bool:
        """Whether the training targets are the same in every epoch, so that they can be cached."""
        return False

    def count_predictions(self, split: Split) -> int:
        """The approximate number of elements in one trial's predictions, to limit memory."""
        return max(1, self.data.metadata.sizes[split])

    def count_outputs(self) -> int | None:
        """The number of values that the head computes per node; None if it scores pairs."""
        return None

    @abstractmethod
    def build_head(self, dim: int, rectifies: bool) -> nn.Module:
        """A module for embeddings of width `dim`, which starts with a ReLU if `rectifies`.

        Each of its parameters has a leading trial axis of length 1.
        """

    @abstractmethod
    def make_targets(self, batch: Batch) -> Targets | None:
        """The targets of `batch`, shared by all trials; None if nothing in it is scored."""

    def gather_targets(self, steps: Array) -> Targets | None:
        """Like `make_targets`, for all nodes at the training `steps`, which are in any order."""
        raise StudyError(f"shuffle: {self.data.metadata.task_spec.label} does not support it.")

    @abstractmethod
    def compute_loss(self, output: Output, targets: Targets) -> Tensor:
        """(trial,) the sum over the steps of each step's mean loss. A stream batch is one step."""

    def compute_loss_terms(self, output: Output, targets: Targets) -> dict[str, Tensor]:
        """The loss as "task_loss", and the tensors behind it, for a model's `compute_loss`."""
        return {"task_loss": self.compute_loss(output, targets)}

    @abstractmethod
    def predict(self, output: Output, targets: Targets) -> Predictions:
        """The predictions for the scored items of one batch."""
