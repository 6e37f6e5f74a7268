"""Combines the window loader with an objective and a model for series or snapshots."""

import inspect
import logging
from collections.abc import Iterator

import torch
from torch import Tensor, nn

from dygbench.config.declaration import NEEDS_GRAPH
from dygbench.config.plan import Experiment
from dygbench.data.node_features import NodeFeatureReader
from dygbench.data.prepared import PreparedData
from dygbench.errors import ModelError
from dygbench.loaders import segments
from dygbench.loaders.clock import ClockReader
from dygbench.loaders.occurrence import find_training_nodes
from dygbench.loaders.windows import (
    SegmentBatch,
    ShuffledBatch,
    WindowBatch,
    WindowLoader,
    build_graph_sequence,
)
from dygbench.models.adapters import inspect_model_class
from dygbench.models.base import TrialModel
from dygbench.models.blocks.mlp import StackedMLP, get_hidden_width
from dygbench.models.loading import build_model, load_model_class, takes_argument
from dygbench.models.pair_score import ModelPairScore
from dygbench.models.sequence_network import SequenceNetwork
from dygbench.tasks.base import State, Task
from dygbench.tasks.objective import Predictions, SegmentOutput
from dygbench.tasks.reservoir import ReservoirCache, ReservoirRun
from dygbench.types import ModelConfig, Split

# Trials are stacked until one step's states have this many elements. Beyond that, cache misses
# cost more than the saved calls.
_MAX_STATE_ELEMENTS = 170_000
_RESERVOIR_STACK_SIZE = 64  # the trials share the embeddings, and nothing else is large

_logger = logging.getLogger(__name__)


class SequenceTask(Task[WindowBatch, SequenceNetwork]):
    """The model embeds each window, and the objective's head reads the embeddings."""

    _has_warned_of_head = False

    def __init__(
        self,
        data: PreparedData,
        experiment: Experiment,
        model_config: ModelConfig,
        device: torch.device,
        dtype: torch.dtype = torch.float32,
    ) -> None:
        super().__init__(data, experiment, model_config, device, dtype)
        if experiment.model.requires_graph and data.metadata.details.get("has_graph") is False:
            raise ModelError(f"{experiment.model.name} {NEEDS_GRAPH}.")
        model_class = load_model_class(experiment.model)
        self.interface = inspect_model_class(model_class, TrialModel, experiment.dataset.lags)
        self._signature = inspect.signature(model_class)
        if self.interface.loss_arguments or self.interface.pair_arguments:
            self.objective.reads_few_nodes = False  # the hooks index nodes by their IDs
        self.inputs = NodeFeatureReader(data, self.interface.lags)
        self.sequence = build_graph_sequence(data, self.converter)
        assert self.sequence.first_steps is not None
        self.training_nodes = find_training_nodes(data, self.sequence.first_steps)
        _, model = self._build_encoder_and_model()
        is_frozen = not any(parameter.requires_grad for parameter in model.parameters())
        is_cached = is_frozen and model.can_cache_embeddings and not self.training.shuffle
        self.reservoirs = ReservoirCache() if is_cached else None
        self.mixes_seeds = not any(True for _ in model.buffers())
        self.continues_from_training = self.protocol.carry_state or self.reservoirs is not None
        self._needs_history = not model.windowed or self.reservoirs is not None
        self.loader = WindowLoader(
            data,
            self.inputs,
            self.sequence,
            self._select_planner(model),
            self.converter,
            self.protocol.window,
            self.continues_from_training,
            self.training.batch_size,
        )
        if self.max_gradient_norm is not None:  # the loss is a sum over a window's steps
            self.max_gradient_norm *= len(self.loader.list_windows("train")[0])
        if model.has_trial_axis:
            state_size = max(1, model.dim) * self.loader.estimate_row_count()
            stack_size = max(1, _MAX_STATE_ELEMENTS // state_size)
            self.max_stack_size = _RESERVOIR_STACK_SIZE if self.reservoirs else stack_size

    def build_model(self) -> SequenceNetwork:
        encoder, model = self._build_encoder_and_model()
        decoder = model.build_decoder()
        dim = (0 if model.has_head else model.dim) or self._infer_embedding_width(
            encoder, model, decoder
        )
        return SequenceNetwork(encoder, model, decoder, self._build_head(model, dim))

    def initial_state(self, network: SequenceNetwork) -> State:
        return self.reservoirs.get_run(network) if self.reservoirs else None

    def iter_batches(self, split: Split, epoch: int = 0) -> Iterator[WindowBatch]:
        self.objective.start_split(split, epoch)
        for window in self._iter_windows(split, epoch):
            for batch in window.segment_batches:
                if isinstance(batch, ShuffledBatch):
                    batch.targets = self.objective.gather_targets(batch.sample_steps)
                elif not batch.segment.state_only:
                    batch.targets = self.objective.make_targets(batch.segment)
            yield window

    def iter_warmup_batches(self, split: Split) -> Iterator[WindowBatch]:
        if not self._needs_history:
            return iter(())
        return self.loader.iter_history(split, embeds_all_nodes=self.reservoirs is not None)

    def update_state(self, network: SequenceNetwork, batch: WindowBatch, state: State) -> State:
        return self._embed_window(network, batch, state)[1]

    def compute_loss(
        self, network: SequenceNetwork, batch: WindowBatch, state: State
    ) -> tuple[Tensor | None, State]:
        embeddings, state = self._compute_embeddings(network, batch, state)
        losses = [self._compute_segment_loss(network, *each) for each in embeddings]
        return (sum(losses[1:], start=losses[0]) if losses else None), state

    def predict(
        self, network: SequenceNetwork, batch: WindowBatch, state: State
    ) -> tuple[Predictions, State]:
        outputs, state = self._embed_window(network, batch, state)
        chunks = [self.objective.predict(output, targets) for output, targets in outputs]
        if len(chunks) <= 1:
            return (chunks[0] if chunks else {}), state
        return {name: torch.cat([chunk[name] for chunk in chunks], 1) for name in chunks[0]}, state

    def run_forward(self, network: SequenceNetwork, batch: WindowBatch, state: State) -> State:
        """A reservoir is recomputed, so that its time is included."""
        if self.reservoirs and batch.steps.start == 0:
            state = None  # in place of the cached run
        return super().run_forward(network, batch, state)

    def _iter_windows(self, split: Split, epoch: int) -> Iterator[WindowBatch]:
        if split == "train" and self.training.shuffle:
            yield from self.loader.iter_shuffled_batches(epoch)
            return
        for steps in self.loader.list_windows(split):
            # Cached embeddings must cover the negatives of every epoch.
            scored_nodes = None if self.reservoirs else self.objective.list_scored_nodes(steps)
            yield self.loader.build_batch(split, steps, scored_nodes)

    def _embed_window(
        self, network: SequenceNetwork, window: WindowBatch, state: State
    ) -> tuple[list[tuple[SegmentOutput, object]], State]:
        """The output and targets of each scored segment, and the next state."""
        embeddings, state = self._compute_embeddings(network, window, state)
        return [
            (_decode_segment(network, x, batch), batch.targets) for x, batch in embeddings
        ], state

    def _compute_embeddings(
        self, network: SequenceNetwork, window: WindowBatch, state: State
    ) -> tuple[list[tuple[Tensor, SegmentBatch]], State]:
        """The model's output with the batch of each scored segment, and the next state."""
        if isinstance(state, ReservoirRun):
            embeddings = state.embed_window(network, window)
        else:
            embeddings, state = network(window, state)
        scored = [
            (x, batch)
            for x, batch in zip(embeddings, window.segment_batches, strict=True)
            if x is not None and batch.targets is not None
        ]
        return scored, state

    def _compute_segment_loss(
        self, network: SequenceNetwork, embeddings: Tensor, batch: SegmentBatch
    ) -> Tensor:
        """(trial,) the sum over the steps. A model's `compute_loss` works with their mean."""
        names, num_steps = self.interface.loss_arguments, len(embeddings)
        # The hook receives targets, so it is not called in evaluation mode.
        if names is None or not network.training:
            return self.objective.compute_loss(
                _decode_segment(network, embeddings, batch), batch.targets
            )
        values = {"embeddings": embeddings, "x": batch.features}
        if self.objective.count_outputs() is None:
            values["next_edges"] = batch.next_edges
        if not values.keys() >= set(names):
            output = _decode_segment(network, embeddings, batch)
            values |= self.objective.compute_loss_terms(output, batch.targets)
            values["task_loss"] = values["task_loss"] / num_steps
        trainable = (each for each in network.parameters() if each.requires_grad)
        num_trials = len(next(trainable)) if network.model.has_trial_axis else 1
        return num_steps * self._call_loss_hook(network.model, names, values, num_trials)

    def _build_head(self, model: TrialModel[object], dim: int) -> nn.Module:
        """The task's head for an output of width `dim`, unless `model` has its own."""
        name, num_outputs = self.experiment.model.class_name, self.objective.count_outputs()
        if num_outputs is None and self.interface.pair_arguments:
            return ModelPairScore(model, self.interface.pair_arguments, self.data.metadata.nodes)
        if not model.has_head:
            if dim == num_outputs:
                self._reject_undeclared_head(model, dim)
            return self.objective.build_head(dim, model.rectified)
        if num_outputs is None:
            raise ModelError(
                f"{name} sets `has_head`, which serves node tasks. For links, define "
                "`score_pairs`, or list the supported `tasks`."
            )
        if dim != num_outputs:
            raise ModelError(
                f"{name} sets `has_head`, so it must return {num_outputs} values per node here, "
                f"not {dim}. `__init__` receives that number as `outputs`."
            )
        return nn.Identity()

    def _reject_undeclared_head(self, model: TrialModel[object], width: int) -> None:
        """For a plain module whose output is exactly as wide as the task's predictions."""
        is_declared = model.has_trial_axis or hasattr(model.module, "has_head")
        if is_declared or self.model_config.get("dim") == width:
            return
        message = (
            f"{self.experiment.model.class_name} returns {width} values per node, as many as the "
            "task predicts. Set `has_head = True` in the class if they are predictions, or "
            "`has_head = False` if they are embeddings for the protocol's readout."
        )
        is_sized = any(takes_argument(self._signature, name) for name in ("horizon", "outputs"))
        if is_sized and width not in self.model_config.values():  # else it may be a coincidence
            raise ModelError(message)
        if not self._has_warned_of_head:
            _logger.warning(message)
            self._has_warned_of_head = True

    def _build_encoder_and_model(self) -> tuple[nn.Module, TrialModel[object]]:
        interface, num_features = self.interface, self.inputs.width
        encoder: nn.Module = nn.Identity()
        dim = self.model_config.get("dim")
        if interface.uses_encoder and self.protocol.encoder == "mlp" and isinstance(dim, int):
            encoder, num_features = StackedMLP(num_features, get_hidden_width(dim), dim), dim
            if takes_argument(self._signature, "clock"):
                raise ModelError(
                    f"{self.experiment.model.class_name} takes `clock`, but the protocol's encoder "
                    "would replace the columns that it reads. Set `encoded = False`."
                )
        training_nodes = None if self.training_nodes is None else torch.tensor(self.training_nodes)
        module = build_model(
            self.experiment.model,
            self.model_config,
            features=num_features // interface.lags if interface.has_lag_axis else num_features,
            edge_features=self._count_edge_features(),
            nodes=self.data.metadata.nodes,
            lags=interface.lags,
            horizon=self.data.horizon,
            outputs=self.objective.count_outputs(),
            period=self.experiment.dataset.period,
            clock=ClockReader.from_dataset(self.experiment.dataset, self.data),
            graph_norm=self.data.graph.norm,
            training_nodes=training_nodes,
        )
        model = interface.adapt(module)
        model.is_shuffled = self.training.shuffle
        return encoder, model

    def _count_edge_features(self) -> int | None:
        """The width of `edge_attr`. Without edge features, an optional argument stays None."""
        if (features := self.data.graph.features) is not None:
            return int(features.shape[1])
        parameter = self._signature.parameters.get("edge_features")
        return 1 if parameter and parameter.default is parameter.empty else None

    def _select_planner(self, model: TrialModel[object]) -> segments.SegmentPlanner:
        exists, node_rows = self.data.graph.exists, self.data.node_features.rows
        if exists is not None:
            assert node_rows is not None
            return segments.ExistingNodesPlanner(node_rows, exists, model.many_steps)
        if not (model.can_skip_nodes and self.objective.reads_few_nodes):
            return segments.AllNodesPlanner()
        if model.node_state:
            return segments.ReachedNodesPlanner(self.sequence, self.inputs.derived)
        if self.inputs.derived:
            return segments.LinkedNodesPlanner(self.sequence, model.spare_nodes, model.pools_nodes)
        return segments.AllNodesPlanner()

    @torch.no_grad()
    def _infer_embedding_width(
        self, encoder: nn.Module, model: nn.Module, decoder: nn.Module
    ) -> int:
        """Call the model once, which also initializes PyG's lazy layers."""
        windows = (
            self.loader.build_batch("train", range(step, step + 1), None)
            for step in range(self.data.metadata.parts["train"][1])
        )
        batch = next(window.segment_batches[0] for window in windows if window.segment_batches)
        nn.ModuleList([encoder, model, decoder]).to(self.device, self.dtype).eval()
        embeddings, _ = model(encoder(batch.features), batch.graphs, None)
        return int(decoder(embeddings, batch.segment.rows).shape[2])


def _decode_segment(
    network: SequenceNetwork, embeddings: Tensor, batch: SegmentBatch
) -> SegmentOutput:
    return SegmentOutput(network.head, network.decoder(embeddings, batch.segment.rows))
