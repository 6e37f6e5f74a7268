"""Delimited text, Parquet and workbooks as tables. No row is lost without a note or an error."""

import csv
import io
import itertools
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from dygbench.data.containers import Array
from dygbench.errors import DataError
from dygbench.io.archives import read_input
from dygbench.io.context import ReadContext
from dygbench.io.limits import MAX_COLUMNS
from dygbench.io.tabular.format_detection import (
    COMMENT_PATTERN,
    COMMENT_PREFIXES,
    TableFormat,
    detect_table_format,
)
from dygbench.io.tabular.parquet import read_parquet
from dygbench.io.tabular.table import CellTable
from dygbench.io.tabular.workbook import WORKBOOK_SIGNATURES, convert_workbook

_HEAD_LINES = 500
_MAIN_FILE_ONLY = {"header": None, "skip_rows": None, "delimiter": None}


def read_table(path: Path, context: ReadContext, data: bytes | None = None) -> CellTable:
    """Read the table at `path`. For a member of an archive, pass its content as `data`."""
    data = read_input(path, context) if data is None else data
    if data.startswith(b"PAR1"):
        table = read_parquet(path, data, context)
    elif data.startswith(WORKBOOK_SIGNATURES):
        table = _read_delimited(path, convert_workbook(path, data, context), context, ",")
    else:
        data = _convert_to_utf8(data)
        table = _read_delimited(path, data, context)
    if not len(table):
        raise table.make_error("there are no rows of data.")
    return table


def _convert_to_utf8(data: bytes) -> bytes:
    from bs4 import UnicodeDammit

    text = UnicodeDammit(data, user_encodings=["utf-8", "cp1252"]).unicode_markup or ""
    data = text.encode()
    return re.sub(rb"\r+\n|\r", b"\n", data) if b"\r" in data else data


def _read_delimited(
    path: Path, data: bytes, context: ReadContext, delimiter: str | None = None
) -> CellTable:
    options = context.options
    if path != options.path:
        options = options.model_copy(update=_MAIN_FILE_ONLY)
    if delimiter:
        options = options.model_copy(update={"delimiter": delimiter})
    if b"\0" in data:
        raise DataError(
            f"{path} is neither text nor Parquet nor a workbook. Save the table as CSV in UTF-8."
        )
    head = list(itertools.islice(io.BytesIO(data), _HEAD_LINES + (options.skip_rows or 0)))
    try:
        table_format = detect_table_format([line.decode().rstrip("\n") for line in head], options)
    except csv.Error as error:
        raise DataError(f"{path} is not a table: {error}.") from None
    if table_format is None:
        raise DataError(f"{path} is empty, or has no table in its first {_HEAD_LINES} lines.")
    if table_format.width > MAX_COLUMNS:
        raise DataError(f"{path} has more than the limit of {MAX_COLUMNS:,} columns.")
    for title in table_format.titles:
        context.add_note(path, f"skipped a line above the table: {title[:80]!r}")
    offset = sum(map(len, head[: table_format.start]))
    body, comment_count = re.subn(
        rf"\n{COMMENT_PATTERN}(?=\n)".encode(), b"\n", b"\n" + data[offset:] + b"\n"
    )
    if comment_count:
        context.add_note(path, f"skipped {comment_count} comment lines within the table.")
    body = _strip_padding(body, table_format.delimiter)
    columns, lines = _parse_rows(path, body, table_format, context)
    leading_lines = (line.decode().strip() for line in head[: table_format.start])
    comment_lines = tuple(line for line in leading_lines if line.startswith(COMMENT_PREFIXES))
    return _drop_empty_rows_and_columns(
        CellTable(
            path, context, table_format.names, columns, lines, table_format.delimiter, comment_lines
        )
    )


def _strip_padding(body: bytes, delimiter: str) -> bytes:
    """Remove the padding that the parser would read as cells, or that precedes a quote."""
    if delimiter != " ":
        return body.replace(f'{delimiter} "'.encode(), f'{delimiter}"'.encode())
    body = body.replace(b"\t", b" ")
    if b'"' in body:
        body = re.sub(rb'("[^"\n]*")|( ) +', rb"\1\2", body)
    else:
        while b"  " in body:
            body = body.replace(b"  ", b" ")
    return body.replace(b"\n ", b"\n").replace(b" \n", b"\n")


def _parse_rows(
    path: Path, body: bytes, table_format: TableFormat, context: ReadContext
) -> tuple[list[pa.ChunkedArray], Array]:
    """`body` starts with an empty line, which stands for line `table_format.start` of the file."""
    skipped_rows: list[int] = []
    invalid_rows = []

    def handle_invalid_row(row: pyarrow.csv.InvalidRow) -> str:
        if row.text.lstrip().startswith(COMMENT_PREFIXES):
            context.add_note(path, f"skipped a comment: {row.text[:80]!r}")
        elif row.text.strip(' \t"\x1a' + table_format.delimiter):
            invalid_rows.append(row)
            return "error"
        skipped_rows.append(row.number - 1)
        return "skip"

    names = [str(column) for column in range(table_format.width)]
    try:
        parsed = pyarrow.csv.read_csv(
            pa.BufferReader(body),
            pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=2**25),
            pyarrow.csv.ParseOptions(
                delimiter=table_format.delimiter,
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=handle_invalid_row,
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
        )
    except pa.ArrowInvalid as error:
        if not invalid_rows:
            raise DataError(f"{path} is not a table: {error}.") from None
        row = invalid_rows[0]
        raise DataError(
            f"{path}, line {table_format.start + row.number - 1}: {row.text[:80]!r} has "
            f"{row.actual_columns} cells where the table has {table_format.width}. Correct it, or "
            f"set `delimiter` (detected as {table_format.delimiter!r}) or `skip_rows`."
        ) from None
    row_count = len(parsed) + len(skipped_rows)
    lines = np.delete(
        np.arange(table_format.start, table_format.start + row_count, dtype=np.int32), skipped_rows
    )
    if row_count < body.count(b"\n") and body.count(b'"') % 2:
        raise DataError(f"{path}: a quotation mark is never closed, so several rows form one cell.")
    return [pc.utf8_trim_whitespace(cells) for cells in parsed.columns], lines


def _drop_empty_rows_and_columns(table: CellTable) -> CellTable:
    """Drop empty rows, repeats of the header, and empty columns without a name at either side."""
    names = table.names
    filled_rows, is_header_repeat = (
        np.zeros(len(table), bool),
        np.full(len(table), names is not None),
    )
    used_columns = []
    for column, cells in enumerate(table.columns):
        is_filled = np.asarray(pc.binary_length(cells)) > 0
        filled_rows |= is_filled
        if names and is_header_repeat.any():
            is_header_repeat &= np.asarray(pc.equal(cells, names[column]))
        if is_filled.any() or (names and names[column]):
            used_columns.append(column)
    if is_header_repeat.any():
        table.add_note(f"skipped {is_header_repeat.sum()} repeats of the header.")
    row_mask = pa.array(filled_rows & ~is_header_repeat)
    column_slice = slice(used_columns[0], used_columns[-1] + 1) if used_columns else slice(0)
    columns = [cells.filter(row_mask) for cells in table.columns[column_slice]]
    lines = table.lines[np.asarray(row_mask)]
    return replace(table, names=names and names[column_slice], columns=columns, lines=lines)
