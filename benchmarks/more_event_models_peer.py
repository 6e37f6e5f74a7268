"""tgm-lib's DyGFormer and CTAN, as plain modules that dygbench trains.

They therefore use its batches, neighbor tables and optimizer, which are all faster.
"""

import torch
from tgm.nn.decoder import LinkPredictor
from tgm.nn.encoder import ctan, dygformer
from torch import nn
from torch_geometric.nn.models.tgn import LastAggregator

TIME_WIDTH = 16  # as in ours


def _to_seconds(past, times):
    return past.elapsed(times, past.times(torch.tensor([-1])))


class DyGFormer(nn.Module):
    def __init__(self, stream, dim, layers, neighbors, patch_size):
        super().__init__()
        self.neighbors = neighbors
        widths = stream.node_features, stream.edge_features, TIME_WIDTH, dim // 4, dim
        self.model = dygformer.DyGFormer(
            *widths, patch_size, layers, max_input_sequence_length=neighbors + 1
        )
        self.score = LinkPredictor(dim, hidden_dim=dim)

    def forward(self, state, past, queries):
        logits, query_times = [], _to_seconds(past, queries.times).float()
        for candidate in queries.candidates.T:
            endpoints = torch.stack([queries.sources, candidate])
            nodes, events, is_real = past.neighbors(endpoints.flatten(), self.neighbors)
            times = _to_seconds(past, past.times(events)).float()
            history = nodes.where(is_real, -1), times, past.features(events)
            pair = self.model(past.node_features, endpoints, query_times, *history)
            logits.append(self.score(*pair))
        return torch.stack(logits, dim=1)


class CTAN(nn.Module):
    """As in its authors' code, the memory takes the embeddings that `forward` computed."""

    def __init__(self, stream, dim, layers, neighbors, epsilon, gamma):
        super().__init__()
        self.layers, self.neighbors = layers, neighbors
        widths = stream.edge_features, dim, TIME_WIDTH, stream.node_features
        self.model = ctan.CTAN(*widths, layers, 0, stream.training_duration, epsilon, gamma)
        self.memory = ctan.CTANMemory(stream.nodes, dim, LastAggregator())
        self.score = LinkPredictor(dim, hidden_dim=dim // 2)

    def initial_state(self):
        self.memory.reset_state()

    def forward(self, state, past, queries):
        nodes = queries.distinct.nodes
        for _ in range(self.layers):
            heads = nodes
            tails, events, is_real = past.neighbors(heads, self.neighbors)
            nodes = torch.cat([heads, tails.flatten()]).unique()
        edges = torch.stack([tails[is_real], heads[:, None].expand_as(tails)[is_real]])
        memory, last_update = self.memory(nodes)
        embeddings = self.model(
            torch.cat([memory, past.node_features[nodes]], dim=1),
            last_update,
            torch.searchsorted(nodes, edges),
            _to_seconds(past, past.times(events[is_real])),
            past.features(events[is_real]),
        )
        endpoints = torch.column_stack([queries.sources, queries.candidates]).T.contiguous()
        source, *candidates = (embeddings[row] for row in torch.searchsorted(nodes, endpoints))
        times = _to_seconds(past, queries.times).long()
        self.memory.update_state(*endpoints[:2], times, source.detach(), candidates[0].detach())
        return torch.stack([self.score(source, candidate) for candidate in candidates], dim=1)
