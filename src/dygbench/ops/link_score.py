"""The fused kernel of `LinkScore`. Each distinct source and each node is projected once."""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from dygbench.data.containers import Array
from dygbench.ops.dense import compute_weight_gradient
from dygbench.ops.neighbor_index import NeighborIndex


class LinkPairIndex(NamedTuple):
    """A pair's hidden vector as a weighted sum of rows of [source terms, candidate terms].

    Attributes:
        sources: The distinct node indices of the sources.
        rows: The rows that each pair reads.
        weights: (1, 1, term, pair); 1 for an embedding's term, and the gap for its slope.
    """

    sources: Tensor
    rows: NeighborIndex
    weights: Tensor


def build_link_pair_index(
    endpoints: Tensor, num_nodes: int, gaps: Tensor | None, dtype: torch.dtype
) -> LinkPairIndex:
    """`endpoints` and `gaps` are (row, 1 + k), for each source and its candidates."""
    nodes = endpoints.numpy()
    sources, source_rows = np.unique(nodes[:, 0], return_inverse=True)
    index = _expand_to_pairs(np.column_stack([source_rows, nodes[:, 1:] + len(sources)]))
    weights, num_rows = np.ones(index.shape), len(sources) + num_nodes
    if gaps is not None:
        # Each node has two adjacent rows: its term, and that term's slope in time.
        index, num_rows = np.hstack([2 * index, 2 * index + 1]), 2 * num_rows
        weights = np.hstack([weights, _expand_to_pairs(gaps.numpy())])
    rows = NeighborIndex(index, np.ones(index.shape, bool), num_rows)
    pair_weights = torch.from_numpy(weights.T[None, None]).to(dtype)
    return LinkPairIndex(torch.from_numpy(sources), rows, pair_weights)


def _expand_to_pairs(values: Array) -> Array:
    """From (row, 1 + k) to (row x k, 2)."""
    return np.column_stack([values[:, 0].repeat(values.shape[1] - 1), values[:, 1:].ravel()])


class FusedLinkScore(torch.autograd.Function):
    """(trial, pair) logits. With gaps, each weight matrix is followed by that of the slopes."""

    @staticmethod
    def forward(
        ctx: Any,
        embeddings: Tensor,
        source_weight: Tensor,
        candidate_weight: Tensor,
        bias: Tensor,
        output: Tensor,
        output_bias: Tensor,
        pairs: LinkPairIndex,
    ) -> Tensor:
        num_trials, _, width = bias.shape
        sources = embeddings.index_select(1, pairs.sources)
        terms = torch.cat([sources @ source_weight.mT, embeddings @ candidate_weight.mT], dim=1)
        weights = pairs.weights.expand(num_trials, -1, -1, -1)
        hidden = pairs.rows.spmm(weights, terms.view(num_trials, -1, width)).squeeze(2)
        hidden.add_(bias).relu_()
        ctx.save_for_backward(sources, embeddings, source_weight, candidate_weight, output, hidden)
        ctx.pairs = pairs
        return (hidden * output).sum(2).add_(output_bias)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        sources, embeddings, source_weight, candidate_weight, output, hidden = ctx.saved_tensors
        pairs, is_active, grad = ctx.pairs, hidden.sign(), grad.unsqueeze(1)
        grad_terms = pairs.rows.spmm_transposed(pairs.weights * grad.unsqueeze(1), is_active)
        counts = sources.shape[1], embeddings.shape[1]
        grad_terms = grad_terms.mul_(output).view(len(output), sum(counts), -1)
        grad_sources, grad_candidates = grad_terms.split(counts, dim=1)
        grad_embeddings = grad_candidates @ candidate_weight
        return (
            grad_embeddings.index_add_(1, pairs.sources, grad_sources @ source_weight),
            compute_weight_gradient(grad_sources, sources),
            compute_weight_gradient(grad_candidates, embeddings),
            torch.bmm(grad, is_active).mul_(output),
            torch.bmm(grad, hidden),
            grad.sum(2),
            None,
        )
