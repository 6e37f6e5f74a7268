"""`dygbench predict` and `Results.predict`, on the study of this directory's `conftest.py`."""

import numpy as np
import pandas as pd
import pytest
from helpers.api_study import CLASSES, DAYS, LINKS, MODELS, SERIES, STREAM

from dygbench.cli.main import main


@pytest.fixture
def predict(study_directory, tmp_path, monkeypatch):
    """Runs the command in `tmp_path`, and returns the cells of `out.csv`."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "study.yaml").write_text("name: mine")

    def run_predict(*arguments):
        main(["predict", "study.yaml", "-d", str(study_directory), "-o", "out.csv", *arguments])
        return pd.read_csv("out.csv", dtype=str, keep_default_na=False)

    return run_predict


@pytest.mark.parametrize(
    ("dataset", "columns"),
    [
        (SERIES, "time node horizon channel prediction lower upper"),
        (CLASSES, "time node prediction p_small p_big"),
        (LINKS, "source target rank score"),
    ],
)
def test_command_writes_the_columns_of_each_task(predict, dataset, columns):
    cells = predict("--dataset", dataset, "--model", MODELS[dataset])
    assert list(cells.columns) == columns.split()
    assert {"007", "7", "NA"} < set(cells.get("node", cells.get("source")))


def test_default_model_has_the_best_validation_score(results):
    def compute_validation_score(model):
        seeds = results.runs().query("dataset == @SERIES and model == @model").seed.unique()
        return np.mean([results.trained(SERIES, model, seed).validation_score for seed in seeds])

    models = results.scores().query("dataset == @SERIES").model.unique()
    assert results.predict(SERIES).attrs["model"] == min(models, key=compute_validation_score)


@pytest.mark.parametrize(("dataset", "column"), [(SERIES, "prediction"), (STREAM, "score")])
def test_default_is_the_mean_over_seeds(results, dataset, column):
    arguments = {"pairs": [("x", "y"), ("7", "NA")]} if dataset == STREAM else {}
    mean, *runs = (
        results.predict(dataset, MODELS[dataset], seed=seed, **arguments)[column]
        for seed in (None, 1000, 1001)
    )
    assert not np.allclose(*runs)
    assert list(mean) == pytest.approx(list(np.mean(runs, axis=0)), abs=1e-5)


@pytest.mark.parametrize(
    "content",
    [
        "x,y\n007,NA\n",
        "source,target\nx,y\n007,NA\n",
        "\ufeffTo;note;From\r\ny;a;x\r\nNA;b;007\r\n",
        "payer\tpayee\nx\ty\n007\tNA\n",
    ],
)
def test_pairs_file_may_have_any_header_or_none(predict, tmp_path, content):
    (tmp_path / "pairs.csv").write_text(content)
    cells = predict("--dataset", STREAM, "--model", "recency", "--pairs", "pairs.csv")
    assert cells[["source", "target"]].to_numpy().tolist() == [["x", "y"], ["007", "NA"]]


@pytest.mark.parametrize(
    "content", ["x\nno one\n", "Source ID\nx\nno one\n", "n;from\n1;x\n2;no one"]
)
def test_sources_file_keeps_spaces_in_ids(predict, tmp_path, content):
    (tmp_path / "ids.csv").write_text(content)
    cells = predict("--dataset", STREAM, "--model", "recency", "--sources", "ids.csv")
    assert list(cells.source.unique()) == ["x", "no one"]


def test_ids_are_not_written_as_formulas(predict, tmp_path):
    later = pd.DataFrame({"source": ["=1+1", "-7"], "target": "x", "time": DAYS[60]})
    later.to_csv("later.csv", index=False)
    (tmp_path / "sources.txt").write_text("=1+1\n-7\n")
    arguments = ["--data", "later.csv", "--sources", "sources.txt", "--top-k", "1"]
    cells = predict("--dataset", STREAM, "--model", "edgebank", *arguments)
    assert cells.to_numpy().tolist() == [["'=1+1", "x", "1", "1.0"], ["-7", "x", "1", "1.0"]]


def test_reading_option_applies_to_the_data_file(predict, tmp_path):
    (tmp_path / "later.csv").write_text("source,target,time\nx,007,01/03/2024\n")
    arguments = ["--dataset", STREAM, "--model", "recency", "--data", "later.csv", "--top-k", "1"]
    cells = predict(*arguments, "--set", "day_first=true")
    assert list(cells.query("source == 'x'").target) == ["007"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--dataset", SERIES], "--force"),
        (["--dataset", SERIES, "--force", "--data", "out.csv"], "also an input"),
        (["--dataset", SERIES, "--force", "--data", "absent.csv"], "does not exist"),
        (["--dataset", SERIES, "--force", "--model", "tgn"], "tgcn"),
        (["--dataset", STREAM, "--force", "--sources", "absent.csv"], "does not exist"),
        (["--force"], "Give a data set"),
    ],
)
def test_failure_keeps_the_existing_output(predict, tmp_path, arguments, message):
    (tmp_path / "out.csv").write_text("earlier")
    with pytest.raises(SystemExit, match=message):
        predict(*arguments)
    assert (tmp_path / "out.csv").read_text() == "earlier"
    assert {path.name for path in tmp_path.iterdir()} == {"out.csv", "study.yaml"}


def test_force_replaces_the_output(predict, tmp_path):
    (tmp_path / "out.csv").write_text("earlier")
    assert len(predict("--dataset", SERIES, "--model", "last_value", "--force")) == 8
