"""GraphMixer, TPNet and CAW against their equations, one pair at a time on the list of events."""

import math

import pytest
import torch
from helpers.dense_event_models import score_link
from helpers.stream_cases import BATCH_SIZE, EVENTS, SOURCES, StreamCase, pad_tokens
from torch.nn import functional as F

from dygbench.checks.samples import NODES
from dygbench.models.events import graphmixer


def apply_mixer(mixer, x):
    def apply_mlp(layer, x):
        norm, first = layer.hidden[:2]
        return layer.output(F.gelu(first(norm(x))))

    for tokens, channels in zip(mixer.across_tokens, mixer.across_channels, strict=True):
        x = x + apply_mlp(tokens, x.T).T
        x = x + apply_mlp(channels, x)
    return x.mean(dim=0)


@pytest.mark.parametrize("num_batches", [0, 1, 4])
def test_graphmixer_equals_its_equations(tmp_path, monkeypatch, num_batches):
    monkeypatch.setattr(graphmixer, "RECENT_EVENTS", 40)
    case = StreamCase("graphmixer", tmp_path, num_batches, dim=6, layers=2, neighbors=5)
    model, frequencies = case.model, 10 ** (-9 * torch.arange(32).double() / 31)

    def embed_node(node):
        history = case.list_history(node)
        links = [
            torch.cat([((case.now - time) * frequencies).cos(), case.features[event]])
            for event, _, time in history[:5]
        ]
        recent = [
            case.nodes[neighbor] for event, neighbor, _ in history if event >= case.count - 40
        ]
        node_encoding = case.nodes[node] + sum(recent) / max(len(recent), 1)
        return torch.cat(
            [apply_mixer(model.mixer, model.projection(pad_tokens(links, 5, 34))), node_encoding]
        )

    case.assert_scores(lambda u, v: score_link(model.score, embed_node(u), embed_node(v)))


def build_walk_matrices(case, rate):
    """By listing every walk that leads back in time, with one event from a batch at most."""
    matrices = torch.zeros(3, NODES, NODES).double()

    def extend_walk(start, node, before, length, weight):
        matrices[length, start, node] += weight
        for event, neighbor, time in case.list_history(node, before) if length < 2 else ():
            multiplicity = 1 + (neighbor == node)  # a self-loop counts once per endpoint
            decayed = weight * multiplicity * math.exp(-rate * (case.now - time))
            extend_walk(start, neighbor, event // BATCH_SIZE * BATCH_SIZE, length + 1, decayed)

    for node in range(NODES):
        extend_walk(node, node, case.count, 0, 1.0)
    return matrices


@pytest.mark.parametrize("num_batches", [1, 4])
def test_tpnet_equals_its_equations(tmp_path, num_batches):
    case = StreamCase(
        "tpnet", tmp_path, num_batches, dim=6, layers=1, neighbors=4, hops=2, forgetting=3
    )
    model, upper = case.model, tuple(torch.triu_indices(3, 3))
    rows = (build_walk_matrices(case, 3 / case.duration) @ model.projection).transpose(0, 1)

    def encode_pair(u, v):
        u, v = rows[u], rows[v]
        products = torch.cat([(u @ u.T)[upper], (v @ v.T)[upper], (u @ v.T).flatten()])
        return model.pair(products.clamp(min=0).log1p())

    def embed_node(node, u, v):
        tokens = [
            [
                case.nodes[w],
                case.features[e],
                case.encode_time(case.now - t),
                encode_pair(w, u),
                encode_pair(w, v),
            ]
            for e, w, t in case.list_history(node)[:4]
        ]
        return apply_mixer(
            model.mixer, pad_tokens([model.token(torch.cat(inputs)) for inputs in tokens], 4, 6)
        )

    case.assert_scores(
        lambda u, v: model.score(
            torch.cat([embed_node(u, u, v), embed_node(v, u, v), encode_pair(u, v)])
        )
    )


@pytest.mark.parametrize("num_batches", [1, 4])
def test_caw_equals_its_equations(tmp_path, num_batches):
    case = StreamCase(
        "caw", tmp_path, num_batches, dim=6, walks=5, hops=2, neighbors=6, forgetting=3
    )
    model = case.model
    torch.manual_seed(0)
    nodes, events = (field.tolist() for field in model.sample_walks(case.past, torch.arange(NODES)))

    def encode_identity(node, start):
        counts = [sum(walk[position] == node for walk in nodes[start]) for position in range(3)]
        return model.identity(model.counts(torch.tensor(counts).double() / 5).relu())

    def encode_walk(walk, walk_events, u, v):
        inputs, later = [], case.now
        for node, event in zip(walk, walk_events, strict=True):
            if node >= 0:
                time = EVENTS[event][2] if inputs else later
                features = case.features[event] * bool(inputs)
                step_input = torch.cat([case.encode_time(later - time), features, case.nodes[node]])
                inputs.append(
                    encode_identity(node, u) + encode_identity(node, v) + model.step(step_input)
                )
                later = time
        return model.lstm(torch.stack(inputs))[0][-1]

    def average_walks(start, u, v):
        return (
            sum(encode_walk(*walk, u, v) for walk in zip(nodes[start], events[start], strict=True))
            / 5
        )

    case.assert_scores(
        lambda u, v: model.score(torch.cat([average_walks(u, u, v), average_walks(v, u, v)]))
    )


@pytest.mark.parametrize("num_batches", [1, 4])
def test_caw_draws_each_walk_with_its_probability(tmp_path, num_batches):
    case = StreamCase(
        "caw", tmp_path, num_batches, dim=2, walks=20_000, hops=2, neighbors=4, forgetting=10
    )

    def list_choices(node, before):
        history = case.list_history(node, before)[:4]
        weights = [math.exp(-10 * (case.now - time) / case.duration) for *_, time in history]
        probabilities = [
            (e, w, weight / sum(weights))
            for (e, w, _), weight in zip(history, weights, strict=True)
        ]
        return probabilities or [(-1, -1, 1.0)]

    walks = case.model.sample_walks(case.past, torch.tensor(SOURCES))
    case.assert_walk_probabilities(walks, list_choices)
