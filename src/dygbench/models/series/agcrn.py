"""AGCRN (Bai, Yao, Li, Wang and Wang, "Adaptive Graph Convolutional Recurrent Network for Traffic
Forecasting", NeurIPS 2020)."""

import torch
from torch import Tensor, nn

from dygbench.models.blocks.adaptive_graph import (
    compute_adaptive_adjacency,
    propagate_dense,
    require_node_limit,
)
from dygbench.ops.dense import DenseLinear

NUM_TERMS = 2  # X and S X


class AGCRN(nn.Module):
    """Stacked GRUs that start from zero in each window, and a linear head on the last state.

    One table of node embeddings E gives both the graph, S = softmax(relu(E E')), and each node's
    own weights. The data set's graph is not used.

    Departures: inputs are scaled by the protocol, where the authors' code uses the statistics of
    the whole series, and the head's bias starts at 0.
    """

    label = "AGCRN"
    kinds = ("series",)
    grid = {
        "lr": [3e-3],
        "weight_decay": [0.0],
        "dim": [64],
        "layers": [2],
        "units": [2, 10],
    }
    training_defaults = {"shuffle": True, "batch_size": 64}
    has_head = True

    def __init__(
        self, features: int, nodes: int, outputs: int, dim: int, layers: int, units: int
    ) -> None:
        """`units` is the width of E."""
        super().__init__()
        require_node_limit(self.label, nodes)
        self.embeddings = nn.Parameter(nn.init.xavier_uniform_(torch.empty(nodes, units)))
        self.layers = nn.ModuleList(
            AdaptiveGRU(dim if depth else features, dim, units) for depth in range(layers)
        )
        self.head = DenseLinear(dim, outputs)
        nn.init.xavier_uniform_(self.head.weight)
        nn.init.zeros_(self.head.bias)

    def forward(self, x: Tensor) -> Tensor:
        """From (sample, lag, node, feature) to (sample, node, output)."""
        adjacency = compute_adaptive_adjacency(self.embeddings, self.embeddings)
        x = x.transpose(0, 2).contiguous()  # (node, lag, sample, feature)
        steps = list(zip(x.unbind(1), propagate_dense(adjacency, x).unbind(1), strict=True))
        for layer in self.layers:
            steps = layer(steps, adjacency, self.embeddings)
        return self.head(steps[-1][0]).transpose(0, 1)


class AdaptiveGRU(nn.Module):
    """r, z = sigmoid(conv(X, H)); H' = z H + (1 - z) tanh(conv'(X, r H))."""

    def __init__(self, features: int, dim: int, units: int) -> None:
        super().__init__()
        self.dim = dim
        self.gates = WeightPool(features + dim, 2 * dim, units)
        self.candidate = WeightPool(features + dim, dim, units)

    def forward(
        self, steps: list[tuple[Tensor, Tensor]], adjacency: Tensor, embeddings: Tensor
    ) -> list[tuple[Tensor, Tensor]]:
        """From each step's (X, S X) to its (H, S H), which the next step and layer both read.

        Each tensor is (node, sample, width).
        """
        gate_weights, candidate_weights = self.gates(embeddings), self.candidate(embeddings)
        h = h_neighbors = steps[0][0].new_zeros(*steps[0][0].shape[:2], self.dim)
        states = []
        for x, x_neighbors in steps:
            gates = _convolve_terms([x, h, x_neighbors, h_neighbors], *gate_weights).sigmoid()
            reset_gate, update_gate = gates.chunk(2, dim=-1)
            reset = reset_gate * h
            terms = [x, reset, x_neighbors, propagate_dense(adjacency, reset)]
            h = torch.lerp(_convolve_terms(terms, *candidate_weights).tanh(), h, update_gate)
            h_neighbors = propagate_dense(adjacency, h)
            states.append((h, h_neighbors))
        return states


class WeightPool(nn.Module):
    """`units` weight matrices and biases, which each node mixes by its embedding."""

    def __init__(self, features: int, dim: int, units: int) -> None:
        super().__init__()
        weight = torch.empty(units, NUM_TERMS, features, dim)
        self.weight = nn.Parameter(nn.init.xavier_uniform_(weight))
        self.bias = nn.Parameter(nn.init.xavier_uniform_(torch.empty(units, dim)))

    def forward(self, embeddings: Tensor) -> tuple[Tensor, Tensor]:
        """Each node's weight, (node, term x feature, dim), and its bias, (node, 1, dim)."""
        weight = torch.tensordot(embeddings, self.weight.flatten(1, 2), dims=1)
        return weight, (embeddings @ self.bias)[:, None]


def _convolve_terms(terms: list[Tensor], weight: Tensor, bias: Tensor) -> Tensor:
    return torch.baddbmm(bias, torch.cat(terms, dim=-1), weight)
