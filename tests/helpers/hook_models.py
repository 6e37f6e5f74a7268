"""Models with a loss, a head or a pair score of their own."""

import torch
from torch import nn

from dygbench.models.base import TrialModel
from dygbench.models.blocks.trial import StackedLinear, init_uniform
from dygbench.models.events.jodie import JODIE


class Forecaster(nn.Module):
    kinds = ("series",)
    has_head = True

    def __init__(self, features, lags, outputs):
        super().__init__()
        self.linear = nn.Linear(lags * features, outputs)

    def forward(self, x):
        return self.linear(x.transpose(1, 2).flatten(2))


class ForecasterWithHorizonAxis(Forecaster):
    def __init__(self, features, lags, outputs, horizon):
        super().__init__(features, lags, outputs)
        self.horizon = horizon

    def forward(self, x):
        return super().forward(x).unflatten(2, (self.horizon, -1)).transpose(1, 2)


class SquaredErrorForecaster(Forecaster):
    def compute_loss(self, predictions, targets, weights):
        return ((predictions - targets).square() * weights).sum()


class PenalizedForecaster(Forecaster):
    def compute_loss(self, task_loss):
        return task_loss + 0.01 * self.linear.weight.square().sum()


class Classifier(nn.Module):
    kinds = ("snapshots",)
    tasks = ("node_classification",)
    has_head = True

    def __init__(self, features, outputs):
        super().__init__()
        self.linear = nn.Linear(features, outputs)

    def forward(self, x):
        return self.linear(x[:, -1])

    def compute_loss(self, predictions, targets, weights):
        losses = nn.functional.cross_entropy(predictions.mT, targets[..., 0], reduction="none")
        return (losses * weights[..., 0]).sum()


class RowAutoencoder(nn.Module):
    """Predicts a node's next adjacency row from its present one."""

    kinds = ("snapshots",)
    tasks = ("link",)

    def __init__(self, nodes):
        super().__init__()
        self.encode, self.decode = nn.Linear(nodes, 8), nn.Linear(8, nodes)

    def forward(self, x, edge_index):
        rows = x.new_zeros(x.shape[2], x.shape[2])
        rows[edge_index[0], edge_index[1]] = 1
        return self.encode(rows)[None]

    def score_pairs(self, source, target_nodes):
        return (source * self.decode.weight[target_nodes]).sum(-1) + self.decode.bias[target_nodes]

    def compute_loss(self, embeddings, next_edges):
        predicted = self.decode(embeddings)
        expected = torch.zeros_like(predicted)
        expected[tuple(next_edges)] = 1
        return ((predicted - expected) * (1 + 4 * expected)).square().mean()


class ScoresByPosition(RowAutoencoder):
    def score_pairs(self, source, target_nodes):
        return super().score_pairs(source, target_nodes) - 0.01 * torch.arange(len(source))


class CountsScoredPairs(RowAutoencoder):
    def score_pairs(self, source, target_nodes):
        return super().score_pairs(source, target_nodes) + target_nodes.bincount()[target_nodes]


class StackedBilinear(TrialModel):
    kinds = ("snapshots",)
    tasks = ("link",)
    node_state = False

    def __init__(self, features):
        super().__init__()
        self.dim = 4
        self.linear, self.relation = StackedLinear(features, 4), init_uniform(0.5, 4, 4)

    def forward(self, x, graphs, state):
        return self.linear(x), None

    def score_pairs(self, source, target):
        return (source @ self.relation * target).sum(dim=2)

    def compute_loss(self, task_loss, embeddings):
        return task_loss + 0.01 * embeddings.square().mean(dim=(0, 2, 3))


class StackedForecaster(TrialModel):
    kinds = ("series",)
    node_state = False
    has_head = True

    def __init__(self, features, outputs):
        super().__init__()
        self.linear = StackedLinear(features, outputs)

    def forward(self, x, graphs, state):
        return self.linear(x), None


class RankingJODIE(JODIE):
    def compute_loss(self, positive_logits, negative_logits):
        return nn.functional.softplus(negative_logits - positive_logits[..., None]).mean(dim=(1, 2))


class DegreeScore(nn.Module):
    kinds = ("events",)

    def __init__(self):
        super().__init__()
        self.linear = nn.Linear(1, 1)

    def forward(self, state, past, queries):
        degrees = past.degrees(queries.candidates).to(self.linear.weight)
        return self.linear(degrees.log1p()[..., None])[..., 0]


class HingeDegreeScore(DegreeScore):
    def compute_loss(self, positive_logits, negative_logits):
        return (1 - positive_logits).relu().mean() + (1 + negative_logits).relu().mean()
