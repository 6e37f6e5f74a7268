"""The refit stage: what a fit sees, how often it runs, and what reproduces it."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from helpers.event_data import (
    build_event_dataset,
    build_link_snapshots,
    fit_and_predict,
    get_small_config,
    make_random_events,
    make_random_snapshots,
)
from torch import nn

import dygbench
from dygbench.checks import run_checks
from dygbench.config.declaration import list_built_in_models
from dygbench.config.models import resolve_model_class, resolve_user_model
from dygbench.config.plan import Experiment, TrainingConfig, Trial
from dygbench.data.prepare import prepare_graph
from dygbench.data.scored_items import list_scored_items
from dygbench.errors import LeakError, ModelError
from dygbench.loaders.link_history import HistoryReader
from dygbench.models.loading import build_model
from dygbench.models.refit import InvariantPairScore
from dygbench.tasks import refit_cache
from dygbench.training.cohort import TrialCohort
from dygbench.training.fitting import fit_trials, make_task, predict_with_weights
from dygbench.training.trial_state import TrialState

MODELS = list_built_in_models()
every_kind = pytest.mark.parametrize("kind", ["events", "snapshots"])


class RandomEmbedding(nn.Module):
    """Each node's row holds the number of batches seen, the node's number, and a random value."""

    kinds = ("events", "snapshots")
    tasks = ("link",)
    refit_every = 3
    calls = []

    def refit(self, history, previous):
        count = history.num_nodes
        columns = torch.full((count,), history.num_batches), torch.arange(count), torch.rand(count)
        result = torch.stack(columns, dim=1), "carried"
        self.calls.append((history, previous, result))
        return result


def subclass_model(**members):
    return type("Variant", (RandomEmbedding,), members)


def build_experiment(kind, model=RandomEmbedding, epochs=2):
    dataset = build_event_dataset(kind=kind)
    dataset = dataset.model_copy(update={"training": TrainingConfig(max_epochs=epochs)})
    raw = make_random_events() if kind == "events" else make_random_snapshots(0, 15, 40)[0]
    experiment = Experiment(dataset=dataset, model=resolve_model_class(model), grid={})
    return experiment, prepare_graph(raw, dataset)


@pytest.fixture(autouse=True)
def clear_calls():
    RandomEmbedding.calls.clear()


@every_kind
def test_refit_runs_once_per_seed_and_cut_and_receives_its_previous_result(kind):
    experiment, data = build_experiment(kind)
    trials = [Trial(seed=seed, lr=lr, weight_decay=0) for seed in (0, 1) for lr in (0.1, 0.01)]
    fit_trials(experiment, {}, trials, data)
    cuts, calls = range(3, len(data.links.offsets) - 1, 3), RandomEmbedding.calls
    assert sorted(history.num_batches for history, *_ in calls) == sorted([*cuts, *cuts])
    cut_by_result = {id(None): 0} | {id(result): h.num_batches for h, _, result in calls}
    assert all(cut_by_result[id(previous)] == h.num_batches - 3 for h, previous, _ in calls)
    assert len({float(result[0][0, 2]) for *_, result in calls}) == len(calls)


@every_kind
def test_each_link_is_scored_from_the_latest_fit_before_its_batch(kind):
    experiment, data = build_experiment(
        kind, subclass_model(score_pairs=lambda _, source, target: target[:, 0])
    )
    task, links = make_task(data, experiment, {}), data.links
    network = task.build_model()
    network.calibration = nn.Identity()
    for split in "train", "validation", "test":
        state = task.initial_state(network)
        scores = [task.predict(network, batch, state)[0] for batch in task.iter_batches(split)]
        items = list_scored_items(data, split)
        cuts = (items["period"] + (kind == "snapshots")) // 3 * 3
        expected = [
            cut * (target in np.r_[links.source[:stop], links.target[:stop]])
            for cut, stop, target in zip(cuts, links.offsets[cuts], items["target"], strict=True)
        ]
        assert torch.cat([each["positive"][0] for each in scores if each]).tolist() == expected


@pytest.mark.parametrize("directed", [True, False])
def test_read_history_numbers_nodes_by_their_first_link(directed):
    _, linked = make_random_snapshots(nodes=60, directed=directed)
    linked[:2, 20:] = linked[:2, :, 20:] = False
    data = prepare_graph(
        build_link_snapshots(linked, directed), build_event_dataset(kind="snapshots")
    )
    reader = HistoryReader(data)
    for cut in 2, 4:
        history = reader.read_history(cut)
        endpoints = np.column_stack([history.source, history.target]).ravel()
        assert list(dict.fromkeys(endpoints)) == list(range(history.num_nodes))
        nodes = reader.node_ranks.argsort()[: history.num_nodes]
        for step in range(cut):
            adjacency = history.build_adjacency(step, step + 1).toarray()
            assert adjacency.sum() == linked[step].sum()
            np.testing.assert_array_equal(adjacency, linked[step][np.ix_(nodes, nodes)])
        assert len(history.times) == (linked if directed else np.triu(linked))[:cut].sum()


@pytest.mark.parametrize("name", ["dyngem", "dyngraph2vec", "evolve2vec"])
def test_snapshot_model_scores_are_independent_of_later_links(name):
    """tests/tasks/test_events.py has the same test for the event models."""
    _, linked = make_random_snapshots(steps=24)
    dataset = build_event_dataset(kind="snapshots")
    changed = linked.copy()
    changed[22:] = np.roll(linked[22:], 3, axis=1)
    data, changed_data = (
        prepare_graph(build_link_snapshots(x), dataset) for x in (linked, changed)
    )
    before, after = (
        fit_and_predict(each, MODELS[name], dataset)["positive"] for each in (data, changed_data)
    )
    count = (list_scored_items(data, "test")["period"] < 21).sum()
    assert count > 10
    np.testing.assert_array_equal(before[:count], after[:count])
    assert not np.array_equal(np.sort(before[count:]), np.sort(after[count:]))


@every_kind
def test_checkpoint_and_stored_weights_reproduce_the_fits_in_a_new_task(kind):
    experiment, data = build_experiment(kind, epochs=3)
    trial = Trial(seed=5, lr=0.01, weight_decay=0)
    [result] = fit_trials(experiment, {}, [trial], data)
    np.testing.assert_equal(
        predict_with_weights(experiment, {}, result.weights, data), result.predictions
    )
    checkpoint = None
    for _ in range(3):
        task = make_task(data, experiment, {})
        member = TrialState(task, trial)
        if checkpoint:
            member.load_checkpoint(checkpoint)
        TrialCohort(task, [member]).run_epoch()
        checkpoint = member.make_checkpoint()
    assert member.history.train_loss == result.record.train_loss


@every_kind
def test_refit_task_applies_the_training_options(kind):
    experiment, data = build_experiment(kind)
    task = make_task(data, experiment, {"num_negatives": 3, "loss": "softmax"})
    network, batch = task.build_model(), next(iter(task.iter_batches("train")))
    loss, _ = task.compute_loss(network, batch, task.initial_state(network))
    assert loss.item() == pytest.approx(np.log(4))  # before the first fit, all logits are equal


def make_link_frame(count):
    source, target = (
        np.random.default_rng(0).integers(np.arange(500)[:, None] // 10 + 9, size=(500, 2)).T
    )
    return pd.DataFrame({"source": source, "target": target, "time": np.arange(500)})[:count]


def test_trained_model_refits_on_later_data_with_new_nodes():
    options = {"protocol": {"batch_size": 15}, "max_epochs": 1, "check_leaks": False}
    model = dygbench.fit(RandomEmbedding, make_link_frame(300), "events", **options)
    expected, actual = model.test_predictions(), model.predict(make_link_frame(500))
    shared = expected.merge(actual, on="time")
    assert len(shared) > 30 and actual.time.max() > 490
    np.testing.assert_allclose(shared.score_x, shared.score_y, rtol=1e-5)
    last_history = RandomEmbedding.calls[-1][0]
    assert len(last_history.source) > 450 and last_history.num_nodes > 45


@pytest.mark.parametrize(
    "score_pairs",
    [
        lambda _, source, target: target[:, 1] - torch.arange(len(target)),
        lambda _, source, target: target[:, 1] - target[:, 1].mean(),
    ],
    ids=["position", "batch mean"],
)
@every_kind
def test_fit_rejects_a_score_that_depends_on_other_pairs(kind, score_pairs):
    options = {"every": 20} if kind == "snapshots" else {}
    with pytest.raises(LeakError):
        dygbench.fit(subclass_model(score_pairs=score_pairs), make_link_frame(300), kind, **options)


@every_kind
def test_documented_model_passes_the_checks(kind, tmp_path):
    page = (Path(__file__).parents[2] / "docs" / "embeddings.md").read_text()
    (tmp_path / "spectral.py").write_text(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1])
    model = resolve_user_model("test", "spectral", "spectral.py:Spectral", tmp_path)
    assert [result for result in run_checks(model, kind) if result.status == "FAILED"] == []


def test_invariant_pair_score_ignores_a_rotation():
    torch.manual_seed(0)
    head, (source, target) = InvariantPairScore(), torch.randn(2, 20, 6)
    source[0], rotation = 0, torch.linalg.qr(torch.randn(6, 6))[0]
    scores = head.score_pairs(source, target)
    assert scores.std() > 0.01
    torch.testing.assert_close(head.score_pairs(source @ rotation, target @ rotation), scores)


def add_parameter(self):
    nn.Module.__init__(self)
    self.table = nn.Embedding(3, 3)


@pytest.mark.parametrize(
    ("members", "message"),
    [
        ({"refit_every": 0}, "positive integer"),
        ({"refit_every": 2.5}, "positive integer"),
        ({"refit_every": "often"}, "positive integer"),
        ({"refit_every": 12}, "no fit precedes"),
        ({"refit": lambda _, history: None}, r"must take \(self, history, previous\)"),
        ({"refit": lambda *_: np.zeros((3, 3))}, "not ndarray"),
        ({"refit": lambda *_: torch.zeros(99, 3)}, r"not \(99, 3\)"),
        ({"refit": lambda _, h, p: torch.zeros(h.num_nodes, h.num_batches)}, "from 3 to 6"),
        ({"forward": lambda *_: None}, "`forward` would be ignored"),
        ({"compute_loss": lambda *_: None}, "compute_loss would be ignored"),
        ({"score_pairs": lambda _, source: None}, r"must take \(self, source, target\)"),
        ({"score_pairs": lambda _, source, target: source}, "must return a tensor of shape"),
        ({"__init__": add_parameter}, "no `score_pairs`"),
    ],
)
def test_refit_task_rejects_an_invalid_model(members, message):
    experiment, data = build_experiment("events", subclass_model(**members))
    with pytest.raises(ModelError, match=message):
        fit_trials(experiment, {}, [Trial(seed=0, lr=0.01, weight_decay=0)], data)


@pytest.mark.parametrize(
    ("limit", "message"), [("MAX_FITS", "fits, and"), ("MAX_CACHE_BYTES", "GiB")]
)
def test_refit_task_refuses_fits_beyond_a_limit_before_the_second(monkeypatch, limit, message):
    monkeypatch.setattr(refit_cache, limit, 2)
    experiment, data = build_experiment("events")
    with pytest.raises(ModelError, match=message):
        fit_trials(experiment, {}, [Trial(seed=0, lr=0.01, weight_decay=0)], data)
    assert len(RandomEmbedding.calls) <= 1


@pytest.mark.parametrize(
    ("name", "nodes", "changes", "message"),
    [
        ("dyngem", 10_001, {}, "10,001 nodes exceed the limit of 10,000"),
        ("dyngraph2vec", 10_001, {}, "10,001 nodes exceed the limit of 10,000"),
        ("ctdne", 10**8, {}, "Lower `walks`"),
        ("evolve2vec", 10**8, {}, "Lower `walks`"),
        ("ctdne", 9, {"step_bias": "late"}, "uniform, linear or exponential"),
        ("evolve2vec", 9, {"recent": -1}, "`recent` must be an integer of at least 0"),
        ("dyngraph2vec", 9, {"variant": "rnn"}, "ae or aernn"),
    ],
)
def test_model_refuses_large_graphs_and_invalid_hyperparameters(name, nodes, changes, message):
    model_config = get_small_config(MODELS[name], **changes)
    with pytest.raises(ModelError, match=message):
        build_model(MODELS[name], model_config, nodes=nodes, training_nodes=None)
