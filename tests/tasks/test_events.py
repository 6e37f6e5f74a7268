"""`StreamTask` with every built-in event model: leaks, gradients and settings."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers.event_data import (
    MODELS,
    TRAINED,
    build_event_dataset,
    build_event_task,
    build_events,
    fit_and_predict,
    make_random_events,
    predict_event_split,
    prepare_event_data,
    train_event_trial,
)
from sklearn.metrics import roc_auc_score

from dygbench.config.declaration import ModelSpec, read_declared_classes
from dygbench.errors import ModelError
from dygbench.utils.tensor_trees import map_tensors


def compute_auroc(predictions):
    scores = np.r_[predictions["positive"], predictions["negative"]]
    return roc_auc_score(np.repeat([1, 0], len(scores) // 2), scores)


def rewire_events(raw, first, last=None):
    """With other targets and features for a range of events."""
    target, features = raw.target.copy(), raw.features.copy()
    target[first:last] = (target[first:last] + 7) % len(raw.node_ids)
    features[first:last] *= 1000
    return replace(raw, target=target, features=features)


@pytest.mark.parametrize("name", TRAINED)
def test_stream_task_weights_are_independent_of_validation_and_test_data(tmp_path, name):
    raw = make_random_events(events=120)
    data = prepare_event_data(tmp_path, raw)
    first = data.metadata.sizes["train"]
    times = np.r_[raw.times[:first], raw.times[first:] * 1000]
    changed = prepare_event_data(tmp_path, replace(rewire_events(raw, first), times=times))
    weights = [
        train_event_trial(build_event_task(d, MODELS[name])).weights for d in (data, changed)
    ]
    assert torch.equal(*weights)


@pytest.fixture(scope="module", params=MODELS)
def unperturbed(request, tmp_path_factory):
    """A model, a raw stream, its prepared data and the model's test predictions."""
    spec, raw = MODELS[request.param], make_random_events(events=300)
    data = prepare_event_data(tmp_path_factory.mktemp("unperturbed"), raw)
    return spec, raw, data, fit_and_predict(data, spec)


def test_event_model_scores_are_independent_of_later_events(tmp_path, unperturbed):
    spec, raw, data, before = unperturbed
    start, later_start = data["link_offsets"][data.metadata.parts["test"][0] + np.array([0, 2])]
    after = fit_and_predict(prepare_event_data(tmp_path, rewire_events(raw, later_start)), spec)
    for key in ("positive", "negative", "historical", "rank"):
        assert np.array_equal(before[key][: later_start - start], after[key][: later_start - start])
    assert any(not np.array_equal(before[key], after[key]) for key in before)


def test_stream_task_scores_a_batch_before_the_model_receives_it(tmp_path, unperturbed):
    spec, raw, data, predictions = unperturbed
    start, stop = data["link_offsets"][data.metadata.parts["test"][0] + np.array([0, 1])]
    # All of the batch but its last event becomes a copy of that event, which would leak it.
    source, target, features = raw.source.copy(), raw.target.copy(), raw.features.copy()
    source[start:stop], target[start:stop] = source[stop - 1], target[stop - 1]
    features[start:stop] = 99
    copies = prepare_event_data(
        tmp_path, replace(raw, source=source, target=target, features=features)
    )
    before, after = predictions["positive"], fit_and_predict(copies, spec)["positive"]
    assert before[stop - start - 1] == pytest.approx(after[stop - start - 1], abs=1e-5)


@pytest.mark.parametrize("span", [10_000, 25], ids=["distinct times", "long runs of equal times"])
@pytest.mark.parametrize("name", MODELS)
def test_event_model_scores_at_chance_on_a_random_stream(tmp_path, name, span):
    dataset = build_event_dataset(batch_size=100, hard_negatives=False)
    data = prepare_event_data(
        tmp_path, make_random_events(events=4000, nodes=80, span=span), dataset
    )
    assert compute_auroc(fit_and_predict(data, MODELS[name], dataset)) == pytest.approx(
        0.5, abs=0.05
    )


def generate_bursts(seed=0, events=1500):
    """Ten pairs are active at a time, and are replaced every 100 events."""
    rng, times = np.random.default_rng(seed), np.arange(events)
    pair = rng.integers(10, size=events) + times // 100 * 10
    return build_events(pair % 50, 50 + rng.permutation(160)[pair] % 60, times, bipartite=True)


@pytest.mark.parametrize("name", MODELS)
def test_event_model_learns_recurring_pairs(tmp_path, name):
    dataset = build_event_dataset(hard_negatives=False, batch_size=20)
    data = prepare_event_data(tmp_path, generate_bursts(), dataset)
    epochs = 3 if name == "streamgnn" else 1
    assert compute_auroc(fit_and_predict(data, MODELS[name], dataset, epochs=epochs)) > 0.7


@pytest.mark.parametrize("name", TRAINED)
def test_event_model_trains_every_parameter_and_is_deterministic(tmp_path, name):
    data = prepare_event_data(tmp_path, make_random_events(events=160))
    task = build_event_task(data, MODELS[name])
    member = train_event_trial(task, epochs=2)
    first, second = (predict_event_split(task, member) for _ in range(2))
    assert all(np.array_equal(first[key], second[key]) for key in first)
    assert len(first["rank"]) == task.data.metadata.sizes["test"]
    assert torch.equal(member.weights, train_event_trial(task, epochs=2).weights)

    network, state = member.network.train(), task.initial_state(member.network)
    for batch in task.iter_batches("train"):
        loss, state = task.compute_loss(network, batch, state)
        loss.backward()
        state = map_tensors(torch.Tensor.detach, state)
    trainable = {key: p for key, p in network.named_parameters() if p.requires_grad}
    assert [key for key, p in trainable.items() if p.grad is None or not p.grad.any()] == []


@pytest.mark.parametrize("name", TRAINED)
def test_event_model_scores_depend_on_an_event_three_batches_earlier(tmp_path, name):
    raw = make_random_events(nodes=60)
    data = prepare_event_data(tmp_path, raw)
    test = data.metadata.parts["test"][0]
    changed = prepare_event_data(
        tmp_path, rewire_events(raw, *data["link_offsets"][test - 3 : test - 1])
    )
    tasks = [build_event_task(d, MODELS[name]) for d in (data, changed)]
    member = train_event_trial(tasks[0])
    before, after = (predict_event_split(task, member)["positive"][:16] for task in tasks)
    assert not np.allclose(before, after)


@pytest.mark.parametrize("protocol", ["standard", "published"])
@pytest.mark.parametrize("name", MODELS)
def test_event_model_scores_are_finite_on_degenerate_streams(tmp_path, name, protocol):
    """One destination in the first batch, isolated nodes, extreme features, float times."""
    raw = make_random_events(events=120, nodes=30)
    raw.target[:20], raw.features[:, 0], raw.features[50, 1] = 0, 1, 1e6
    raw = replace(raw, node_ids=[*raw.node_ids, "isolated"], times=raw.times / 7 - 3)
    raw = replace(raw, node_features=np.ones((31, 3), np.float32))
    dataset = build_event_dataset(protocol)
    predictions = fit_and_predict(prepare_event_data(tmp_path, raw, dataset), MODELS[name], dataset)
    assert all(np.isfinite(values).all() for values in predictions.values())


@pytest.mark.parametrize(
    ("name", "hyperparameter", "value"),
    [
        *((name, "dim", 12) for name in ("jodie", "dyrep", "tgat", "tgn")),
        *((name, "neighbors", 2) for name in ("dyrep", "tgat", "tgn")),
        *((name, "layers", 1) for name in ("tgat", "tgn")),
        *((name, "gnn_ratio", 0.5) for name in ("tgat", "tgn")),
        ("edgebank_window", "window", 0.9),
        ("popularity", "decay", 0.3),
    ],
)
def test_event_model_scores_depend_on_each_hyperparameter(tmp_path, name, hyperparameter, value):
    data = prepare_event_data(tmp_path, make_random_events())
    default, other = (
        fit_and_predict(data, MODELS[name], **hyperparameters)
        for hyperparameters in ({}, {hyperparameter: value})
    )
    assert not np.array_equal(default["positive"], other["positive"])


@pytest.mark.parametrize(
    "setting",
    [
        {"event_negatives": "never_linked"},
        {"time_gaps": "linear"},
        {"batch_size": 10},
        {"keep_equal_times": False},
        {"event_optimizer": "adam"},
        {"scaling": "whole_series"},
    ],
    ids=str,
)
def test_stream_task_weights_depend_on_each_protocol_setting(tmp_path, setting):
    default, other = (
        train_event_trial(
            build_event_task(
                prepare_event_data(tmp_path, make_random_events(), dataset),
                MODELS["jodie"],
                dataset,
            )
        )
        for dataset in (build_event_dataset(), build_event_dataset(**setting))
    )
    assert not torch.equal(default.weights, other.weights)


def load_documented_model(path, edit=lambda code: code):
    page = (Path(__file__).parents[2] / "docs" / "event-models.md").read_text()
    path.write_text(edit(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1]))
    [(name, attributes)] = read_declared_classes(path).items()
    return ModelSpec(name="mine", path=path, class_name=name, **attributes)


def test_documented_model_learns_recurring_pairs(tmp_path):
    spec = load_documented_model(tmp_path / "recency.py")
    assert (
        compute_auroc(fit_and_predict(prepare_event_data(tmp_path, generate_bursts()), spec)) > 0.85
    )


def test_stream_task_rejects_logits_of_the_wrong_shape(tmp_path):
    spec = load_documented_model(
        tmp_path / "wrong.py", lambda code: code.replace(".squeeze(-1)", "")
    )
    with pytest.raises(ModelError, match="one logit per candidate"):
        fit_and_predict(prepare_event_data(tmp_path, generate_bursts()), spec)
