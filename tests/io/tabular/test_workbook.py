from datetime import date

import openpyxl
import pytest
from helpers.data_files import read_graph, write_table
from helpers.sample_tables import PAIRS, TIMES

from dygbench.datasets.inspection import inspect_file
from dygbench.errors import DataError


def write_workbook(path, **sheets):
    workbook = openpyxl.Workbook()
    workbook.remove(workbook.active)
    for name, rows in sheets.items():
        sheet = workbook.create_sheet(name)
        sheet.sheet_state = "hidden" if name == "hidden" else "visible"
        for row in rows:
            sheet.append(row)
    workbook.save(path)
    return path


@pytest.mark.parametrize("kind", ["events", "series"])
def test_read_table_gives_a_workbook_the_fingerprint_of_its_csv(tmp_path, kind):
    if kind == "events":
        rows = [("source", "target", "time", "size", "flag")]
        for time, (u, v) in zip(TIMES, PAIRS, strict=True):
            rows.append((u + 10**12, "007" if v == 7 else v, time, 1.234 + u, u > v))
    else:
        rows = [("date", 7001, 7002)]
        rows += [(date(2021, 3, day), day / 8, "#N/A" if day == 3 else day) for day in range(1, 20)]
    padded = [["Exported data"], [], *([None, *row] for row in rows)]
    path = write_workbook(tmp_path / "t.xlsx", notes=[["Read me"]], data=padded, hidden=rows[:3])
    expected = inspect_file(write_table(tmp_path, "t.csv", rows), kind).summary
    assert inspect_file(path, kind).summary == expected


def test_read_table_refuses_ambiguous_and_corrupt_workbooks(tmp_path):
    rows = [("source", "target", "time", "size"), (1, 2, 3, 4), (2, 1, 4, 5)]
    with pytest.raises(DataError, match="2 sheets: 'may', 'june'"):
        read_graph(write_workbook(tmp_path / "t.xlsx", may=rows, june=rows))
    with pytest.raises(DataError, match="line 4, column 'size': '#DIV/0!' is not a number"):
        read_graph(write_workbook(tmp_path / "t.xlsx", may=[*rows, (1, 2, 5, "#DIV/0!")]))
    with pytest.raises(DataError, match="is empty"):
        read_graph(write_workbook(tmp_path / "t.xlsx", may=[]))
    (tmp_path / "t.xls").write_bytes(b"\xd0\xcf\x11\xe0" + bytes(600))
    with pytest.raises(DataError, match="cannot be read as a workbook"):
        read_graph(tmp_path / "t.xls")
