import random

from dygbench.config.plan import Trial
from dygbench.evaluation.records import SelectedConfig, TrialRecord
from dygbench.search.selection import select_best_config


def make_records(scores, lr=0.01, **architecture):
    return [
        TrialRecord(
            key="a/b",
            architecture=architecture,
            trial=Trial(seed=seed, lr=lr, weight_decay=0.0),
            status="diverged" if score is None else "converged",
            validation=score,
            epochs=1,
            best_epoch=1,
            train_loss=[],
            validation_curve=[],
            cpu_seconds=1.0,
            parameters=1,
            environment={},
        )
        for seed, score in enumerate(scores)
    ]


def test_select_best_config_follows_the_direction_of_the_metric():
    records = (
        make_records([0.1, 0.9], dim=1)
        + make_records([0.6, 0.6], dim=2)
        + make_records([0.4, 0.4], dim=4)
    )
    assert select_best_config("auroc", records).architecture == {"dim": 2}
    assert select_best_config("mae", records).architecture == {"dim": 4}


def test_select_best_config_excludes_a_config_with_a_diverged_seed():
    records = make_records([0.9, None], lr=0.1, dim=1) + make_records([0.5, 0.5], lr=0.01, dim=1)
    assert select_best_config("auroc", records) == SelectedConfig(
        architecture={"dim": 1}, lr=0.01, weight_decay=0
    )
    assert select_best_config("auroc", records[:2]) == SelectedConfig(architecture=None)


def test_select_best_config_breaks_ties_independently_of_record_order():
    records = [
        record
        for dim in (16, 8)
        for bases in (2, None)
        for lr in (0.1, 0.01)
        for record in make_records([0.1, 0.2, 0.3], lr=lr, dim=dim, bases=bases)
    ]
    for seed in range(10):
        random.Random(seed).shuffle(records)
        best_config = select_best_config("mae", records)
        assert (best_config.architecture, best_config.lr) == ({"dim": 8, "bases": None}, 0.01)
