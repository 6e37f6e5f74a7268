"""A workbook's table as CSV text, so that both formats are read by the same rules."""

import csv
import io
from pathlib import Path
from typing import Any

from dygbench.errors import DataError
from dygbench.io.context import ReadContext

# A zip archive (xlsx, xlsb, ods) and an OLE compound file (xls).
WORKBOOK_SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_MAX_EXACT_INTEGER = 2**53


def convert_workbook(path: Path, data: bytes, context: ReadContext) -> bytes:
    """The only visible sheet that has a table, as UTF-8 CSV with one line per row."""
    sheets = _read_sheets(path, data)
    names = [name for name, rows in sheets.items() if _has_table(rows)]
    names = names or [name for name, rows in sheets.items() if rows]
    if not names:
        raise DataError(f"{path} is empty: no visible sheet has any cells.")
    if len(names) > 1:
        raise DataError(
            f"{path} has tables on {len(names)} sheets: {', '.join(map(repr, names))}. "
            "Hide the other sheets, or save the sheet to read as a file of its own."
        )
    if len(sheets) > 1:
        context.add_note(path, f"read the sheet {names[0]!r}, the only visible one with a table.")
    decimal_mark = context.options.decimal or "."
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(
        [_format_cell(cell, decimal_mark) for cell in row] for row in sheets[names[0]]
    )
    return text.getvalue().encode()


def _read_sheets(path: Path, data: bytes) -> dict[str, list[list[Any]]]:
    """The rows of each sheet; none for a hidden sheet or a chart."""
    from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

    sheets: dict[str, list[list[Any]]] = {}
    try:
        with CalamineWorkbook.from_filelike(io.BytesIO(data)) as workbook:
            for entry in workbook.sheets_metadata:
                sheets[entry.name] = []
                if (entry.typ, entry.visible) == (
                    SheetTypeEnum.WorkSheet,
                    SheetVisibleEnum.Visible,
                ):
                    sheet = workbook.get_sheet_by_name(entry.name, load_merged_cells=False)
                    sheets[entry.name] = sheet.to_python(False, preserve_errors=True)
    except CalamineError as error:
        raise DataError(f"{path} cannot be read as a workbook: {error}.") from None
    return sheets


def _has_table(rows: list[list[Any]]) -> bool:
    """Whether at least two rows have at least two cells."""
    table_rows = (row for row in rows if len(row) - row.count("") > 1)
    return next(table_rows, None) is not None and next(table_rows, None) is not None


def _format_cell(cell: Any, decimal_mark: str) -> str:
    if isinstance(cell, float):
        # A workbook stores every number as a double, the id 7 as 7.0.
        is_integer = cell.is_integer() and abs(cell) < _MAX_EXACT_INTEGER
        return str(int(cell)) if is_integer else repr(cell).replace(".", decimal_mark)
    return str(getattr(cell, "value", cell))  # a `CellError` has a value such as #DIV/0!
