from dataclasses import replace

from dygbench.report.table import BLANK, ReportTable, TableCell, TableColumn, TableRow
from dygbench.report.text import render_text


def test_render_text_omits_a_model_from_the_datasets_that_it_does_not_run_on():
    columns = [TableColumn("MAE", "roads"), TableColumn("MAE", "shops")]
    score = TableCell("0.25", 0.25)
    rows = [
        TableRow(TableCell.from_text("seasonal"), [score, replace(BLANK)]),
        TableRow(TableCell.from_text("net"), [score, TableCell("missing")]),
    ]
    roads, shops, _ = render_text([ReportTable("t", "T", [], columns, rows)], []).split("\n\n")
    assert roads.splitlines()[3:] == ["seasonal  0.25", "net       0.25"]
    assert shops.splitlines()[3:] == ["net    missing"]
