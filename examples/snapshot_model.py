"""A recurrent model that processes one snapshot per call."""

from torch import nn
from torch_geometric.nn import SAGEConv


class SageGRU(nn.Module):
    kinds = ("snapshots",)
    grid = {"dim": [8, 16], "lr": [0.01], "weight_decay": [0.0001]}

    def __init__(self, features, dim):
        super().__init__()
        self.convolution = SAGEConv(features, dim)
        self.gru = nn.GRUCell(dim, dim)

    def forward(self, x, edge_index, state):
        """Return embeddings (node, dim) and the next state. `x` is (node, feature)."""
        h = self.gru(self.convolution(x, edge_index).relu(), state)
        return h, h
