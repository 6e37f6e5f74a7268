"""The columns of a series' table that hold its times and its node ids."""

import itertools
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dygbench.data.containers import Array
from dygbench.io.tabular.cells import factorize_cells, infer_cell_type, match_cells
from dygbench.io.tabular.column_names import ID_SEPARATOR, ROLE_WORDS
from dygbench.io.tabular.column_roles import ColumnResolver
from dygbench.io.tabular.node_ids import NodeIds, read_ids, require_unique_ids
from dygbench.io.tabular.numbers import is_numeric
from dygbench.io.tabular.table import CellTable
from dygbench.io.tabular.timestamps import CLOCK_PARTS, DATE_PARTS

ROW_NUMBER_WORDS = ("", "index", "unnamed0")

_SAMPLE_ROWS = 20_000
_MIN_UNIQUE_SHARE = 0.9  # a few repeats, such as the hour that daylight saving repeats, are allowed
_MAX_KEY_CANDIDATES = 8


def get_column_type(table: CellTable, column: int) -> str | None:
    """As `infer_cell_type`; None for the inner columns of a very wide table."""
    if table.width > 100 and 2 < column < table.width - 3:
        return None
    if is_numeric(table, column):
        return "number"
    types = map(infer_cell_type, table.get_text(column)[:200].to_pylist())
    return next(filter(None, types), None)


def take_time_columns(resolver: ColumnResolver) -> list[int]:
    """By name, or else the first column of dates, or a data frame's unnamed index."""
    table, columns_left = resolver.table, list(resolver.unassigned)
    if {"time", "step"} & {*resolver.requested}:
        return resolver.take_time_columns()
    parts = {
        resolver.role_words[column]: column
        for column in columns_left
        if resolver.role_words[column] in DATE_PARTS
    }
    dates = [column for column in columns_left[:3] if get_column_type(table, column) == "date"]
    has_other = dates or any(
        resolver.role_words[c] in ROLE_WORDS["time"] - {*DATE_PARTS} for c in columns_left
    )
    leading_parts = list(itertools.takewhile(parts.__contains__, DATE_PARTS))
    if len(leading_parts) > 1 and not has_other:
        return [resolver.take_column(parts[word], "time") for word in leading_parts]
    time_columns = resolver.take_time_columns()
    if not time_columns and dates:
        time_columns = resolver.take_time(dates[0])
    elif (
        not time_columns
        and table.names
        and columns_left
        and resolver.role_words[columns_left[0]] in ROW_NUMBER_WORDS
    ):
        time_columns = resolver.take_time(columns_left[0])
    time_of_day_columns = [
        parts[word] for word in itertools.takewhile(parts.__contains__, CLOCK_PARTS)
    ]
    if (
        len(time_columns) == 1
        and time_of_day_columns
        and _is_hour_of_date(table, time_of_day_columns[0], time_columns[0])
    ):
        time_columns += [resolver.take_column(column, "time") for column in time_of_day_columns]
    return time_columns


def _is_hour_of_date(table: CellTable, hour_column: int, date_column: int) -> bool:
    """Whether the dates have no time of day, and most of them occur with most of the hours."""
    dates, date_codes = factorize_cells(table.get_text(date_column))
    hours, hour_codes = factorize_cells(table.get_text(hour_column))
    pair_count = len(np.unique(date_codes.astype(np.int64) * len(hours) + hour_codes))
    return bool(
        table.context.options.date_format is None
        and get_column_type(table, date_column) == "date"
        and not match_cells(dates, ".*:.*").any()
        and pair_count >= len(dates) * max(len(hours) / 2, 2)
    )


class NodeKeyFinder:
    """Checks which columns, together with the time, identify the rows of a table."""

    def __init__(self, resolver: ColumnResolver, time_columns: list[int]) -> None:
        self.resolver, self.table = resolver, resolver.table
        columns = [self.table.columns[column] for column in time_columns]
        codes = _combine_codes([_encode_cells(cells).to_numpy() for cells in columns])
        self.time_count = int(codes.max()) + 1
        # The sample has all rows of some of the times.
        self.rows = np.flatnonzero(codes % (len(codes) // _SAMPLE_ROWS + 1) == 0)
        self.time_codes = codes[self.rows]
        self._codes: dict[int, Array] = {}
        self._input_columns = resolver.list_input_columns()

    def is_long_table(self) -> bool:
        has_repeats = self.time_count < len(self.table)
        named, texts = self._list_named(), self._list_texts()
        if has_repeats and (self.resolver.has_role("node") or texts):
            return True
        if 1.5 * self.time_count <= len(self.table):
            return bool(self._find_keys())
        # Each observation may have a time of its own.
        if self.table.context.options.target is not None:
            return bool(named or texts or self._find_keys())
        has_one_value = len(self.resolver.unassigned) == 2
        return any(self._is_recurring(c) for c in named + (texts if has_one_value else []))

    def find_id_column(self) -> int:
        """The column of node ids; raises unless the header and the rows agree on one."""
        named = self._list_named()
        guesses = named or self._list_texts()
        if len(guesses) == 1 and self._is_unique(guesses):
            return guesses[0]
        keys = self._find_keys()
        dense_keys = [key for key in keys if self._is_dense(key)]
        if not named and len(dense_keys) == 1 and len(dense_keys[0]) == 1:
            return dense_keys[0][0]
        if len(guesses) == 1 and not dense_keys:
            return guesses[0]
        choices = dense_keys or keys or [[column] for column in guesses]
        if not choices:
            raise self.resolver.make_missing_role_error("node")
        settings = " or ".join(format_node_setting(self.table, key) for key in choices[:4])
        raise self.table.make_error(
            f"it is unclear which column identifies the node. Set {settings}; or "
            "`layout: column_per_node` if each column is a node."
        )

    def _list_named(self) -> list[int]:
        """The columns that are named like a node, except row ids."""
        has_many_times = self.time_count > 2
        return [
            column
            for column in self.resolver.list_candidates("node")
            if not has_many_times or self._count_distinct(column) < len(self.table)
        ]

    def _list_texts(self) -> list[int]:
        texts = [c for c in self.resolver.unassigned if get_column_type(self.table, c) == "text"]
        return [c for c in texts if c not in self._input_columns and self._count_distinct(c) > 1]

    def _find_keys(self) -> list[list[int]]:
        """The single columns of text or integers that are keys, or else the pairs of them."""
        options = self.table.context.options
        values = options.columns.get("value", [])
        excluded = {options.target, *(values if isinstance(values, list) else [values])}
        candidates = (
            column
            for column in self.resolver.unassigned
            if not {column, self.table.get_label(column)} & excluded
            and self.resolver.role_words[column] not in DATE_PARTS
            and column not in self._input_columns
            and self._is_id_like(column)
        )
        columns = list(itertools.islice(candidates, _MAX_KEY_CANDIDATES))
        singles = [[column] for column in columns if self._is_unique([column])]
        pairs = [list(pair) for pair in itertools.combinations(columns, 2)]
        pairs = [pair for pair in pairs if self._is_unique(pair) and self._is_dense(pair)]
        return singles if any(map(self._is_dense, singles)) else pairs or singles

    def _is_id_like(self, column: int) -> bool:
        column_type = get_column_type(self.table, column)
        if column_type == "number":
            is_id = bool(match_cells(self.table.get_text(column)[:1000], r"(-?\d+([.,]0)?)?").all())
        else:
            is_id = column_type == "text"
        return is_id and self._is_recurring(column)

    def _is_recurring(self, column: int) -> bool:
        return 1 < self._count_distinct(column) <= len(self.table) / 2

    def _count_distinct(self, column: int) -> int:
        return int(pc.count_distinct(self.table.columns[column]).as_py())

    def _get_codes(self, key: list[int]) -> Array:
        for column in set(key) - set(self._codes):
            self._codes[column] = factorize_cells(self.table.get_text(column).take(self.rows))[1]
        return _combine_codes([self._codes[column] for column in key])

    def _is_unique(self, key: list[int]) -> bool:
        cell_count = _combine_codes([self.time_codes, self._get_codes(key)]).max() + 1
        return bool(cell_count >= _MIN_UNIQUE_SHARE * len(self.rows))

    def _is_dense(self, key: list[int]) -> bool:
        """Whether most nodes would have a row at most times, which integer values do not."""
        cell_count = len(np.unique(self.time_codes)) * (self._get_codes(key).max() + 1)
        return bool(2 * len(self.rows) > cell_count)


def _encode_cells(cells: pa.ChunkedArray) -> pa.Array:
    return pc.dictionary_encode(cells, null_encoding="encode").combine_chunks().indices


def _combine_codes(columns: list[Array]) -> Array:
    """Number the distinct rows of several columns of codes from 0."""
    codes = columns[0]
    for other in columns[1:]:
        pairs = codes.astype(np.int64) * (int(other.max()) + 1) + other
        codes = factorize_cells(pa.chunked_array([pairs]))[1]
    return codes


def format_node_setting(table: CellTable, columns: list[int]) -> str:
    names = [repr(table.names[c]) if table.names and table.names[c] else str(c) for c in columns]
    return f"`columns: {{node: {names[0] if len(names) == 1 else f'[{", ".join(names)}]'}}}`"


def take_row_id_columns(resolver: ColumnResolver) -> list[int]:
    """The id columns of a table with one row for each node."""
    table = resolver.table
    if listed := resolver.take_listed("node"):
        return listed
    texts = [c for c in list(resolver.unassigned)[:3] if get_column_type(table, c) == "text"]
    column = resolver.take_optional("node")
    if column is None:
        column = resolver.take_column([*texts, *resolver.unassigned][0], "node")
    names = factorize_cells(table.get_text(column))[0]
    key = sorted({column, *texts})
    if len(key) > 1 and (len(names) < len(table) or match_cells(names, "").any()):
        raise table.make_error(
            f"column {table.get_label(column)!r} has empty or repeated ids. If several columns "
            f"form the id, set {format_node_setting(table, key)}."
        )
    return [column]


def read_node_ids(table: CellTable, columns: list[int]) -> NodeIds:
    return read_ids(*_join_id_columns(table, columns))


def read_unique_node_ids(table: CellTable, columns: list[int]) -> list[str]:
    return require_unique_ids(*_join_id_columns(table, columns))


def _join_id_columns(table: CellTable, columns: list[int]) -> tuple[CellTable, int]:
    """A table and its column of ids: the cells of `columns` that are not empty, joined."""
    if len(columns) == 1:
        return table, columns[0]
    parts = [table.get_text(column) for column in columns]
    joined = parts[0]
    for part in parts[1:]:
        has_both = pc.and_(pc.not_equal(joined, ""), pc.not_equal(part, ""))
        joined = pc.binary_join_element_wise(joined, part, pc.if_else(has_both, ID_SEPARATOR, ""))
    name = ID_SEPARATOR.join(map(table.get_label, columns))
    table = replace(table, names=[name], columns=[joined])
    codes, part_codes = (
        factorize_cells(joined)[1],
        _combine_codes([factorize_cells(part)[1] for part in parts]),
    )
    first_rows = np.unique(codes, return_index=True)[1]
    table.refuse_rows(
        0, part_codes != part_codes[first_rows][codes], "is the id of two different nodes."
    )
    return table, 0


def find_matching_column(table: CellTable, columns: list[int], node_ids: list[str]) -> int:
    """The column that names the most nodes."""
    expected = {name.lower() for name in node_ids}

    def count_matches(column: int) -> int:
        return len(expected & {*map(str.lower, pc.unique(table.get_text(column)).to_pylist())})

    return max(columns, key=count_matches)
