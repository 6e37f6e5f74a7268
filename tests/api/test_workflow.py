"""`dygbench.run` with the real workflow, and the snippets of docs/api.md."""

import os
import re
from pathlib import Path

import pandas as pd
import pytest
from helpers.api_study import run_in_process
from helpers.notebooks import Notebook

import dygbench
from dygbench.config.catalog import SAMPLES_DIRECTORY
from dygbench.errors import StudyError, UserError

MANUAL = Path(__file__).parents[2] / "docs/api.md"
FIT_SNIPPET, RUN_SNIPPET, RESULTS_SNIPPET = re.findall(
    r"```python\n(.*?)```", MANUAL.read_text(), re.S
)


def test_run_trains_a_notebook_class_once_and_equals_fit(tmp_path, monkeypatch):
    def list_stored_files():
        return {path: path.stat().st_mtime_ns for path in tmp_path.glob("results/store/**/*.json")}

    monkeypatch.chdir(tmp_path)
    notebook = Notebook(monkeypatch)
    notebook.run_cell(FIT_SNIPPET)
    variables = notebook.run_cell(RUN_SNIPPET)
    assert variables.trained.test_scores["auroc"] > 0.7
    pd.testing.assert_frame_equal(
        variables.results.trained("calls", "DotProduct").predict(variables.calls),
        variables.trained.predict(variables.calls),
        atol=1e-5,
    )

    stored_files, scores = list_stored_files(), variables.results.scores()
    monkeypatch.chdir(tmp_path.parent)
    environment = dict(os.environ)
    pd.testing.assert_frame_equal(dygbench.run(variables.study, 1, tmp_path).scores(), scores)
    assert stored_files and list_stored_files() == stored_files
    assert (Path.cwd(), os.environ) == (tmp_path.parent, environment)


def test_run_raises_the_cause_of_a_failed_job(tmp_path, capfd):
    (tmp_path / "calls.csv").write_text("source,target,time\n")
    (tmp_path / "empty.yaml").write_text(
        "datasets: [{name: calls, kind: events, path: calls.csv}]\nmodels: []"
    )
    with pytest.raises(UserError, match=r"'empty' has failed.\nFailed: prepare calls: .*calls.csv"):
        dygbench.run(tmp_path / "empty.yaml", cores=1, directory=tmp_path / "output")
    assert capfd.readouterr() == ("", "")


def test_run_validates_the_study_before_the_workflow_starts(tmp_path):
    with pytest.raises(StudyError, match="Did you mean `tgn`"):
        dygbench.run({"datasets": ["uci_sample"], "models": ["tgnn"]}, directory=tmp_path)
    assert not (tmp_path / ".snakemake").exists()


def test_results_snippet_of_the_manual_runs(tmp_path, monkeypatch):
    grid = {"dim": 2, "k": 1, "lr": 0.01, "weight_decay": 0.0}
    content = {
        "name": "default",
        "datasets": ["bixi"],
        "models": ["dcrnn"],
        "grids": {"dcrnn": grid},
        "seeds": {"assessment": 1},
        "training": {"max_epochs": 1},
    }
    run_in_process(content, tmp_path)
    departures = pd.read_csv(SAMPLES_DIRECTORY / "bixi/bixi_station_departures.csv.gz")
    departures.to_csv(tmp_path / "departures_until_today.csv", index=False)
    monkeypatch.chdir(tmp_path)
    variables = Notebook(monkeypatch).run_cell(RESULTS_SNIPPET)
    error = (variables.forecast.prediction - variables.forecast.actual).abs().mean()
    assert error == pytest.approx(variables.model.test_scores["mae"])
