"""Rows that lack an id or a time."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dygbench.data.containers import Array
from dygbench.io.tabular.cells import is_missing
from dygbench.io.tabular.table import CellTable


def drop_incomplete_rows(
    table: CellTable, id_columns: list[int], time_columns: list[int]
) -> CellTable:
    """Refuse rows with an empty id or time, or drop and count them if `skip_incomplete` is set."""
    skip_incomplete = table.context.options.skip_incomplete
    is_incomplete = np.zeros(len(table), bool)
    for column in id_columns + time_columns:
        cells, is_time = table.columns[column], column in time_columns
        is_empty = _find_empty_cells(cells)
        if not skip_incomplete:
            table.refuse_rows(
                column,
                is_empty,
                f"is an empty {'time' if is_time else 'id'}. Set `skip_incomplete: true` to "
                f"skip such rows ({is_empty.sum():,} of {len(table):,} in this column).",
            )
        elif is_time and cells.type == pa.string():
            is_empty = is_missing(cells)  # `NA` is a valid id, but not a time
        is_incomplete |= is_empty
    if not is_incomplete.any():
        return table
    if is_incomplete.all():
        raise table.make_error("every row has an empty id or time; check `columns`.")
    table.add_note(
        f"skipped {is_incomplete.sum():,} of {len(table):,} rows for an empty id or time."
    )
    return table.take_rows(np.flatnonzero(~is_incomplete))


def _find_empty_cells(cells: pa.ChunkedArray) -> Array:
    if cells.type == pa.string():
        return np.asarray(np.asarray(pc.binary_length(cells)) == 0)
    return np.asarray(cells.is_null(nan_is_null=True))
