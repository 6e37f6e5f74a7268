"""Set up generated studies and read the files of their reports."""

import html
import json
import re
import shutil
import subprocess
import sys
from itertools import permutations

import numpy as np
import pytest
from helpers.generated_studies import generate_study, make_dataset_entry

from dygbench.report.console import rewrap_summary
from dygbench.report.results import build_dataset_results
from dygbench.report.statistics import get_statistics, write_statistics
from dygbench.report.study_records import collect_dataset_records

GRID = {"dim": [2, 4, 8], "lr": [0.01], "weight_decay": [0.001]}
needs_latex = pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not installed")


def generate_link_study(root, models=("jodie", "tgn"), datasets=("calls",), **options):
    content = {
        "datasets": [make_dataset_entry(name, "events") for name in datasets],
        "models": list(models),
        "grids": dict.fromkeys(models, GRID),
        "seeds": {"selection": 2, "assessment": 3},
    }
    return generate_study(root, content, **options)


def read_findings(directory):
    section = (directory / "index.html").read_text().split("<h2>Findings</h2>")[1].split("<h2>")[0]
    return html.unescape(" ".join(re.findall("<li>(.*)</li>", section)))


def read_summary(directory):
    """summary.txt with each paragraph on one line."""
    return rewrap_summary((directory / "summary.txt").read_text(), sys.maxsize)


def read_latex_row(directory, label, table="scores_events_link"):
    lines = (directory / f"tables/{table}.tex").read_text().splitlines()
    return next(line for line in lines if line.startswith(f"{label} &")).split(" & ")[1:]


def find_experiment(plan, model):
    return next(experiment for experiment in plan.cells if experiment.model.name == model)


def set_scores(plan, paths, model, metric, scores):
    path = paths.get_assessment_path(find_experiment(plan, model))
    assessment = json.loads(path.read_text())
    for run, score in zip(
        assessment["runs"], np.resize(scores, len(assessment["runs"])), strict=True
    ):
        run["test"][metric] = score
    path.write_text(json.dumps(assessment))


def store_results(plan, paths, metric, results):
    """`results` maps models to (score, p-value). The record has only the first format's fields."""
    [dataset] = plan.datasets
    write_statistics(plan, dataset.name, paths)
    record = json.loads(paths.get_statistics_path(dataset).read_text())
    del record["method"]
    shutil.rmtree(paths.store)  # or the report would compute such a record again
    differences = {model: {} for model in results}
    for first, second in permutations(results, 2):
        p_value = min(results[first][1], results[second][1])
        differences[first][second] = {"p_value": p_value, "margin": 0.1}
    paths.get_statistics_path(dataset).write_text(
        json.dumps(record | {"differences": {metric: differences}})
    )
    for model, (score, _) in results.items():
        set_scores(plan, paths, model, metric, [score])


def read_results(plan, paths):
    [dataset] = plan.datasets
    records = collect_dataset_records(plan, dataset, paths)
    results = build_dataset_results(plan, dataset, records, paths)
    return results, get_statistics(results, records.statistics)


def compile_latex(directory, name):
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", name]
    run = subprocess.run(command, cwd=directory, capture_output=True, text=True, errors="replace")
    assert run.returncode == 0, run.stdout[-2000:]
    log = (directory / name).with_suffix(".log").read_text(errors="replace")
    assert not re.findall(r"Overfull.*|Float too large.*|Missing character.*", log)
