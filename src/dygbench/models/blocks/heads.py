"""Link scores of pairs of embeddings u and v.

A head's `project_embeddings` takes embeddings (step, trial or 1, dim, node) and computes the terms
that depend on one node. Its `forward` combines them into logits (trial, pair).
"""

import torch
from torch import Tensor, nn

from dygbench.models.blocks.mlp import StackedMLP, get_hidden_width
from dygbench.models.blocks.stream.lookup import gather_rows
from dygbench.models.blocks.trial import init_uniform
from dygbench.ops import pairs as pair_kernels
from dygbench.ops.dispatch import has_fused_kernel
from dygbench.ops.pairs import PairIndex


class PairScore(nn.Module):
    def project_embeddings(self, embeddings: Tensor) -> Tensor:
        raise NotImplementedError

    def score_embeddings(self, embeddings: Tensor, pairs: PairIndex) -> Tensor:
        """Both steps at once, for pairs whose endpoints are at the same step."""
        return self(self.project_embeddings(embeddings), pairs)


class LinearPairScore(PairScore):
    """a . u + b . v + c. With `rectifies_input`, u and v first pass through a ReLU."""

    def __init__(self, dim: int, rectifies_input: bool) -> None:
        super().__init__()
        self.ends = StackedMLP(dim, 2, rectifies_input=rectifies_input)

    def project_embeddings(self, embeddings: Tensor) -> Tensor:
        """(endpoint, trial, step, node)"""
        return self.ends.forward(embeddings).permute(2, 1, 0, 3).contiguous()

    def forward(self, projected: Tensor, pairs: PairIndex) -> Tensor:
        sources, targets = projected.flatten(2).unbind()
        return gather_rows(sources, pairs.source, 1).add_(gather_rows(targets, pairs.target, 1))


class MLPPairScore(PairScore):
    """w . relu(A u + B v + b) + c. With `rectifies_input`, u and v first pass through a ReLU."""

    def __init__(self, dim: int, rectifies_input: bool) -> None:
        super().__init__()
        self.rectifies_input, hidden_width = rectifies_input, get_hidden_width(dim)
        self.weight = init_uniform((2 * dim) ** -0.5, 2 * hidden_width, dim)
        self.bias = init_uniform((2 * dim) ** -0.5, hidden_width)
        self.output = init_uniform(hidden_width**-0.5, hidden_width)
        self.output_bias = init_uniform(hidden_width**-0.5, 1)

    def project_embeddings(self, embeddings: Tensor) -> Tensor:
        """A u and B u of every node: (step x node, endpoint, trial, hidden)."""
        x = embeddings.relu() if self.rectifies_input else embeddings
        projected = torch.einsum("stdn,tehd->sneth", x, self.weight.unflatten(1, (2, -1)))
        return projected.contiguous().flatten(0, 1)

    def forward(self, projected: Tensor, pairs: PairIndex) -> Tensor:
        return score_pairs(projected, self.bias, self.output, pairs) + self.output_bias

    def score_embeddings(self, embeddings: Tensor, pairs: PairIndex) -> Tensor:
        if has_fused_kernel(embeddings):
            parameters = self.weight, self.bias, self.output
            logits = pair_kernels.score_embeddings(
                embeddings, *parameters, pairs, self.rectifies_input
            )
            return logits + self.output_bias
        return super().score_embeddings(embeddings, pairs)


def score_pairs(projected: Tensor, bias: Tensor, weight: Tensor, pairs: PairIndex) -> Tensor:
    """w . relu(A u + B v + b) for each pair (u, v).

    Args:
        projected: The result of `MLPPairScore.project_embeddings`.
        bias: b, (trial, hidden).
        weight: w, (trial, hidden).
        pairs: Indices into the first axis of `projected`.

    Returns:
        (trial, pair).
    """
    if has_fused_kernel(projected) and not torch.is_grad_enabled():
        return pair_kernels.score_pairs(projected, bias, weight, pairs)
    sources, targets = projected.unbind(1)
    hidden = gather_rows(sources + bias, pairs.source) + gather_rows(targets, pairs.target)
    return (hidden.relu() * weight).sum(dim=2).T
