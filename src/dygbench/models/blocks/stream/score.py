"""The link decoder: from node embeddings to logits."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from dygbench.loaders.event_history import DistinctNodes, Queries
from dygbench.models.blocks.stream.lookup import gather_rows
from dygbench.models.blocks.trial import init_uniform
from dygbench.ops.dispatch import has_fused_kernel
from dygbench.ops.link_score import FusedLinkScore, build_link_pair_index

# Ranking more pairs than the first, over all trials, is done in chunks of the second.
_MAX_PAIRS, _PAIRS_PER_CHUNK = 1 << 17, 1 << 15


class TimeProjection(NamedTuple):
    """JODIE's projection of an embedding z to a query's time: (1 + rate x gap) z."""

    rate: Tensor  # (trial, 1, input)
    gaps: Tensor  # (row, 1 + k), of each source and its candidates

    def project_sources(self, embeddings: Tensor) -> Tensor:
        """Project the sources' `embeddings` (trial, row, input)."""
        return (1 + self.rate * self.gaps[:, :1]) * embeddings


class LinkScore(nn.Module):
    """The logit of a link from u to v: w . relu(A u + B v + b) + c.

    Args:
        inputs: The width of the embeddings.
        hidden: The width of the hidden layer.
    """

    def __init__(self, inputs: int, hidden: int) -> None:
        super().__init__()
        hidden = max(hidden, 1)
        self.source = init_uniform(inputs**-0.5, hidden, inputs)
        self.bias = init_uniform(inputs**-0.5, 1, hidden)
        self.candidate = init_uniform(inputs**-0.5, hidden, inputs)
        self.output = init_uniform(hidden**-0.5, 1, hidden)
        self.output_bias = init_uniform(hidden**-0.5, 1)

    def forward(
        self,
        embeddings: Tensor,
        queries: Queries,
        order: DistinctNodes,
        drift: TimeProjection | None = None,
    ) -> Tensor:
        """From `embeddings` (trial, `order.nodes`, inputs) to logits (trial, row, k).

        With `drift`, both endpoints are first projected to their query's time.
        """
        num_rows, num_columns = order.places.shape
        pairs_per_row = len(embeddings) * (num_columns - 1)
        is_ranking = num_columns > 3 and not torch.is_grad_enabled()
        if not is_ranking or num_rows * pairs_per_row <= _MAX_PAIRS:
            return self._score_rows(embeddings, queries, order, drift)
        size, logits = max(1, _PAIRS_PER_CHUNK // pairs_per_row), []
        for rows in (slice(row, row + size) for row in range(0, num_rows, size)):
            chunk = order._replace(places=order.places[rows])
            chunk_drift = drift._replace(gaps=drift.gaps[rows]) if drift else None
            logits.append(self._score_rows(embeddings, queries, chunk, chunk_drift))
        return torch.cat(logits, dim=1)

    def _score_rows(
        self,
        embeddings: Tensor,
        queries: Queries,
        order: DistinctNodes,
        drift: TimeProjection | None,
    ) -> Tensor:
        if has_fused_kernel(embeddings):
            return self._apply_fused_kernel(embeddings, queries, order, drift)
        source_index, candidate_index = order.places[:, 0], order.places[:, 1:]
        sources = gather_rows(embeddings, source_index, axis=1)
        # B is applied once per node, however often the node is a candidate.
        candidate_terms = gather_rows(embeddings @ self.candidate.mT, candidate_index, axis=1)
        if drift:
            sources = drift.project_sources(sources)
            # B (1 + rate x gap) v = B v + gap x (B rate) v
            slopes = embeddings @ (self.candidate * drift.rate).mT
            slopes = gather_rows(slopes, candidate_index, axis=1)
            candidate_terms = torch.addcmul(candidate_terms, drift.gaps[:, 1:, None], slopes)
        source_terms = torch.baddbmm(self.bias, sources, self.source.mT)
        hidden = (source_terms[:, :, None] + candidate_terms).relu_()  # (trial, row, k, hidden)
        # A matrix product would round its last rows differently, and so break ties between pairs.
        return (hidden * self.output[:, None]).sum(dim=3) + self.output_bias[:, None]

    def _apply_fused_kernel(
        self,
        embeddings: Tensor,
        queries: Queries,
        order: DistinctNodes,
        drift: TimeProjection | None,
    ) -> Tensor:
        weights: list[Tensor] = [self.source, self.candidate]
        gaps = None
        if drift:
            weights = [torch.cat([weight, weight * drift.rate], dim=1) for weight in weights]
            gaps = drift.gaps
        pairs = queries.shared(
            ("link pairs", order.places, gaps),  # a tensor is a key by its identity
            lambda: build_link_pair_index(order.places, len(order.nodes), gaps, embeddings.dtype),
        )
        head = self.bias, self.output, self.output_bias
        logits: Tensor = FusedLinkScore.apply(embeddings, *weights, *head, pairs)
        return logits.view(-1, *order.places[:, 1:].shape)
