"""Training and prediction against the dense reference, with and without node selection."""

import itertools
from functools import partial

import numpy as np
import pytest
import torch
from helpers import sequence_data
from helpers.sequence_reference import ReferenceTrainer
from torch.testing import assert_close

from dygbench.config.plan import Trial
from dygbench.data.scaling import StandardScaler
from dygbench.data.scored_items import list_scored_items
from dygbench.training.trial_state import TrialState, get_trainable_parameters
from dygbench.utils.tensor_trees import map_tensors

NUM_STEPS = 16  # three training windows, of which the last is incomplete
DATASETS = {
    name: partial(make_data, steps=NUM_STEPS)
    for name, make_data in {
        "series": sequence_data.make_series,
        "symmetric series": partial(sequence_data.make_series, symmetric=True),
        "sparse links": sequence_data.make_sparse_links,
        "undirected links": sequence_data.make_undirected_links,
        "featured links": sequence_data.make_featured_links,
        "regression": sequence_data.make_labeled_snapshots,
        "regression, nodes come and go": partial(
            sequence_data.make_labeled_snapshots, presence=0.6
        ),
        "classes, nodes come and go": partial(
            sequence_data.make_labeled_snapshots, classes=3, presence=0.6
        ),
    }.items()
}
TOLERANCES = {"rtol": 0, "atol": 1e-10}


def assert_equals_reference(raw, task):
    trial_state = TrialState(task, sequence_data.TRIAL)
    reference = ReferenceTrainer(raw, task, trial_state)
    network, state = trial_state.network, task.initial_state(trial_state.network)
    parameters = list(get_trainable_parameters(network).values())
    for window, expected in zip(
        task.iter_batches("train"), reference.iter_window_losses(0), strict=True
    ):
        loss, state = task.compute_loss(network, window, state)
        state = map_tensors(torch.Tensor.detach, state)
        assert_close(loss[0], expected, **TOLERANCES)
        actual_gradients = torch.autograd.grad(loss, parameters, materialize_grads=True)
        expected_gradients = torch.autograd.grad(
            expected, reference.parameters, materialize_grads=True
        )
        assert_close(actual_gradients, expected_gradients, **TOLERANCES)
    predictions = sequence_data.predict_sequence_split(task, trial_state)
    for name, expected in reference.predict("test").items():
        if task.data.metadata.task == "node_regression":
            scaler = StandardScaler.from_prepared("target", task.data)
            channel = list_scored_items(task.data, "test")["channel"]
            expected = expected.numpy() * scaler.deviation[channel, 0] + scaler.mean[channel, 0]
        np.testing.assert_allclose(predictions[name], expected, **TOLERANCES)


@pytest.mark.parametrize("protocol", ["standard", "published"])
@pytest.mark.parametrize("data", DATASETS)
@pytest.mark.parametrize("model", sequence_data.MODELS)
def test_model_losses_gradients_and_predictions_equal_dense_reference(
    model, data, protocol, tmp_path
):
    raw = DATASETS[data]()
    assert_equals_reference(
        raw, sequence_data.build_sequence_task(raw, model, tmp_path, protocol=protocol)
    )


@pytest.mark.parametrize(
    ("model", "hyperparameters"),
    [
        *(
            ("gcrn_gru", {"k": k, "normalization": normalization})
            for k, normalization in itertools.product((1, 2, 6), ("none", "sym", "rw"))
        ),
        ("dcrnn", {"k": 1}),
        ("dcrnn", {"dim": 1}),
        ("a3tgcn", {"periods": 1}),
        ("lrgcn", {"bases": None}),
        ("evolvegcn_h", {"dim": 16, "normalization": "none"}),
    ],
)
def test_model_equals_dense_reference_with_other_hyperparameters(model, hyperparameters, tmp_path):
    raw = DATASETS["regression"]()
    assert_equals_reference(
        raw, sequence_data.build_sequence_task(raw, model, tmp_path, hyperparameters)
    )


def test_iter_batches_selects_nodes_in_every_way_on_sparse_links(tmp_path):
    task = sequence_data.build_sequence_task(
        DATASETS["sparse links"](), "gclstm", tmp_path, protocol="published"
    )
    pieces = [piece for window in task.iter_batches("train") for piece in window.segment_batches]
    assert any(piece.segment.state_only for piece in pieces)
    assert max(len(piece.segment.rows) for piece in pieces) < task.data.metadata.nodes / 2
    propagators = [
        propagator
        for piece in pieces
        for propagator in piece.graphs.bind_filter(
            task.build_model().model.lstm.state_filter
        ).propagators
    ]
    assert any(propagator and propagator.node_index is not None for propagator in propagators)
    featured = sequence_data.build_sequence_task(
        DATASETS["featured links"](), "evolvegcn_o", tmp_path / "featured"
    )
    assert (
        next(featured.iter_batches("train")).segment_batches[0].targets.pairs.gathered is not None
    )


@pytest.mark.parametrize(
    ("data", "protocol"),
    [
        ("series", "published"),
        ("sparse links", "standard"),
        ("classes, nodes come and go", "standard"),
    ],
)
@pytest.mark.parametrize("model", sequence_data.MODELS)
def test_trial_cohort_equals_separate_trials_with_torch_optim(model, data, protocol, tmp_path):
    raw = DATASETS[data]()
    task = sequence_data.build_sequence_task(raw, model, tmp_path, protocol=protocol, epochs=2)
    trials = [
        Trial(seed=seed, lr=lr, weight_decay=decay)
        for seed in (0, 1)
        for lr, decay in ((0.01, 0.1), (0.003, 0.0))
    ]
    assert task.max_stack_size >= len(trials)
    for trial_state in sequence_data.train_sequence_trials(task, trials)[1:3]:
        reference = ReferenceTrainer(raw, task, TrialState(task, trial_state.trial))
        reference.train(trial_state.trial, epochs=2)
        assert_close(trial_state.copy_weights(), reference.tensors, rtol=0, atol=1e-8)
