"""Type inference for a cell's text, and operations on whole columns of text."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dygbench.data.containers import Array

MISSING_MARKERS = {
    "",
    "na",
    "n/a",
    "#n/a",
    "<na>",
    "nan",
    "null",
    "none",
    "-",
    "?",
    "\\n",
    "\u2013",
    "\u2014",
}
THOUSANDS_SEPARATORS = (
    r" '\x{a0}\x{202f}\x{2019}"  # between thousands, besides the other decimal mark
)

_MISSING_ARRAY = pa.array(sorted(MISSING_MARKERS))
_NUMBER = re.compile(r"[-+\u2212$€£¥]*[.,]?\d[\d., \xa0\u202f']*(e[-+]?\d+|[%$€£¥])?", re.I)
_DATE = re.compile(
    r"(\d{4}([-/.]\d\d?){1,2}|\d\d?[-/.] ?\d\d?[-/.] ?\d\d(\d\d)?|\d\d?[-/]\d{4})([ T_,].*)?"
    r"|(?=.*\d\d).*\b(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)"
    r"(uary|ruary|ch|il|e|y|ust|t|tember|ober|ember)?\b.*",
    re.I,
)


def _build_number_pattern(decimal: str, separator: str) -> str:
    integer_part = rf"\d+|[1-9]\d{{0,2}}([{separator}{THOUSANDS_SEPARATORS}]\d{{3}})+"
    return rf"[-+\x{{2212}}]?(({integer_part})([{decimal}]\d*)?|[{decimal}]\d+)(e[-+]?\d+)?"


NUMBER_PATTERNS = {
    ".": _build_number_pattern(".", ","),
    ",": _build_number_pattern(",", "."),
}  # of a number, by decimal mark


def infer_cell_type(cell: str) -> str | None:
    """One of "number", "date" and "text"; None if the value is missing."""
    if cell.casefold() in MISSING_MARKERS:
        return None
    if len(cell) > 60:
        return "text"
    if _NUMBER.fullmatch(cell) and not re.match(r"\d+\.\d\d?\.|(\d+\.){3}", cell):
        return "number"
    return "date" if _DATE.fullmatch(cell) else "text"


def is_missing(cells: pa.ChunkedArray) -> Array:
    return np.asarray(pc.is_in(pc.ascii_lower(cells), _MISSING_ARRAY))


def match_cells(cells: pa.ChunkedArray, pattern: str) -> Array:
    return np.asarray(pc.match_substring_regex(cells, f"^(?:{pattern})$", ignore_case=True), bool)


def factorize_cells(cells: pa.ChunkedArray) -> tuple[pa.Array, Array]:
    """The distinct values, and each cell's index into them."""
    encoded = pc.dictionary_encode(cells).combine_chunks()
    return encoded.dictionary, encoded.indices.to_numpy()


def stack_columns(columns: list[pa.ChunkedArray]) -> pa.ChunkedArray:
    return pa.chunked_array([chunk for cells in columns for chunk in cells.chunks], pa.string())
