"""EvolveGCN-O (Pareja et al., AAAI 2020)."""

import torch
from torch import Tensor

from dygbench.loaders.graph_window import GraphWindow
from dygbench.models.blocks.cells import GraphLSTM, LSTMState
from dygbench.models.blocks.evolving import EvolvingGCN


class EvolveGCNO(EvolvingGCN):
    """W_t = LSTM(W_(t-1)) and H_t = GCN(X_t; W_t), with one layer."""

    label = "EvolveGCN-O"
    kinds = ("snapshots",)
    grid = {
        "lr": [1e-2, 1e-3, 1e-4],
        "weight_decay": [1e-3, 1e-4],
        "dim": [8, 16, 32],
        "normalization": ["none", "sym"],
    }

    def __init__(self, features: int, dim: int, normalization: str) -> None:
        super().__init__(features, dim, normalization)
        self.lstm = GraphLSTM(num_features=dim, dim=features)

    def forward(
        self, x: Tensor, graphs: GraphWindow, state: LSTMState | None
    ) -> tuple[Tensor, LSTMState]:
        state = state or (self.initial, torch.zeros_like(self.initial))
        weights, state = self.lstm.forward(self.make_column_codes(len(x)), graphs, state)
        return self.apply_gcn(x, graphs, weights), state
