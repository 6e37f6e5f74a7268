"""Plain modules that each allow another part of the GPU engine."""

import numpy as np
import torch
from torch import nn
from torch_geometric.nn import ChebConv, GATConv


class SeriesBase(nn.Module):
    kinds = ("series",)
    grid = {"dim": [4], "lr": [0.01], "weight_decay": [0.0]}

    def __init__(self, features, dim):
        super().__init__()
        self.linear = nn.Linear(features, dim)

    def forward(self, x):
        return self._transform_features(self.linear(x[:, -1]))


class ReadsActivation(SeriesBase):
    def _transform_features(self, h):
        return h if h.sum().item() > 0 else -h


class ReadsInput(SeriesBase):
    def forward(self, x):
        scale = 2.0 if x[-1, -1].mean() > 0 else 1.0
        return self.linear(x[:, -1]) * scale


class CopiesInputToHost(SeriesBase):
    def forward(self, x):
        return self.linear(x[:, -1]) * float(x.cpu().numpy().std())


class MasksInput(SeriesBase):
    def forward(self, x):
        return self.linear(x[:, -1]) + x[x > 0].sum() / 100


class WritesIntoConstant(SeriesBase):
    def _transform_features(self, h):
        output = torch.zeros(h.shape, dtype=h.dtype, device=h.device)
        output += h
        return output


class DrawsIntegers(SeriesBase):
    def _transform_features(self, h):
        return h * torch.randint(1, 2, h.shape, device=h.device)


class DrawsOnHost(SeriesBase):
    generator = np.random.default_rng(0)

    def _transform_features(self, h):
        return h + self.generator.normal() if self.training else h


class SynchronizesLate(SeriesBase):
    """The probe's windows are full, and the last one of a split is not."""

    def forward(self, x):
        scale = x.abs().max().item() if len(x) < 4 else 1.0
        return self.linear(x[:, -1]) / scale


class CountsSteps(SeriesBase):
    node_state = False

    def forward(self, x, state):
        count = (state or 0) + 1
        return self.linear(x) / count, count


class NormalizesBatches(SeriesBase):
    def __init__(self, features, dim):
        super().__init__(features, dim)
        self.norm = nn.BatchNorm1d(dim)
        self.register_buffer("offset", torch.randn(dim))

    def _transform_features(self, h):
        return self.norm(h.flatten(0, 1)).view_as(h) + self.offset


class KeepsRandomAttribute(SeriesBase):
    def __init__(self, features, dim):
        super().__init__(features, dim)
        self.offset = torch.randn(dim)

    def _transform_features(self, h):
        return h + self.offset.to(h)


class AddsPenalty(SeriesBase):
    def _transform_features(self, h):
        return h

    def compute_loss(self, task_loss):
        return task_loss + self.linear.weight.square().sum() / 3


class DropsOut(SeriesBase):
    def _transform_features(self, h):
        return nn.functional.dropout(h, 0.5, self.training) + 0.1 * torch.randn_like(h)


class PyGLayers(nn.Module):
    kinds = ("snapshots",)
    grid = {"dim": [4], "lr": [0.01], "weight_decay": [0.0]}

    def __init__(self, features, dim):
        super().__init__()
        self.chebyshev, self.attention = ChebConv(features, dim, 2), GATConv(dim, dim)
        self.cell = nn.LSTMCell(dim, dim)

    def forward(self, x, edge_index, edge_weight, state):
        h = self.attention(self.chebyshev(x, edge_index, edge_weight, lambda_max=2.0), edge_index)
        state = self.cell(h, state)
        return state[0], state


class EventBase(nn.Module):
    kinds = ("events",)
    grid = {"dim": [4], "lr": [0.01], "weight_decay": [0.0]}

    def __init__(self, stream, dim):
        super().__init__()
        self.embedding = nn.Parameter(torch.randn(stream.nodes, dim))

    def forward(self, state, past, queries):
        h = self._embed_nodes(state, past)
        return (h[queries.sources, None] * h[queries.candidates]).sum(-1)

    def _embed_nodes(self, state, past):
        return self.embedding


class CentersRows(EventBase):
    def forward(self, state, past, queries):
        logits = super().forward(state, past, queries)
        return logits - logits.mean() if self.training else logits


class AccumulatesLatest(EventBase):
    """Padding in `past.latest` would count twice. The initial state is trained."""

    def initial_state(self):
        return self.embedding.clone()

    def update(self, state, past):
        latest = past.latest
        return state.index_add(0, latest.source, 0.1 * self.embedding[latest.target])

    def _embed_nodes(self, state, past):
        return state


class ReadsFutureLate(EventBase):
    def _embed_nodes(self, state, past):
        is_late = torch.as_tensor(past.count) > 90
        event = torch.where(is_late, past.count, -1).to(self.embedding.device)
        return self.embedding + 0 * past.times(event)
