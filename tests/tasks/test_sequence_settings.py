"""No setting or hyperparameter is accepted and ignored."""

from dataclasses import replace

import pytest
from helpers import sequence_data

from dygbench.config.declaration import list_built_in_models
from dygbench.config.plan import OPTIMIZER_HYPERPARAMETERS, PublishedChoices, Trial
from dygbench.config.protocol import ProtocolConfig, list_protocol_settings
from dygbench.evaluation import scoring

# Each protocol setting, with data on which it matters.
DATA_BY_SETTING = {
    "split_rule": lambda: sequence_data.make_series(steps=30),
    "scaling": sequence_data.make_series,
    "error_units": sequence_data.make_series,
    "missing_readings": sequence_data.make_series,
    "class_weights": lambda: sequence_data.make_labeled_snapshots(classes=3),
    "targets": lambda: replace(sequence_data.make_series(), measured=(0,)),
    "covariates": lambda: replace(sequence_data.make_series(), measured=(0,)),
    "carry_state": sequence_data.make_series,
    "default_features": sequence_data.make_undirected_links,
    "edge_weights": sequence_data.make_series,
    "encoder": sequence_data.make_series,
    "readout": sequence_data.make_series,
    "link_score": sequence_data.make_undirected_links,
    "snapshot_negatives": sequence_data.make_undirected_links,
    "hard_negatives": sequence_data.make_undirected_links,
    "window": sequence_data.make_series,
}
OTHER_VALUES = {
    "dim": 5,
    "k": 1,
    "periods": 2,
    "bases": None,
    "leakage": 0.9,
    "sigma": 0.1,
    "normalization": {"none": "sym", "sym": "none", "rw": "sym"},
}


def train_and_score(raw, model, directory, trial=sequence_data.TRIAL, **settings):
    task = sequence_data.build_sequence_task(raw, model, directory, **{"epochs": 2, **settings})
    [member] = sequence_data.train_sequence_trials(task, [trial])
    scores = scoring.compute_test_scores(
        task.data, sequence_data.predict_sequence_split(task, member)
    )
    return member.history.train_loss, scores


def test_setting_cases_cover_every_sequence_protocol_setting():
    settings = {*list_protocol_settings("series"), *list_protocol_settings("snapshots")} - {
        "base",
        "default_grids",
        "shuffle_windows",  # planning turns it into a training option: see test_traffic_protocol.py
    }
    assert settings == set(DATA_BY_SETTING)


@pytest.mark.parametrize("setting", DATA_BY_SETTING)
def test_sequence_task_depends_on_each_protocol_setting(setting, tmp_path):
    value = dict(ProtocolConfig.from_base("published", window=3, covariates=False))[setting]
    raw, paper = DATA_BY_SETTING[setting](), PublishedChoices(targets="all_channels")
    default = train_and_score(raw, "gcrn_gru", tmp_path / "a", published=paper)
    assert default == train_and_score(raw, "gcrn_gru", tmp_path / "b", published=paper)
    changed = train_and_score(
        raw, "gcrn_gru", tmp_path / "c", published=paper, overrides={setting: value}
    )
    assert default != changed


@pytest.mark.parametrize(
    "setting",
    [
        {"split": (0.5, 0.75)},
        {"lags": 3},
        {"horizon": 2},
        {"clock": ("time_of_day",), "period": 6},
        {"clock": ("day_of_week",), "period": 2},
        {"epochs": 3},
        {"trial": Trial(seed=2, lr=0.01, weight_decay=0.001)},
        {"trial": Trial(seed=1, lr=0.02, weight_decay=0.001)},
        {"trial": Trial(seed=1, lr=0.01, weight_decay=0.1)},
    ],
    ids=str,
)
def test_sequence_task_depends_on_each_data_and_trial_setting(setting, tmp_path):
    raw = sequence_data.make_series()
    assert train_and_score(raw, "tgcn", tmp_path / "a") != train_and_score(
        raw, "tgcn", tmp_path / "b", **setting
    )


@pytest.mark.parametrize("model", sequence_data.MODELS)
def test_sequence_model_depends_on_each_hyperparameter(model, tmp_path):
    raw, model_config = sequence_data.make_series(), sequence_data.ARCHITECTURES[model]
    assert set(list_built_in_models()[model].grid) == {*model_config, *OPTIMIZER_HYPERPARAMETERS}
    default = train_and_score(raw, model, tmp_path)
    for hyperparameter, value in model_config.items():
        other = (
            OTHER_VALUES[hyperparameter][value]
            if hyperparameter == "normalization"
            else OTHER_VALUES[hyperparameter]
        )
        assert (
            train_and_score(raw, model, tmp_path / hyperparameter, axes={hyperparameter: other})
            != default
        ), hyperparameter


@pytest.mark.parametrize("model", ["gcrn_gru", "gcrn_lstm", "gclstm"])
def test_chebyshev_model_with_one_term_ignores_normalization(model, tmp_path):
    first, *others = (
        train_and_score(
            sequence_data.make_series(),
            model,
            tmp_path / name,
            axes={"k": 1, "normalization": name},
        )
        for name in ("none", "sym", "rw")
    )
    assert others == [first, first]
    spec = list_built_in_models()[model]
    assert spec.canonicalize_config({"k": 1, "normalization": "rw"}) == {"k": 1}
