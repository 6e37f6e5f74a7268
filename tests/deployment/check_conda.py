"""`make check-conda`: jobs in the environment of envs/environment.yaml. Needs conda on the PATH."""

import csv
import json

import pytest
import yaml


def read_means(project):
    read_rows = csv.DictReader(project.read_scores().splitlines())
    return {(r["dataset"], r["model"], r["metric"]): float(r["mean"]) for r in read_rows}


def test_run_handles_every_kind_in_the_conda_environment(unbroken, fresh):
    study = yaml.safe_load(fresh.study.read_text())
    default = yaml.safe_load((fresh.directory / "config.yaml").read_text())
    models = ["dcrnn", "gclstm"]
    shipped = [{**entry, "training": {"max_epochs": 1}} for entry in default["datasets"][:2]]
    fresh.edit_study(
        datasets=study["datasets"] + shipped,
        models=study["models"] + models,
        grids=study["grids"] | {name: default["grids"][name] for name in models},
    )
    output = fresh.run("--software-deployment-method", "conda", "--verbose").stdout
    assert "Activating conda environment" in output
    [run, _] = json.loads((fresh.results / "assess/calls/net.json").read_text())["runs"]
    [python] = fresh.directory.glob(".snakemake/conda/*/conda-meta/python-3*.json")
    assert python.name.startswith(f"python-{run['environment']['python']}-")
    found, expected = read_means(fresh), read_means(unbroken)
    assert {key: found[key] for key in expected} == pytest.approx(expected, abs=0.01)
    assert set(models) < {model for _, model, _ in found}
