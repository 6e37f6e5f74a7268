import re

from helpers.reports import compile_latex, needs_latex

from dygbench.data.prepared import DatasetMetadata
from dygbench.report.column_table import build_column_table, format_column_lines
from dygbench.report.html import ReportSection, render_page
from dygbench.report.latex import render_document, render_table
from dygbench.report.results import DatasetResults

WITHOUT_COLUMNS = DatasetMetadata(
    kind="events", task="link", nodes=2, dated=False, parts={}, sizes={}
)
ROLES = {"bikeid": "unused: identifier", "from": "source", "age": "features", "a\nb": "features"}
WITH_COLUMNS = WITHOUT_COLUMNS.model_copy(
    update={"columns": {"e.csv": ROLES}, "notes": ["e.csv: skipped 2 rows."]}
)


def test_build_column_table_has_a_row_per_role():
    metadata_by_label = {"Trips": WITH_COLUMNS, "Old": WITHOUT_COLUMNS, "Failed": None}
    all_results = [
        DatasetResults(None, label, metadata, [], None)
        for label, metadata in metadata_by_label.items()
    ]
    table = build_column_table(all_results)
    assert [
        [row.section, row.header.text, *(cell.text for cell in row.cells)] for row in table.rows
    ] == [
        ["Trips", "e.csv", "used", "source", "from"],
        ["Trips", "e.csv", "used", "features", "age, a\nb"],
        ["Trips", "e.csv", "unused", "identifier", "bikeid"],
    ]
    assert table.caption.endswith("No columns are recorded for Old.")
    assert build_column_table(all_results[1:]) is None


def test_format_column_lines_lists_used_and_unused_columns():
    assert format_column_lines("trips", WITH_COLUMNS) == [
        "trips: e.csv: used: from (source); age, a b (features)",
        "trips: e.csv: unused: bikeid (identifier)",
        "trips: e.csv: skipped 2 rows.",
    ]
    assert format_column_lines("old", WITHOUT_COLUMNS) == []


def build_table_with_features(names):
    roles = {"from": "source"} | dict.fromkeys(names, "features")
    metadata = WITHOUT_COLUMNS.model_copy(update={"columns": {"trips_2024.csv": roles}})
    return build_column_table([DatasetResults(None, "Trips", metadata, [], None)])


@needs_latex
def test_column_table_wraps_thirty_long_names_in_latex(tmp_path):
    stems = "mean_trip_duration_", "WEEKDAY_MEAN_WIND_SPEED_%_&_" * 3, "東京都の平均気温"
    names = [f"{stem}{index:02}" for stem in stems for index in range(30)]
    table = build_table_with_features([])
    for start in range(0, len(names), 30):
        table.rows.append(build_table_with_features(names[start : start + 30]).rows[1])
    source = render_table(table)
    text = re.sub(r"\\penalty\d+{}|[\\{}]", "", source)
    for name in names:
        assert "".join(c if c.isascii() else f"[U+{ord(c):04X}]" for c in name) in text

    # \resizebox would hide a cell that is not wrapped by scaling the table down.
    (tmp_path / "tables").mkdir()
    (tmp_path / "tables/columns.tex").write_text(re.sub(r"\\resizebox.*", "{%", source))
    (tmp_path / "tables.tex").write_text(render_document([[table]]))
    compile_latex(tmp_path, "tables.tex")


def test_column_table_wraps_thirty_long_names_in_html():
    names = [f"mean_trip_duration_in_seconds_{index:02}" for index in range(30)]
    page = render_page("study", "", [], [ReportSection("Data", [build_table_with_features(names)])])
    assert re.findall(r'<td class="[^"]*\bwrap">(.*?)</td>', page) == [", ".join(names)]
    [rule] = re.findall(r"td\.wrap {(.*?)}", page)
    assert "white-space: normal" in rule and "overflow-wrap: anywhere" in rule
