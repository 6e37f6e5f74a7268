"""Checks of what is inferred about an edge's endpoints: their columns, and their node sets."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dygbench.io.tabular.cells import infer_cell_type, match_cells
from dygbench.io.tabular.column_names import ROLE_WORDS, get_role_word, split_words
from dygbench.io.tabular.column_roles import ColumnResolver
from dygbench.io.tabular.node_ids import NodeIds
from dygbench.io.tabular.numbers import parse_known_numbers
from dygbench.io.tabular.table import CellTable
from dygbench.io.tabular.timestamps import detect_unix_unit

_SAMPLE_SIZE = 5000
_MIN_SHARED_IDS = 10  # fewer are shared by chance, as with ratings from 1 to 5
_MIN_COUNTER_LENGTH = 20
_INTEGER = r"\d{1,18}"
_DIRECTION_WORDS = (ROLE_WORDS["source"] | ROLE_WORDS["target"] | {"start", "end"}) - {
    "user",
    "item",
}
_ID_WORDS = {"id", "idx", "index", "name", "no", "nr", "number", "key", "code"}


def guess_endpoint_columns(resolver: ColumnResolver) -> None:
    """Add `source` and `target` to `resolver.requested` for a table without a header.

    They are the first two columns without another role, unless the values contradict that.
    """
    columns = resolver.list_unreserved()
    if {"source", "target"} & {*resolver.requested} or len(columns) < 2:
        return
    if len(columns) > 2:
        sample = resolver.table.sample_rows(_SAMPLE_SIZE)
        values = [pc.unique(sample.get_text(column)) for column in columns[:3]]
        if not {"time", "step"} & {*resolver.requested} and _is_time_first(
            resolver, sample, columns, values
        ):
            resolver.table.add_note("the first column is taken as the time; see `columns`.")
            time_of_day_columns = [columns[1]] if resolver.is_time_of_day(columns[1]) else []
            resolver.requested["time"] = [columns[0], *time_of_day_columns]
            del columns[: 1 + len(time_of_day_columns)]
        elif _has_relation_column(resolver, columns, values):
            raise _build_endpoint_error(resolver, columns, (columns[0], columns[2]))
        elif _are_later_columns_endpoints(values):
            raise _build_endpoint_error(resolver, columns, (columns[1], columns[2]))
    if len(columns) > 1:
        resolver.requested |= {"source": columns[0], "target": columns[1]}


def infer_bipartite(
    table: CellTable, columns: tuple[int, int], source: NodeIds, target: NodeIds
) -> bool:
    """Whether equal ids in the two `columns` are different nodes. Raises if that is ambiguous."""
    declared = re.match(r"%\s*(bip|sym|asym)\b", table.comments[0]) if table.comments else None
    if declared:  # KONECT's first line
        return declared[1] == "bip"
    names = [table.get_label(column) for column in columns]
    words = [get_role_word(name) for name in names]
    if words[1] == "item" or table.context.options.bipartite is not None:
        return words[1] == "item"
    if words == ["u", "i"]:
        is_ambiguous = True
    elif table.is_unnamed:
        is_ambiguous = _are_separate_counters(source.names, target.names)
    else:
        is_ambiguous = not _denote_one_node_set(*names) and all(
            match_cells(ids.names, _INTEGER).all() for ids in (source, target)
        )
    if is_ambiguous and source.shares_ids_with(target):
        shared_id = source.names.filter(pc.is_in(source.names, target.names))[0].as_py()
        raise table.make_error(
            f"some ids, such as {shared_id!r}, occur under both {names[0]!r} and {names[1]!r}. "
            "Set `bipartite: true` if they are two nodes, like user 1 and item 1, and "
            "`bipartite: false` if they are one."
        )
    return False


def _is_time_first(
    resolver: ColumnResolver, sample: CellTable, columns: list[int], values: list[pa.Array]
) -> bool:
    """Whether the first column has dates, Unix times or ticks of a clock, and ids follow."""
    if _has_dates(values[0]):
        return not any(_has_dates(sample.get_text(column)) for column in columns[1:])
    if _are_later_columns_endpoints(values) and _has_clock_ticks(sample, columns[0]):
        return True
    if not _has_unix_times(values[0]) or any(
        _has_unix_times(cells) or _has_dates(cells) for cells in map(sample.get_text, columns[1:])
    ):
        return False
    if not _are_later_columns_endpoints(values):
        raise resolver.table.make_error(
            f"there is no header, and column {columns[0]} may hold Unix times or ids. "
            "Set `columns: {time: ...}` to the position of the time, counted from 0."
        )
    return True


def _has_dates(cells: pa.Array | pa.ChunkedArray) -> bool:
    return all(infer_cell_type(cell) == "date" for cell in cells[:20].to_pylist())


def _has_clock_ticks(table: CellTable, column: int) -> bool:
    """Whether the values are integers with a common interval above 1, which ids do not have."""
    values = parse_known_numbers(table, column)
    if values is None or np.any((values % 1 != 0) | (np.abs(values) >= 2**53)):
        return False
    intervals = np.diff(np.unique(values)).astype(np.int64)
    return len(intervals) >= _MIN_SHARED_IDS and bool(np.gcd.reduce(intervals) > 1)


def _has_unix_times(cells: pa.Array | pa.ChunkedArray) -> bool:
    is_number = match_cells(cells, r"\d{9,19}(\.\d*)?").all()
    return bool(is_number and detect_unix_unit(np.asarray(cells.cast(pa.float64()))))


def _are_later_columns_endpoints(values: list[pa.Array]) -> bool:
    """Whether the second and third columns share their values, and the first two do not."""
    overlap = _compute_overlap(values[1], values[2])
    return overlap >= 0.5 and overlap > 2 * _compute_overlap(values[0], values[1], 1)


def _has_relation_column(
    resolver: ColumnResolver, columns: list[int], values: list[pa.Array]
) -> bool:
    """Whether the columns are subject, relation and object, as in a knowledge graph."""
    if len(columns) == 3 and not {"time", "step"} & {*resolver.requested}:
        return False  # the third column is the time
    overlap = _compute_overlap(values[0], values[2])
    has_few_values = 2 * len(values[1]) < len(values[2])
    return has_few_values and overlap > max(0.1, 2 * _compute_overlap(values[0], values[1], 1))


def _compute_overlap(first: pa.Array, second: pa.Array, min_shared: int = _MIN_SHARED_IDS) -> float:
    """The Jaccard index of two sets; 0 if they share fewer than `min_shared` values."""
    shared = int(np.asarray(pc.is_in(first, second)).sum())
    return shared / (len(first) + len(second) - shared) if shared >= min_shared else 0.0


def _build_endpoint_error(
    resolver: ColumnResolver, columns: list[int], likely_columns: tuple[int, int]
) -> Exception:
    source, target = likely_columns
    return resolver.table.make_error(
        f"there is no header, and columns {source} and {target} share far more ids than "
        f"columns {columns[0]} and {columns[1]}. Set `columns: {{source: {source}, target: "
        f"{target}}}`, or other positions from 0. "
        f"The first row is {resolver.table.get_row(0)[:12]}."
    )


def _are_separate_counters(source_ids: pa.Array, target_ids: pa.Array) -> bool:
    """Whether each side counts from 0 or 1 without a gap, and one counts much further."""
    shorter, longer = sorted((len(source_ids), len(target_ids)))
    if shorter < _MIN_COUNTER_LENGTH or longer < 1.25 * shorter:
        return False
    return all(
        match_cells(ids, _INTEGER).all() and pc.max(ids.cast(pa.int64())).as_py() <= len(ids)
        for ids in (source_ids, target_ids)
    )


def _denote_one_node_set(source_name: str, target_name: str) -> bool:
    """True for from/to, payer/payee and station_a/station_b; false for userId/movieId."""
    source_words, target_words = (
        {*split_words(name), get_role_word(name)} - _ID_WORDS for name in (source_name, target_name)
    )
    if (source_words | target_words) & _DIRECTION_WORDS:
        return True
    if all(len(word) == 1 for word in source_words | target_words):
        return True
    return any(first[:3] == second[:3] for first in source_words for second in target_words)
