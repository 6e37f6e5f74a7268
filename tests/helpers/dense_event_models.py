"""JODIE, DyRep, TGAT and TGN, computed event by event and node by node from a network's weights."""

from functools import cache

import torch
from torch.nn.functional import linear


class DenseReference:
    """Call `observe_events` with a batch, then `score_candidates` for the next. Dropout is off."""

    def __init__(self, name, network, data, num_neighbors=5):
        self.name, self.network, self.num_neighbors = name, network, num_neighbors
        self.data = data
        self.x = torch.tensor(data.events.node_features).double()
        self.e = torch.tensor(data.events.features).double()
        self.times = data.events.times
        self.history = [[] for _ in self.x]  # per node: (event, neighbor), oldest first
        self.updates = {}  # per node: the inputs of its last update
        if name != "tgat":
            self.s = [torch.zeros(network.memory.shape[1]).double() for _ in self.x]

    def scale_gap(self, later, earlier):
        gap = torch.tensor(float(later - earlier), dtype=torch.float64)
        gap = gap.log1p() if self.data.events.log_gaps else gap
        return (gap - self.data.events.gap_mean) / self.data.events.gap_deviation

    def get_event_time(self, node, recency_rank=0):
        events = self.history[node]
        return self.times[events[-1 - recency_rank][0] if len(events) > recency_rank else 0]

    def observe_events(self, events):
        updated_nodes = set()
        for event in events:
            u, v = self.data.links.source[event], self.data.links.target[event]
            for node, neighbor in {(u, v), (v, u)}:
                self.history[node].append((event, neighbor))
                updated_nodes.add(node)
        if self.name == "tgat":
            return
        previous = [s.detach() for s in self.s]
        self.s = list(previous)
        for node in updated_nodes:
            event, neighbor = self.history[node][-1]
            gap = self.scale_gap(self.get_event_time(node), self.get_event_time(node, 1))
            context = (
                self.pool_neighbors(node, previous) if self.name == "dyrep" else previous[neighbor]
            )
            self.s[node] = self.apply_cell(previous[node], context, self.e[event], gap)
            self.updates[node] = (previous[node], context.detach(), self.e[event], gap)
        if self.name != "tgn":
            for node in set(self.updates) - updated_nodes:
                self.s[node] = self.apply_cell(*self.updates[node])

    def pool_neighbors(self, node, s):
        s_neighbors = torch.stack(
            [s[neighbor] for _, neighbor in self.history[node][-self.num_neighbors :]]
        )
        query = linear(s[node], self.network.query[0], self.network.query_bias[0])
        attention = (s_neighbors @ query / len(query) ** 0.5).softmax(0)
        return torch.tanh(attention[:, None] * s_neighbors).amax(0)

    def apply_cell(self, x_self, context, features, gap):
        memory = self.network.memory
        code = encode_time(memory.time_code, gap)
        if self.name == "tgn":
            message = torch.cat([x_self, context, features, code])
            weights = memory.message_weight[0], memory.memory_weight[0]
            biases = memory.message_bias[0], memory.memory_bias[0]
            return torch.gru_cell(message[None], x_self[None], *weights, *biases)[0]
        return torch.tanh(
            linear(torch.cat([x_self, context, features, code]), memory.weight[0], memory.bias[0])
        )

    def score_candidates(self, source, candidates, time, now):
        @cache
        def embed_node(node, depth):
            if depth == 0:
                if self.name == "tgat":
                    return self.x[node]
                s = self.s[node]
                if self.name == "jodie":
                    s = (
                        1
                        + self.network.drift[0, 0] * self.scale_gap(time, self.get_event_time(node))
                    ) * s
                return torch.cat([s, self.x[node]])
            attention = self.network.attention
            layer, x_self = attention.layers[depth - 1], embed_node(node, depth - 1)
            queries = linear(x_self, layer.query[0], layer.query_bias[0])
            skip = linear(x_self, layer.skip[0], layer.skip_bias[0])
            z = []
            for event, neighbor in self.history[node][-self.num_neighbors :]:
                age = encode_time(attention.time_code, self.scale_gap(now, self.times[event]))
                z.append(torch.cat([self.e[event], embed_node(neighbor, depth - 1), age]))
            if not z:
                return torch.tanh(skip)
            z, heads = torch.stack(z), []
            for q, key, value in zip(queries.chunk(2), layer.key[0], layer.value[0], strict=True):
                heads.append(((z @ key.T) @ q / len(q) ** 0.5).softmax(0) @ (z @ value.T))
            return torch.tanh(torch.cat(heads) + skip)

        depth, head = getattr(self.network, "layers", 0), self.network.score
        return torch.cat(
            [score_link(head, embed_node(source, depth), embed_node(v, depth)) for v in candidates]
        )


def score_link(head, u, v):
    hidden = head.source[0] @ u + head.candidate[0] @ v + head.bias[0, 0]
    return linear(hidden.relu(), head.output[0], head.output_bias[0])


def encode_time(module, gap):
    angles = module.frequency.flatten() * gap
    return torch.cat([angles.cos(), angles.sin()])
