"""A forecaster that reads a window of a series and keeps no state."""

from torch import nn
from torch_geometric.nn import GCNConv


class WindowNet(nn.Module):
    kinds = ("series",)
    grid = {"dim": [16, 32], "lr": [0.01], "weight_decay": [0.0001]}

    def __init__(self, features, lags, dim):
        super().__init__()
        self.temporal = nn.Linear(lags * features, dim)
        self.spatial = GCNConv(dim, dim)

    def forward(self, x, edge_index, edge_weight):
        """Return embeddings (sample, node, dim). `x` is (sample, lag, node, feature)."""
        h = self.temporal(x.transpose(1, 2).flatten(2)).relu()
        return h + self.spatial(h, edge_index, edge_weight)
