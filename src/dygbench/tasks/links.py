"""Link prediction. Snapshots and events differ only in how a pair of nodes gets its logit."""

from abc import abstractmethod
from collections.abc import Iterator
from copy import copy
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import logsigmoid

from dygbench.config.specs import KindSpec
from dygbench.config.training_options import TEMPERATURE_LOSSES
from dygbench.data.containers import Array
from dygbench.data.links import LinkDataset, LinkSamples, Score, concatenate_predictions
from dygbench.loaders.events import StreamBatch
from dygbench.loaders.segments import Segment
from dygbench.models.blocks.heads import LinearPairScore, MLPPairScore, PairIndex
from dygbench.models.pair_score import ModelPairScore
from dygbench.ops.dispatch import uses_fused_kernels
from dygbench.tasks.objective import Objective, Predictions, SegmentOutput, StreamOutput
from dygbench.types import Split

# If the pairs read less than this fraction of the embeddings, those are gathered before the head.
_MAX_GATHERED_FRACTION = 0.1
_MAX_QUERY_POINTS = 4096  # in one call of an event model


@dataclass(frozen=True)
class LinkTargets[Pairs]:
    """The positives of a batch, followed by as many negatives for each draw.

    Attributes:
        pairs: Those pairs, in the form that `compute_logits` needs.
        signs: (pair,) 1 for a positive, -1 for a negative.
        weights: (pair,) each pair's weight in the binary cross-entropy.
        num_negatives: The negatives per positive.
    """

    pairs: Pairs
    signs: Tensor
    weights: Tensor
    num_negatives: int = 1


class LinkPrediction[Batch, Output, Pairs](Objective[Batch, Output, LinkTargets[Pairs]]):
    """A loss on positives and sampled negatives; further negatives in evaluation.

    Attributes:
        positive_weight: The sum of the weights of one step's positives.
    """

    reads_few_nodes = True
    positive_weight = 1.0

    @classmethod
    def select_subclass(cls, kind: KindSpec) -> type[Any]:
        return EventLinkPrediction if kind.is_stream else SnapshotLinkPrediction

    @cached_property
    def links(self) -> LinkDataset:
        return LinkDataset(self.data)

    def with_links(self, links: LinkDataset) -> Self:
        """A copy that scores `links`, one of `LinkDataset.list_passes`."""
        objective = copy(self)
        objective.links = links
        return objective

    @abstractmethod
    def compute_logits(self, output: Output, pairs: Pairs) -> Tensor:
        """(trial, pair), in the order of `LinkSamples.list_pairs`."""

    @abstractmethod
    def iter_scorers(self, output: Output, pairs: Pairs) -> Iterator[tuple[LinkSamples, Score]]:
        """Each step's samples, with a function that scores any candidates at that step."""

    @abstractmethod
    def count_trials(self, output: Output) -> int: ...

    def has_fixed_targets(self) -> bool:
        return not self.links.sampler.depends_on_epoch

    def count_predictions(self, split: Split) -> int:
        span = self.links.get_split_span(split)
        return max(1, 2 * (span.stop - span.start))

    def build_targets(
        self, pairs: Pairs, weights: Array, num_negatives: int = 1
    ) -> LinkTargets[Pairs]:
        """`weights`, (sample,), applies to each positive, and to its negatives together."""
        signs = np.array([1, -1], np.float32).repeat([len(weights), num_negatives * len(weights)])
        weights = np.concatenate([weights, np.tile(weights / num_negatives, num_negatives)])
        to_tensor = self.converter.to_tensor
        return LinkTargets(pairs, to_tensor(signs), to_tensor(weights), num_negatives)

    def compute_loss(self, output: Output, targets: LinkTargets[Pairs]) -> Tensor:
        return self.compute_loss_terms(output, targets)["task_loss"]

    def compute_loss_terms(self, output: Output, targets: LinkTargets[Pairs]) -> dict[str, Tensor]:
        logits = self.compute_logits(output, targets.pairs)
        draws = logits.unflatten(1, (1 + targets.num_negatives, -1))  # (trial, draw, sample)
        if self.training.loss in TEMPERATURE_LOSSES:
            scores = draws.sigmoid() if self.training.loss == "sigmoid_softmax" else draws
            log_likelihoods = (scores / self.training.temperature).log_softmax(dim=1)[:, 0]
            loss = -(log_likelihoods @ targets.weights[: draws.shape[2]]) / self.positive_weight
        else:
            loss = -(logsigmoid(logits * targets.signs) @ targets.weights)
        return {
            "task_loss": loss,
            "positive_logits": draws[:, 0],
            "negative_logits": draws[:, 1:].mT,
        }

    def predict(self, output: Output, targets: LinkTargets[Pairs]) -> Predictions:
        links = self.links
        if not (links.is_ranked(self.split) or links.list_pair_variants(self.split)):
            positive, negative = self.compute_logits(output, targets.pairs).chunk(2, dim=1)
            return {f"positive{links.suffix}": positive, f"negative{links.suffix}": negative}
        predictions = concatenate_predictions(
            self.links.predict(self.split, samples, score, self.count_trials(output))
            for samples, score in self.iter_scorers(output, targets.pairs)
        )
        return {name: torch.from_numpy(values) for name, values in predictions.items()}


class EventLinkPrediction(LinkPrediction[StreamBatch, StreamOutput, StreamBatch]):
    """The model scores pairs itself. The loss is the positives' mean plus the negatives' mean."""

    needs_head = False

    def build_head(self, dim: int, rectifies: bool) -> nn.Module:
        return nn.Identity()

    def make_targets(self, batch: StreamBatch) -> LinkTargets[StreamBatch] | None:
        if not (count := len(batch.samples)):
            return None
        return self.build_targets(batch, np.full(count, 1 / count), batch.samples.num_negatives)

    def compute_logits(self, output: StreamOutput, pairs: StreamBatch) -> Tensor:
        return torch.cat(output.compute_logits(pairs.queries).unbind(2), dim=1)

    def iter_scorers(
        self, output: StreamOutput, pairs: StreamBatch
    ) -> Iterator[tuple[LinkSamples, Score]]:
        def score_candidates(sources: Array, candidates: Array, events: Array) -> Array:
            # With a history per query, each pair costs an embedding, and not only a score.
            size = max(1, _MAX_QUERY_POINTS // candidates.shape[1])
            size = size if output.past.has_query_history else len(events)
            chunks = [slice(row, row + size) for row in range(0, len(events), size)]
            logits = [
                output.compute_logits(
                    pairs.build_queries(sources[rows], candidates[rows], events[rows])
                )
                for rows in chunks
            ]
            return torch.cat(logits, dim=1).cpu().numpy()

        yield pairs.samples, score_candidates

    def count_trials(self, output: StreamOutput) -> int:
        return output.model.count_trials()


@dataclass(frozen=True)
class SegmentPairs:
    """The pairs of a segment.

    Attributes:
        indices: Their endpoints' indices in the flattened (step, row) axes, or in `gathered`.
        gathered: The steps and rows of the only embeddings that are read; None to use all.
    """

    segment: Segment
    indices: PairIndex
    gathered: tuple[Tensor, Tensor] | None


class SnapshotLinkPrediction(LinkPrediction[Segment, SegmentOutput, SegmentPairs]):
    """A head scores the next snapshot's pairs from embeddings. A step's loss is its pairs' mean."""

    positive_weight = 0.5

    def start_split(self, split: Split, epoch: int) -> None:
        super().start_split(split, epoch)
        self._samples = self.links.get_samples(split, epoch, self.training.num_negatives)

    def build_head(self, dim: int, rectifies: bool) -> nn.Module:
        head_class = MLPPairScore if self.protocol.link_score == "mlp" else LinearPairScore
        return head_class(dim, rectifies)

    def list_scored_nodes(self, steps: range) -> Array | None:
        if self.links.is_ranked(self.split) or not uses_fused_kernels(self.converter.device):
            return None  # static shapes must not depend on the negatives
        return np.concatenate(self._select_samples(steps).list_pairs())

    def make_targets(self, batch: Segment) -> LinkTargets[SegmentPairs] | None:
        steps, to_index = batch.steps, self.converter.to_index
        samples = self._select_samples(steps)
        if not len(samples):
            return None
        boundaries = self.links.offsets[steps.start + 1 : steps.stop + 2]
        counts = np.diff(samples.link.searchsorted(boundaries))  # (step,)
        step = np.tile(np.arange(len(steps)).repeat(counts), 1 + samples.num_negatives)  # (pair,)
        source, target = (batch.find_rows(nodes, step) for nodes in samples.list_pairs())
        num_rows = self.data.metadata.nodes if batch.rows is None else len(batch.rows)
        indices, gathered = step * num_rows + [source, target], None
        reads_few_rows = (
            self.reads_few_nodes and 2 * len(step) < _MAX_GATHERED_FRACTION * len(steps) * num_rows
        )
        if reads_few_rows and uses_fused_kernels(self.converter.device):  # else shapes are static
            # Unique and sorted, so that rounding cannot separate positives from negatives.
            unique_indices, indices = np.unique(indices, return_inverse=True)
            gathered = to_index(unique_indices // num_rows), to_index(unique_indices % num_rows)
        pairs = SegmentPairs(batch, PairIndex(*map(to_index, indices)), gathered)
        weights = (self.positive_weight / np.maximum(counts, 1)).repeat(counts)
        return self.build_targets(pairs, weights, samples.num_negatives)

    def compute_logits(self, output: SegmentOutput, pairs: SegmentPairs) -> Tensor:
        head: Any = output.head
        embeddings = output.embeddings
        if pairs.gathered is not None:
            steps, rows = pairs.gathered
            embeddings = embeddings[steps, :, :, rows].permute(1, 2, 0)[None]
        return head.score_embeddings(embeddings, pairs.indices)

    def iter_scorers(
        self, output: SegmentOutput, pairs: SegmentPairs
    ) -> Iterator[tuple[LinkSamples, Score]]:
        for offset, step in enumerate(pairs.segment.steps):
            samples = self._select_samples(range(step, step + 1))
            yield samples, self.make_scorer(output, pairs.segment, offset)

    def make_scorer(self, output: SegmentOutput, segment: Segment, offset: int) -> Score:
        """A function that scores the snapshot after the step `segment.steps[offset]`."""
        head: Any = output.head
        projected = head.project_embeddings(output.embeddings[offset : offset + 1])

        def score_candidates(sources: Array, candidates: Array, _: Array) -> Array:
            endpoints = sources.repeat(candidates.shape[1]), candidates.ravel()
            rows = (self.converter.to_index(segment.find_rows(each, offset)) for each in endpoints)
            return head(projected, PairIndex(*rows)).view(-1, *candidates.shape).cpu().numpy()

        return score_candidates

    def count_trials(self, output: SegmentOutput) -> int:
        if isinstance(output.head, ModelPairScore):
            return output.head.count_trials(output.embeddings.shape[1])
        return len(next(output.head.parameters()))

    def _select_samples(self, steps: range) -> LinkSamples:
        """The samples that are predicted from `steps`: those of the following snapshots."""
        return self.links.select_batches(self._samples, steps.start + 1, steps.stop + 1)
