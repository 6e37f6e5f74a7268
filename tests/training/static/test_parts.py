"""The GPU engine's optimizer, recurrent layers, metrics and slots, each against its reference."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch
from helpers.static_cases import prepare_case
from sklearn.metrics import average_precision_score, roc_auc_score
from torch import nn

from dygbench.data.scored_items import list_scored_items
from dygbench.training.static.optimizer import StackedAdam
from dygbench.training.static.recurrent import DecomposeRecurrentLayers
from dygbench.training.static.scores import StackScorer
from dygbench.training.static.slots import assign_rows
from dygbench.training.trial_state import TrialSlot

CPU = torch.device("cpu")


@pytest.mark.parametrize("reference_class", [torch.optim.Adam, torch.optim.AdamW])
def test_stacked_adam_matches_torch_for_each_row(reference_class):
    torch.manual_seed(0)
    weights, rates, decays = torch.randn(3, 5).double(), [0.1, 0.01, 0.0], [0.0, 0.3, 0.3]
    rows = [row.clone() for row in weights]
    references = [
        reference_class([row], lr, weight_decay=decay)
        for row, lr, decay in zip(rows, rates, decays, strict=True)
    ]
    moments = torch.zeros_like(weights), torch.zeros_like(weights)
    optimizer = StackedAdam(weights, *moments, 0, reference_class is torch.optim.AdamW)
    optimizer.configure_trials(rates, decays)
    for gradient in torch.randn(6, 3, 5).double():
        optimizer.step(gradient)
        for row, row_gradient, reference in zip(rows, gradient, references, strict=True):
            row.grad = row_gradient.clone()
            reference.step()
    torch.testing.assert_close(weights, torch.stack(rows), rtol=1e-12, atol=1e-12)


@pytest.mark.parametrize(
    "build_layer",
    [
        lambda: nn.LSTM(3, 4, num_layers=2, bidirectional=True, batch_first=True),
        lambda: nn.GRU(3, 4, num_layers=2, bias=False),
        lambda: nn.RNN(3, 4, nonlinearity="relu", bidirectional=True),
        lambda: nn.GRUCell(3, 4),
        lambda: nn.LSTMCell(3, 4),
        lambda: nn.RNNCell(3, 4),
    ],
)
def test_decomposed_recurrent_layers_match_torch(build_layer):
    torch.manual_seed(0)
    layer, x = build_layer().double(), torch.randn(5, 2, 3).double()
    x = x if isinstance(layer, nn.RNNBase) else x[0]
    state = layer(x)[1] if isinstance(layer, nn.RNNBase) else layer(x)
    with DecomposeRecurrentLayers():
        actual = layer(x, state)
    torch.testing.assert_close(actual, layer(x, state))


@pytest.mark.parametrize(
    ("metric", "reference"), [("auroc", roc_auc_score), ("ap", average_precision_score)]
)
def test_ranking_scores_match_scikit_learn_with_ties(metric, reference):
    data = prepare_case("jodie", "events")[0]
    logits = torch.from_numpy(np.random.default_rng(0).integers(6, size=(3, 2, 40))).float()
    logits[2, 1, 7] = torch.inf
    predictions = {"positive": logits[:, 0], "negative": logits[:, 1]}
    *scores, diverged = StackScorer(data, metric, CPU).compute_scores(predictions)
    expected = [reference(np.repeat([1, 0], 40), row.flatten()) for row in logits[:2]]
    np.testing.assert_allclose(scores, expected, 1e-7)
    assert np.isnan(diverged)


@pytest.mark.parametrize(("metric", "expected"), [("mae", 3), ("mse", 9), ("rmse", 3)])
def test_regression_scores_of_a_constant_error(metric, expected):
    data = prepare_case("tgcn", "series")[0]
    targets = torch.tensor(list_scored_items(data, "validation")["target"]).double()
    predictions = {"prediction": torch.stack([targets, targets - 3])}
    assert StackScorer(data, metric, CPU).compute_scores(predictions) == [
        0,
        pytest.approx(expected),
    ]


@pytest.mark.parametrize(
    ("slots", "expected"),
    [
        ([(0, 0, 3), (0, 2, 3)], [[0, None, 1]]),
        ([(0, 0, 4), (0, 3, 4)], [[0, 1]]),  # half of the rows are vacant
        ([(0, 1, 2), (0, 1, 2)], [[0, 1]]),  # from different cohorts
        ([(0, 1, 2), None], [[0, 1]]),
    ],
)
def test_trials_keep_their_rows_while_most_are_occupied(slots, expected):
    members = [
        SimpleNamespace(index=index, slot=slot and TrialSlot(*slot), trial=SimpleNamespace(seed=0))
        for index, slot in enumerate(slots)
    ]
    stacks = assign_rows(members, max_size=8, mixes_seeds=True)
    assert [[member and member.index for member in rows] for rows in stacks] == expected
