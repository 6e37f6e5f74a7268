"""DyGFormer and NeurTW against their equations, one pair at a time on the list of events."""

import math
from collections import Counter
from functools import cache

import pytest
import torch
from helpers.stream_cases import EVENTS, SOURCES, StreamCase, pad_tokens
from torch import nn
from torch.func import functional_call

from dygbench.checks.samples import NODES
from dygbench.models.blocks.stream.walks import draw_quantiles

# From the parameter names of `nn.TransformerEncoderLayer` to those of `TransformerLayer`.
TRANSFORMER_PREFIXES = {
    "self_attn.in_proj_": "attention.projection.",
    "self_attn.out_proj.": "attention.output.",
    "norm1.": "attention_norm.",
    "norm2.": "hidden.0.",
    "linear1.": "hidden.1.",
    "linear2.": "output.",
}


def apply_torch_transformer(transformer, tokens):
    width = tokens.shape[1]
    reference = nn.TransformerEncoderLayer(width, 2, 4 * width, 0.0, "gelu", norm_first=True)
    for layer in transformer.layers:
        parameters = {
            prefix + suffix: layer.get_parameter(own_prefix + suffix)
            for prefix, own_prefix in TRANSFORMER_PREFIXES.items()
            for suffix in ("weight", "bias")
        }
        tokens = functional_call(reference, parameters, tokens, strict=True)
    return tokens


@pytest.mark.parametrize(("num_batches", "patch_size"), [(0, 1), (2, 1), (6, 1), (2, 4)])
def test_dygformer_equals_its_equations(tmp_path, num_batches, patch_size):
    case = StreamCase(
        "dygformer", tmp_path, num_batches, dim=12, layers=2, neighbors=6, patch_size=patch_size
    )
    model = case.model

    def list_slots(node):
        history = case.list_history(node)[:6][::-1]
        own_slot = node, torch.zeros(2).double(), 0
        return [own_slot, *((w, case.features[e], case.now - t) for e, w, t in history)]

    def encode_count(count):
        return model.occurrence(torch.tensor([count]).double())

    def build_tokens(slots, counters):
        length = math.ceil(len(slots) / patch_size) * patch_size
        occurrences = [sum(encode_count(each[w]) for each in counters) for w, *_ in slots]
        channels = [
            pad_tokens([case.nodes[w] for w, *_ in slots], length, 2),
            pad_tokens([features for _, features, _ in slots], length, 2),
            pad_tokens([case.encode_time(age) for *_, age in slots], length, 16),
            torch.stack(occurrences + [2 * encode_count(0)] * (length - len(slots))),
        ]
        patches = [x.view(length // patch_size, -1) for x in channels]
        return torch.cat([f(x) for f, x in zip(model.channels, patches, strict=True)], dim=1)

    def score_pair(u, v):
        sequences = list_slots(u), list_slots(v)
        counters = [Counter(w for w, *_ in slots) for slots in sequences]
        tokens = [build_tokens(slots, counters) for slots in sequences]
        encoded = apply_torch_transformer(model.transformer, torch.cat(tokens))
        means = [part.mean(dim=0) for part in encoded.split(list(map(len, tokens)))]
        return model.score(torch.cat([model.output(mean) for mean in means]))

    case.assert_scores(score_pair)


def build_neurtw_case(directory, num_batches, **axes):
    defaults = {"dim": 6, "hops": 2, "neighbors": 4, "forgetting": 10, "degree_bias": 2}
    return StreamCase("neurtw", directory, num_batches, solver_steps=2, **defaults | axes)


def solve_ode(ode, copy, h, duration):
    (reset_weight, update_weight), step = ode.gates[copy].chunk(2), 1 / ode.num_steps

    def compute_slope(h):
        candidate = torch.tanh(ode.candidate[copy] @ ((reset_weight @ h).sigmoid() * h))
        return duration * (1 - (update_weight @ h).sigmoid()) * (candidate - h)

    for _ in range(ode.num_steps):
        k1 = compute_slope(h)
        k2 = compute_slope(h + step / 2 * k1)
        k3 = compute_slope(h + step / 2 * k2)
        k4 = compute_slope(h + step * k3)
        h = h + step / 6 * (k1 + 2 * k2 + 2 * k3 + k4)
    return h


@pytest.mark.parametrize("num_batches", [1, 6])
def test_neurtw_equals_its_equations(tmp_path, num_batches):
    case = build_neurtw_case(tmp_path, num_batches, walks=3)
    model = case.model
    torch.manual_seed(0)
    walks = model.sample_walks(case.past, torch.arange(NODES), draw_quantiles(2, 3, "cpu"))
    nodes, events = (field.tolist() for field in walks)

    @cache
    def encode_identity(node, start):
        counts = [sum(walk[position] == node for walk in nodes[start]) for position in range(3)]
        return model.identity(torch.tensor(counts).double() / 3)

    def encode_walk(walk, walk_events, u, v):
        states, later = torch.zeros(2, 6).double(), case.now
        for node, event in zip(walk, walk_events, strict=True):
            if node < 0:
                break
            if event >= 0:
                duration = math.log10(1 + later - EVENTS[event][2]) + 0.01
                states = [solve_ode(model.ode, *each, duration) for each in enumerate(states)]
                later = EVENTS[event][2]
            identity = encode_identity(node, u) + encode_identity(node, v)
            inputs = torch.cat([case.nodes[node], case.features[event] * (event >= 0), identity])
            states = model.feature_cell(inputs, states[0]), model.identity_cell(identity, states[1])
        return model.walk_encoding(torch.cat(states))

    def embed_endpoint(start, u, v):
        own_walks = zip(nodes[start], events[start], strict=True)
        return model.output(sum(encode_walk(*walk, u, v) for walk in own_walks) / 3)

    case.assert_scores(
        lambda u, v: model.score(torch.cat([embed_endpoint(u, u, v), embed_endpoint(v, u, v)]))
    )


@pytest.mark.parametrize("num_batches", [1, 4])
def test_neurtw_draws_each_walk_with_its_probability(tmp_path, num_batches):
    case = build_neurtw_case(tmp_path, num_batches, walks=20_000)

    def list_choices(node, before):
        history = case.list_history(node, before)[:4]
        recency = [math.exp(-10 * (case.now - time) / case.duration) for *_, time in history]
        degree = [math.exp(-2 / (len(case.list_history(w, e)) + 0.01)) for e, w, _ in history]
        probabilities = [
            (e, w, (first / sum(recency) + second / sum(degree)) / 2)
            for (e, w, _), first, second in zip(history, recency, degree, strict=True)
        ]
        return probabilities or [(-1, -1, 1.0)]

    quantiles = draw_quantiles(2, 20_000, "cpu")
    case.assert_walk_probabilities(
        case.model.sample_walks(case.past, torch.tensor(SOURCES), quantiles), list_choices
    )
