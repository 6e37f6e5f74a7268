"""DyGrAE (Taheri and Berger-Wolf, "Predictive Temporal Embedding of Dynamic Graphs",
ASONAM 2019)."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from dygbench.loaders.graph_filters import WeightedEdges
from dygbench.loaders.graph_window import GraphWindow
from dygbench.models.base import TrialModel
from dygbench.models.blocks.cells import GraphLSTM, LSTMState
from dygbench.models.blocks.filters import NeighborSum, propagate_window
from dygbench.models.blocks.trial import StackedLinear, init_uniform, stacked_matmul


class DyGrAE(TrialModel):
    """A gated graph network embeds each snapshot, and an LSTM at each node reads the embeddings.

    Departures: this is the encoder alone, as in torch-geometric-temporal, trained on the task's
    loss. The paper averages over nodes and decodes whole adjacency matrices, which gives no
    embedding of a node. Features are padded with zeros to `dim`, and projected if they are wider.
    """

    label = "DyGrAE"
    kinds = ("snapshots",)
    grid = {"lr": [1e-2, 1e-3], "weight_decay": [1e-3, 1e-4], "dim": [16, 32], "layers": [1, 2]}

    def __init__(self, features: int, dim: int, layers: int) -> None:
        super().__init__()
        self.dim = dim
        self.input = StackedLinear(features, dim) if features > dim else nn.Identity()
        self.convolution = GatedGraphConvolution(dim, layers)
        self.lstm = GraphLSTM(dim, dim)

    def forward(
        self, x: Tensor, graphs: GraphWindow, state: LSTMState | None
    ) -> tuple[Tensor, LSTMState]:
        x = self.input(x)
        if x.shape[2] < self.dim:
            x = nn.functional.pad(x, (0, 0, 0, self.dim - x.shape[2]))
        return self.lstm.forward(self.convolution(x, graphs), graphs, state)


class GatedGraphConvolution(nn.Module):
    """`layers` times, h_v = GRU(sum_u w_uv W_l h_u, h_v), with one `torch.nn.GRUCell` for all.

    It has no state over time, so each layer computes all steps of a window at once.
    """

    def __init__(self, dim: int, layers: int) -> None:
        super().__init__()
        self.message_weights = init_uniform(dim**-0.5, layers, dim, dim)
        self.input_gates = StackedLinear(dim, 3 * dim)  # in the order reset, update, candidate
        self.state_gates = StackedLinear(dim, 3 * dim)

    def forward(self, h: Tensor, graphs: GraphWindow) -> Tensor:
        """From (step, trial or 1, dim, node) to (step, trial, dim, node)."""
        neighbor_sum = graphs.bind_filter(WeightedNeighborSum())
        for message_weight in self.message_weights.unbind(1):
            # The sum is linear, so W_l is composed with the GRU's weight instead of applied to h.
            weight = self.input_gates.weight @ message_weight
            from_input = stacked_matmul(weight, propagate_window(neighbor_sum, h))
            x_r, x_z, x_n = (from_input + self.input_gates.bias).chunk(3, dim=2)
            h_r, h_z, h_n = self.state_gates(h).chunk(3, dim=2)
            candidate = torch.addcmul(x_n, torch.sigmoid(x_r + h_r), h_n).tanh()
            h = torch.lerp(candidate, h, torch.sigmoid(x_z + h_z))
        return h


@dataclass(frozen=True)
class WeightedNeighborSum(NeighborSum):
    """The sum over a node's in-neighbors, by the weights of their edges."""

    def build_matrix(self, edges: WeightedEdges) -> WeightedEdges:
        return edges
