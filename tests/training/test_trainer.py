"""Stopping, divergence, the store and resumption."""

import numpy as np
import pytest
import torch
from helpers import sequence_data

from dygbench.config.plan import TrainingConfig, Trial
from dygbench.data.links import LinkDataset
from dygbench.evaluation.scoring import compute_selection_score
from dygbench.store.trial_files import read_artifact
from dygbench.training import trainer, trials
from dygbench.training.cohort import TrialCohort
from dygbench.training.loops import predict_split
from dygbench.training.trial_stack import build_stacks
from dygbench.training.trial_state import TrialState

TRIALS = [Trial(seed=s, lr=lr, weight_decay=0.001) for s in (0, 1) for lr in (0.1, 0.01)]
TIMING_FIELDS = {"cpu_seconds", "forward_seconds"}


def run_trials(experiment, data, store, selected_trials=TRIALS, **options):
    model_config = sequence_data.ARCHITECTURES[experiment.model.name]
    return trials.train_trials(
        experiment, model_config, selected_trials, data.directory, store, **options
    )


def dump_records(records):
    return [record.model_dump(exclude=TIMING_FIELDS) for record in records]


def count_epochs(monkeypatch, interrupt_at=None):
    """The sizes of the cohorts that ran an epoch."""
    sizes, run_epoch = [], TrialCohort.run_epoch

    def run_counted_epoch(cohort):
        sizes.append(len(cohort.list_running()))
        run_epoch(cohort)
        if len(sizes) == interrupt_at:
            raise KeyboardInterrupt

    monkeypatch.setattr(TrialCohort, "run_epoch", run_counted_epoch)
    return sizes


@pytest.mark.parametrize(
    ("higher", "scores", "best"),
    [(False, [3, 2, 2, 4, 2], 2), (True, [1, 1, 1, 1], 1), (True, [1, 0, 0, 2, 0, 1, 2], 4)],
)
def test_trial_state_stops_after_patience_epochs_without_strict_improvement(
    higher, scores, best, tmp_path
):
    member = TrialState(
        sequence_data.build_sequence_task(sequence_data.make_series(), "tgcn", tmp_path),
        sequence_data.TRIAL,
    )
    training = TrainingConfig(patience=3)
    for epoch, score in enumerate(scores, start=1):
        assert member.get_status(training) is None
        member.weights.fill_(epoch)
        member.end_epoch(1.0, score, higher)
    assert (member.get_status(training), member.history.best_epoch) == ("converged", best)
    assert all((tensor == best).all() for tensor in member.best.values())


def test_cohort_trials_that_stop_at_different_epochs_equal_separate_runs(tmp_path):
    task = sequence_data.build_sequence_task(
        sequence_data.make_series(), "gcrn_lstm", tmp_path, epochs=30, patience=2
    )
    stacked = sequence_data.train_sequence_trials(task, TRIALS)
    assert len({member.epochs for member in stacked}) > 1
    for member in stacked:
        [separate] = sequence_data.train_sequence_trials(task, [member.trial])
        np.testing.assert_allclose(
            member.history.validation, separate.history.validation, atol=1e-8
        )
        torch.testing.assert_close(member.best, separate.best, rtol=0, atol=1e-8)


@pytest.mark.parametrize("model", sequence_data.MODELS)
def test_train_trials_records_a_diverged_trial_without_affecting_others(model, tmp_path):
    experiment, data = sequence_data.build_sequence_experiment(
        sequence_data.make_series(), model, tmp_path / "data"
    )
    diverging_trial = Trial(seed=0, lr=1e30, weight_decay=1.0)
    first, diverged, *rest = run_trials(
        experiment, data, tmp_path / "a", [TRIALS[1], diverging_trial, TRIALS[3]], assess=True
    )
    assert (diverged.status, diverged.validation, diverged.test) == ("diverged", None, {})
    for record, separate in zip(
        [first, *rest], run_trials(experiment, data, tmp_path / "b", TRIALS[1::2]), strict=True
    ):
        assert record.status == "capped"
        assert record.validation_curve == pytest.approx(separate.validation_curve, rel=1e-4)


@pytest.mark.parametrize("protocol", ["standard", "published"])
def test_train_trials_scores_the_best_weights_and_reads_test_data_only_to_assess(
    protocol, tmp_path
):
    experiment, data = sequence_data.build_sequence_experiment(
        sequence_data.make_series(),
        "dcrnn",
        tmp_path / "data",
        protocol=protocol,
        epochs=30,
        patience=2,
    )
    [selected] = run_trials(experiment, data, tmp_path / "a", TRIALS[:1])
    assert selected.test == {} and not list((tmp_path / "a").rglob("*.predictions.*"))
    [record] = run_trials(experiment, data, tmp_path / "a", TRIALS[:1], assess=True)
    assert record.best_epoch < record.epochs and record.forward_seconds > 0
    weights = read_artifact(tmp_path / "a", record.key, "weights")
    validation = trials.predict_with_weights(
        experiment, record.architecture, weights, data, "validation"
    )
    assert compute_selection_score(data, "mae", validation) == pytest.approx(
        record.validation, rel=1e-6
    )
    test = trials.predict_with_weights(experiment, record.architecture, weights, data)
    np.testing.assert_equal(test, read_artifact(tmp_path / "a", record.key, "predictions"))


def test_train_trials_trains_only_missing_trials(tmp_path, monkeypatch):
    experiment, data = sequence_data.build_sequence_experiment(
        sequence_data.make_series(), "tgcn", tmp_path / "data"
    )
    first = run_trials(experiment, data, tmp_path, TRIALS[:3])
    sizes = count_epochs(monkeypatch)
    assert run_trials(experiment, data, tmp_path)[:3] == first
    assert sizes == [1, 1, 1]


@pytest.mark.parametrize(
    ("model", "make"),
    [
        ("gclstm", sequence_data.make_sparse_links),
        ("dyngesn", sequence_data.make_sparse_links),
        ("dcrnn", sequence_data.make_series),
    ],
)
@pytest.mark.parametrize("interval", [0, 1000])
def test_train_trials_resumes_bit_for_bit_after_an_interruption(
    model, make, interval, tmp_path, monkeypatch
):
    experiment, data = sequence_data.build_sequence_experiment(
        make(), model, tmp_path / "data", epochs=7, patience=2
    )
    uninterrupted = run_trials(experiment, data, tmp_path / "a", assess=True)
    total = max(record.epochs for record in uninterrupted)
    monkeypatch.setattr(trainer, "CHECKPOINT_SECONDS", interval)
    sizes = count_epochs(monkeypatch, interrupt_at=total - 1)
    with pytest.raises(KeyboardInterrupt):
        run_trials(experiment, data, tmp_path / "b", assess=True)
    assert dump_records(run_trials(experiment, data, tmp_path / "b", assess=True)) == dump_records(
        uninterrupted
    )
    assert interval or len(sizes) == total + 1  # only the interrupted epoch ran twice
    assert {path.name for path in (tmp_path / "b").rglob("*")}.isdisjoint(
        {"checkpoint.safetensors", "progress.json"}
    )


def test_train_trials_pauses_at_until_and_continues_later(tmp_path, monkeypatch):
    experiment, data = sequence_data.build_sequence_experiment(
        sequence_data.make_series(), "tgcn", tmp_path / "data", epochs=5
    )
    uninterrupted = run_trials(experiment, data, tmp_path / "a")
    sizes = count_epochs(monkeypatch)
    paused = run_trials(experiment, data, tmp_path / "b", until=2)
    assert {(record.status, record.epochs) for record in paused} == {("dropped", 2)}
    [first] = run_trials(experiment, data, tmp_path / "b", TRIALS[:1])
    rest = run_trials(experiment, data, tmp_path / "b", TRIALS[1:])
    assert sizes == [4, 4, 1, 1, 1, 3, 3, 3]
    for record, expected in zip([first, *rest], uninterrupted, strict=True):
        assert record.validation_curve == pytest.approx(expected.validation_curve, rel=1e-4)


@pytest.mark.parametrize("pattern", ["*-*.json", "*.weights.*", "*.predictions.*", "checkpoint.*"])
@pytest.mark.parametrize("damage", ["cut", "flip", "empty"])
def test_train_trials_recomputes_a_corrupt_file(pattern, damage, tmp_path, monkeypatch):
    experiment, data = sequence_data.build_sequence_experiment(
        sequence_data.make_series(), "tgcn", tmp_path / "data"
    )
    expected = run_trials(experiment, data, tmp_path / "a", TRIALS[:1], assess=True)
    run_trials(
        experiment,
        data,
        tmp_path / "b",
        TRIALS[:1],
        assess=True,
        until=2 if "check" in pattern else 9,
    )
    [path] = (tmp_path / "b").rglob(pattern)
    content = bytearray(path.read_bytes())
    content[-20] ^= 1
    path.write_bytes({"cut": content[:-30], "flip": content, "empty": b""}[damage])
    sizes = count_epochs(monkeypatch)
    assert dump_records(
        run_trials(experiment, data, tmp_path / "b", TRIALS[:1], assess=True)
    ) == dump_records(expected)
    assert sizes == ([1, 1, 1] if "check" in pattern else [])  # the last state is stored too


def test_predict_split_ranks_a_snapshot_once_for_all_trials(tmp_path, monkeypatch):
    task = sequence_data.build_sequence_task(
        sequence_data.make_undirected_links(), "gclstm", tmp_path
    )
    calls, rank = [], LinkDataset._rank_samples
    monkeypatch.setattr(
        LinkDataset, "_rank_samples", lambda *arguments: calls.append(None) or rank(*arguments)
    )

    def compute_ranks(seeds):
        calls.clear()
        members = [TrialState(task, Trial(seed=seed, lr=0.01, weight_decay=0)) for seed in seeds]
        [stack] = build_stacks(task, members)
        return [
            predictions["rank"] for predictions in predict_split(task, [stack], "test", replay=True)
        ], len(calls)

    ([separate], count), ((first, second), stacked) = compute_ranks([1]), compute_ranks([0, 1])
    assert stacked == count > 0
    assert separate.tolist() == second.tolist() != first.tolist()
