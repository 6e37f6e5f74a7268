import json

import pytest
from helpers.data_files import write_table

from dygbench.cli import describe
from dygbench.datasets.inspection import inspect_file


def test_inspect_file_reports_counts(tmp_path):
    rows = [("a", "b", t) for t in range(19)] + [("a", "b", 0), ("c", "c", 19)]
    summary = json.loads(inspect_file(write_table(tmp_path, "e.csv", rows), "events").to_json())
    counts = [
        summary[key] for key in ("nodes", "events", "steps", "pairs", "repeats", "self_loops")
    ]
    assert counts == [3, 21, None, 2, 1, 1]
    assert summary["split"] == {"train": 15, "validation": 3, "test": 3}


@pytest.mark.parametrize("date_format", ["%Y%d%m", "'%Y%d%m'"])
def test_print_inspection_passes_text_options_unparsed(tmp_path, capsys, date_format):
    path = write_table(tmp_path, "e.csv", "from|to|time|size\na|b|20200304|1,250\n")
    options = [f"date_format={date_format}", "delimiter=|", "decimal=,"]
    describe.print_inspection(path, "events", None, options, True, every=None)
    assert json.loads(capsys.readouterr().out)["first_time"] == "2020-04-03"


@pytest.mark.parametrize("other", ["a,b,1,2\nb,c,2,4", "a,b,1,2\nb,c,3,3", "a,b,1,2\nc,b,2,3"])
def test_compute_graph_fingerprint_depends_on_content(tmp_path, other):
    summaries = [
        inspect_file(
            write_table(tmp_path, "e.csv", f"source,target,time,weight\n{rows}"), "events"
        ).summary
        for rows in ("a,b,1,2\nb,c,2,3", other)
    ]
    assert summaries[0]["fingerprint"] != summaries[1]["fingerprint"]
