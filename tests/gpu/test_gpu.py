"""Every trained model on a GPU, with the CPU's results as the reference."""

from functools import partial

import numpy as np
import pytest
import torch
from helpers import sequence_data, static_cases
from helpers.static_cases import MODELS, list_data_names, prepare_case, train_cohort

from dygbench.config.plan import Trial
from dygbench.training.scheduler import run_concurrently
from dygbench.training.trials import train_trials

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")

TRIALS = [Trial(seed=s, lr=lr, weight_decay=0.001) for s in (0, 1) for lr in (0.3, 0.01, 0.003)]
TIMING_FIELDS = {"cpu_seconds", "forward_seconds"}
CASES = [(model, data) for model, spec in MODELS.items() for data in list_data_names(spec)]
FIRST_CASES = [(model, list_data_names(spec)[0]) for model, spec in MODELS.items()]


def train_records(case, store_directory, **options):
    data, experiment, model_config = case
    records = train_trials(
        experiment, model_config, TRIALS, data.directory, store_directory, "cuda", **options
    )
    return [record.model_dump(exclude=TIMING_FIELDS) for record in records]


@pytest.mark.parametrize("protocol", ["standard", "published"])
@pytest.mark.parametrize(("model", "data"), CASES)
def test_captured_cohort_matches_the_cpu(model, data, protocol, monkeypatch, caplog):
    static_cases.disable_randomness(monkeypatch)
    case = prepare_case(model, data, protocol=protocol)
    scale = 0.001 if model == "mpnn_lstm" else 1  # its batch normalization amplifies rounding
    trials = [trial.model_copy(update={"lr": trial.lr * scale}) for trial in static_cases.TRIALS]
    expected, actual = (train_cohort(case, device, trials) for device in ("cpu", "cuda"))
    assert all(member.weights.is_cuda for member in actual.members)
    static_cases.assert_same_results(actual, expected, score_tolerance=0.02)
    if model not in static_cases.EAGER_MODELS:
        assert not caplog.messages
    predictions = [
        sequence_data.predict_sequence_split(cohort.task, cohort.members[-1])
        for cohort in (actual, expected)
    ]
    for name in predictions[1].keys() - {"rank"}:
        np.testing.assert_allclose(predictions[0][name], predictions[1][name], 1e-5, 1e-5)


@pytest.mark.parametrize(("model", "data"), FIRST_CASES)
def test_resumed_run_equals_an_unbroken_one(model, data, tmp_path):
    """Early stopping vacates rows before and after the interruption."""
    case = prepare_case(model, data, tmp_path, epochs=5, patience=1)
    unbroken = train_records(case, tmp_path / "unbroken", assess=True)
    train_records(case, tmp_path / "resumed", assess=True, until=3)
    assert train_records(case, tmp_path / "resumed", assess=True) == unbroken
    devices = {record["environment"]["device"] for record in unbroken}
    assert devices == {torch.cuda.get_device_name()}


def test_concurrent_architectures_equal_sequential_ones(tmp_path):
    names = ["dcrnn", "gclstm", "tgn", "jodie", "series_example", "events_example"]
    cases = {
        name: prepare_case(name, list_data_names(MODELS[name])[0], tmp_path / name, epochs=6)
        for name in names
    }
    expected = [train_records(case, tmp_path / "sequential") for case in cases.values()]
    calls = [partial(train_records, case, tmp_path / "concurrent") for case in cases.values()]
    assert run_concurrently(calls, "cuda") == expected
