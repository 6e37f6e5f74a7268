"""Link prediction on events, under samplers that replace one end or both ends of a link."""

import numpy as np
import pytest
import torch
from helpers import event_data
from torch import nn

from dygbench.config.models import resolve_model_class
from dygbench.data.negative_samplers import NEGATIVE_SAMPLERS, CandidateSampler
from dygbench.data.prepare import prepare_graph
from dygbench.data.scored_items import list_scored_items

NUM_NODES = 30


class BothEndsSampler(CandidateSampler):
    replaces_source = True

    def sample_pairs(self, links, source, split, epoch):
        _, target = super().sample_pairs(links, source, split, epoch)
        return (source + 1 + links % 5) % NUM_NODES, target


def encode_pairs(sources, targets):
    return (NUM_NODES * sources + targets) / 256 - 2


class PairCode(nn.Module):
    """Its logit identifies the pair."""

    kinds = ("events",)

    def __init__(self):
        super().__init__()
        self.scale = nn.Parameter(torch.ones(()))
        self.query_shapes = []

    def forward(self, state, past, queries):
        self.query_shapes.append(queries.candidates.shape)
        return self.scale * encode_pairs(queries.sources[:, None], queries.candidates)


@pytest.fixture
def data():
    return prepare_graph(
        event_data.make_random_events(nodes=NUM_NODES), event_data.build_event_dataset()
    )


@pytest.fixture
def both_ends_sampler(data, monkeypatch):
    monkeypatch.setitem(NEGATIVE_SAMPLERS, "candidates", BothEndsSampler)


@pytest.mark.usefixtures("both_ends_sampler")
@pytest.mark.parametrize("split", ["validation", "test"])
def test_predict_scores_both_ends_of_a_negative(data, split):
    task = event_data.build_event_task(data, resolve_model_class(PairCode))
    predictions = event_data.predict_event_split(
        task, event_data.train_event_trial(task, epochs=0), split
    )
    items = list_scored_items(data, split)
    assert (items["negative_source"] != items["source"]).all()
    for name, prefix in (("positive", ""), ("negative", "negative_")):
        expected = encode_pairs(items[f"{prefix}source"], items[f"{prefix}target"])
        np.testing.assert_array_equal(predictions[name], expected)


@pytest.mark.usefixtures("both_ends_sampler")
def test_compute_loss_scores_both_ends_of_a_negative(data):
    task = event_data.build_event_task(data, resolve_model_class(PairCode))
    *_, batch = task.iter_batches("train")
    [loss], _ = task.compute_loss(task.build_model(), batch, None)
    samples = batch.samples
    positive = encode_pairs(samples.source, samples.target)
    negative = encode_pairs(samples.negative_source, samples.negative_target)
    expected = np.logaddexp(0, -positive).mean() + np.logaddexp(0, negative).mean()
    assert loss.item() == pytest.approx(expected, rel=1e-5)


def test_compute_loss_calls_the_model_once_if_sources_are_equal(data):
    task = event_data.build_event_task(data, resolve_model_class(PairCode))
    *_, batch = task.iter_batches("train")
    network = task.build_model()
    task.compute_loss(network, batch, None)
    assert network.module.query_shapes == [(len(batch.samples), 2)]


@pytest.mark.usefixtures("both_ends_sampler")
@pytest.mark.parametrize("name", ["jodie", "dyrep", "tgat", "tgn", "graphmixer", "tpnet"])
def test_predict_scores_a_replaced_source_like_a_separate_query(data, name):
    task = event_data.build_event_task(data, event_data.MODELS[name])
    network = task.build_model().eval()
    _, batch, *_ = task.iter_batches("train")
    predictions, state = task.predict(network, batch, task.initial_state(network))
    samples = batch.samples
    candidates = np.column_stack([samples.target, samples.negative_target])
    queries = batch.build_queries(samples.negative_source, candidates, samples.link)
    expected = task.compute_logits(network, state, batch.past, queries)[..., 1]
    torch.testing.assert_close(predictions["negative"], expected)
