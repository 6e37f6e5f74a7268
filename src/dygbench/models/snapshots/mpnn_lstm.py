"""MPNN-LSTM (Panagopoulos, Nikolentzos and Vazirgiannis, "Transfer Graph Neural Networks for
Pandemic Forecasting", AAAI 2021)."""

import torch
from torch import Tensor, nn

from dygbench.loaders.filter_graph import FilterGraph
from dygbench.loaders.graph_window import GraphWindow
from dygbench.models.blocks.cells import GraphLSTM, LSTMState
from dygbench.models.blocks.filters import GCN
from dygbench.models.blocks.training_nodes import NodeBatchNorm
from dygbench.ops.dense import DenseLinear


class MPNNLSTM(nn.Module):
    """Two GCN layers, each with ReLU, batch normalization and dropout, feed two stacked LSTMs.
    The readout reads both LSTMs' outputs and the features.

    Departure: the LSTMs carry their state through the sequence, instead of resetting it for each
    window of snapshots.
    """

    label = "MPNN-LSTM"
    kinds = ("snapshots",)
    grid = {
        "lr": [1e-2, 1e-3],
        "weight_decay": [1e-3, 1e-4],
        "dim": [8, 16, 32],
        "dropout": [0.1, 0.5],
    }
    many_steps = True
    rectified = False

    def __init__(
        self, features: int, dim: int, dropout: float, training_nodes: Tensor | None = None
    ) -> None:
        super().__init__()
        self.layers = nn.ModuleList(
            MPNNLayer(width, dim, dropout, training_nodes) for width in (features, dim)
        )
        self.lstms = nn.ModuleList([GraphLSTM(2 * dim, dim), GraphLSTM(dim, dim)])

    def forward(
        self, x: Tensor, graph: FilterGraph, state: list[LSTMState] | None
    ) -> tuple[Tensor, list[LSTMState]]:
        first = self.layers[0](x, graph)
        h = torch.cat([first.mT, self.layers[1](first, graph).mT], dim=1)[:, None]
        outputs, states = [], []
        for depth, lstm in enumerate(self.lstms):
            # The stored state is (node, dim), and the cell's is (trial, dim, node).
            initial = None if state is None else tuple(tensor.T[None] for tensor in state[depth])
            h, (last_h, last_c) = lstm(h, GraphWindow(None, range(len(x))), initial)
            outputs.append(h[:, 0])
            states.append((last_h[0].T, last_c[0].T))
        return torch.cat([*outputs, x.mT], dim=1).mT, states


class MPNNLayer(nn.Module):
    """dropout(batch_norm(relu(GCN(X) W + b))), on (step, node, feature)."""

    def __init__(
        self, features: int, dim: int, dropout: float, training_nodes: Tensor | None
    ) -> None:
        super().__init__()
        self.linear = DenseLinear(features, dim)
        self.norm = NodeBatchNorm(dim, training_nodes, dropout)

    def forward(self, x: Tensor, graph: FilterGraph) -> Tensor:
        [propagated] = graph.terms(GCN(), x)
        h = self.linear(propagated).relu()
        return self.norm(h)
