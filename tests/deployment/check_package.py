"""`make check-package`: the committed tree, installed into a clean environment and used there."""

import csv
import os
import re
import sys
from pathlib import Path

import pytest
import yaml
from helpers.projects import run_process

ROOT = Path(__file__).parents[2]
CLEAN = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}


@pytest.fixture(scope="module")
def bin_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("environment")
    run_process([sys.executable, "-m", "venv", directory], directory, env=CLEAN)
    return directory / "bin"


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    """The same code has the same keys, so the second installation finds the first one's trials."""
    return tmp_path_factory.mktemp("store")


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_installed_package_runs_the_default_study(bin_directory, store, tmp_path, source):
    def run_program(program, *arguments, directory=tmp_path):
        return run_process([bin_directory / program, *arguments], directory, env=CLEAN).stdout

    package = f"git+{ROOT.as_uri()}"
    if source == "wheel":
        run_program("pip", "wheel", "--no-deps", package)
        [package] = tmp_path.glob("dygbench-*.whl")
    run_program("pip", "uninstall", "--yes", "dygbench")
    # The pins only constrain, so that a dependency missing from pyproject.toml shows.
    pins = ["--constraint", ROOT / "envs/requirements.txt"]
    run_program("pip", "install", "--no-compile", *pins, package)
    run_program("dygbench", "init", "work")
    work = tmp_path / "work"
    (work / "results").mkdir()
    (work / "results/store").symlink_to(store)

    for profile in ("slurm", "cluster-generic"):
        assert "train" in run_program(
            "snakemake", "-n", "--profile", f"profiles/{profile}", directory=work
        )
    assert re.search(
        r"download +11",
        run_program("snakemake", "-n", "--configfile", "studies/paper.yaml", directory=work),
    )

    run_program("dygbench", "run", "--cores", "2", directory=work)
    with (work / "reports/default/results.csv").open() as results:
        scored = {row["model"] for row in csv.DictReader(results) if row["mean"]}
    assert scored > set(yaml.safe_load((work / "config.yaml").read_text())["models"])
    assert "Nothing to be done" in run_program("snakemake", "--cores", "2", directory=work)
