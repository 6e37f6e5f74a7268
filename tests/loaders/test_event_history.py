"""The queries of `Past`, against brute force."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from helpers.event_data import (
    MODELS,
    build_event_dataset,
    build_event_task,
    make_random_events,
    prepare_event_data,
)

from dygbench.errors import ModelError


def list_latest_events(raw, node, before):
    events = [i for i in range(before) if node in (raw.source[i], raw.target[i])]
    return [(i, raw.target[i] if raw.source[i] == node else raw.source[i]) for i in events[::-1]]


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("bipartite", [False, True])
def test_past_neighbors_equals_a_brute_force_search(tmp_path, seed, bipartite):
    # Few nodes, so that one has more events in a batch than the number of sampled neighbors.
    raw = make_random_events(seed, nodes=12, span=400, bipartite=bipartite)
    dataset = build_event_dataset(batch_size=40)
    task = build_event_task(prepare_event_data(tmp_path, raw, dataset), MODELS["tgat"], dataset)
    nodes = torch.arange(12)
    for batch_index in range(len(task.loader.links.offsets) - 1):
        past = task.get_past(batch_index)
        earlier = torch.from_numpy(np.random.default_rng(batch_index).integers(-1, 300, 12))
        for before in (None, earlier):
            neighbors, degrees = past.neighbors(nodes, 5, before), past.degrees(nodes, before)
            selected = past.neighbors(nodes, torch.tensor([3, 0]), before)
            assert torch.equal(selected.events, neighbors.events[:, [3, 0]])
            for node in range(12):
                limit = past.count if before is None else min(past.count, before[node])
                expected = list_latest_events(raw, node, limit)
                assert degrees[node] == len(expected)
                assert neighbors.real[node].tolist() == [k < len(expected) for k in range(5)]
                actual = list(
                    zip(
                        neighbors.events[node].tolist(), neighbors.nodes[node].tolist(), strict=True
                    )
                )
                assert actual == (expected + [(-1, node)] * 5)[:5]


def test_past_rejects_future_events(tmp_path):
    past = build_event_task(
        prepare_event_data(tmp_path, make_random_events()), MODELS["tgat"]
    ).get_past(3)
    for read in (past.times, past.features, past.sources):
        assert len(read(torch.tensor([-1, past.count - 1]))) == 2
        with pytest.raises(ModelError, match="future"):
            read(torch.tensor([past.count]))
    assert not past.features(torch.tensor([-1])).any()
    assert not past.neighbors(torch.arange(30), torch.tensor([-1, -2])).real.any()


@pytest.mark.parametrize(("protocol", "transform"), [("standard", np.log1p), ("published", float)])
def test_past_gap_is_standardized_on_training_data(tmp_path, protocol, transform):
    raw, dataset = make_random_events(), build_event_dataset(protocol)
    data = prepare_event_data(tmp_path, raw, dataset)
    last, gaps = {}, []
    for i in range(data.metadata.sizes["train"]):
        for node in {raw.source[i], raw.target[i]}:
            gaps.append(transform(raw.times[i] - last.get(node, raw.times[0])))
            last[node] = raw.times[i]
    gap = (
        build_event_task(data, MODELS["tgat"], dataset)
        .get_past(1)
        .gap(torch.tensor(9), torch.tensor(2))
    )
    assert gap.item() == pytest.approx((transform(7) - np.mean(gaps)) / np.std(gaps), rel=1e-5)


@pytest.mark.parametrize(("dated", "step", "elapsed"), [(False, 1, 1), (True, 1, 1e-9)])
def test_past_elapsed_resolves_the_smallest_time_difference(tmp_path, dated, step, elapsed):
    raw = make_random_events()
    times = 1_700_000_000_000_000_000 + step * np.arange(len(raw.times))
    times[0] = 0
    task = build_event_task(
        prepare_event_data(tmp_path, replace(raw, times=times, dated=dated)), MODELS["tgat"]
    )
    past = task.get_past(2)
    assert past.elapsed(past.now, past.latest.times[-1]).item() == elapsed
