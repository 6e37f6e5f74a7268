"""Everything in the checks that depends on the kind of data."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, cast

import numpy as np
import torch

from dygbench.checks.samples import DEFAULT_VARIANT, EVENTS, NODES, SampleVariant
from dygbench.data.containers import Array
from dygbench.data.prepared import PreparedData
from dygbench.data.scored_items import list_scored_items
from dygbench.loaders.event_history import Queries
from dygbench.models.base import StreamTrialModel
from dygbench.models.blocks.heads import PairIndex
from dygbench.tasks.events import StreamTask
from dygbench.tasks.sequences import SequenceTask
from dygbench.training.loops import predict_split
from dygbench.training.trial_stack import TrialStack
from dygbench.types import Kind, TaskName

WINDOW = 6
BATCH_SIZE = 30


@dataclass(frozen=True)
class Perturbation:
    """A change to the data or to the queries of an evaluation.

    Attributes:
        reverse_columns: Whether each query's candidates are in reverse order.
        repeat_forward: Whether `forward` is called once more before each batch is scored.
    """

    variant: SampleVariant = DEFAULT_VARIANT
    reverse_columns: bool = False
    repeat_forward: bool = False


class KindProfile(ABC):
    """How the checks evaluate a model on one kind of data.

    Attributes:
        main_task: The task whose predictions are compared.
        has_queries: Whether the model scores queries, which a `Perturbation` can change.
        row_description: What the first axis of a model's input holds, for error messages.
        edge_case_description: What `SampleVariant.has_edge_cases` adds, for error messages.
        constant_loss: The training loss of a constant prediction.
        max_relative_loss: The fraction of `constant_loss` that a model must get below.
        constant_score: The validation score of a constant prediction.
        perfect_score: The validation score of an exact prediction.
    """

    main_task: TaskName
    has_queries: bool
    row_description: str
    edge_case_description: str
    constant_loss: float
    max_relative_loss: float
    constant_score = 0.5
    perfect_score = 1.0

    @property
    def leak_message(self) -> str:
        """The likely cause, if resampling `get_future_range` changes an earlier output."""
        return (
            f"An earlier prediction changed. One call holds {self.row_description} of different "
            "times, and they are mixed: look for a mean, a softmax, attention, padding or batch "
            "statistics along the first axis."
        )

    def compute_relative_error(self, score: float) -> float:
        """0 for an exact prediction and 1 for a constant one, from a validation `score`."""
        return (score - self.perfect_score) / (self.constant_score - self.perfect_score)

    @abstractmethod
    def get_future_range(self, data: PreparedData) -> range:
        """The steps or events from the middle of a test batch to the end of `data`."""

    @abstractmethod
    def count_past_items(self, data: PreparedData) -> int:
        """The number of scored test items that precede `get_future_range(data)`."""

    @abstractmethod
    def count_past_rows(self, data: PreparedData) -> int:
        """The number of rows of `compute_outputs` that precede `get_future_range(data)`."""

    @abstractmethod
    def compute_outputs(
        self, stack: TrialStack, node_indices: Array, perturbation: Perturbation
    ) -> Array:
        """Test predictions (row, node) in time order, with the nodes in unpermuted order."""


class SequenceProfile(KindProfile):
    """Series and snapshots. A row of the outputs is one step at one horizon."""

    # These models return embeddings, and regression exposes those of each node.
    main_task = "node_regression"
    has_queries = False
    row_description = "samples or steps"
    edge_case_description = "isolated nodes, gaps, a constant feature and an edge weight of 1e6"
    constant_loss: float = WINDOW  # an absolute error of about 1 per step
    max_relative_loss = 0.5
    constant_score, perfect_score = 1.0, 0.0

    def get_future_range(self, data: PreparedData) -> range:
        start, stop = data.metadata.parts["test"]
        return range(start + WINDOW + 1, stop + 1)

    def count_past_items(self, data: PreparedData) -> int:
        # Where links are scored, resampling a snapshot replaces the items of the step before it.
        stop = self.get_future_range(data).start - (not data.metadata.task_spec.has_node_labels)
        return int((list_scored_items(data, "test")["period"] < stop).sum())

    def count_past_rows(self, data: PreparedData) -> int:
        return self.count_past_items(data) // data.metadata.nodes

    def compute_outputs(
        self, stack: TrialStack, node_indices: Array, perturbation: Perturbation
    ) -> Array:
        [predictions] = predict_split(stack.task, [stack], "test", replay=True)
        return np.asarray(predictions["prediction"].reshape(-1, len(node_indices))[:, node_indices])


class ClassProfile(SequenceProfile):
    """Snapshots, for a model whose hooks need classes. The outputs are the last class's share."""

    main_task = "node_classification"
    constant_loss = WINDOW * math.log(2)
    constant_score, perfect_score = 0.5, 1.0

    def compute_outputs(
        self, stack: TrialStack, node_indices: Array, perturbation: Perturbation
    ) -> Array:
        [predictions] = predict_split(stack.task, [stack], "test", replay=True)
        probabilities = predictions["prediction"][:, -1]
        return np.asarray(probabilities.reshape(-1, len(node_indices))[:, node_indices])


class SnapshotLinkProfile(SequenceProfile):
    """Snapshots, for a model whose hooks need links. A row holds one step's logits of all pairs."""

    main_task = "link"
    has_queries = True
    row_description = "steps or pairs"
    constant_loss = WINDOW * math.log(2)
    max_relative_loss = 0.8
    constant_score, perfect_score = 0.5, 1.0

    def count_past_rows(self, data: PreparedData) -> int:
        return self.get_future_range(data).start - data.metadata.parts["test"][0]

    @torch.no_grad()
    def compute_outputs(
        self, stack: TrialStack, node_indices: Array, perturbation: Perturbation
    ) -> Array:
        task = stack.task
        network: Any = stack.network.eval()
        assert isinstance(task, SequenceTask)
        stack.seed_rng()
        state = task.initial_state(network)
        for window in task.iter_warmup_batches("test"):
            state = task.update_state(network, window, state)
        linked_nodes = torch.as_tensor(node_indices[:NODES])
        all_pairs = torch.cartesian_prod(linked_nodes, linked_nodes).T  # (endpoint, pair)
        logits = []
        for window in task.iter_batches("test"):
            [segment], state = task._embed_window(network, window, state)
            embeddings, targets = segment[0].embeddings, cast(Any, segment[1])
            first_rows = torch.arange(len(window.steps))[:, None] * len(node_indices)
            pairs = (all_pairs[:, None] + first_rows).flatten(1)
            # The task's own pairs share the call, since they carry the next snapshots' edges.
            scored = targets.pairs.indices
            queries = torch.cat([pairs, torch.stack([scored.source, scored.target])], dim=1)
            order = torch.arange(queries.shape[1])
            order = order.flip(0) if perturbation.reverse_columns else order
            projected = network.head.project_embeddings(embeddings)
            [scores] = network.head(projected, PairIndex(*queries[:, order]))
            logits.append(scores[order][: pairs.shape[1]].view(len(window.steps), -1))
        return np.asarray(torch.cat(logits).numpy())


class EventProfile(KindProfile):
    """Event streams. A row holds one event's logits: of its true target, then of every node."""

    main_task = "link"
    has_queries = True
    row_description = "queries"
    edge_case_description = "equal times, times near 1.7e9, and no features"
    constant_loss = 2 * math.log(2)  # the cross-entropy on positives plus that on negatives
    max_relative_loss = 0.8

    def get_future_range(self, data: PreparedData) -> range:
        return range(EVENTS - BATCH_SIZE + 5, EVENTS)

    def count_past_items(self, data: PreparedData) -> int:
        return data.metadata.sizes["test"] - len(self.get_future_range(data))

    def count_past_rows(self, data: PreparedData) -> int:
        return self.count_past_items(data)

    @torch.no_grad()
    def compute_outputs(
        self, stack: TrialStack, node_indices: Array, perturbation: Perturbation
    ) -> Array:
        task, network = stack.task, stack.network.eval()
        assert isinstance(task, StreamTask) and isinstance(network, StreamTrialModel)
        state = self._replay_history(stack)
        linked_nodes = torch.as_tensor(node_indices[:NODES])
        columns = torch.arange(len(linked_nodes) + 1)
        columns = columns.flip(0) if perturbation.reverse_columns else columns
        logits = []
        for index, batch in enumerate(task.iter_batches("test")):
            state, original = task.update_state(network, batch.past, state), batch.queries
            all_nodes = linked_nodes.expand(len(original.sources), -1)
            candidates = torch.column_stack([original.candidates[:, 0], all_nodes])[:, columns]
            if perturbation.repeat_forward:
                network(state, batch.past, original)
            stack.seed_rng(index)
            queries = Queries(batch.past, original.sources, candidates, original.times)
            [scores] = task.compute_logits(network, state, batch.past, queries)
            logits.append(scores[:, columns])
        return np.asarray(torch.cat(logits).numpy())

    def _replay_history(self, stack: TrialStack) -> object:
        """The state at the start of the test split."""
        stack.seed_rng()
        state = stack.task.initial_state(stack.network)
        for past in stack.task.iter_warmup_batches("test"):
            state = stack.task.update_state(stack.network, past, state)
        return state


class EventClassProfile(EventProfile):
    """Event streams, through `embed_nodes`. A row holds one event's class probabilities."""

    main_task = "event_classification"
    has_queries = False
    row_description = "nodes"
    constant_loss = math.log(2)

    def compute_outputs(
        self, stack: TrialStack, node_indices: Array, perturbation: Perturbation
    ) -> Array:
        [predictions] = predict_split(stack.task, [stack], "test", replay=True)
        return predictions["prediction"]


EVENT_CLASS_PROFILE = EventClassProfile()
KIND_PROFILES: dict[Kind, KindProfile] = {
    "series": SequenceProfile(),
    "snapshots": SequenceProfile(),
    "events": EventProfile(),
}
# For a sequence model with hooks that depend on the task, in order of preference.
TASK_PROFILES: tuple[KindProfile, ...] = (SequenceProfile(), ClassProfile(), SnapshotLinkProfile())
