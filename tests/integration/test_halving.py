import csv
import signal

import pytest
from helpers.projects import KILL_SESSION, STUDY, Project

HALVING = {
    "search": "halving",
    "grids": STUDY["grids"] | {"net": {"dim": [2, 4], "lr": [0.1, 0.001, 0.00001]}},
    "training": {"max_epochs": 8, "patience": 10},
}


@pytest.fixture(scope="module")
def halved(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("halved")).create_files()
    project.edit_study(**HALVING)
    project.run_pending_jobs(report=True)
    return project


def read_trials(project):
    with (project.report / "trials.csv").open() as file:
        return [row | {"cpu_seconds": None} for row in csv.DictReader(file)]


def test_halving_reports_its_rungs_and_dropped_trials(halved):
    ends = sorted((int(row["epochs"]), row["status"]) for row in read_trials(halved))
    assert ends == [(2, "dropped")] * 4 + [(6, "dropped"), (8, "capped")]
    page = (halved.report / "index.html").read_text()
    assert "the best third goes on after epoch 2 and 6" in page
    assert "Halving dropped configurations early" in page
    assert "tiny is finished" in halved.run_command("status", "study.yaml").stdout


def test_halving_resumes_to_the_same_result_after_a_kill(halved, fresh):
    fresh.edit_study(**HALVING)
    fresh.run_baseline_jobs()
    assert fresh.run("-c1", action=KILL_SESSION, check=False).returncode == -signal.SIGKILL
    fresh.run("-c1")
    assert "resuming" in (fresh.results / "logs/train/calls/net/halving.log").read_text()
    assert read_trials(fresh) == read_trials(halved)
    assert fresh.read_scores() == halved.read_scores()


def test_grid_search_resumes_the_trials_that_halving_dropped(halved, tmp_path, capfd):
    project = halved.copy_to(tmp_path)
    project.edit_study(search="grid")
    assert project.run_pending_jobs()["selection"] == 5
    assert capfd.readouterr().err.count("resuming after epoch") == 5
    project.edit_study(search="halving")
    assert not project.run_pending_jobs()
