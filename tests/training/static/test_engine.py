"""Padding, capacities, masked trials and resuming in the GPU engine."""

from functools import partial

import numpy as np
import pytest
from helpers import event_data, static_cases
from helpers.static_cases import prepare_case, train_cohort

from dygbench.config.plan import Trial
from dygbench.loaders import static_sampling
from dygbench.tasks.static.events import EventSource
from dygbench.training import scheduler
from dygbench.training.runtime import emulate_gpu
from dygbench.training.static import engine
from dygbench.training.trials import train_trials

TRIALS = [Trial(seed=s, lr=lr, weight_decay=0.001) for s in (0, 1) for lr in (0.3, 0.03, 0.003)]


@pytest.mark.parametrize("model", ["jodie", "dyrep", "tgn"])
def test_more_padding_changes_no_result(model, monkeypatch):
    static_cases.disable_randomness(monkeypatch)
    case, assign = prepare_case(model, "events", epochs=1), EventSource._assign_capacities
    with emulate_gpu():
        expected = train_cohort(case)
        monkeypatch.setattr(static_sampling, "_MIN_CAPACITY_STEP", 100)
        monkeypatch.setattr(EventSource, "_assign_capacities", lambda *args: 3 * assign(*args))
        static_cases.assert_same_results(train_cohort(case), expected)


def test_batches_of_very_different_sizes_match_the_cpu(monkeypatch):
    """Equal times enlarge some batches tenfold, as in a log that has only dates."""
    static_cases.disable_randomness(monkeypatch)
    random = np.random.default_rng(0)
    times = np.repeat(np.arange(12), [16, 150, 17, 40, 16, 16, 3, 50, 16, 30, 40, 30])
    raw = event_data.build_events(*random.integers(200, size=(2, len(times))), times)
    case = prepare_case("tgn", "events", raw=raw)
    expected = train_cohort(case)
    with emulate_gpu():
        static_cases.assert_same_results(train_cohort(case), expected)


@pytest.mark.parametrize(
    ("model", "data", "options"),
    [
        ("tgn", "events", {"num_negatives": 3, "loss": "softmax", "grad_clip": 0.01}),
        ("jodie", "events", {"num_negatives": 2, "scheduler": "cosine"}),
        ("gclstm", "sparse_links", {"num_negatives": 2}),
        ("series_example", "series", {"shuffle": True, "batch_size": 5, "loss": "mse"}),
    ],
)
def test_training_options_match_the_cpu(model, data, options, monkeypatch, caplog):
    static_cases.disable_randomness(monkeypatch)
    prepared, experiment, model_config = prepare_case(model, data)
    case = prepared, experiment, model_config | options
    expected = train_cohort(case)
    with emulate_gpu():
        static_cases.assert_same_results(train_cohort(case), expected)
    assert not caplog.messages


def test_exceeded_capacity_is_an_error(monkeypatch):
    case = prepare_case("tgat", "events")
    with emulate_gpu():
        cohort = train_cohort(case, trials=TRIALS[:1])
        monkeypatch.setattr(static_sampling, "_round_capacity", lambda size: max(size - 1, 1))
        with pytest.raises(RuntimeError, match="more nodes than the capacity"):
            cohort.engine.run_epoch(cohort.members)


def test_little_memory_splits_the_cohort(monkeypatch):
    case = prepare_case("dcrnn", "series")
    expected = train_cohort(case)
    monkeypatch.setattr(engine, "_EMULATED_MEMORY_BYTES", 1000)
    with emulate_gpu():
        actual = train_cohort(case)
    assert [member.slot for member in actual.members] == [(index, 0, 1) for index in range(3)]
    static_cases.assert_same_results(actual, expected)


def test_stopped_trials_are_masked_until_half_have_stopped():
    case = prepare_case("tgcn", "series", epochs=1)

    def stop_trials_in_turn():
        cohort, stack_sizes = train_cohort(case, trials=TRIALS), []
        for num_running in (5, 4, 3, 2, 1):
            cohort.engine.run_epoch(cohort.members[-num_running:])
            stack_sizes.append(cohort.members[-1].slot)
        return cohort, [slot and slot.stack_size for slot in stack_sizes]

    expected, _ = stop_trials_in_turn()
    with emulate_gpu():
        actual, stack_sizes = stop_trials_in_turn()
    assert stack_sizes == [6, 6, 3, 3, 1]
    for member, reference in zip(actual.members, expected.members, strict=True):
        np.testing.assert_allclose(member.weights, reference.weights, 1e-6, 1e-7)


@pytest.mark.parametrize(
    ("model", "data"),
    [("tgn", "events"), ("dyngesn", "sparse_links"), ("series_example", "series")],
)
def test_resumed_run_equals_an_unbroken_one(model, data, tmp_path):
    prepared, experiment, model_config = prepare_case(model, data, tmp_path, epochs=4, patience=1)

    def train_records(store_name, **options):
        arguments = experiment, model_config, TRIALS, prepared.directory, tmp_path / store_name
        with emulate_gpu():
            records = train_trials(*arguments, assess=True, **options)
        return [record.model_dump(exclude={"cpu_seconds", "forward_seconds"}) for record in records]

    unbroken = train_records("unbroken")
    assert "dropped" in [record["status"] for record in train_records("resumed", until=2)]
    assert train_records("resumed") == unbroken
    assert all(record["test"] for record in unbroken)


def test_concurrent_architectures_equal_sequential_ones(monkeypatch):
    cases = [prepare_case("tgat", "events"), prepare_case("gclstm", "labels")]

    def train_case(case):
        return static_cases.collect_results(train_cohort(case))["weights"].tolist()

    with emulate_gpu():
        expected = [train_case(case) for case in cases]
        monkeypatch.setattr(scheduler, "THREADED_DEVICES", ("cpu",))
        calls = [partial(train_case, case) for case in cases]
        assert scheduler.run_concurrently(calls, "cpu") == expected
