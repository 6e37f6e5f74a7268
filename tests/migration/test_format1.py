"""A study that release 0.1.0 finished in another directory opens whole, and is not retrained."""

import json
import re
import shutil
import tarfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers.projects import Project

from dygbench.api import Results
from dygbench.config.source_hash import clear_source_cache
from dygbench.store.stored_plan import read_plan

SHEETS = ("results", "runs", "trials")
CALLS = {"name": "calls", "kind": "events", "protocol": "published", "path": "links.csv"}
RETRAINED_DATASET = "calls_standard"  # its negatives have changed
ADDED_BASELINES = {"gradient_boosting": 2, "recency": 1}  # the number of runs of each
NUM_ADDED_RUNS = sum(ADDED_BASELINES.values())


@pytest.fixture
def project(tmp_path):
    with tarfile.open(Path(__file__).with_name("format1.tar.xz")) as archive:
        archive.extractall(tmp_path)
    clear_source_cache()
    return Project(tmp_path, "old", "old.yaml")


def read_sheets(directory):
    return {name: pd.read_csv(directory / f"{name}.csv") for name in SHEETS}


def assert_equal_sheets(actual, expected):
    for name in SHEETS:
        pd.testing.assert_frame_equal(actual[name], expected[name])


def assert_opens_whole(project, **options):
    results = Results("old", project.directory, **options)
    cells = results.scores()[["dataset", "model"]].drop_duplicates().values
    assert len(cells) == len(list(project.directory.glob("expected/*.npz"))) > 15
    for dataset, name in cells:
        model, stem = (
            results.trained(dataset, name),
            project.directory / f"expected/{dataset}.{name}",
        )
        assert model.test_predictions().to_csv(index=False) == Path(f"{stem}.test.csv").read_text()
        np.testing.assert_equal(model.weights(), dict(np.load(f"{stem}.npz")))
        yield dataset, model, pd.read_csv(f"{stem}.later.csv")


def test_results_opens_predictions_and_weights_and_predicts(project):
    for dataset, model, expected in assert_opens_whole(project):
        with warnings.catch_warnings(action="error", category=UserWarning):
            file = "later_speeds.csv" if dataset == "speeds" else "later_links.csv"
            actual = model.predict(project.directory / file)
        column = "prediction" if dataset == "speeds" else "score"
        assert list(actual[column]) == pytest.approx(list(expected[column]), rel=1e-4, abs=1e-5)
    results = Results("old", project.directory)
    selection = results.learning_curves().query("stage == 'selection'")
    assert len(selection) == results.trials().epochs.sum() > 0
    assert not (project.report / "records.zip").exists()  # reading writes nothing


def test_report_rebuilds_every_table_without_the_raw_data(call, project):
    expected = read_sheets(project.report)
    for name in ("links.csv", "speeds.csv", "reports/old/runs.csv"):
        (project.directory / name).unlink()
    call(project, "report old.yaml")
    assert_equal_sheets(read_sheets(project.report), expected)
    assert f"(all models on {RETRAINED_DATASET}): negatives now" in project.read_summary()
    assert "net.py" not in project.read_summary()
    call(project, "clean old.yaml --yes")
    assert list(assert_opens_whole(project))


def test_run_reuses_unchanged_trials_and_announces_the_others(call, project):
    """The project has the workflow that the release's `init` copied, too."""
    expected = read_sheets(project.report)
    output = project.run("--cores", "2").stdout
    notice = re.search(
        f"retrains .*edgebank.* on {RETRAINED_DATASET}: negatives now", output
    ).start()
    assert notice < output.index("Running ")
    log = (project.results / "logs/assess/speeds/scaled.log").read_text()
    assert "scaled on speeds is retrained. Its stored trials do not record scale.txt" in log

    actual = read_sheets(project.report)
    for name, sheet in actual.items():
        reused, old = (
            each[(each.dataset != RETRAINED_DATASET) & each.model.isin(expected[name].model)]
            for each in (sheet, expected[name])
        )
        pd.testing.assert_frame_equal(*(each.reset_index(drop=True) for each in (reused, old)))
    records = project.results.glob("*/*/**/*.json")
    retrained = {
        path.relative_to(project.results).parts[1:3]
        for path in records
        if re.search(r'"key":"\w+/\d+/', path.read_text())
    }
    retrained = {each for each in retrained if Path(each[1]).stem not in ADDED_BASELINES}
    assert {experiment for experiment in retrained if experiment[0] != RETRAINED_DATASET} == {
        ("speeds", "scaled.json")
    }
    assert_equal_sheets(read_sheets(project.report / "history/1"), expected)
    call(project, "clean old.yaml --yes")
    assert list(assert_opens_whole(project, history=1))


def test_run_retrains_a_model_that_was_edited_since(project):
    layers = project.directory / "layers.py"
    layers.write_text(layers.read_text().replace("dim)\n", "dim, max_norm=1)\n"))
    with pytest.warns(match="its code has changed"):
        Results("old", project.directory).trained("calls", "net").predict(
            project.directory / "links.csv"
        )
    project.edit_study(datasets=[CALLS])
    assert project.run_pending_jobs() == {"assessed": 2 + NUM_ADDED_RUNS}


def test_run_keeps_reusing_trials_after_an_ablation_is_added(call, project):
    project.edit_study(datasets=[CALLS])
    assert project.run_pending_jobs(report=True) == {"assessed": NUM_ADDED_RUNS}
    with (project.directory / "net.py").open("a") as file:
        file.write("\nclass Ablation(Net):\n    scale = 2\n")
    assert "Out of date" not in call(project, "report old.yaml")
    call(project, "clean old.yaml --yes")
    project.edit_study(seeds={"selection": 1, "assessment": 3})
    assert project.run_pending_jobs() == {"assessed": 3}  # one each for jodie, net and the trees


def test_read_plan_prefers_a_copys_files_to_the_originals(project, tmp_path_factory):
    plan_path = project.results / "plan.json"
    old_root = json.loads(plan_path.read_text())["datasets"][0]["data_dir"].removesuffix("/data")
    plan_path.write_text(plan_path.read_text().replace(old_root, str(project.directory)))
    copy = shutil.copytree(project.directory, tmp_path_factory.mktemp("copy") / "project")
    plan = read_plan(copy / "results/studies/old/plan.json")
    assert plan.datasets[0].source.path == copy / "speeds.csv"
    assert copy / "net.py" in {experiment.model.path for experiment in plan.cells}
