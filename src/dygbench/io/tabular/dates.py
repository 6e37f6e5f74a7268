"""Dates as nanoseconds since 1970, UTC. All cells of a column have one format."""

import re
from datetime import date, datetime

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dygbench.config.reader_options import NANOSECONDS, SECOND
from dygbench.data.containers import Array
from dygbench.io.tabular.cells import factorize_cells, match_cells
from dygbench.io.tabular.table import CellTable

_OFFSET = r"(?P<sign>[-+])(?P<zone_hour>\d\d):?(?P<zone_minute>\d\d)?"
_PARTS = (
    r"(?i)^(?P<day>.*?)(?:(?:[ T_,]+| at )(?P<hour>\d\d?):(?P<minute>\d\d)"
    r"(?::(?P<second>\d\d)(?:[.,](?P<fraction>\d{1,9}))?)?[ \x{202f}]?(?:(?P<half>[ap])\.?m\.?)?"
    rf" ?(?P<zone>Z|UTC|GMT|(?:UTC|GMT)?{_OFFSET})?)?$"
)
_NUMERIC_ORDERS = ("Y m d", "d m Y", "m d Y", "d m y", "m d y", "Y m", "m Y", "Ymd")
_NAMED_MONTH_ORDERS = ("d b Y", "b d Y", "d b y", "b d y", "Y b d", "b Y")
_WEEKDAY = re.compile(r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*\W+")
_EPOCH = date(1970, 1, 1).toordinal()
_YEARS = range(1678, 2262)  # the range of int64 nanoseconds
_FORMAT_MISMATCH = "does not match the inferred date format. Correct it, or set `date_format`."


def read_dates(table: CellTable, column: int) -> Array:
    cells = table.columns[column]
    if (pattern := table.context.options.date_format) and not pa.types.is_temporal(cells.type):
        return _parse_with_format(table, column, pattern)
    # ISO 8601, all without a zone or all with one, is parsed by Arrow directly.
    for zone in (None, "UTC"):
        try:
            return cells.cast(pa.timestamp("ns", zone)).cast(pa.int64()).to_numpy()
        except pa.ArrowInvalid, pa.ArrowNotImplementedError:
            continue
    return _parse_with_inferred_format(table, column)


def read_utc_offsets(table: CellTable, column: int) -> Array | None:
    """Each row's UTC offset in nanoseconds; None if the column's dates have no time zone."""
    cells = table.columns[column]
    if pa.types.is_timestamp(cells.type) and cells.type.tz:
        offsets = pc.subtract(pc.local_timestamp(cells), cells.cast(pa.timestamp(cells.type.unit)))
        return offsets.cast(pa.duration("ns")).cast(pa.int64()).to_numpy()
    first_parts = pc.extract_regex(table.get_text(column)[0], _PARTS).as_py()
    if not (first_parts and first_parts["zone"]):
        return None
    suffixes, codes = factorize_cells(pc.utf8_slice_codeunits(cells, -len("+00:00")))
    parts = pc.extract_regex(suffixes, rf"(?:{_OFFSET})?$")
    return (_get_offset_minutes(parts) * NANOSECONDS["min"])[codes]


def _get_number(parts: pa.StructArray, name: str, width: int = 1) -> Array:
    return pc.utf8_rpad(parts.field(name), width, "0").cast(pa.int64()).to_numpy()


def _get_offset_minutes(parts: pa.StructArray) -> Array:
    minutes = _get_number(parts, "zone_hour") * 60 + _get_number(parts, "zone_minute")
    return np.where(match_cells(parts.field("sign"), "-"), -minutes, minutes)


def _parse_with_format(table: CellTable, column: int, pattern: str) -> Array:
    import pandas as pd

    texts, codes = factorize_cells(table.get_text(column))
    try:
        parsed = pd.to_datetime(texts.to_pylist(), format=pattern, utc=True, errors="coerce")
    except (ValueError, re.error) as error:
        raise table.make_error(f"`date_format` {pattern!r} is not valid: {error}") from None
    is_in_range = (parsed.year >= _YEARS.start) & (parsed.year < _YEARS.stop)
    table.refuse_rows(column, ~is_in_range[codes], f"does not match `date_format` {pattern!r}.")
    return parsed.as_unit("ns").tz_localize(None).to_numpy().view(np.int64)[codes]


def _parse_with_inferred_format(table: CellTable, column: int) -> Array:
    texts, codes = factorize_cells(table.get_text(column))
    parts = pc.extract_regex(texts, _PARTS)
    table.refuse_rows(column, np.asarray(parts.is_null())[codes], _FORMAT_MISMATCH)
    days, day_codes = factorize_cells(pa.chunked_array([parts.field("day")]))
    midnight = _parse_days(table, column, days.to_pylist(), day_codes[codes])[day_codes]
    hour, minute, second = (_get_number(parts, name) for name in ("hour", "minute", "second"))
    is_12_hour, is_pm = (
        match_cells(parts.field("half"), "[ap]"),
        match_cells(parts.field("half"), "p"),
    )
    is_invalid = (hour > np.where(is_12_hour, 12, 24)) | (minute > 59) | (second > 60)
    table.refuse_rows(column, is_invalid[codes], "is not a time of day.")
    has_zone = match_cells(parts.field("zone"), ".+")
    offset = _get_offset_minutes(parts)
    if offset.any():
        table.refuse_rows(column, ~has_zone[codes], "has no time zone, while other rows have one.")
    minute = minute - offset
    hour = np.where(is_12_hour, hour % 12 + 12 * is_pm, hour)
    time_of_day = ((hour * 60 + minute) * 60 + second) * SECOND + _get_number(parts, "fraction", 9)
    return (midnight * NANOSECONDS["d"] + time_of_day)[codes]


def _parse_days(table: CellTable, column: int, texts: list[str], codes: Array) -> Array:
    """Days since 1970, under the one order of year, month and day that fits every text."""
    orders = _list_field_orders(texts[0], table.context.options.day_first)
    # The first few values rule out most orders, and all for a column that has no dates.
    words = [_normalize_date_text(text) for text in texts[:5]]
    orders = [
        order for order in orders if any(_parse_day(text, order) is not None for text in words)
    ]
    words = [_normalize_date_text(text) for text in texts] if orders else []
    days_by_order = {order: [_parse_day(text, order) for text in words] for order in orders}
    valid_parses = [days for days in days_by_order.values() if None not in days]
    if not valid_parses:
        best = min(
            days_by_order.values(), key=lambda days: days.count(None), default=[None] * len(texts)
        )
        table.refuse_rows(column, np.array([day is None for day in best])[codes], _FORMAT_MISMATCH)
    for other in valid_parses[1:]:
        table.refuse_rows(
            column,
            (np.array(valid_parses[0]) != np.array(other))[codes],
            "may have the day or the month first. Set `day_first: true` or `day_first: false`, "
            "or a `date_format` such as '%d/%m/%Y'.",
        )
    return np.array(valid_parses[0], np.int64)


def _list_field_orders(example: str, day_first: bool | None) -> list[str]:
    orders = list(_NUMERIC_ORDERS)
    if day_first is None and re.fullmatch(r"\d+\. ?\d+\. ?\d+", example):
        day_first = True  # no convention puts the month first between dots
    if day_first is not None:
        excluded_order = "m d" if day_first else "d m"
        orders = [order for order in orders if not order.startswith(excluded_order)]
    elif re.fullmatch(r"\d\d-\d\d-\d\d", example):
        orders.append("y m d")
    return [*orders, *_NAMED_MONTH_ORDERS]


def _normalize_date_text(text: str) -> str:
    text = _WEEKDAY.sub("", text.casefold())
    text = re.sub(r"(?<=\d)(st|nd|rd|th)\b", "", text)
    return " ".join(
        word if word.isdigit() else word[:3] for word in re.findall(r"\d+|[a-z]+", text)
    )


def _parse_day(words: str, order: str) -> int | None:
    if order == "Ymd" and len(words) != 8:
        return None
    try:
        day = datetime.strptime(words, re.sub(r"\w", r"%\g<0>", order))
    except ValueError:
        return None
    return day.toordinal() - _EPOCH if day.year in _YEARS else None
