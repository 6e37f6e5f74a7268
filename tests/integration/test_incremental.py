import json
import os
import re
import shutil

import pytest
from helpers.projects import MODEL, STUDY

from dygbench.cli.project import TEMPLATE
from dygbench.utils.files import PACKAGE_DIRECTORY

REPORT = {"statistics calls", "tables all"}
NET = {"train calls/net/dim-4", "select calls/net", "assess calls/net"}


def set_net_grid(project, **axes):
    project.edit_study(grids=STUDY["grids"] | {"net": axes})


def read_curves(project):
    """Of the model's selection trials and assessed runs, in full precision."""
    trials = json.loads((project.results / "train/calls/net/dim-4.json").read_text())["trials"]
    runs = json.loads((project.results / "assess/calls/net.json").read_text())["runs"]
    return [
        (each["status"], each["train_loss"], each["validation_curve"]) for each in trials + runs
    ]


def list_scheduled_jobs(project):
    """The jobs of Snakemake's own dry run."""
    output = project.run("--dry-run").stdout
    logs = re.findall(r"log: results/studies/tiny/logs/(\w+)/(.*)\.log", output)
    return {f"{step} {name}" for step, name in logs}


def test_run_schedules_only_a_new_models_jobs_and_the_report(project):
    (project.directory / "other.py").write_text(MODEL.replace("0.1)", "0.2)"))
    project.edit_study(models=[*STUDY["models"], {"name": "other", "class": "other.py:Net"}])
    assert list_scheduled_jobs(project) == {job.replace("net", "other") for job in NET} | REPORT


def test_run_schedules_only_a_new_datasets_jobs_and_the_report(project):
    project.write_events("mail.csv", seed=1)
    project.edit_study(
        datasets=[{"name": "mail", "kind": "events", "path": "mail.csv"}, *STUDY["datasets"]]
    )
    jobs = list_scheduled_jobs(project)
    assert {job for job in jobs if "mail" not in job} == {"tables all"}
    assert "train mail/net/dim-4" in jobs


def test_run_trains_only_a_new_grid_value(project):
    set_net_grid(project, lr=[0.1, 0.00001, 0.000001])
    assert project.run_pending_jobs() == {"selection": 1}


def test_run_assesses_a_new_best_config_and_keeps_the_old_one(project):
    set_net_grid(project, lr=[0.00001, 0.000001])
    assert project.run_pending_jobs() == {"selection": 1, "assessed": 2}
    set_net_grid(project)
    assert project.run_pending_jobs() == {}


def test_run_schedules_only_a_new_architectures_jobs(project):
    set_net_grid(project, dim=[1, 4])
    assert project.list_pending_jobs() == {job.replace("dim-4", "dim-1") for job in NET} | REPORT


def test_run_trains_only_new_seeds(project):
    project.edit_study(seeds={"selection": 2, "assessment": 3})
    assert project.run_pending_jobs() == {"selection": 2, "assessed": 2}


def test_run_retrains_only_an_edited_model_without_snakemake_metadata(project):
    (project.directory / "net.py").write_text(MODEL.replace("Dropout(0.1)", "Dropout(0.2)"))
    shutil.rmtree(project.directory / ".snakemake")
    assert list_scheduled_jobs(project) == NET | REPORT
    assert project.run_pending_jobs() == {"selection": 2, "assessed": 2}


def test_run_ignores_comments_and_list_order(project):
    (project.directory / "net.py").write_text("# A comment.\n" + MODEL.replace("Scores", "Rates"))
    set_net_grid(project, lr=[0.00001, 0.1, 0.1])
    assert project.list_pending_jobs() == set()
    project.edit_study(models=["popularity", *STUDY["models"]])
    assert project.list_pending_jobs() <= REPORT


def test_run_detects_edited_data_with_the_same_size_and_mtime(project):
    data = project.directory / "calls.csv"
    before = data.stat()
    header, first, *rest = data.read_text().splitlines(keepends=True)
    source, target, time = first.split(",")
    data.write_text("".join([header, f"{target},{source},{time}", *rest]))
    os.utime(data, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert list_scheduled_jobs(project) >= {"prepare calls"} | NET | REPORT
    assert project.run_pending_jobs() == {"selection": 2, "assessed": 2 + 6}


def test_run_reuses_trials_for_the_same_data_in_another_format(project):
    data = project.directory / "calls.csv"
    data.write_text(data.read_text().replace(",", ";"))
    assert "prepare calls" in project.list_pending_jobs()
    assert project.run_pending_jobs() == {}


def test_run_reuses_another_studys_trials(project):
    project.edit_study(name="second")
    assert "prepare calls" in project.list_pending_jobs()
    assert project.run_pending_jobs() == {}


@pytest.mark.parametrize(
    ("short", "long"),
    [
        ({"max_epochs": 4}, {"max_epochs": 7}),
        ({"max_epochs": 12, "patience": 1}, {"max_epochs": 12, "patience": 3}),
    ],
)
def test_run_resumes_under_raised_limits_and_equals_one_longer_run(
    project, fresh, capfd, short, long
):
    project.edit_study(training=short)
    project.run_pending_jobs()
    project.edit_study(training=long)
    assert project.list_pending_jobs() == NET | REPORT
    capfd.readouterr()
    project.run_pending_jobs(report=True)
    log = capfd.readouterr().err
    assert "resuming after epoch" in log
    assert "epoch 1:" not in log

    fresh.edit_study(training=long)
    fresh.run_pending_jobs(report=True)
    assert project.read_scores() == fresh.read_scores()
    assert read_curves(project) == read_curves(fresh)


def test_run_reuses_trials_that_new_limits_stop_at_the_same_epoch(project):
    project.edit_study(training={"max_epochs": 4, "patience": 60})
    assert project.run_pending_jobs() == {}


def test_run_ignores_an_unrelated_class_in_the_model_file(project):
    model = MODEL.replace("exec(ACTION)", "pass")  # `exec` could reach any class
    (project.directory / "net.py").write_text(model)
    project.run_pending_jobs()
    ablation = "import math\nSCALE = 2\nclass Ablation(Net):\n    scale = math.pi * SCALE\n"
    (project.directory / "net.py").write_text(model + ablation)
    assert project.list_pending_jobs() == REPORT


def test_run_reuses_trials_after_an_edit_of_the_engine(project, tmp_path):
    package = shutil.copytree(PACKAGE_DIRECTORY, tmp_path / "edited/dygbench")
    for file in package.rglob("*.py"):
        text = re.sub(r"\b_logger\b", "_renamed_logger", file.read_text())
        file.write_text(f"{text}\n_UNUSED = 1\n")
    before = project.list_stored_trials()
    environment = os.environ | {"PYTHONPATH": str(package.parent)}
    arguments = ("run", "study.yaml", "--dry-run", "--snakefile", TEMPLATE / "Snakefile")
    output = project.run_command(*arguments, env=environment).stdout
    assert re.findall(r"log: results/studies/tiny/logs/(\w+)", output) == ["tables"]
    project.run_command("train", project.results / "plan.json", "calls/net/dim-4", env=environment)
    assert project.list_stored_trials() == before


def test_forcerun_retrains_a_job_and_its_assessment(project):
    before, scores = project.list_stored_trials(), project.read_scores()
    project.run("--forcerun", "train")
    assert len(project.list_stored_trials().items() - before.items()) == 2 + 2
    assert before.items() <= project.list_stored_trials().items()
    assert project.read_scores() == scores
    project.edit_study(name="second")
    assert project.run_pending_jobs() == {}
