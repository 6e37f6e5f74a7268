"""Link prediction from the embeddings that a model's `refit` computes, on events or snapshots."""

from collections.abc import Iterable, Iterator
from copy import copy
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self, cast

import numpy as np
import torch
from torch import Tensor, nn

from dygbench.config.plan import Experiment
from dygbench.data.containers import Array
from dygbench.data.links import LinkSamples, Score
from dygbench.data.prepared import PreparedData
from dygbench.errors import ModelError
from dygbench.loaders.conversion import TensorConverter
from dygbench.loaders.link_history import HistoryReader
from dygbench.models.loading import build_model, load_model_class
from dygbench.models.refit import RefitNetwork, check_refit_class
from dygbench.tasks.base import State, Task
from dygbench.tasks.links import LinkPrediction, LinkTargets
from dygbench.tasks.objective import Predictions
from dygbench.tasks.refit_cache import FitSequence, list_cuts
from dygbench.types import ModelConfig, Split

_MAX_CHUNK_ELEMENTS = 1 << 19  # of the sources' embeddings in one call of the network


class RefitBatch(NamedTuple):
    """A batch of events or a snapshot. `targets` is None if none of its links is scored."""

    batch_index: int
    targets: LinkTargets[LinkSamples] | None


@dataclass(frozen=True)
class PairScorer:
    """A network with the fit that precedes one batch. See `FitSequence.get_table`."""

    network: RefitNetwork
    table: Tensor
    node_ranks: Array
    converter: TensorConverter

    def compute_logits(self, sources: Array, targets: Array) -> Tensor:
        """(pair,) from two arrays (pair,) of nodes."""
        rows = np.minimum(self.node_ranks[np.stack([sources, targets])], len(self.table) - 1)
        chunk_size = max(1, _MAX_CHUNK_ELEMENTS // self.table.shape[1])
        chunks = torch.from_numpy(rows).split(chunk_size, dim=1)
        return torch.cat([self.network(*map(self._gather_rows, chunk)) for chunk in chunks])

    def _gather_rows(self, rows: Tensor) -> Tensor:
        return self.table.index_select(0, rows).to(self.converter.device, self.converter.dtype)


class RefitLinkPrediction(LinkPrediction[LinkSamples, PairScorer, LinkSamples]):
    """The loss of a batch is the positives' mean plus the negatives' mean."""

    def build_head(self, dim: int, rectifies: bool) -> nn.Module:
        return nn.Identity()

    def make_targets(self, batch: LinkSamples) -> LinkTargets[LinkSamples] | None:
        if not len(batch):
            return None
        return self.build_targets(batch, np.full(len(batch), 1 / len(batch)), batch.num_negatives)

    def compute_logits(self, output: PairScorer, pairs: LinkSamples) -> Tensor:
        return output.compute_logits(*pairs.list_pairs())[None]

    def iter_scorers(
        self, output: PairScorer, pairs: LinkSamples
    ) -> Iterator[tuple[LinkSamples, Score]]:
        def score_candidates(sources: Array, candidates: Array, _: Array) -> Array:
            logits = output.compute_logits(sources.repeat(candidates.shape[1]), candidates.ravel())
            return logits.view(1, *candidates.shape).cpu().numpy()

        yield pairs, score_candidates

    def count_trials(self, output: PairScorer) -> int:
        return 1


class RefitTask(Task[RefitBatch, RefitNetwork]):
    """Scores each batch, in training too, from the latest fit that has not seen it.

    The state is the `FitSequence` of the network's seed, which all trials and epochs share.

    Attributes:
        refit_every: The model's attribute of that name. It is read when the first fit is needed.
    """

    mixes_seeds = False

    def __init__(
        self,
        data: PreparedData,
        experiment: Experiment,
        model_config: ModelConfig,
        device: torch.device,
        dtype: torch.dtype = torch.float32,
    ) -> None:
        super().__init__(data, experiment, model_config, device, dtype)
        check_refit_class(load_model_class(experiment.model))
        if not isinstance(self.objective, LinkPrediction):
            raise ModelError(
                f"{experiment.model.class_name} defines `refit`, which serves link prediction, not "
                f'{data.metadata.task_spec.label}. Declare `tasks = ("link",)`.'
            )
        objective = RefitLinkPrediction(data, self.protocol, self.converter, self.training)
        self.objective, self.links = cast(Any, objective), objective.links
        self._stream_links = objective.links
        if data.metadata.kind_spec.is_stream:
            self.decoupled_decay = self.protocol.event_optimizer == "adamw"
        self.refit_every = getattr(self._build_module(), "refit_every", 1)
        self._reader = HistoryReader(data)
        self._fits_by_seed: dict[int, FitSequence] = {}

    def build_model(self) -> RefitNetwork:
        refit_seed = torch.randint(1 << 31, (1,))
        return RefitNetwork(self._build_module(), refit_seed)

    def initial_state(self, network: RefitNetwork) -> FitSequence:
        seed = int(network.refit_seed)
        if seed not in self._fits_by_seed:
            fits = FitSequence(self._build_module, self._reader, self._cuts, seed)
            self._fits_by_seed[seed] = fits
        return self._fits_by_seed[seed]

    def iter_batches(self, split: Split, epoch: int = 0) -> Iterator[RefitBatch]:
        self.objective.start_split(split, epoch)
        samples = self.links.get_samples(split, epoch, self.training.num_negatives)
        for index in self.links.get_batch_range(split):
            targets: Any = self.objective.make_targets(self.links.select_batches(samples, index))
            yield RefitBatch(self._find_stream_batch(index), targets)

    def list_passes(self, split: Split) -> list[Self]:
        passes = [self]
        for links in self.links.list_passes(split)[1:]:
            task = copy(self)
            task.objective, task.links = cast(Any, self.objective).with_links(links), links
            passes.append(task)
        return passes

    def iter_warmup_batches(self, split: Split) -> Iterable[RefitBatch]:
        return ()

    def update_state(self, network: RefitNetwork, batch: RefitBatch, state: State) -> State:
        return state

    def compute_loss(
        self, network: RefitNetwork, batch: RefitBatch, state: State
    ) -> tuple[Tensor | None, State]:
        if batch.targets is None:
            return None, state
        scorer = self.make_scorer(network, batch.batch_index, state)
        return self.objective.compute_loss(scorer, batch.targets), state

    def predict(
        self, network: RefitNetwork, batch: RefitBatch, state: State
    ) -> tuple[Predictions, State]:
        if batch.targets is None:
            return {}, state
        scorer = self.make_scorer(network, batch.batch_index, state)
        return self.objective.predict(scorer, batch.targets), state

    def make_scorer(self, network: RefitNetwork, batch_index: int, state: State) -> PairScorer:
        assert isinstance(state, FitSequence)
        table = state.get_table(batch_index)
        return PairScorer(network, table, self._reader.node_ranks, self.converter)

    def _find_stream_batch(self, batch_index: int) -> int:
        """The fits follow the whole stream's batches, also in a pass that has others."""
        if self.links is self._stream_links:
            return batch_index
        return int(self._stream_links.find_batch_index(self.links.offsets[batch_index]))

    @cached_property
    def _cuts(self) -> range:
        stops = (self._stream_links.get_batch_range(split).stop for split in ("train", "test"))
        return list_cuts(self.experiment.model.class_name, self.refit_every, *stops)

    def _build_module(self) -> Any:
        return build_model(self.experiment.model, self.model_config, nodes=self.data.metadata.nodes)
