import csv
import json
import re
from statistics import mean, stdev

import pandas as pd
import pytest
from helpers.reports import find_experiment, generate_link_study
from helpers.wide_study import FORMULA, LATEX_AND_HTML


def test_csv_tables_match_the_records(tmp_path, build_report):
    plan, paths = generate_link_study(tmp_path)
    directory = build_report(plan, paths)
    results, runs, trials = (
        pd.read_csv(directory / f"{n}.csv") for n in ("results", "runs", "trials")
    )
    assert list(results) == ["dataset", "model", "metric", "mean", "std", "seeds"]
    stored = json.loads(paths.get_assessment_path(find_experiment(plan, "tgn")).read_text())["runs"]
    scores = [run["test"]["auroc"] for run in stored]
    rows = results.set_index(["model", "metric"]).loc[:, "mean":]
    assert list(rows.loc["tgn", "auroc"]) == pytest.approx([mean(scores), stdev(scores), 3])
    assert list(rows.loc["edgebank", "auroc"])[1:] == [0, 1]
    per_seed = runs.query("model == 'tgn' and metric == 'auroc'")
    assert list(per_seed.value) == pytest.approx(scores)
    assert list(per_seed.seed) == [run["trial"]["seed"] for run in stored]
    jodie_trials = trials.query("model == 'jodie'")
    assert sorted(zip(jodie_trials.dim, jodie_trials.seed, strict=True)) == [
        (d, s) for d in (2, 4, 8) for s in (0, 1)
    ]
    assert {"lr", "validation", "epochs", "status", "cpu_seconds"} <= set(trials)


def test_csv_table_escapes_formulas(wide_report):
    cells = {
        cell
        for path in wide_report.rglob("*.csv")
        for row in csv.reader(path.read_text().splitlines())
        for cell in row
    }
    assert {LATEX_AND_HTML, f"'{FORMULA}", "'@sum"} <= cells
    assert not [cell for cell in cells if re.match(r"[=+@]|-\D", cell)]
