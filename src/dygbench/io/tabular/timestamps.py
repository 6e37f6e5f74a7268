"""Columns of times: numbers, Unix times or dates, at their full precision."""

from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dygbench.config.reader_options import NANOSECONDS, SECOND
from dygbench.data.containers import Array
from dygbench.errors import DataError
from dygbench.io.tabular.cells import is_missing, match_cells
from dygbench.io.tabular.column_names import get_role_word
from dygbench.io.tabular.dates import read_dates, read_utc_offsets
from dygbench.io.tabular.numbers import is_numeric, normalize_numbers
from dygbench.io.tabular.table import CellTable

# Numbers that all fall between 1980 and 2100 in one of these units are Unix times.
_UNIX_SECONDS = (315_532_800, 4_102_444_800)
_SERIAL_DAYS = (25_569, 73_051)  # 1970 and 2100, as a spreadsheet numbers its days
_UNIX_UNITS = ("s", "ms", "us", "ns")
_COMPACT_MONTH = r"(19|20)\d\d(0[1-9]|1[0-2])"
_COMPACT_DATE = _COMPACT_MONTH + r"(0[1-9]|[12]\d|3[01])(([01]\d|2[0-3])([0-5]\d){0,2})?"

CLOCK_PARTS = ("hour", "minute", "second")
DATE_PARTS = ("year", "month", "day", *CLOCK_PARTS)


@dataclass(frozen=True)
class Timestamps:
    """One time per row."""

    values: Array  # int64 or float64
    dated: bool = False  # whether they are nanoseconds since 1970, UTC
    local: Array | None = None  # wall-clock nanoseconds, if `values` are not those

    def take(self, rows: Array) -> Timestamps:
        local = None if self.local is None else self.local[rows]
        return Timestamps(self.values[rows], self.dated, local)

    def concatenate_with(self, other: Timestamps) -> Timestamps:
        """Keeps local times only if both operands have them."""
        values = np.concatenate([self.values, other.values])
        if self.local is None or other.local is None:
            return Timestamps(values, self.dated)
        return Timestamps(values, self.dated, np.concatenate([self.local, other.local]))


def read_times(table: CellTable, columns: list[int]) -> Timestamps:
    """Several columns, such as a date and a time of day, are read as one."""
    column = columns[0]
    if len(columns) > 1:
        joined = _join_time_columns(table, columns)
        table, column = replace(table, names=[table.get_label(column)], columns=[joined]), 0
    options, cells = table.context.options, table.columns[column]
    is_text = cells.type == pa.string()
    table.refuse_rows(
        column,
        is_missing(cells) if is_text else cells.is_null(nan_is_null=True),
        "is a missing time.",
    )
    if options.date_format or not is_numeric(table, column):
        dates = read_dates(table, column)
        # Events have no calendar steps and no clock inputs.
        offsets = None if table.context.kind_spec.is_stream else read_utc_offsets(table, column)
        return Timestamps(
            dates, True, None if offsets is None or not offsets.any() else dates + offsets
        )
    if options.time_unit is None and (pattern := _detect_compact_format(table, column)):
        context = replace(
            table.context, options=options.model_copy(update={"date_format": pattern})
        )
        cells = _format_integers(table, column)
        table = replace(table, context=context, names=[table.get_label(column)], columns=[cells])
        return Timestamps(read_dates(table, 0), dated=True)
    text = normalize_numbers(table, column) if is_text else table.get_text(column)
    try:
        values = text.cast(pa.int64()).to_numpy()
    except pa.ArrowInvalid:
        values = text.cast(pa.float64()).to_numpy()
        table.refuse_rows(column, ~(np.abs(values) < 2**63), "is too large for a time.")
        if (options.time_unit or detect_unix_unit(values)) == "s" and np.abs(values).max() < 2**33:
            return Timestamps(_parse_exact_nanoseconds(text), dated=True)
    unit = options.time_unit
    if unit is None and _SERIAL_DAYS[0] <= values.min() and values.max() < _SERIAL_DAYS[1]:
        if get_role_word(table.get_label(column)) in ("date", "datetime"):
            unit = "spreadsheet"
            table.add_note("the dates are a spreadsheet's day numbers; see `time_unit`.")
        else:
            table.add_note("if the times are a spreadsheet's dates, set `time_unit: spreadsheet`.")
    return parse_numeric_times(values, unit)


def parse_numeric_times(values: Array, unit: str | None) -> Timestamps:
    if not np.isfinite(values).all():
        raise DataError("Some times are not finite.")
    if unit == "spreadsheet":
        values, unit = np.round((values - _SERIAL_DAYS[0]) * 86_400_000.0), "ms"
    is_integer = values.dtype.kind in "iu" or bool((values == np.floor(values)).all())
    values = values.astype(np.int64 if is_integer else np.float64, copy=False)
    unit = unit or detect_unix_unit(values)
    if unit in (None, "none"):
        return Timestamps(values)
    scale = NANOSECONDS[unit]
    if float(np.abs(values).max()) * scale >= 2**63:
        raise DataError(f"With `time_unit: {unit}`, time {values.max()} is after the year 2262.")
    if is_integer:
        return Timestamps(values * scale, dated=True)
    floor = np.floor(values)
    # A float64 represents a Unix time only to the microsecond.
    resolution = 1000 if scale > 1000 else 1
    fraction = np.round((values - floor) * (scale / resolution)).astype(np.int64) * resolution
    return Timestamps(floor.astype(np.int64) * scale + fraction, dated=True)


def detect_unix_unit(values: Array) -> str | None:
    low, high = float(values.min()), float(values.max())
    for unit in _UNIX_UNITS:
        per_second = SECOND // NANOSECONDS[unit]
        if _UNIX_SECONDS[0] * per_second <= low and high < _UNIX_SECONDS[1] * per_second:
            return unit
    return None


def format_timestamp(time: float, dated: bool) -> str:
    if not dated:
        return str(time)
    text = str(np.datetime64(int(time), "ns"))
    return text.rstrip("0").removesuffix(".").removesuffix("T00:00:00")


def _join_time_columns(table: CellTable, columns: list[int]) -> pa.ChunkedArray:
    """Without `date_format`, columns named after `DATE_PARTS` are joined as "2022 3 1 07:00"."""
    words = [get_role_word(table.get_label(column)) for column in columns]
    cells = [table.get_text(column) for column in columns]
    if table.context.options.date_format is None and set(words) & set(DATE_PARTS):
        cells = [_format_integers(table, column) for column in columns]
        parts = dict(zip(words, cells, strict=True))
        if set(words) <= set(DATE_PARTS) and "year" in parts:
            cells = [parts[word] for word in DATE_PARTS if word in parts]
            words = [word for word in DATE_PARTS if word in parts]
        if "hour" in parts and match_cells(parts["hour"][:100], r"\d*").all():
            time_of_day_parts = [
                pc.utf8_lpad(parts[word], 2, "0") for word in CLOCK_PARTS if word in parts
            ]
            table.refuse_rows(columns[0], is_missing(parts["hour"]), "has no hour.")
            cells = [
                part for word, part in zip(words, cells, strict=True) if word not in CLOCK_PARTS
            ]
            cells.append(
                pc.binary_join_element_wise(
                    *time_of_day_parts, *["00"] * (3 - len(time_of_day_parts)), ":"
                )
            )
    return pc.binary_join_element_wise(*cells, " ")


def _format_integers(table: CellTable, column: int) -> pa.ChunkedArray:
    """The column's text, with "3" for "3.0" if it holds only integers."""
    cells = table.get_text(column)
    if match_cells(cells[:100], r"\d+").all() or not is_numeric(table, column):
        return cells
    try:
        integers = normalize_numbers(table, column).cast(pa.float64()).cast(pa.int64())
    except pa.ArrowInvalid:
        return cells
    return pc.fill_null(integers.cast(pa.string()), "")


def _parse_exact_nanoseconds(seconds: pa.ChunkedArray) -> Array:
    exact = pc.multiply(seconds.cast(pa.decimal256(50, 30)), pa.scalar(SECOND))
    return pc.round(exact).cast(pa.int64()).to_numpy()


def _detect_compact_format(table: CellTable, column: int) -> str | None:
    """The format of a column like 202003, 20200304 or 202003041530."""
    head = replace(table, columns=[cells[:100] for cells in table.columns], lines=table.lines[:100])
    try:
        first_cells = _format_integers(head, column)
    except DataError:  # such as a decimal mark that only later rows determine
        return None
    for pattern in (_COMPACT_DATE, _COMPACT_MONTH):
        if match_cells(first_cells, pattern).all():
            if not match_cells(_format_integers(table, column), pattern).all():
                return None
            return "%Y%m%d%H%M%S"[: len(first_cells[0].as_py()) - 2]
    return None
