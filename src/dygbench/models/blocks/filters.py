"""Graph convolutions. `dygbench.loaders.graph_filters` defines the filters' matrices and terms."""

import torch
from torch import Tensor

from dygbench.loaders.graph_filters import (
    GCN,
    Chebyshev,
    Diffusion,
    GraphFilter,
    Identity,
    NeighborSum,
    Relational,
)
from dygbench.loaders.graph_window import BoundFilter
from dygbench.models.blocks.trial import stacked_matmul
from dygbench.ops import propagation
from dygbench.ops.dispatch import has_fused_kernel

__all__ = [
    "GCN",
    "Chebyshev",
    "Diffusion",
    "GraphConvolution",
    "GraphFilter",
    "Identity",
    "NeighborSum",
    "Relational",
    "propagate_window",
]


class GraphConvolution:
    """sum_k W_k T_k(X), over the terms T_k of a filter.

    Args:
        graph_filter: The filter, bound to the graphs of a window.
        weight: (trial, output, term, feature).
    """

    def __init__(self, graph_filter: BoundFilter, weight: Tensor) -> None:
        self.graph_filter, self.weight = graph_filter, graph_filter.flatten_weight(weight)

    def apply_step(self, step: int, x: Tensor, offset: Tensor) -> Tensor:
        """`offset` (trial, output, node) plus the convolution of `x` (trial, feature, node)."""
        terms = self.graph_filter.stack_terms(x[None], step).squeeze(0)
        return torch.baddbmm(offset, self.weight, terms)

    def apply_window(self, x: Tensor, bias: Tensor) -> Tensor:
        """From `x` (step, trial or 1, feature, node) to (step, trial, output, node)."""
        # As the weight of a constant feature, `bias` costs no pass over the result.
        terms = torch.cat([self.graph_filter.stack_terms(x), torch.ones_like(x[:, :, :1])], dim=2)
        return stacked_matmul(torch.cat([self.weight, bias], dim=2), terms)


def propagate_window(graph_filter: BoundFilter, x: Tensor) -> Tensor:
    """T(X_t) at every step t, for a filter whose only term is T(X) = c X + M X.

    Args:
        graph_filter: A filter such as `GCN` or `NeighborSum`, bound to the graphs of a window.
        x: (step, trial or 1, feature, node), which is also the shape of the result.
    """
    if has_fused_kernel(x):
        return propagation.propagate_window(graph_filter, x)
    return graph_filter.stack_terms(x)
