"""Graph WaveNet (Wu, Pan, Long, Jiang and Zhang, "Graph WaveNet for Deep Spatial-Temporal Graph
Modeling", IJCAI 2019)."""

import torch
from torch import Tensor, nn

from dygbench.loaders.filter_graph import FilterGraph
from dygbench.models.blocks.adaptive_graph import (
    compute_adaptive_adjacency,
    propagate_dense,
    require_node_limit,
)
from dygbench.models.blocks.dropout import Dropout
from dygbench.models.blocks.filters import Diffusion
from dygbench.ops.dense import DenseLinear

EMBEDDING_WIDTH = 10
SKIP_RATIO, HEAD_RATIO = 8, 16  # the widths of the skip sum and the head, as multiples of `dim`


class GraphWaveNet(nn.Module):
    """Gated temporal convolutions with the dilations 1, 2, 1, 2, ... alternate with diffusion
    convolutions on the given and on a learned graph. A head reads the last step of every layer.

    Eight layers read the latest 13 steps; a shorter window is padded with zeros.

    Departures: layer normalization replaces batch normalization, whose statistics would mix in
    later samples. The layers that get no gradient in the authors' code are left out. The time of
    day is an input only if the data set's `clock` has it, and then as a sine and a cosine.
    """

    label = "Graph WaveNet"
    kinds = ("series",)
    grid = {
        "lr": [1e-2, 1e-3],
        "weight_decay": [1e-4],
        "dim": [32],
        "layers": [8],
        "k": [3],
        "dropout": [0.3],
    }
    training_defaults = {"shuffle": True, "batch_size": 64, "grad_clip": 5}
    has_head = True
    needs_graph = False  # without one, the learned graph alone connects the nodes

    def __init__(
        self, features: int, nodes: int, outputs: int, dim: int, layers: int, k: int, dropout: float
    ) -> None:
        super().__init__()
        require_node_limit(self.label, nodes)
        dilations = [1 + depth % 2 for depth in range(layers)]
        self.receptive_field = 1 + sum(dilations)
        self.embeddings = nn.Parameter(torch.randn(2, nodes, EMBEDDING_WIDTH))
        self.input = DenseLinear(features, dim)
        self.temporal = nn.ModuleList(GatedTemporalLayer(dim, dilation) for dilation in dilations)
        self.spatial = nn.ModuleList(DiffusionLayer(dim, k, dropout) for _ in dilations[1:])
        self.head = nn.Sequential(
            DenseLinear(layers * dim, SKIP_RATIO * dim),  # the sum of the skip connections
            nn.ReLU(),
            DenseLinear(SKIP_RATIO * dim, HEAD_RATIO * dim),
            nn.ReLU(),
            DenseLinear(HEAD_RATIO * dim, outputs),
        )

    def forward(self, x: Tensor, graph: FilterGraph) -> Tensor:
        """From (sample, lag, node, feature) to (sample, node, output)."""
        x = nn.functional.pad(x, (0, 0, 0, 0, self.receptive_field - x.shape[1], 0))
        # With nodes first, a graph convolution is one matrix product and needs no transpose.
        x = self.input(x.transpose(0, 2))  # (node, step, sample, dim)
        adaptive = compute_adaptive_adjacency(*self.embeddings).T
        last_steps = []
        for depth, temporal in enumerate(self.temporal):
            gated = temporal(x)
            last_steps.append(gated[:, -1])
            if depth < len(self.spatial):
                x = self.spatial[depth](gated, x[:, -gated.shape[1] :], graph, adaptive)
        return self.head(torch.cat(last_steps, dim=-1)).transpose(0, 1)


class GatedTemporalLayer(nn.Module):
    """tanh(P) sigmoid(Q), where P and Q are convolutions of two steps `dilation` apart."""

    def __init__(self, dim: int, dilation: int) -> None:
        super().__init__()
        self.dilation = dilation
        self.convolution = DenseLinear(2 * dim, 2 * dim)

    def forward(self, x: Tensor) -> Tensor:
        """From (node, step, sample, dim) to (node, step - dilation, sample, dim)."""
        taps = torch.cat([x[:, : -self.dilation], x[:, self.dilation :]], dim=-1)
        values, gates = self.convolution(taps).chunk(2, dim=-1)
        return values.tanh() * gates.sigmoid()


class DiffusionLayer(nn.Module):
    """norm(residual + dropout(W [X, S X, ..., S^(k-1) X for each S] + b)).

    S is the forward random walk, the reverse one, and the learned matrix.
    """

    def __init__(self, dim: int, k: int, dropout: float) -> None:
        super().__init__()
        self.diffusion = Diffusion(k)
        self.linear = DenseLinear((3 * k - 2) * dim, dim)
        self.dropout = Dropout(dropout)
        self.norm = nn.LayerNorm(dim)

    def forward(self, x: Tensor, residual: Tensor, graph: FilterGraph, adaptive: Tensor) -> Tensor:
        """`x`, `residual` and the result are (node, step, sample, dim)."""
        terms = [term.view(x.shape) for term in graph.terms(self.diffusion, x.flatten(1))]
        for _ in range(1, self.diffusion.k):
            terms.append(x := propagate_dense(adaptive, x))
        return self.norm(residual + self.dropout(self.linear(torch.cat(terms, dim=-1))))
