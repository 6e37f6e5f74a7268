"""Built-in models with the authors' design choices, to trace the differences from the paper."""

import torch
from torch import nn

from dygbench.models.blocks.cells import GraphLSTM
from dygbench.models.blocks.filters import NeighborSum, Relational
from dygbench.models.snapshots.dyngesn import DynGESN
from dygbench.models.snapshots.lrgcn import LRGCN


class UncarriedO(nn.Module):
    """Every step evolves the initial weight once. It is square, and there are no self-loops."""

    kinds = ("snapshots",)
    label = "EvolveGCN-O, not carried"
    many_steps = True

    def __init__(self, features):
        super().__init__()
        self.initial = nn.Parameter(nn.init.xavier_uniform_(torch.empty(features, features)))
        self.gru = nn.GRUCell(features, features)

    def forward(self, x, graph, state):
        [neighbor_sum] = graph.terms(NeighborSum(), x)
        return neighbor_sum @ self.evolve_weights(x), None

    def evolve_weights(self, x):
        return self.gru(self.initial, self.initial)


class UncarriedH(UncarriedO):
    kinds = ("snapshots",)
    label = "EvolveGCN-H, not carried"
    many_steps = True

    def __init__(self, features):
        super().__init__(features)
        self.direction = nn.Parameter(torch.empty(features).uniform_(-1, 1) / features**0.5)

    def evolve_weights(self, x):
        num_steps, _, num_features = x.shape
        scores, top_index = (x @ self.direction / self.direction.norm()).tanh().topk(num_features)
        summary = x.take_along_dim(top_index[..., None], dim=1) * scores[..., None]
        evolved = self.gru(summary.flatten(0, 1), self.initial.repeat(num_steps, 1))
        return evolved.view(num_steps, num_features, num_features)


class Incoming(Relational):
    def list_terms(self):
        return super().list_terms()[:2]


class OneRelation(LRGCN):
    kinds = ("snapshots",)
    label = "LRGCN, incoming edges only"
    grid = {"dim": [32], "lr": [0.01], "weight_decay": [0.0001]}

    def __init__(self, features, dim):
        super().__init__(features, dim, None)
        self.lstm = GraphLSTM(features, dim, Incoming(), Incoming())


class OwnReservoir(DynGESN):
    """Unscaled input weights, `sigma` for the largest singular value, and no ReLU after it."""

    kinds = ("snapshots",)
    label = "DynGESN, authors' reservoir"
    grid = {"dim": [32], "lr": [0.01], "weight_decay": [0.001], "sigma": [0.9], "leakage": [0.5]}
    encoded = False
    rectified = False

    def __init__(self, features, graph_norm, dim, leakage, sigma):
        super().__init__(features, graph_norm, dim, leakage, sigma)
        self.input *= features**0.5
        self.recurrent *= sigma / graph_norm / torch.linalg.matrix_norm(self.recurrent, 2)
