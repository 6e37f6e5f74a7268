"""Combines the event loader with an objective and an event model."""

from collections.abc import Iterable, Iterator
from copy import copy
from dataclasses import replace
from typing import Any, Self

import torch
from torch import Tensor

from dygbench.config.plan import Experiment
from dygbench.data.prepared import PreparedData
from dygbench.errors import ModelError
from dygbench.loaders.event_history import Past, Queries
from dygbench.loaders.events import EventLoader, StreamBatch
from dygbench.models.adapters import inspect_model_class
from dygbench.models.base import StreamTrialModel
from dygbench.models.loading import build_model, load_model_class
from dygbench.tasks.base import State, Task
from dygbench.tasks.chunks import accumulate_loss
from dygbench.tasks.links import LinkPrediction
from dygbench.tasks.objective import Predictions, StreamOutput
from dygbench.types import ModelConfig, Split

# Trials are stacked until a batch reads this many elements. More would only cost memory.
_MAX_BATCH_ELEMENTS = 15_000_000
# Enlarges the chunks of a model that embeds distinct nodes, since each chunk repeats that work.
_DISTINCT_NODES_FACTOR = 4

type StreamModel = StreamTrialModel[object]


class StreamTask(Task[StreamBatch, StreamModel, Past]):
    """`update` receives each batch just before the next is scored, so the loss trains it.

    Attributes:
        chunk_size: A batch with more events is scored in chunks, all from the same state and past.
            It still takes one optimizer step.
    """

    def __init__(
        self,
        data: PreparedData,
        experiment: Experiment,
        model_config: ModelConfig,
        device: torch.device,
        dtype: torch.dtype = torch.float32,
    ) -> None:
        super().__init__(data, experiment, model_config, device, dtype)
        self.decoupled_decay = self.protocol.event_optimizer == "adamw"
        self.continues_from_training = not self.protocol.replay_memory
        has_query_history = self.protocol.history == "query" and experiment.model.query_history
        self.loader = EventLoader(data, self.converter, has_query_history)
        model_class = load_model_class(experiment.model)
        self.interface = inspect_model_class(model_class, StreamTrialModel)
        self._embeds_distinct_nodes = getattr(model_class, "embeds_distinct_nodes", False)
        model = self.build_model()
        self.chunk_size = self.protocol.chunk_size
        if self._embeds_distinct_nodes:
            self.chunk_size *= _DISTINCT_NODES_FACTOR
        if model.has_trial_axis:
            # `size` counts three nodes per event: the source, the target and one negative.
            event_size = model.size * (2 + self.training.num_negatives) // 3
            max_events = _MAX_BATCH_ELEMENTS // event_size
            largest_batch = int(self.loader.links.count_batch_links().max())
            is_enlarged = largest_batch > self.chunk_size
            batch_size = largest_batch if is_enlarged else self.protocol.batch_size
            self.max_stack_size = max(1, max_events // batch_size)
            # A node is embedded once per chunk, so smaller stacks cost less than smaller chunks.
            self.chunk_size = max(self.chunk_size, max_events)

    def build_model(self) -> StreamModel:
        module = build_model(self.experiment.model, self.model_config, stream=self.loader.stream)
        model = self.interface.adapt(module)
        if self.objective.needs_head:
            model.attach_head(self.objective.build_head(self._infer_embedding_width(model), False))
        return model

    def initial_state(self, network: StreamModel) -> State:
        return network.initial_state()

    def iter_batches(self, split: Split, epoch: int = 0) -> Iterator[StreamBatch]:
        self.objective.start_split(split, epoch)
        for batch in self.loader.iter_batches(split, epoch, self.training.num_negatives):
            yield self._attach_targets(batch)

    def list_passes(self, split: Split) -> list[Self]:
        passes = [self]
        if isinstance(objective := self.objective, LinkPrediction):
            for links in objective.links.list_passes(split)[1:]:
                task: Any = copy(self)
                task.objective = objective.with_links(links)
                task.loader = self.loader.with_links(links)
                passes.append(task)
        return passes

    def iter_warmup_batches(self, split: Split) -> Iterable[Past]:
        return self.loader.iter_history(split) if self.interface.has_memory else ()

    def update_state(self, network: StreamModel, batch: Past, state: State) -> State:
        return state if batch.is_empty else network.update(state, batch.update_view)

    def compute_loss(
        self, network: StreamModel, batch: StreamBatch, state: State
    ) -> tuple[Tensor | None, State]:
        state = self.update_state(network, batch.past, state)
        if batch.targets is None:
            return None, state
        if not self._needs_chunks(batch):
            return self._compute_mean_loss(network, batch, state), state

        def compute_chunk_loss(chunk: StreamBatch, state: State) -> Tensor:
            weight = len(chunk.samples) / len(batch.samples)
            return weight * self._compute_mean_loss(network, chunk, state)

        chunks = self._iter_chunks(batch)
        return accumulate_loss(compute_chunk_loss, chunks, network.parameters(), state), state

    def predict(
        self, network: StreamModel, batch: StreamBatch, state: State
    ) -> tuple[Predictions, State]:
        state = self.update_state(network, batch.past, state)
        if batch.targets is None:
            return {}, state
        output = StreamOutput(network, state, batch.past)
        if not self._needs_chunks(batch):
            return self.objective.predict(output, batch.targets), state
        parts = [self.objective.predict(output, each.targets) for each in self._iter_chunks(batch)]
        return {name: torch.cat([part[name] for part in parts], dim=1) for name in parts[0]}, state

    def compute_logits(
        self, network: StreamModel, state: State, past: Past, queries: Queries
    ) -> Tensor:
        """(trial, row, candidate)"""
        return StreamOutput(network, state, past).compute_logits(queries)

    def get_past(self, batch_index: int) -> Past:
        return self.loader.get_past(batch_index)

    def _attach_targets(self, batch: StreamBatch) -> StreamBatch:
        """A copy, so that targets which refer to their batch form no reference cycle."""
        return replace(batch, targets=self.objective.make_targets(batch))

    def _needs_chunks(self, batch: object) -> bool:
        """A static batch of the GPU engine is never split."""
        if not isinstance(batch, StreamBatch) or len(batch.samples) <= self.chunk_size:
            return False
        if self._embeds_distinct_nodes:  # its memory grows with the nodes, three per event at most
            return batch.count_points() > 3 * self.chunk_size
        return True

    def _iter_chunks(self, batch: StreamBatch) -> Iterator[StreamBatch]:
        """They are built for each stack, so that only one chunk's neighbors are in memory.

        Each starts from the same random state, so a row's score does not depend on its chunk.
        """
        for chunk in batch.iter_chunks(self.chunk_size):
            with torch.random.fork_rng([self.device] if self.device.type == "cuda" else []):
                yield self._attach_targets(chunk)

    def _compute_mean_loss(self, network: StreamModel, batch: StreamBatch, state: State) -> Tensor:
        output = StreamOutput(network, state, batch.past)
        names = self.interface.loss_arguments
        # The hook receives targets, so it is not called in evaluation mode.
        if names is None or not network.training:
            return self.objective.compute_loss(output, batch.targets)
        values: dict[str, object] = {"state": state, "past": batch.past, "queries": batch.queries}
        if not values.keys() >= set(names):
            values |= self.objective.compute_loss_terms(output, batch.targets)
        return self._call_loss_hook(network, names, values, network.count_trials())

    @torch.no_grad()
    def _infer_embedding_width(self, model: StreamModel) -> int:
        model.to(self.device, self.dtype).eval()
        past, nodes = self.loader.get_past(0), torch.zeros(2, dtype=torch.int64, device=self.device)
        embeddings = model.embed_nodes(model.initial_state(), past, nodes, past.now.repeat(2))
        if embeddings.shape[:-1] != (1, len(nodes)):
            raise ModelError(
                f"{self.experiment.model.class_name}: `embed_nodes` must return one row per node, "
                f"(node, width) or (trial, node, width). For {len(nodes)} nodes and 1 trial, its "
                f"result has the shape {tuple(embeddings.shape)}."
            )
        return embeddings.shape[2]
