"""The distribution of whole walks, against probabilities that are enumerated by recursion."""

from collections import Counter

import numpy as np
import pytest
import torch

from dygbench.loaders.link_history import LinkHistory
from dygbench.loaders.walks import (
    WAIT,
    OrderedChoice,
    sample_snapshot_walks,
    sample_temporal_walks,
)

WALK_COUNT, FORGETTING = 40_000, 3
# (source, target, time), with equal times and a repeated pair
EVENTS = [(0, 1, 0), (1, 2, 1), (3, 1, 1), (2, 0, 3), (0, 1, 4), (4, 2, 7), (1, 4, 8), (1, 3, 10)]
SNAPSHOTS = [[(0, 1), (1, 2)], [(0, 1), (0, 3), (3, 0)], [(2, 0), (2, 4), (4, 1)], [], [(4, 3)]]


def build_history(links, offsets, directed=True):
    source, target, times = np.array(links).T
    weight, offsets = np.ones(len(times)), np.array(offsets)
    return LinkHistory(5, source, target, weight, times.astype(float), offsets, directed)


def list_walks(walks):
    boundaries = np.flatnonzero(np.diff(walks.walk_index)) + 1
    return [tuple(walk.tolist()) for walk in np.split(walks.nodes, boundaries)]


def assert_distribution(walks, expected):
    counts = Counter(list_walks(walks))
    assert counts.keys() <= expected.keys()
    for walk, probability in expected.items():
        mean = WALK_COUNT * probability
        assert abs(counts[walk] - mean) < 5 * mean**0.5 + 1, walk


def weigh_events(events, bias):
    """The probabilities of `events`, of which the first are preferred."""
    distances = np.array([abs(event[2] - events[0][2]) for event in events]) / EVENTS[-1][2]
    weights = {
        "uniform": np.ones(len(events)),
        "linear": np.arange(len(events), 0, -1),
        "exponential": np.exp(-FORGETTING * distances),
    }[bias]
    return zip(events, weights / weights.sum(), strict=True)


@pytest.mark.parametrize(
    ("start_bias", "step_bias"),
    [("uniform", "linear"), ("linear", "exponential"), ("exponential", "uniform")],
)
def test_sample_temporal_walks_has_the_exact_distribution(start_bias, step_bias):
    expected, length = Counter(), 4

    def extend_walk(walk, time, probability):
        later = [event for event in EVENTS if event[2] > time and walk[-1] in event[:2]]
        if len(walk) == length or not later:
            expected[walk] += probability
            return
        for (u, v, next_time), share in weigh_events(later, step_bias):
            extend_walk((*walk, u + v - walk[-1]), next_time, probability * share)

    for (u, v, time), share in weigh_events(EVENTS[::-1], start_bias):
        extend_walk((u, v), time, share / 2)
        extend_walk((v, u), time, share / 2)
    torch.manual_seed(0)
    history = build_history(EVENTS, [0, len(EVENTS)])
    walks = sample_temporal_walks(history, WALK_COUNT, length, start_bias, step_bias, FORGETTING)
    assert_distribution(walks, expected)


def test_sample_temporal_walks_takes_one_event_if_all_times_are_equal():
    history = build_history([(u, v, 5) for u, v, _ in EVENTS], [0, len(EVENTS)])
    walks = sample_temporal_walks(history, 50, 80, "exponential", "exponential")
    assert list(map(len, list_walks(walks))) == [2] * 50


def test_ordered_choice_keeps_its_precision_where_weights_underflow():
    groups, distances = np.repeat([0, 500_000], 3), np.tile([0, 0.999, 1], 2)
    choice = OrderedChoice(groups, distances, "exponential", forgetting=1000)
    start = np.repeat([1, 4], WALK_COUNT)
    offsets = choice.sample_indices(start, start + 2, np.random.default_rng(0)) - start
    assert offsets.reshape(2, -1).mean(axis=1) == pytest.approx([1 / (1 + np.e)] * 2, abs=0.01)


@pytest.mark.parametrize(("recent", "directed"), [(0, True), (3, True), (3, False), (9, True)])
def test_sample_snapshot_walks_has_the_exact_distribution(recent, directed):
    graphs = [{*graph, *(() if directed else ((v, u) for u, v in graph))} for graph in SNAPSHOTS]
    boundary = max(len(graphs) - recent, 0)
    phases = [(set().union(*graphs[:boundary]), ())] * 2 + [(g, (WAIT,)) for g in graphs[boundary:]]
    expected = Counter()

    def extend_walk(walk, node, phases, probability):
        if not phases:
            if sum(position != WAIT for position in walk) > 1:
                expected[walk] += probability
            return
        (graph, filler), *later_phases = phases
        successors = [v for u, v in graph if u == node]
        for v in successors:
            extend_walk((*walk, v), v, later_phases, probability / len(successors))
        if not successors:
            extend_walk(walk + filler, node, later_phases, probability)

    for node in range(5):
        extend_walk((node,), node, phases, 1 / 5)
    links = [(u, v, step) for step, graph in enumerate(SNAPSHOTS) for u, v in graph]
    history = build_history(links, np.cumsum([0, *map(len, SNAPSHOTS)]), directed)
    torch.manual_seed(0)
    assert_distribution(sample_snapshot_walks(history, WALK_COUNT // 5, 2, recent), expected)
