"""An event model that pools each endpoint's latest events and counts the pair among them."""

import torch
from torch import nn


class RecentNet(nn.Module):
    kinds = ("events",)
    grid = {"dim": [16, 32], "neighbors": [10], "lr": [0.01], "weight_decay": [0.0]}

    def __init__(self, stream, dim, neighbors):
        super().__init__()
        self.neighbors = neighbors
        self.event = nn.Sequential(nn.Linear(stream.edge_features + 1, dim), nn.ReLU())
        self.score = nn.Sequential(nn.Linear(2 * dim + 1, dim), nn.ReLU(), nn.Linear(dim, 1))

    def forward(self, state, past, queries):
        """Return the logits (row, candidate) of links from each row's source to its candidates."""
        nodes, places = queries.distinct  # `places` (row, 1 + candidate) indexes `nodes`
        near = past.neighbors(nodes, self.neighbors)  # (node, neighbor)
        ages = past.gap(past.now, past.times(near.events))
        events = self.event(torch.cat([past.features(near.events), ages[..., None]], dim=-1))
        h = (events * near.real[..., None]).mean(dim=1)

        source, candidates = places[:, :1], places[:, 1:]
        met = (near.nodes[source] == queries.candidates[..., None]) & near.real[source]
        pair = [h[source].expand_as(h[candidates]), h[candidates], met.sum(-1, keepdim=True)]
        return self.score(torch.cat(pair, dim=-1)).squeeze(-1)
