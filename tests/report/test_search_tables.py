import pandas as pd
import pytest
from helpers.reports import generate_link_study


def test_build_search_tables_matches_the_trials(tmp_path, build_report):
    directory = build_report(*generate_link_study(tmp_path, datasets=("calls", "mail")))
    trials = pd.read_csv(directory / "trials.csv").query("model == 'tgn' and dataset == 'mail'")
    config_scores = trials.groupby(["dim", "layers", "gnn_ratio"]).validation.mean()
    selected, sensitivity, stability = (
        pd.read_csv(directory / f"tables/{name}_events.csv", index_col=[0, 1]).loc["mail", "TGN"]
        for name in ("selected", "sensitivity", "stability")
    )
    assert tuple(selected[["dim", "layers", "gnn_ratio"]]) == config_scores.idxmax()
    assert selected["Validation"] == pytest.approx(config_scores.max())
    assert sensitivity["dim"] == pytest.approx(0.04, abs=1e-3)
    spreads = pd.concat([config_scores.groupby(name).std() for name in config_scores.index.names])
    assert stability["Least Std"] == pytest.approx(spreads.min())
    assert stability["Most Std"] == pytest.approx(spreads.max())
    assert stability["Least Fixed"].startswith("dim = ")
