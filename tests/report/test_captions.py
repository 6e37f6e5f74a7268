import json

import pandas as pd
import pytest
from helpers.reports import generate_link_study


def test_captions_state_protocol_seeds_units_and_selection(wide_report):
    caption = (wide_report / "tables/scores_series_node_regression.tex").read_text()
    for expected in (
        "over 3 seeds",
        "Montevideo: protocol published, which uses future information: "
        "scaling is fitted on test data",
        "Selected by validation MAE",
        "Montevideo: errors are in standardized units",
        "12 steps ahead",
        r"$\dagger$ a run reached the epoch limit",
    ):
        assert expected in caption
    assert (
        r"standard with batch\_size = 32"
        in (wide_report / "tables/scores_events_link.tex").read_text()
    )


@pytest.mark.parametrize("link_count", [0, 1234])
def test_captions_state_the_count_of_unscored_links(tmp_path, build_report, link_count):
    plan, paths = generate_link_study(tmp_path)
    path = paths.get_metadata_path(plan.datasets[0])
    metadata = json.loads(path.read_text())
    metadata["statistics"]["unscored_links"] = link_count
    path.write_text(json.dumps(metadata))
    tables = build_report(plan, paths) / "tables"
    for name in ("scores_events_link", "metrics_calls", "differences_calls"):
        source = (tables / f"{name}.tex").read_text()
        assert (
            ("Not scored" in source)
            == ("Not scored: 1,234 test links" in source)
            == bool(link_count)
        )
    assert pd.read_csv(tables / "data_events.csv")["Unscored test links"][0] == link_count
