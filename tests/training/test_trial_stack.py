"""Stacked trials give the same results as separately trained ones."""

import numpy as np
import pytest
import torch
from helpers.event_data import (
    MODELS,
    build_event_task,
    make_random_events,
    predict_event_split,
    prepare_event_data,
)
from torch.testing import assert_close

from dygbench.config.plan import Trial
from dygbench.training.cohort import TrialCohort
from dygbench.training.loops import predict_split
from dygbench.training.trial_stack import build_stacks
from dygbench.training.trial_state import TrialState

pytestmark = pytest.mark.parametrize("name", ["jodie", "dyrep", "tgat", "tgn", "ctan"])

TRIALS = [
    Trial(seed=seed, lr=lr, weight_decay=decay)
    for seed in (0, 1)
    for lr, decay in ((0.01, 0.1), (0.003, 0.0))
]


@pytest.fixture
def task(tmp_path, name):
    task = build_event_task(
        prepare_event_data(tmp_path, make_random_events()), MODELS[name], dtype=torch.float64
    )
    assert task.max_stack_size >= len(TRIALS)
    return task


def train_two_epochs(task, members):
    cohort = TrialCohort(task, members)
    for _ in range(2):
        cohort.run_epoch()
    return members


def train_separately(task, trial):
    return train_two_epochs(task, [TrialState(task, trial)])[0]


def test_trial_stack_weights_and_predictions_equal_separate_runs(task):
    members = train_two_epochs(task, [TrialState(task, trial) for trial in TRIALS])
    stacked = predict_split(task, build_stacks(task, members), "test", replay=True)
    for member, predictions in zip(members, stacked, strict=True):
        expected = train_separately(task, member.trial)
        assert_close(member.weights, expected.weights, rtol=0, atol=1e-8)
        assert member.history.validation == pytest.approx(expected.history.validation)
        for key, values in predict_event_split(task, expected).items():
            np.testing.assert_allclose(predictions[key], values, atol=1e-7, err_msg=key)


def test_trial_stack_isolates_a_diverged_trial(task):
    members = [TrialState(task, trial) for trial in TRIALS]
    members[1].weights.fill_(torch.nan)
    train_two_epochs(task, members)
    assert [member.history.diverged for member in members] == [False, True, False, False]
    for member in (members[0], members[2]):
        assert_close(
            member.weights, train_separately(task, member.trial).weights, rtol=0, atol=1e-8
        )


def test_predict_split_calls_the_network_once_per_batch_for_all_trials(task):
    [stack] = build_stacks(task, [TrialState(task, trial) for trial in TRIALS])
    calls = []
    stack.network.register_forward_hook(lambda *_: calls.append(None))
    predictions = list(predict_split(task, [stack], "test", replay=True))
    assert len(calls) == len(list(task.iter_batches("test")))
    assert len({each["rank"].tobytes() for each in predictions}) == 2  # one for each seed


@pytest.mark.parametrize("threshold", [1, 100, 10**9])
def test_optimizer_step_equals_torch_adamw_for_any_bucket_size(task, monkeypatch, threshold):
    monkeypatch.setattr("dygbench.training.trial_stack._LARGE_PARAMETER", threshold)
    [stack] = build_stacks(task, [TrialState(task, trial) for trial in TRIALS])
    copies = [row.clone().requires_grad_() for row in stack.weights]
    optimizer = torch.optim.AdamW(
        {"params": [copy], "lr": trial.lr, "weight_decay": trial.weight_decay}
        for copy, trial in zip(copies, TRIALS, strict=True)
    )

    def compute_losses(weights):
        return (weights * torch.arange(weights.shape[1])).sin().sum(1)

    for _ in range(2):
        stack.optimizer_step(
            compute_losses(torch.cat([each.flatten(1) for each in stack.parameters], dim=1))
        )
        optimizer.zero_grad()
        compute_losses(torch.stack(copies)).sum().backward()
        optimizer.step()
    assert_close(stack.weights, torch.stack(copies), rtol=0, atol=1e-6)
