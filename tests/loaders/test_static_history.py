import numpy as np
import pytest
import torch
from helpers.static_cases import prepare_case

from dygbench.loaders.static_history import DeviceEventTables, StaticPast, find_new_nodes
from dygbench.training.fitting import make_task


@pytest.mark.parametrize("seed", range(20))
def test_find_new_nodes_matches_a_set_difference(seed):
    random = np.random.default_rng(seed)
    visited, candidates = (random.integers(12, size=size) for size in (seed % 7, 15))
    expected = np.setdiff1d(candidates, visited)
    capacity = len(expected) + seed % 3
    nodes, index, count = find_new_nodes(torch.tensor(visited), torch.tensor(candidates), capacity)
    assert (count, len(nodes)) == (len(expected), capacity)
    assert nodes[:count].tolist() == expected.tolist()
    all_nodes = [*visited.tolist(), *nodes.tolist()]
    assert index.tolist() == [all_nodes.index(node) for node in candidates]


@pytest.mark.parametrize("batch_index", [1, 4])
def test_static_past_answers_like_the_dynamic_one(batch_index):
    loader = make_task(*prepare_case("jodie", "events")).loader
    dynamic, bounds = loader.get_past(batch_index), loader.links.offsets[batch_index - 1 :][:2]
    size = int(bounds[1] - bounds[0])
    tables = DeviceEventTables.from_host(loader.tables)
    static = StaticPast(tables, torch.tensor(bounds).long(), size, size + 5)
    nodes, events = torch.arange(30).view(5, 6), torch.arange(-1, dynamic.count)
    before = torch.arange(-20, 130, 5).view(5, 6)
    for query in [
        lambda past: (past.now, past.latest, past.latest_nodes.unique()),
        lambda past: [past.neighbors(nodes, 3, limit) for limit in (None, 9, before)],
        lambda past: past.neighbors(nodes, torch.tensor([2, -1, 0, 50])),
        lambda past: (past.degrees(nodes, before), past.last_times(nodes)),
        lambda past: (past.times(events), past.sources(events), past.features(events)),
    ]:
        torch.testing.assert_close(query(static), query(dynamic), rtol=0, atol=0, check_dtype=False)
    assert not static.has_read_future()
    static.features(events + 1)
    assert static.has_read_future()
