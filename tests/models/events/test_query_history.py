"""The built-in models that read a history per query."""

import pytest
import torch
from helpers import event_data

from dygbench.data.prepare import prepare_graph
from dygbench.loaders.event_history import Past, Queries

CHANGES = {"caw": {"hops": 2}, "dygformer": {}, "graphmixer": {}, "tpnet": {"forgetting": 0}}


def test_exactly_these_models_declare_query_history():
    assert {name for name, spec in event_data.MODELS.items() if spec.query_history} == {*CHANGES}


@pytest.mark.parametrize("name", CHANGES)
@torch.no_grad()
def test_each_row_equals_a_batch_that_starts_at_its_time(name, monkeypatch):
    """TPNet's state is the same on both sides, so its decay is turned off."""
    monkeypatch.setattr("dygbench.models.events.graphmixer.RECENT_EVENTS", 40)
    dataset = event_data.build_event_dataset("dyglib")
    data = prepare_graph(event_data.make_random_events(nodes=12), dataset)
    spec = event_data.MODELS[name]
    task = event_data.build_event_task(data, spec, dataset, torch.float64, **CHANGES[name])
    network, batch = task.build_model().double().eval(), next(task.iter_batches("test"))
    state = task.initial_state(network)
    for past in [*task.iter_warmup_batches("test"), batch.past]:
        state = task.update_state(network, past, state)

    def compute_logits(past, rows):
        torch.manual_seed(0)
        queries = batch.queries
        selected = Queries(
            past, queries.sources[rows], queries.candidates[rows], queries.times[rows]
        )
        return task.compute_logits(network, state, past, selected)[0]

    tables, counts = (
        task.loader.evaluation_tables,
        data.times.searchsorted(batch.queries.times.numpy()),
    )
    expected = [
        compute_logits(Past(tables, 0, int(count)), [row]) for row, count in enumerate(counts)
    ]
    torch.testing.assert_close(compute_logits(batch.past, slice(None)), torch.cat(expected))
    batch_logits = compute_logits(Past(tables, 0, batch.past.count), slice(None))
    assert not torch.allclose(batch_logits, torch.cat(expected))
