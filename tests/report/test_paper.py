import pandas as pd
import pytest
from helpers.generated_studies import generate_study
from helpers.reports import (
    read_findings,
)


def test_build_paper_table_shows_both_scores_and_their_difference(wide_report):
    row = pd.read_csv(wide_report / "tables/paper_montevideo.csv", index_col="Model").loc["DCRNN"]
    assert (row["MAE Paper"], row["MAE Paper std"], row["MSE Paper"]) == (0.3499, 0.0006, 1.0686)
    assert row["MAE Difference"] == pytest.approx(row["MAE Ours"] - 0.3499)


@pytest.mark.parametrize(
    ("change", "official", "reason"),
    [
        ({"protocol": "standard"}, True, None),
        ({}, False, "not verified to be the catalog's"),
        ({"split": [0.6, 0.8]}, True, "changes its split"),
        ({"horizon": 2}, True, "changes its horizon"),
        ({"protocol": {"error_units": "original"}}, True, "changes its protocol"),
    ],
)
def test_build_paper_table_is_omitted_for_other_data_or_protocols(
    tmp_path, build_report, change, official, reason
):
    content = {
        "protocol": "published",
        "datasets": [{"name": "montevideo", **change}],
        "models": ["tgcn"],
        "seeds": {"selection": 1, "assessment": 1},
    }
    directory = build_report(*generate_study(tmp_path, content, official=official))
    assert not list(directory.glob("tables/paper_*"))
    assert reason is None or reason in read_findings(directory)
