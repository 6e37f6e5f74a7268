import re
from dataclasses import replace

import pandas as pd
import pytest
from helpers.generated_studies import generate_study, make_dataset_entry
from helpers.reports import generate_link_study, read_latex_row, read_summary

from dygbench.config.specs import TASK_SPECS


def test_score_table_emphasizes_the_best_and_tied_models(tmp_path, build_report):
    directory = build_report(
        *generate_link_study(tmp_path, ("jodie", "tgn", "dyrep"), noise={"dyrep": 1.6})
    )
    commands = sorted(
        read_latex_row(directory, label)[0].split("{")[0] for label in ("JODIE", "TGN")
    )
    assert commands == [r"\textbf", r"\underline"]
    assert read_latex_row(directory, "DyRep")[0][0].isdigit()
    row = pd.read_csv(directory / "tables/differences_calls.csv", index_col="Model").loc["DyRep"]
    assert row["Against the best p"] < 0.01
    assert row["Against the best Difference"] < 0 < row["Against the best baseline Difference"]


def test_score_table_emphasizes_the_lowest_error(tmp_path, build_report):
    content = {"datasets": [make_dataset_entry("loops", "series")], "models": ["tgcn", "dcrnn"]}
    directory = build_report(
        *generate_study(tmp_path, {**content, "seeds": {"selection": 1}}, {"dcrnn": 0.5})
    )
    assert read_latex_row(directory, "DCRNN", "scores_series_node_regression")[0].startswith(
        r"\textbf"
    )
    assert re.search(r"DCRNN +0\.\d+ ± 0\.\d+ \*", read_summary(directory))


@pytest.mark.parametrize(
    ("horizon", "metrics"), [(1, ["MAE", "MSE"]), (3, ["MAE", "RMSE", "MAPE"])]
)
def test_build_headline_tables_selects_metrics_by_horizon(tmp_path, build_report, horizon, metrics):
    content = {"datasets": [make_dataset_entry("roads", "series", horizon=horizon)], "models": []}
    table = (
        build_report(*generate_study(tmp_path, content))
        / "tables/scores_series_node_regression.tex"
    )
    [header] = (line for line in table.read_text().splitlines() if line.startswith("Model &"))
    assert re.findall("[A-Z]{3,}", header) == metrics


def test_build_headline_tables_uses_the_task_spec(tmp_path, build_report, monkeypatch):
    study = generate_link_study(tmp_path)
    spec = replace(TASK_SPECS["link"], label="edge ranking", headline_metrics=("ap",))
    monkeypatch.setitem(TASK_SPECS, "link", spec)
    directory = build_report(*study)
    assert "Event streams, edge ranking: test scores" in (directory / "index.html").read_text()
    assert read_latex_row(directory, "Model") == ["AUROC", r"AP \\"]
    assert list(pd.read_csv(directory / "tables/data_events.csv").Task) == ["edge ranking"]


def test_build_rank_table_averages_the_ranks_per_dataset(tmp_path, build_report):
    directory = build_report(*generate_link_study(tmp_path, datasets=("calls", "mail")))
    scores = pd.read_csv(directory / "results.csv").query("metric == 'auroc'")
    ranks = scores.groupby("dataset")["mean"].rank(ascending=False).groupby(scores.model).mean()
    mean_ranks = pd.read_csv(directory / "tables/ranks.csv", index_col="Model")["Mean rank"]
    assert list(mean_ranks) == sorted(ranks)
    assert mean_ranks["EdgeBank"] == ranks["edgebank"]
