import math
import random

import pytest

from dygbench.config.plan import TrainingConfig, Trial
from dygbench.evaluation.records import SelectedConfig, TrialRecord
from dygbench.search.halving import list_rungs, run_successive_halving
from dygbench.search.selection import select_best_config

TRAINING = TrainingConfig(max_epochs=40, patience=10)  # rungs at 2, 6 and 18


class FakeTrainer:
    """Follows given validation curves. A curve shorter than `max_epochs` ends in divergence."""

    def __init__(self, curves, num_epochs=0):
        self.curves = curves
        self.num_epochs = dict.fromkeys(range(len(curves)), num_epochs)

    def train_until(self, configs, epoch_limit):
        dims = [config.architecture["dim"] for config in configs]
        self.num_epochs |= {dim: max(self.num_epochs[dim], min(epoch_limit, 40)) for dim in dims}
        return [self.make_record(dim) for dim in dims]

    def make_record(self, dim):
        curve = self.curves[dim][: self.num_epochs[dim]]
        diverged = len(curve) < self.num_epochs[dim]
        return TrialRecord(
            key=str(dim),
            architecture={"dim": dim},
            trial=Trial(seed=0),
            status="diverged" if diverged else "capped" if len(curve) == 40 else "dropped",
            validation=None if diverged else min(curve),
            epochs=len(curve),
            best_epoch=1,
            train_loss=curve,
            validation_curve=curve,
            cpu_seconds=len(curve),
            parameters=1,
            environment={},
        )

    def run_search(self):
        configs = [SelectedConfig(architecture={"dim": dim}) for dim in self.num_epochs]
        records = run_successive_halving("mae", TRAINING, configs, self.train_until)
        return select_best_config("mae", records).architecture, {
            r.architecture["dim"]: r for r in records
        }


def make_decreasing_curve(level, epochs=40):
    return [level + 1 / epoch for epoch in range(1, epochs + 1)]


@pytest.mark.parametrize(
    ("num_configs", "max_epochs", "expected"),
    [
        (24, 1000, [10, 30, 90]),
        (2, 1000, [10]),
        (168, 1000, [10, 30, 90, 270, 810]),
        (24, 30, [10]),
    ],
)
def test_list_rungs_triples_until_one_config_remains_or_max_epochs(
    num_configs, max_epochs, expected
):
    assert list_rungs(TrainingConfig(max_epochs=max_epochs), num_configs) == expected


def test_run_successive_halving_keeps_the_best_third_per_rung():
    trainer = FakeTrainer([make_decreasing_curve(level) for level in range(12)])
    best_config, records = trainer.run_search()
    assert best_config == {"dim": 0}
    assert list(trainer.num_epochs.values()) == [40, 18, 6, 6] + [2] * 8
    assert [records[dim].status for dim in range(12)] == ["capped"] + ["dropped"] * 11
    assert records[2].validation == 2 + 1 / 6


def test_run_successive_halving_resumes_a_dropped_config_after_late_divergence():
    best_config, records = FakeTrainer(
        [make_decreasing_curve(0, epochs=30), make_decreasing_curve(2), make_decreasing_curve(1)]
    ).run_search()
    assert (best_config, records[0].status, records[1].epochs) == ({"dim": 2}, "diverged", 2)


def test_run_successive_halving_selects_nothing_if_all_diverge():
    assert FakeTrainer([[], [1.0], make_decreasing_curve(0, epochs=30)]).run_search()[0] is None


@pytest.mark.parametrize("seed", range(20))
def test_run_successive_halving_ignores_stored_epochs_beyond_a_rung(seed):
    rng = random.Random(seed)
    curves = [[rng.random() for _ in range(rng.choice([40, 40, 7, 1]))] for _ in range(14)]
    best_config, records = FakeTrainer(curves).run_search()
    assert (best_config, records) == FakeTrainer(curves, num_epochs=40).run_search()
    assert math.isclose(records[best_config["dim"]].validation, min(curves[best_config["dim"]]))
