import json
import re
import shutil
from contextlib import chdir

import pytest
from helpers.projects import CRASHING_MODEL, MODEL, STUDY

from dygbench.cli import main as cli
from dygbench.cli.project import TEMPLATE, find_snakefile
from dygbench.pipeline import resources
from dygbench.pipeline.steps import STEPS


def test_cli_has_a_subcommand_for_every_step():
    assert tuple(STEPS) == cli.STEPS


def test_status_counts_trials_and_estimates_from_the_finished_ones(call, project):
    assert re.search(
        r"all +10 +0 +0 +0 +0:00:00\n\ntiny is finished", call(project, "status study.yaml")
    )
    project.edit_study(seeds={"selection": 1000, "assessment": 2})
    trials = json.loads((project.results / "train/calls/net/dim-4.json").read_text())["trials"]
    expected = 2000 * sum(trial["cpu_seconds"] for trial in trials) / 2
    line = re.search(r"net +2 +0 +0 +2000 +(\d+):(\d+):(\d+)", call(project, "status study.yaml"))
    hours, minutes, seconds = map(int, line.groups())
    assert 3600 * hours + 60 * minutes + seconds == pytest.approx(expected, abs=1)


def test_status_before_any_run(call, fresh):
    assert re.search(r"net +0 +0 +0 +4 +unknown", call(fresh, "status study.yaml"))


def test_clean_shows_first_and_keeps_what_any_named_study_uses(call, project):
    assert "Nothing to remove" in call(project, "clean study.yaml --yes")
    (project.directory / "first.yaml").write_text(project.study.read_text())
    project.edit_study(name="second", grids=STUDY["grids"] | {"net": {"dim": [2, 4], "lr": [0.1]}})
    project.run_pending_jobs()
    all_trials = project.list_stored_trials()
    assert "Nothing to remove" in call(project, "clean study.yaml first.yaml --yes")

    shutil.rmtree(project.report)
    listing = project.run_command("clean", "study.yaml").stdout
    assert "results/studies/tiny\n" in listing
    assert "with 1 finished trials" in listing
    assert project.list_stored_trials() == all_trials

    pending_jobs = project.list_pending_jobs()
    call(project, "clean study.yaml --yes")
    assert len(project.list_stored_trials()) == len(all_trials) - 1
    assert not project.results.exists()
    assert project.list_pending_jobs() == pending_jobs


def test_clean_keeps_the_trials_of_a_study_that_has_not_run_here(call, project):
    before = project.list_stored_trials()
    project.edit_study(name="renamed")
    shutil.rmtree(project.report)
    call(project, "clean study.yaml --yes")
    assert project.list_stored_trials() == before


def test_debug_runs_the_studys_own_trial_and_stores_nothing(call, finished, fresh):
    output = call(fresh, "debug study.yaml --dataset calls --model net --set lr=1e-1")
    trials = json.loads((finished.results / "train/calls/net/dim-4.json").read_text())["trials"]
    [score] = (trial["validation"] for trial in trials if trial["trial"]["lr"] == 0.1)
    assert f"validation auroc: {score}" in output
    assert not (fresh.directory / "results").exists()


def test_debug_ends_in_the_models_own_line(fresh):
    (fresh.directory / "net.py").write_text(CRASHING_MODEL)
    result = fresh.run_command(
        "debug", "study.yaml", "--dataset", "calls", "--model", "net", check=False
    )
    assert re.search(
        r'net\.py", line \d+, in forward\n.*\n.*\nZeroDivisionError.*\n$', result.stdout
    )


def test_debug_names_the_nearest_model(call, fresh):
    with pytest.raises(SystemExit, match="Did you mean `net`"):
        call(fresh, "debug study.yaml --dataset calls --model nett")


def test_list_and_inspect_print_names_and_counts(call, fresh):
    listed = call(fresh, "list")
    assert all(name in listed for name in ("montevideo", "gcrn_gru", "edgebank"))
    found = json.loads(call(fresh, "inspect calls.csv --kind events --json --set first=500"))
    assert (found["nodes"], found["events"]) == (32, 500)
    assert (
        json.loads(call(fresh, "inspect calls.csv --kind snapshots --every 50 --json"))["steps"]
        == 12
    )


def test_init_never_overwrites(call, fresh):
    call(fresh, "init new")
    call(fresh, "init new")
    assert (fresh.directory / "new/profiles/slurm/config.yaml").exists()
    (fresh.directory / "new/config.yaml").write_text(MODEL)
    with pytest.raises(SystemExit, match=r"config\.yaml exists"):
        call(fresh, "init new")
    assert (fresh.directory / "new/config.yaml").read_text() == MODEL


def test_resources_grow_with_the_model_the_data_and_the_attempt(project):
    project.edit_study(grids={"net": {"dim": [4, 512]}}, training={"max_epochs": 1000})
    with chdir(project.directory):
        jobs = project.build_job_graph().jobs
        small, large = (jobs["train", f"calls/net/dim-{dim}"] for dim in (4, 512))
        for estimate in (resources.memory_megabytes, resources.runtime_minutes):
            assert estimate(small, 1) < estimate(large, 1) == estimate(large, 2) / 2
        before = resources.memory_megabytes(small, 1)
        with next(project.results.glob("prepare/calls/*/link_times.npy")).open("ab") as array:
            array.truncate(500 * 2**20)
        assert resources.memory_megabytes(small, 1) > before + 500


def test_run_shares_local_memory_and_requests_no_gpu(finished, project):
    [log] = finished.directory.glob(".snakemake/log/*.log")
    assert re.search(r"Provided resources: memory_share\D+1000\b", log.read_text())
    project.edit_study(grids=STUDY["grids"] | {"net": {"dim": [10**7]}})
    output = project.run("--dry-run").stdout
    requested = dict(re.findall(r"log: \S+/logs/(\w+)/.*?resources: (.*?)\n", output, re.DOTALL))
    assert "memory_share=1000" in requested["train"]
    assert "gpu=0" in requested["train"]


def test_run_and_snakemake_both_obey_the_snakefile_that_init_copied(call, fresh):
    call(fresh, "init .")
    with (fresh.directory / "Snakefile").open("a") as file:
        file.write('\nrule extra:\n    output: "extra.txt"\n    shell: "echo edited > {output}"\n')
    fresh.run_command("run", "extra", "study.yaml")
    assert (fresh.directory / "extra.txt").read_text() == "edited\n"


def test_find_snakefile_ignores_another_projects_workflow(fresh):
    (fresh.directory / "Snakefile").write_text("rule all:\n    input: []\n")
    with chdir(fresh.directory):
        assert find_snakefile() == TEMPLATE / "Snakefile"
