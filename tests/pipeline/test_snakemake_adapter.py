"""The adapter against the installed Snakemake, so that a change of its internals shows here."""

import json
import sys

import pytest
from helpers.projects import run_process

SNAKEFILE = """
import json
from pathlib import Path
from dygbench.pipeline.snakemake_adapter import SnakemakeAdapter, remove_leftovers

ADAPTER = SnakemakeAdapter(workflow)
STATE = {
    "main": ADAPTER.is_main_process,
    "dry_run": ADAPTER.is_dry_run,
    "local": ADAPTER.is_local,
    "conda": ADAPTER.uses_conda,
    "snakefile": ADAPTER.snakefile.name,
    "files": [path.name for path in ADAPTER.list_config_files()],
    "arguments": ADAPTER.list_config_arguments(),
    "had_lock": remove_leftovers([Path("out")]),
}

def force(wildcards):
    STATE["forced"] = ADAPTER.is_forced("write", Path("out/tables"))
    Path("state.json").write_text(json.dumps(STATE))
    if config.get("force"):
        ADAPTER.force_output(Path("out/tables"))
    return []

rule write:
    input: force
    output: update(directory("out/tables"))
    params: command=config.get("command", "true")
    shell: "mkdir -p {output}; echo >> runs.txt; {params.command}"
"""


@pytest.fixture
def run_snakemake(tmp_path):
    (tmp_path / "Snakefile").write_text(SNAKEFILE)
    (tmp_path / "settings.yaml").write_text("a: 1")

    def run_and_read_state(*arguments, **options):
        command = [sys.executable, "-m", "snakemake", "-c1", "--rerun-incomplete", *arguments]
        run_process(command, tmp_path, start_new_session=True, **options)
        return json.loads((tmp_path / "state.json").read_text())

    return run_and_read_state


def test_snakemake_adapter_reads_the_command_line(run_snakemake):
    state = run_snakemake(
        "-n", "--configfile", "settings.yaml", "--config", "size=2", "-R", "write"
    )
    assert state == {
        **dict.fromkeys(("main", "dry_run", "local", "forced"), True),
        **dict.fromkeys(("conda", "had_lock"), False),
        "snakefile": "Snakefile",
        "files": ["settings.yaml"],
        "arguments": ["size=2"],
    }
    assert run_snakemake("-n", "--force", "out/tables")["forced"]


def test_force_output_and_remove_leftovers_rerun_a_killed_job(run_snakemake, tmp_path):
    state = run_snakemake()
    assert not (state["forced"] or state["dry_run"])
    run_snakemake("--config", "force=1")
    assert (tmp_path / "runs.txt").read_text() == "\n" * 2

    kill_session = "command=kill -9 -- -$(cut -d' ' -f6 /proc/self/stat)"
    run_snakemake("--config", "force=1", kill_session, check=False)
    assert (tmp_path / ".snakemake/backups/out/tables").is_dir()
    assert run_snakemake()["had_lock"]
    assert (tmp_path / "runs.txt").read_text() == "\n" * 4
