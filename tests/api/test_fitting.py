"""`dygbench.fit`."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from helpers.api_study import (
    CLASSES,
    DAYS,
    MODELS,
    NODES,
    SERIES,
    STREAM,
    STUDY_DAY_COUNT,
    make_tables,
)
from helpers.notebooks import Notebook
from torch_geometric.data import TemporalData

import dygbench
from dygbench.errors import LeakError, ModelError, StudyError

TABLES = {name: table[table.time < DAYS[STUDY_DAY_COUNT]] for name, table in make_tables().items()}
ROADS = pd.DataFrame({"source": NODES, "target": np.roll(NODES, 1)})
ARGUMENTS = {
    SERIES: {"data": TABLES["speeds"], "kind": "series", "edges": ROADS},
    STREAM: {"data": TABLES["links"], "kind": "events", "protocol": {"batch_size": 6}},
    CLASSES: {
        "data": TABLES["links"],
        "kind": "snapshots",
        "every": "1D",
        "task": "node_classification",
        "nodes": TABLES["labels"],
        "columns": {"node_features": ["size"]},
        "target": "label",
        "positive": "big",
    },
}
MODEL_CELL = """
    import torch

    class Net(torch.nn.Module):
        grid = {"dim": [6, 2], "lr": [0.1, 0.01]}

        def __init__(self, stream, dim):
            super().__init__()
            self.embedding = torch.nn.Embedding(stream.nodes, dim)

        def forward(self, state, past, queries):
            sources = self.embedding(queries.sources)
            return (sources[:, None] * self.embedding(queries.candidates)).sum(-1)

    class Leaking(Net):
        def forward(self, state, past, queries):
            scores = super().forward(state, past, queries)
            return scores - torch.arange(scores.shape[1])

    class Diverging(Net):
        def forward(self, state, past, queries):
            return super().forward(state, past, queries) * torch.nan
"""


@pytest.fixture
def classes(monkeypatch):
    return Notebook(monkeypatch).run_cell(MODEL_CELL)


def fit_events(model, **options):
    return dygbench.fit(model, TABLES["links"], "events", **{"max_epochs": 1} | options)


@pytest.mark.parametrize(
    ("dataset", "model", "seed"),
    [*((name, MODELS[name], 1001) for name in ARGUMENTS), (STREAM, "popularity", 1000)],
)
def test_fit_equals_the_study_run_with_the_same_seed(results, dataset, model, seed):
    expected = results.trained(dataset, model, seed)
    actual = dygbench.fit(
        model, **ARGUMENTS[dataset], **expected.hyperparameters, seed=seed, max_epochs=2
    )
    assert actual.hyperparameters == expected.hyperparameters
    assert actual.validation_score == pytest.approx(expected.validation_score, rel=1e-5)
    runs = results.runs().query("dataset == @dataset and model == @model and seed == @seed")
    assert actual.test_scores == pytest.approx(dict(runs[["metric", "value"]].values), rel=1e-5)
    pd.testing.assert_frame_equal(actual.learning_curves, expected.learning_curves)
    pd.testing.assert_frame_equal(actual.test_predictions(), expected.test_predictions(), atol=1e-5)
    torch.testing.assert_close(actual.weights(), expected.weights())


def test_fit_defaults_to_the_first_declared_value(classes):
    trained = fit_events(classes.Net, weight_decay=np.float64(0), max_epochs=3)
    assert trained.hyperparameters == {"dim": 6, "lr": 0.1, "weight_decay": 0}
    assert [array.shape for array in trained.weights().values()] == [(len(NODES), 6)]
    curve = trained.learning_curves.validation_score
    assert list(curve.index) == [1, 2, 3]
    assert curve[trained.best_epoch] == curve.max() == pytest.approx(trained.validation_score)


def test_fit_rejects_a_leaking_class_unless_the_check_is_off(classes):
    with pytest.raises(LeakError, match="Leaking fails the leak check"):
        fit_events(classes.Leaking)
    assert fit_events(classes.Leaking, check_leaks=False).test_scores


def test_fit_reports_divergence(classes):
    with pytest.raises(ModelError, match="Diverging diverged with"):
        fit_events(classes.Diverging, check_leaks=False)


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        ("tgn", {"dims": 4}, "Did you mean `dim`"),
        ("tgn", {"max_epoch": 4}, "Did you mean `max_epochs`"),
        ("tgn", {"check_leak": False}, "Did you mean `check_leaks`"),
        ("tgn", {"dim": [4, 8]}, r"fit\.dim"),
        ("tgn", {"protocol": "publishd"}, "Did you mean `published`"),
        ("tgn", {"device": "gpu"}, r"fit\.device"),
        ("tgn", {"lags": 3}, r"fit\.lags"),
        ("tgnn", {}, "Did you mean `tgn`"),
        ("dcrnn", {}, "dcrnn is for series"),
    ],
)
def test_fit_names_an_invalid_argument(model, options, message):
    with pytest.raises(StudyError, match=message):
        fit_events(model, **options)


def test_fit_names_an_invalid_kind(classes):
    with pytest.raises(StudyError, match="Did you mean `events`"):
        dygbench.fit(classes.Net, TABLES["links"], "evnts")


def test_fit_rejects_a_model_for_another_task():
    with pytest.raises(StudyError, match="not node_classification"):
        dygbench.fit("edgebank", **ARGUMENTS[CLASSES])


def test_fit_and_predict_accept_temporal_data():
    source = torch.arange(300) % 7
    events = TemporalData(src=source, dst=(source + 1) % 7, t=torch.arange(300))
    predictions = dygbench.fit("edgebank", events[:200], "events").predict(events)
    assert list(predictions.time) == list(range(170, 300))
    assert (predictions.score > predictions.negative_score).mean() > 0.5


def test_predict_keeps_the_edges_that_fit_was_given():
    edges = ROADS.copy()
    trained = dygbench.fit("tgcn", TABLES["speeds"], "series", edges=edges, dim=2, max_epochs=1)
    edges["target"] = np.roll(NODES, 3)
    expected = trained.test_predictions()
    pd.testing.assert_frame_equal(trained.predict(TABLES["speeds"]), expected)
    assert not np.allclose(trained.predict(TABLES["speeds"], edges).prediction, expected.prediction)


def test_fit_and_predict_have_no_side_effects(classes, tmp_path, monkeypatch, capfd, request):
    def get_process_state():
        generators = torch.get_rng_state().tolist(), np.random.get_state()[1].tolist()
        return torch.get_num_threads(), generators, list(sys.path), Path.cwd(), dict(os.environ)

    thread_count = torch.get_num_threads()
    request.addfinalizer(lambda: torch.set_num_threads(thread_count))
    torch.set_num_threads(2)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    os.utime(tmp_path, (0, 0))  # even a file that is deleted again changes the mtime
    expected = get_process_state()
    trained = fit_events(classes.Net)
    assert get_process_state() == expected
    trained.predict(make_tables()["links"][: len(TABLES["links"])])
    assert get_process_state() == expected
    assert capfd.readouterr() == ("", "")
    assert tmp_path.stat().st_mtime == 0


def test_import_dygbench_loads_neither_torch_nor_pandas():
    code = (
        "import sys, dygbench; print({'torch', 'pandas'} & {*sys.modules}, 'fit' in dir(dygbench))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set() True\n"
