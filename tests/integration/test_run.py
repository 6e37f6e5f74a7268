import csv
import hashlib
import json
import re
import sys
from pathlib import Path

import pytest
import torch
import yaml
from helpers.projects import BASELINES, CRASHING_MODEL, STUDY, Project, run_process

ROOT = Path(__file__).parents[2]
SNAKEMAKE = [sys.executable, "-m", "snakemake"]


def read_rows(project):
    return list(csv.DictReader(project.read_scores().splitlines()))


def test_run_prints_the_columns_and_the_table_of_its_study(finished):
    assert {row["dataset"] for row in read_rows(finished)} == {"calls"}
    assert finished.list_scored_models() == {"net", *BASELINES}
    ending = finished.output.rpartition("Finished 12 of 12 jobs")[2]
    assert len(finished.output.splitlines()) <= 80
    assert "Findings on calls" in ending
    assert "AUROC" in ending
    assert str(finished.report / "index.html") in ending
    assert "calls: calls.csv: used: source (source); target (target)" in finished.output
    assert "Input columns" in (finished.report / "index.html").read_text()
    log = (finished.results / "logs/train/calls/net/dim-4.log").read_text()
    assert re.search(r"epoch 1: 2 of 2 trials running, best validation auroc 0\.\d+", log)


def test_run_does_nothing_in_a_moved_finished_directory(project):
    output = project.run_command("run", "--verbose", "--cores", "1", "study.yaml").stdout
    assert "Nothing to be done" in output
    assert f"Config file(s): [PosixPath('{project.study}')]" in output


def test_run_is_independent_of_cores_and_of_study_edits(finished, fresh):
    fresh.run("--cores", "1", action="open('study.yaml', 'w').write('datasets: [')")
    assert fresh.study.read_text() == "datasets: ["
    assert fresh.read_scores() == finished.read_scores()
    assert fresh.read_numbers() == finished.read_numbers()


def test_run_records_versions_hardware_and_checksums(finished):
    runs = json.loads((finished.results / "assess/calls/net.json").read_text())["runs"]
    environment = runs[0]["environment"]
    checksum = hashlib.sha256((finished.directory / "calls.csv").read_bytes()).hexdigest()
    assert environment["sha256 calls.csv"] == checksum
    assert torch.__version__.startswith(environment["torch"])
    assert environment["processor"]
    plan = json.loads((finished.results / "plan.json").read_text())
    assert plan["datasets"][0]["protocol"]["batch_size"] == 50


def test_run_finishes_the_other_models_if_one_crashes(project):
    (project.directory / "bad.py").write_text(CRASHING_MODEL)
    more = [{"name": "bad", "class": "bad.py:Net"}, "jodie"]
    jodie = {"jodie": {"dim": 4, "lr": 0.01, "weight_decay": 0}}
    project.edit_study(models=more + STUDY["models"], grids=STUDY["grids"] | jodie)
    result = project.run("--cores", "1", check=False)
    assert result.returncode == 1
    assert "Failed: train calls/bad/dim-4: ZeroDivisionError" in result.stdout
    assert project.list_scored_models() == {"net", "jodie", *BASELINES}
    assert re.search(r"^bad +\D+$", (project.report / "summary.txt").read_text(), re.MULTILINE)
    assert re.search(r"bad +0 +0 +2 +2 ", project.run_command("status", "study.yaml").stdout)


def test_run_reports_code_that_is_edited_meanwhile(project):
    project.edit_study(seeds={"selection": 1, "assessment": 4})
    result = project.run(action="open('net.py', 'a').write('Net.edited = True')", check=False)
    assert result.returncode == 1
    assert "changed during the run" in result.stdout
    assert "(net on calls): the model's file net.py has changed" in project.read_summary()


def test_run_writes_a_partial_report_if_a_job_is_killed(project):
    project.edit_study(seeds={"selection": 2, "assessment": 2})
    result = project.run(action="os.kill(os.getpid(), 9)", check=False)
    assert "Failed: train calls/net/dim-4: it was killed" in result.stdout
    assert project.list_scored_models("partial") == BASELINES
    assert project.list_scored_models() == {"net", *BASELINES}


def test_run_downloads_a_file_once_and_never_deletes_it(fresh):
    with fresh.serve_data() as requested:
        fresh.run("--until", "prepare")
        raw = fresh.directory / "data/calls/calls.csv"
        assert "prepare calls" not in fresh.list_pending_jobs()
        raw.write_text(edited := raw.read_text() + "1,2,600\n")
        assert "prepare calls" in fresh.list_pending_jobs()
        fresh.run("--forceall", "--until", "prepare")
    assert (requested, raw.read_text()) == (["/calls.csv"], edited)


def test_run_accepts_any_name_and_directory(tmp_path):
    project = Project(tmp_path / "it's a folder").create_files()
    name = "a_b & 50% {x} $(touch oops)/.."
    project.write_events("my calls.csv", seed=0)
    project.edit_study(
        name=name, models=[], datasets=[{"name": name, "kind": "events", "path": "my calls.csv"}]
    )
    elsewhere = tmp_path / "run here"
    study = project.study.relative_to(tmp_path)
    run_process(
        [*SNAKEMAKE, "-s", ROOT / "Snakefile", "-c2", "--configfile", study, "-d", elsewhere],
        tmp_path,
    )
    [results] = elsewhere.glob("reports/*/results.csv")
    assert {row["dataset"] for row in csv.DictReader(results.read_text().splitlines())} == {name}
    assert not list(tmp_path.rglob("oops"))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"trainig": {}}, "Did you mean `training`?"),
        ({"datasets": [{"name": "a", "kind": "events", "path": "gone.csv"}]}, "no file gone.csv"),
    ],
)
def test_run_stops_before_any_job_on_an_invalid_study(fresh, change, message):
    fresh.edit_study(**change)
    result = fresh.run(check=False)
    assert result.returncode == 1
    assert message in result.stdout
    assert "Traceback" not in result.stdout
    assert not (fresh.directory / "results").exists()


def test_snakemake_report_includes_the_results(project):
    project.run("--report", "snakemake.html")
    assert "results.csv" in (project.directory / "snakemake.html").read_text()


def test_dry_run_needs_neither_data_nor_torch(tmp_path):
    study = yaml.safe_load((ROOT / "studies/paper.yaml").read_text()) | {"data_dir": "nowhere"}
    (tmp_path / "paper.yaml").write_text(yaml.safe_dump(study))
    command = [sys.executable, "-X", "importtime", *SNAKEMAKE[1:], "-s", ROOT / "Snakefile"]
    output = run_process(
        [*command, "--configfile", "paper.yaml", "-n", "-q", "rules"], tmp_path
    ).stdout
    assert re.search(r"^download +11$", output, re.MULTILINE)
    assert "profiles/default" in output
    assert not re.search(r"\| +torch$", output, re.MULTILINE)
    assert {path.name for path in tmp_path.iterdir()} <= {"paper.yaml", ".snakemake"}


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_run_trains_on_a_gpu(fresh):
    fresh.run("--config", "device=cuda")
    [auroc] = (r["mean"] for r in read_rows(fresh) if (r["model"], r["metric"]) == ("net", "auroc"))
    assert float(auroc) > 0.75
    assert torch.cuda.get_device_name() in (fresh.results / "assess/calls/net.json").read_text()
