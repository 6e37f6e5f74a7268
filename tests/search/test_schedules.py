"""The schedules against torch's schedulers."""

import numpy as np
import pytest
import torch
from torch.optim import lr_scheduler

from dygbench.config.training_options import TrainingOptions
from dygbench.search.schedules import compute_learning_rate

LR, EPOCHS = 0.1, 30


def make_warmup_cosine(optimizer):
    warmup = lr_scheduler.LinearLR(optimizer, 1 / 5, total_iters=4)
    cosine = lr_scheduler.CosineAnnealingLR(optimizer, EPOCHS - 4, eta_min=0.01)
    return lr_scheduler.SequentialLR(optimizer, [warmup, cosine], [4])


def assert_equal_rates(scheduler, make_reference, scores=(), maximize=False):
    options = TrainingOptions(scheduler=scheduler)
    optimizer = torch.optim.SGD([torch.zeros(1)], LR)
    reference = make_reference(optimizer)
    for epoch in range(EPOCHS):
        actual = compute_learning_rate(LR, options, epoch, scores, maximize)
        assert actual == pytest.approx(optimizer.param_groups[0]["lr"], rel=1e-9)
        optimizer.step()
        reference.step(*scores[epoch : epoch + 1])
    assert actual < LR


@pytest.mark.parametrize(
    ("scheduler", "make_reference"),
    [
        ({"name": "cosine", "epochs": EPOCHS}, lambda o: lr_scheduler.CosineAnnealingLR(o, EPOCHS)),
        (
            {"name": "cosine", "epochs": EPOCHS, "warmup_epochs": 4, "min_lr": 0.01},
            make_warmup_cosine,
        ),
        (
            {"name": "multi_step", "milestones": [1, 9, 20], "gamma": 0.5},
            lambda optimizer: lr_scheduler.MultiStepLR(optimizer, [1, 9, 20], 0.5),
        ),
    ],
)
def test_schedule_equals_torch(scheduler, make_reference):
    assert_equal_rates(scheduler, make_reference)


@pytest.mark.parametrize("maximize", [False, True])
@pytest.mark.parametrize("seed", range(5))
def test_plateau_schedule_equals_torch(seed, maximize):
    scores = (5 + np.random.default_rng(seed).normal(0, 0.3, EPOCHS).cumsum()).tolist()
    settings = {"factor": 0.5, "patience": seed % 3, "threshold": 0.05, "min_lr": 0.004}
    mode = "max" if maximize else "min"
    assert_equal_rates(
        {"name": "plateau", **settings},
        lambda optimizer: lr_scheduler.ReduceLROnPlateau(optimizer, mode, **settings),
        scores,
        maximize,
    )
