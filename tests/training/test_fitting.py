"""Training in memory, and the process-wide state that the entry points must restore."""

import logging
import sys

import numpy as np
import pytest
import torch
from helpers import sequence_data

from dygbench.config.models import resolve_user_model
from dygbench.config.plan import Trial
from dygbench.data.prepare import prepare_graph
from dygbench.store.trial_files import read_artifact
from dygbench.training.runtime import configure_runtime, is_flushing_denormals
from dygbench.training.trials import fit_trials, predict_with_weights, train_trials

TRIALS = [Trial(seed=seed, lr=0.01, weight_decay=0.001) for seed in (1, 0)]
UNCOMPARED_FIELDS = {"cpu_seconds", "forward_seconds", "key"}
# It imports a module from its directory only when it is called.
PROBE_MODEL = """
import torch

from dygbench.training.runtime import is_flushing_denormals


class Probe(torch.nn.Module):
    kinds = ("series",)

    def __init__(self, features):
        super().__init__()
        self.linear = torch.nn.Linear(features, 4)

    def forward(self, x):
        assert torch.get_num_threads() == 1 and is_flushing_denormals()
        return self.linear(x[:, -1]) * __import__("probe_constants").SCALE
"""


def get_process_state():
    return {
        "threads": torch.get_num_threads(),
        "flushes_denormals": torch.tensor(1e-39).mul(0.5).item() == 0,
        "deterministic": torch.are_deterministic_algorithms_enabled(),
        "generator": torch.get_rng_state().tolist(),
        "path": list(sys.path),
    }


@pytest.fixture
def two_threads():
    with configure_runtime():
        torch.set_num_threads(2)
        torch.set_flush_denormal(False)
        yield


@pytest.mark.parametrize(("model", "config"), [("tgcn", {"dim": 3}), ("last_value", {})])
def test_fit_trials_equals_train_trials_and_writes_nothing(model, config, tmp_path, monkeypatch):
    raw = sequence_data.make_series()
    experiment, data = sequence_data.build_sequence_experiment(raw, model, tmp_path / "data")
    monkeypatch.chdir(tmp_path)
    files = set(tmp_path.rglob("*"))
    results = fit_trials(experiment, config, TRIALS, prepare_graph(raw, experiment.dataset))
    assert set(tmp_path.rglob("*")) == files

    store = tmp_path / "store"
    records = train_trials(experiment, config, TRIALS, data.directory, store, assess=True)
    for result, record in zip(results, records, strict=True):
        actual, expected = (
            each.model_dump(exclude=UNCOMPARED_FIELDS) for each in (result.record, record)
        )
        assert actual == expected and record.test
        for name in ("weights", "predictions"):
            np.testing.assert_equal(getattr(result, name), read_artifact(store, record.key, name))


def test_fit_trials_returns_no_weights_for_a_diverged_trial(tmp_path):
    experiment, data = sequence_data.build_sequence_experiment(
        sequence_data.make_series(), "tgcn", tmp_path
    )
    trial = Trial(seed=0, lr=1e30, weight_decay=1.0)
    [result] = fit_trials(experiment, {"dim": 3}, [trial], data)
    assert (result.record.status, result.weights, result.predictions) == ("diverged", {}, {})


def test_train_trials_logs_progress_and_prints_nothing(tmp_path, caplog, capfd):
    experiment, data = sequence_data.build_sequence_experiment(
        sequence_data.make_series(), "tgcn", tmp_path / "data"
    )
    arguments = experiment, {"dim": 3}, TRIALS, data.directory, tmp_path / "store"
    with caplog.at_level(logging.INFO, "dygbench"):
        train_trials(*arguments, until=2)
        train_trials(*arguments)
    assert "epoch 1: 2 of 2 trials running, best validation mae" in caplog.text
    assert "resuming after epoch 2" in caplog.text
    assert {record.levelname for record in caplog.records} == {"INFO"}
    assert capfd.readouterr().out == ""


@pytest.mark.usefixtures("two_threads")
def test_entry_points_restore_the_process_state(tmp_path, monkeypatch):
    (tmp_path / "probe.py").write_text(PROBE_MODEL)
    (tmp_path / "probe_constants.py").write_text("SCALE = 2")
    experiment, data = sequence_data.build_sequence_experiment(
        sequence_data.make_series(), "tgcn", tmp_path / "data"
    )
    model = resolve_user_model("test", "probe", "probe.py:Probe", tmp_path)
    experiment = experiment.model_copy(update={"model": model})
    expected = get_process_state()

    [result] = fit_trials(experiment, {}, TRIALS[:1], data)
    assert get_process_state() == expected
    del sys.modules["probe_constants"]
    predict_with_weights(experiment, {}, result.weights, data)
    assert get_process_state() == expected
    train_trials(experiment, {}, TRIALS[:1], data.directory, tmp_path / "store")
    assert get_process_state() == expected
    with pytest.raises(KeyError):
        predict_with_weights(experiment, {}, {}, data)
    assert get_process_state() == expected


@pytest.mark.usefixtures("two_threads")
@pytest.mark.parametrize("flushes_denormals", [False, True])
def test_configure_runtime_restores_either_denormal_mode(flushes_denormals):
    torch.set_flush_denormal(flushes_denormals)
    expected = get_process_state()
    assert is_flushing_denormals() == expected["flushes_denormals"] == flushes_denormals
    with configure_runtime():
        torch.rand(1)
    assert get_process_state() == expected
