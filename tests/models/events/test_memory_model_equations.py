"""CTAN, PINT and StreamGNN against their equations, one event and one node at a time."""

import math
from functools import cache

import pytest
import torch
from helpers.dense_event_models import DenseReference, score_link
from helpers.stream_cases import BATCH_SIZE, EVENTS, StreamCase
from torch.nn import functional as F

from dygbench.checks.samples import NODES

NUM_BATCHES = [2, 6]  # the sixth has a self-loop


def list_batches(num_batches):
    return [range(index * BATCH_SIZE, (index + 1) * BATCH_SIZE) for index in range(num_batches)]


@pytest.mark.parametrize("num_batches", NUM_BATCHES)
@pytest.mark.parametrize("dim", [4, 10])  # the fused kernel has a path for narrow embeddings
@pytest.mark.parametrize("min_fused_width", [0, math.inf], ids=["fused", "plain"])
def test_ctan_equals_its_equations(tmp_path, monkeypatch, num_batches, dim, min_fused_width):
    monkeypatch.setattr("dygbench.models.events.ctan._MIN_FUSED_WIDTH", min_fused_width)
    case = StreamCase(
        "ctan", tmp_path, num_batches, dim=dim, layers=3, neighbors=3, epsilon=0.4, gamma=0.2
    )
    weights = {name: parameter[0] for name, parameter in case.model.named_parameters()}
    recurrent = weights["weight"] - weights["weight"].T - 0.2 * torch.eye(dim).double()

    def embed_all_nodes(memory, count):
        inputs = torch.cat([memory, case.nodes], dim=1)
        h = F.linear(inputs, weights["encoder"], weights["encoder_bias"])
        histories = [case.list_history(node, count)[:3] for node in range(NODES)]

        def attend_to_neighbors(node):
            query = weights["query"] @ h[node] + weights["query_bias"]
            scores, values = [], []
            for event, neighbor, time in histories[node]:
                code = case.encode_time(EVENTS[count][2] - time)
                term = weights["event"] @ torch.cat([case.features[event], code])
                scores.append(query @ (weights["key"] @ h[neighbor] + term) / dim**0.5)
                values.append(weights["value"] @ h[neighbor] + term)
            return torch.stack(scores).softmax(0) @ torch.stack(values) if scores else 0 * query

        for _ in range(3):
            phi = torch.stack([attend_to_neighbors(node) for node in range(NODES)])
            h = h + 0.4 * torch.tanh(h @ recurrent.T + phi + weights["bias"])
        return h.tanh()

    memory = torch.zeros(NODES, dim).double()
    with torch.no_grad():
        for batch in list_batches(num_batches):
            endpoints = [node for event in batch for node in EVENTS[event][:2]]
            memory[endpoints] = embed_all_nodes(memory, batch[0])[endpoints]
    z = embed_all_nodes(memory, case.count)
    case.assert_scores(lambda u, v: score_link(case.model.score, z[u], z[v]))


@pytest.mark.parametrize(("num_batches", "layers"), [(2, 1), (6, 2), (2, 3)])
def test_pint_equals_its_equations(tmp_path, num_batches, layers):
    case = StreamCase(
        "pint", tmp_path, num_batches, dim=6, layers=layers, neighbors=3, forgetting=5
    )
    model = case.model
    memory = DenseReference("tgn", model, case.task.data)
    for batch in list_batches(num_batches):
        memory.observe_events(batch)
    counts = F.pad(torch.eye(NODES)[..., None], (0, 3)).double()  # (start, end, length)
    for u, v, _ in EVENTS[: case.count]:
        previous = counts.clone()
        counts[:, v, 1:] += previous[:, u, :-1]
        counts[:, u, 1:] += previous[:, v, :-1]
    fractions = counts / (counts.sum(dim=2, keepdim=True) + 1e-4)

    @cache
    def embed_node(node, depth, root, opposite):
        def get_position(node):
            return torch.cat([fractions[node, root], fractions[node, opposite]])

        if depth == 0:
            return torch.cat([memory.s[node], case.nodes[node]])
        layer, message = model.layers[depth - 1], torch.zeros(6).double()
        weight = torch.cat([layer.from_neighbor.weight, layer.from_position.weight], dim=1)
        for event, neighbor, time in case.list_history(node)[:3]:
            h = embed_node(neighbor, depth - 1, root, opposite)
            inputs = torch.cat([h, case.features[event], get_position(neighbor)])
            decay = math.exp(-5 * (case.now - time) / case.duration / 3**0.5)
            hidden = F.linear(inputs, weight, layer.from_neighbor.bias).relu()
            message = message + decay * layer.message(hidden)
        h = embed_node(node, depth - 1, root, opposite)
        return layer.combine(torch.cat([message, h, get_position(node)]))

    case.assert_scores(
        lambda u, v: model.score(
            torch.cat([embed_node(u, layers, u, v), embed_node(v, layers, v, u)])
        )
    )


class StreamGNNReference:
    """Holds (c, h) per node and role. Messages and earlier states are constants in autograd."""

    def __init__(self, case):
        self.case, self.model = case, case.model
        self.cells = self.model.as_source, self.model.as_destination
        zeros = torch.zeros(self.model.dim).double()
        self.states = {(node, role): (zeros, zeros) for node in range(NODES) for role in (0, 1)}

    def compute_decay(self, age):
        return 1 / math.log(math.e + 2 * age / self.model.time_scale)

    def embed_node(self, node):
        hidden = torch.cat([self.states[node, role][1] for role in (0, 1)])
        return F.linear(hidden, *self.model.merge.parameters()).tanh()

    def observe_events(self, batch, is_latest):
        z = [self.embed_node(node).detach() for node in range(NODES)]
        last_events = {(EVENTS[event][role], role): event for event in batch for role in (0, 1)}
        messages = {key: self.step_node(*key, event, z) for key, event in last_events.items()}
        for key, event in last_events.items():
            for side in (0, 1):
                self.propagate_message(*key, event, side, messages[key].detach(), z, is_latest)

    def step_node(self, node, role, event, z):
        (u, v, time), cell = EVENTS[event], self.cells[role]
        message = F.linear(torch.cat([z[u], z[v]]), *cell.message.parameters()).tanh()
        history = self.case.list_history(node, event)
        idle_time = time - (history[0] if history else EVENTS[0])[2]
        c, h = (x.detach() for x in self.states[node, role])
        short_term = F.linear(c, *cell.short_term.parameters()).tanh()
        c = c - short_term + short_term * self.compute_decay(idle_time)
        lstm_weights = *cell.gates.weight.chunk(2, dim=1), cell.gates.bias
        h, c = torch.lstm_cell(message[None], (h[None], c[None]), *lstm_weights)
        self.states[node, role] = c[0], h[0]
        return message

    def propagate_message(self, node, role, event, side, message, z, is_latest):
        history = self.case.list_history(node, event)[: self.model.neighbors]
        last_times = {
            partner: time
            for earlier, partner, time in reversed(history)
            if side == (EVENTS[earlier][0] != partner)
        }
        if not last_times:
            return
        bilinear = self.model.attention.weight if is_latest else self.model.attention.weight.data
        weights = torch.stack([z[partner] @ bilinear @ z[node] for partner in last_times])
        affine = self.cells[side].propagation.weight.chunk(2, dim=1)[role]
        term = affine[:, :-1] @ message + affine[:, -1]
        for weight, (partner, time) in zip(weights.softmax(0), last_times.items(), strict=True):
            decay = self.compute_decay(EVENTS[event][2] - time)
            c = self.states[partner, side][0] + weight * decay * term
            self.states[partner, side] = c, c.tanh()

    def score_pair(self, u, v):
        source, candidate = self.model.source.weight, self.model.candidate.weight
        return ((source @ self.embed_node(u)) @ (candidate @ self.embed_node(v)))[None]


@pytest.mark.parametrize("num_batches", NUM_BATCHES)
def test_streamgnn_equals_its_equations(tmp_path, num_batches):
    case = StreamCase("streamgnn", tmp_path, num_batches, dim=6, neighbors=5, time_scale=100)
    reference = StreamGNNReference(case)
    for batch in list_batches(num_batches):
        reference.observe_events(batch, is_latest=batch.stop == case.count)
    recomputed = case.model(case.state, case.past, case.queries)
    with torch.no_grad():
        torch.testing.assert_close(case.model(case.state, case.past, case.queries), recomputed)
    case.assert_scores(reference.score_pair)
    nodes = torch.tensor([5, 0, 5])
    torch.testing.assert_close(
        case.model.embed_nodes(case.state, case.past, nodes, case.past.now.expand(3)),
        torch.stack([reference.embed_node(node) for node in nodes.tolist()]),
    )
