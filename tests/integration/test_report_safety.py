"""A finished report survives whatever happens to its inputs, and stays reachable after a rerun."""

import json
import shutil

import pandas as pd
import pytest
import yaml
from helpers.projects import BASELINES, MODEL, STUDY, Project

from dygbench.api import Results
from dygbench.config.source_hash import clear_source_cache
from dygbench.errors import UserError

SHEETS = ("results.csv", "runs.csv", "trials.csv", "differences.csv")


def read_sheets(report_directory):
    return [(report_directory / name).read_text() for name in SHEETS]


def append_text(path, text):
    path.write_text(path.read_text() + text)


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda p: (p.directory / "calls.csv").unlink(), "the raw file calls.csv is missing"),
        (lambda p: append_text(p.directory / "calls.csv", "1,2,600\n"), "calls.csv has changed"),
        (lambda p: shutil.rmtree(p.directory / "results/store"), "are missing from the store"),
        (lambda p: shutil.rmtree(p.directory / "results"), "are missing from the store"),
        (
            lambda p: p.edit_study(training={"max_epochs": 5}),
            "(net on calls): `training.max_epochs` was 4 and is now 5",
        ),
        (
            lambda p: (p.directory / "net.py").write_text(MODEL.replace("0.1)", "0.2)")),
            "(net on calls): the model's file net.py has changed",
        ),
        (lambda p: (p.directory / "net.py").unlink(), "there is no file"),
        (lambda p: p.edit_study(models=["jodie"]), "Not run yet: jodie on calls"),
    ],
)
def test_report_keeps_every_result_and_says_what_is_out_of_date(
    call, finished, project, change, reason
):
    change(project)
    (project.report / "trials.csv").unlink()
    call(project, "report study.yaml")
    assert read_sheets(project.report) == read_sheets(finished.report)
    assert reason in project.read_summary()
    assert 'class="warning"' in (project.report / "index.html").read_text()
    assert not (project.report / "history").exists()


def test_report_of_an_unchanged_study_has_no_notice(call, finished, project):
    shutil.rmtree(project.report)
    call(project, "report study.yaml")
    assert read_sheets(project.report) == read_sheets(finished.report)
    assert project.read_summary() == finished.read_summary()
    assert "Out of date" not in project.read_summary()


def test_report_under_another_config_keeps_every_result(call, finished, project):
    call(project, "report study.yaml --config protocol=published")
    assert read_sheets(project.report) == read_sheets(finished.report)
    assert "`protocol.base` was standard and is now published" in project.read_summary()


def test_run_keeps_the_report_and_predictions_if_prepare_fails(call, finished, project):
    append_text(project.directory / "calls.csv", "1,2,soon\n")
    result = project.run(check=False)
    assert "Failed: prepare calls" in result.stdout
    assert read_sheets(project.report) == read_sheets(finished.report)
    assert "Failed: prepare calls" in call(project, "report study.yaml")
    (project.directory / "calls.csv").unlink()
    call(project, "clean study.yaml --yes")
    pd.testing.assert_frame_equal(
        Results("tiny", project.directory).predictions("calls", "net"),
        Results("tiny", finished.directory).predictions("calls", "net"),
    )


def test_run_keeps_the_previous_report_if_results_change(call, finished, project):
    (project.report / "notes.txt").write_text("mine")
    project.write_events("calls.csv", seed=1)
    project.run_pending_jobs(report=True)
    assert project.read_scores() != finished.read_scores()
    assert read_sheets(project.report / "history/1") == read_sheets(finished.report)
    assert "history/1/index.html" in call(project, "report study.yaml")
    assert (project.report / "notes.txt").read_text() == "mine"

    call(project, "clean study.yaml --yes")
    pd.testing.assert_frame_equal(
        Results("tiny", project.directory, history=1).predictions("calls", "net"),
        Results("tiny", finished.directory).predictions("calls", "net"),
    )
    with pytest.raises(UserError, match="Valid: 1"):
        Results("tiny", project.directory, history=2)
    shutil.rmtree(project.report / "history")
    assert "with 10 finished trials" in call(project, "clean study.yaml --yes")
    assert len(list(project.results.glob("prepare/calls/*/node_ids.json"))) == 1


def test_run_keeps_no_history_if_it_only_adds_results(project):
    project.edit_study(models=[*STUDY["models"], {"name": "twin", "class": "net.py:Net"}])
    project.run_pending_jobs(report=True)
    assert project.list_scored_models() == {"net", "twin", *BASELINES}
    assert not (project.report / "history").exists()


def test_clean_keeps_the_trials_of_a_run_under_config(call, project):
    project.run("--config", "grids={net: {dim: [2], lr: [0.1]}}")
    trials, scores = project.list_stored_trials(), project.read_scores()
    call(project, "clean study.yaml --yes")
    assert project.list_stored_trials() == trials
    assert Results("tiny", project.directory).trained("calls", "net").hyperparameters["dim"] == 2
    call(project, "report study.yaml")
    assert project.read_scores() == scores


def test_run_refuses_a_second_study_file_with_the_same_stem(call, fresh):
    study = {key: value for key, value in STUDY.items() if key != "name"} | {"models": []}
    fresh.study.write_text(yaml.safe_dump(study))
    fresh.run_pending_jobs(report=True)
    plan = (fresh.directory / "results/studies/study/plan.json").read_bytes()
    other = Project(fresh.directory / "other").create_files()
    other.study.write_text(yaml.safe_dump(study))

    result = fresh.run_command("run", "other/study.yaml", check=False)
    assert result.returncode == 1
    assert "belongs to the study study.yaml" in result.stdout
    assert "another `name`" in result.stdout
    assert (fresh.directory / "results/studies/study/plan.json").read_bytes() == plan
    with pytest.raises(SystemExit, match="another `name`"):
        call(fresh, "report other/study.yaml")
    fresh.study.unlink()  # so the study has only moved
    assert "The report is" in call(fresh, "report other/study.yaml")


def test_results_opens_and_predicts_after_a_move(tmp_path, recwarn):
    original = Project(tmp_path / "original").create_files()
    original.edit_study(
        models=[*STUDY["models"], "jodie"],
        grids=STUDY["grids"] | {"jodie": {"dim": 2, "lr": 0.1, "weight_decay": 0}},
        training={"max_epochs": 1},
    )
    original.run_pending_jobs(report=True)
    plan = json.loads((original.results / "plan.json").read_text())
    assert '"/' not in json.dumps(plan)
    moved = original.directory.rename(tmp_path / "moved")
    clear_source_cache()
    for name in ("net", "jodie", "edgebank"):
        model = Results("tiny", moved).trained("calls", name)
        pd.testing.assert_frame_equal(model.predict(moved / "calls.csv"), model.test_predictions())
    assert not [warning for warning in recwarn if warning.category is UserWarning]


def test_run_keeps_the_report_if_config_drops_a_model(finished, project):
    project.run("--config", "models=[]")
    assert read_sheets(project.report) == read_sheets(finished.report)
    assert project.list_scored_models("partial") == BASELINES


def test_clean_follows_a_link_to_a_report(call, project, tmp_path):
    trials = project.list_stored_trials()
    project.report.symlink_to(project.report.rename(tmp_path / "linked"))
    project.edit_study(name="other", models=[])
    call(project, "clean study.yaml --yes")
    assert project.list_stored_trials() == trials
