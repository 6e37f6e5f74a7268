"""Columns of numbers, with a decimal point or a decimal comma."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dygbench.data.containers import Array
from dygbench.errors import DataError
from dygbench.io.tabular.cells import NUMBER_PATTERNS, THOUSANDS_SEPARATORS, is_missing, match_cells
from dygbench.io.tabular.table import CellTable

NOT_A_NUMBER = "is not a number."
_BOOLEAN_DIGITS = {"true": "1", "false": "0"}
_UNIT = re.compile(r"-?([$€£¥] ?)[-\d.,]+|[-\d.,]+(\s?[%$€£¥]|\s[a-zA-Z°µ/]{1,5})")


def is_numeric(table: CellTable, column: int) -> bool:
    """Whether most cells are numbers. Any other cell is then a parse error."""
    cells = table.columns[column]
    if cells.type != pa.string():
        return not pa.types.is_temporal(cells.type)
    sample = (
        _strip_cells(cells[:: max(len(cells) // 1000, 1)]).drop_null()
        or _strip_cells(cells).drop_null()
    )
    return bool(
        2 * match_cells(sample, "|".join([*NUMBER_PATTERNS.values(), *_BOOLEAN_DIGITS])).sum()
        > len(sample)
    )


def normalize_numbers(table: CellTable, column: int) -> pa.ChunkedArray:
    """The column's text with a decimal point and no separators; null where a value is missing."""
    cells, decimal = _strip_cells(table.get_text(column)), table.context.options.decimal
    if decimal == "." or not (decimal or table.delimiter == ";" or "," in table.decimal_marks):
        try:
            cells.cast(pa.float64())
            return cells
        except pa.ArrowInvalid:
            pass
    for word, digit in _BOOLEAN_DIGITS.items():
        cells = pc.if_else(pc.equal(pc.ascii_lower(cells), word), digit, cells)
    filled = pc.fill_null(cells, "0")
    match_masks = {mark: match_cells(filled, pattern) for mark, pattern in NUMBER_PATTERNS.items()}
    table.refuse_rows(column, ~match_masks["."] & ~match_masks[","], NOT_A_NUMBER)
    mark = decimal or _infer_decimal_mark(table, column, match_masks)
    table.refuse_rows(column, ~match_masks[mark], f"does not have {mark!r} as its `decimal` mark.")
    separator = "," if mark == "." else "."
    cells = pc.replace_substring_regex(cells, rf"^\+|[{separator}{THOUSANDS_SEPARATORS}]", "")
    return pc.replace_substring(pc.replace_substring(cells, ",", "."), "\u2212", "-")


def parse_numbers(table: CellTable, column: int, missing_allowed: bool = False) -> Array:
    """As float64, with NaN for missing values."""
    cells = table.columns[column]
    if pa.types.is_temporal(cells.type):
        raise table.make_cell_error(column, 0, NOT_A_NUMBER)
    if cells.type == pa.string():
        cells = normalize_numbers(table, column)
    values = cells.cast(pa.float64(), safe=False).to_numpy() + 0.0  # and -0.0 is 0.0
    table.refuse_rows(column, np.abs(values) > np.finfo(np.float32).max, "is too large.")
    if not missing_allowed:
        problem = "is missing. Fill it in, or list the column under `columns: {ignore: [...]}`."
        table.refuse_rows(column, np.isnan(values), problem)
    return values


def parse_known_numbers(table: CellTable, column: int) -> Array | None:
    """The values that are not missing; None if some cell is not a number."""
    try:
        values = parse_numbers(table, column, missing_allowed=True)
    except DataError:
        return None
    return np.asarray(values[~np.isnan(values)])


def parse_matrix(table: CellTable, columns: list[int], missing_allowed: bool = False) -> Array:
    """(row, column) float32."""
    values = np.empty((len(table), len(columns)), np.float32)
    for index, column in enumerate(columns):
        values[:, index] = parse_numbers(table, column, missing_allowed)
    return values


def _strip_cells(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    """Null where a value is missing, and without a unit that all the values share."""
    missing = is_missing(cells)
    example = cells[int(missing.argmin())].as_py()
    if missing.any():
        cells = pc.if_else(pa.array(missing), pa.scalar(None, pa.string()), cells)
    if match := _UNIT.fullmatch(example):
        unit = match[1] or match[2]
        if pc.all(pc.match_substring(cells, unit)).as_py():
            return pc.replace_substring(cells, unit, "")
    return cells


def _infer_decimal_mark(table: CellTable, column: int, match_masks: dict[str, Array]) -> str:
    """Inferred from the column, or else from the table; 1,234 alone is ambiguous."""
    if not (match_masks["."] & match_masks[","]).all():
        return max(match_masks, key=lambda mark: match_masks[mark].sum())
    has_separator = match_cells(table.get_text(column), ".*[.,].*")
    if not has_separator.any():
        return "."
    if len(table.decimal_marks) == 1:
        return table.decimal_marks[0]
    raise table.make_cell_error(
        column,
        int(has_separator.argmax()),
        'may have decimals or thousands. Set `decimal: "."` or `decimal: ","`.',
    )
