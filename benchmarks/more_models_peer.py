"""The peers' versions of the further models, as plain modules that dygbench trains.

They therefore use its batches, neighbor tables, readout and optimizer, which are all faster.
"""

import torch
from pygt import import_layers
from tgm.nn.decoder import LinkPredictor
from tgm.nn.encoder import roland, tpnet
from tgm.nn.modules import MLPMixer, Time2Vec
from torch import nn

attention, recurrent = import_layers("attention"), import_layers("recurrent")


class STGCN(nn.Module):
    """Its first temporal convolution is only as wide as the graph convolution: less than ours."""

    def __init__(self, features, nodes, lags, dim, k):
        super().__init__()
        self.blocks = nn.ModuleList(
            attention.STConv(nodes, width, dim // 4, dim, 3, k) for width in (features, dim)
        )
        self.output = attention.TemporalConv(dim, dim, lags - 8)

    def forward(self, x, edge_index, edge_weight):
        for block in self.blocks:
            x = block(x, edge_index, edge_weight)
        return self.output(x)[:, 0]


class ASTGCN(nn.Module):
    def __init__(self, features, nodes, lags, dim, k):
        super().__init__()
        self.model = attention.ASTGCN(2, features, k, dim, dim, 1, dim, lags, nodes, "sym")

    def forward(self, x, edge_index):
        return self.model(x.permute(0, 2, 3, 1), edge_index)


class AGCRN(nn.Module):
    """The peer has the cell; this adds the loop over steps and layers, and the head."""

    has_head = True

    def __init__(self, features, nodes, outputs, dim, layers, units):
        super().__init__()
        self.embeddings = nn.Parameter(nn.init.xavier_uniform_(torch.empty(nodes, units)))
        self.cells = nn.ModuleList(
            recurrent.AGCRN(nodes, dim if depth else features, dim, 2, units)
            for depth in range(layers)
        )
        self.head = nn.Linear(dim, outputs)

    def forward(self, x):
        steps = x.unbind(1)
        for cell in self.cells:
            h = None
            steps = [h := cell(step, self.embeddings, h) for step in steps]
        return self.head(steps[-1])


class DyGrAE(nn.Module):
    def __init__(self, dim, layers):
        super().__init__()
        self.model = recurrent.DyGrEncoder(dim, layers, "add", dim, 1)

    def forward(self, x, edge_index, edge_weight, state):
        output, *state = self.model(x, edge_index, edge_weight, *(state or ()))
        return output, state


class MPNNLSTM(nn.Module):
    """With a window of one snapshot, each is computed once, as in ours. It carries no state."""

    def __init__(self, features, nodes, dim, dropout):
        super().__init__()
        self.model = recurrent.MPNNLSTM(features, dim, nodes, 1, dropout)

    def forward(self, x, edge_index, edge_weight, state):
        return self.model(x, edge_index, edge_weight), None


class ROLAND(nn.Module):
    """The peer's layers. Its own `forward` detaches each layer's output, so none of them trains."""

    def __init__(self, features, nodes, dim, layers):
        super().__init__()
        self.model = roland.ROLAND(features, dim, nodes, update="gru")

    def forward(self, x, edge_index, state):
        model, (first, second) = self.model, state or (None, None)
        first = model.gru1(model.conv1(x, edge_index).relu(), first)
        second = model.gru2(model.conv2(first, edge_index).relu(), second)
        return second, (first, second)


def _get_neighbors(past, nodes, k):
    neighborhood = past.neighbors(nodes, k)
    return (
        neighborhood.nodes.where(neighborhood.real, -1),
        _to_seconds(past, past.times(neighborhood.events)),
        neighborhood.events,
    )


def _to_seconds(past, times):
    return past.elapsed(times, past.times(torch.tensor([-1]))).float()


class GraphMixer(nn.Module):
    """From the peer's parts. It omits the node encoder's mean."""

    def __init__(self, stream, dim, layers, neighbors):
        super().__init__()
        self.neighbors = neighbors
        self.time_code = Time2Vec(32).requires_grad_(False)
        self.projection = nn.Linear(32 + stream.edge_features, dim)
        self.mixers = nn.Sequential(*(MLPMixer(neighbors, dim, dropout=0.1) for _ in range(layers)))
        self.score = LinkPredictor(dim + stream.node_features, hidden_dim=dim)

    def forward(self, state, past, queries):
        nodes = torch.cat([queries.sources, *queries.candidates.T])
        neighbor_ids, times, events = _get_neighbors(past, nodes, self.neighbors)
        ages = (
            _to_seconds(past, queries.times).repeat(len(nodes) // len(queries.times))[:, None]
            - times
        )
        code = self.time_code(ages) * (neighbor_ids >= 0)[..., None]
        links = self.mixers(self.projection(torch.cat([code, past.features(events)], dim=-1)))
        embeddings = torch.cat([links.mean(dim=1), past.node_features[nodes]], dim=1)
        source, *candidates = embeddings.split(len(queries.sources))
        return torch.stack([self.score(source, candidate) for candidate in candidates], dim=1)


class TPNet(nn.Module):
    def __init__(self, stream, dim, layers, neighbors, hops, forgetting):
        super().__init__()
        self.neighbors = neighbors
        self.walks = tpnet.RandomProjectionModule(
            stream.nodes,
            hops,
            forgetting / stream.training_duration,
            beginning_time=0.0,
            use_matrix=False,
            num_edges=stream.training_events,
            dim_factor=10,
        )
        widths = stream.node_features, stream.edge_features, 16, dim
        self.model = tpnet.TPNet(*widths, neighbors, layers, random_projections=self.walks)
        self.score = LinkPredictor(dim, hidden_dim=dim)

    def initial_state(self):
        self.walks.reset_random_projections(reset_zero=False)

    def update(self, state, past):
        self.walks.update(
            past.latest.source, past.latest.target, _to_seconds(past, past.latest.times)
        )

    def forward(self, state, past, queries):
        logits, query_times = [], _to_seconds(past, queries.times)
        for candidate in queries.candidates.T:
            endpoints = torch.stack([queries.sources, candidate])
            neighbor_ids, times, events = _get_neighbors(past, endpoints.flatten(), self.neighbors)
            pair = self.model(
                past.node_features,
                endpoints,
                query_times,
                neighbor_ids,
                times,
                past.features(events),
            )
            logits.append(self.score(*pair))
        return torch.stack(logits, dim=1)
