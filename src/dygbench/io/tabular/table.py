"""A table's cells, before their types and roles are inferred."""

from collections import Counter
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dygbench.data.containers import Array
from dygbench.errors import DataError
from dygbench.io.column_usage import UNUSED
from dygbench.io.context import ReadContext
from dygbench.io.tabular.cells import NUMBER_PATTERNS, match_cells, stack_columns


@dataclass(frozen=True)
class CellTable:
    """Columns of cells, with the file and line numbers that error messages cite."""

    path: Path
    context: ReadContext
    names: list[str] | None  # None if no header was detected
    columns: list[pa.ChunkedArray]  # trimmed text, or Parquet's own types
    lines: Array  # each row's line in the file
    delimiter: str | None = None
    comments: tuple[str, ...] = ()  # the comment lines above the table

    def __len__(self) -> int:
        return len(self.lines)

    @property
    def width(self) -> int:
        return len(self.columns)

    @property
    def is_unnamed(self) -> bool:
        """Whether there is no header, or only a data frame's 0, 1, 2."""
        return self.names in (None, [str(column) for column in range(self.width)])

    def take_rows(self, rows: Array) -> CellTable:
        columns = [cells.take(rows) for cells in self.columns]
        return replace(self, columns=columns, lines=self.lines[rows])

    def sample_rows(self, max_rows: int) -> CellTable:
        """At most `max_rows` evenly spaced rows."""
        if len(self) <= max_rows:
            return self
        return self.take_rows(np.linspace(0, len(self) - 1, max_rows).astype(np.int64))

    def get_text(self, column: int) -> pa.ChunkedArray:
        return pc.fill_null(self.columns[column].cast(pa.string()), "")

    def get_row(self, row: int) -> list[str]:
        return [str(cells[row].as_py()) for cells in self.columns]

    @cached_property
    def decimal_marks(self) -> list[str]:
        """The decimal marks that some number in the first rows requires."""
        sample = stack_columns([cells[:200] for cells in self.columns if cells.type == pa.string()])
        match_masks = {
            mark: match_cells(sample, pattern) for mark, pattern in NUMBER_PATTERNS.items()
        }
        return [
            mark
            for mark in match_masks
            if (match_masks[mark] & ~(match_masks["."] & match_masks[","])).any()
        ]

    def promote_header(self) -> CellTable:
        if len(self) < 2:
            raise self.make_error("there are no rows of data.")
        columns = [cells[1:] for cells in self.columns]
        return replace(self, names=self.get_row(0), columns=columns, lines=self.lines[1:])

    def get_label(self, column: int) -> str:
        return self.names[column] if self.names and self.names[column] else f"#{column}"

    def assign_role(self, column: int, role: str) -> None:
        name = self.get_label(column)
        if self._name_counts[name] > 1:
            name = f"{name} (#{column})"
        self.context.record_column(self.path, name, role)

    def assign_roles(self, roles: list[str]) -> None:
        """Record the roles of the leading columns, and any further columns as unused."""
        for column in range(self.width):
            self.assign_role(column, roles[column] if column < len(roles) else f"{UNUSED}no role")

    @cached_property
    def _name_counts(self) -> Counter[str]:
        return Counter(self.names or [])

    def add_note(self, text: str) -> None:
        self.context.add_note(self.path, text)

    def make_error(self, problem: str) -> DataError:
        return DataError(f"{self.path}: {problem}")

    def make_cell_error(self, column: int, row: int, problem: str) -> DataError:
        value = str(self.columns[column][int(row)].as_py())[:80]
        location = f"{'line' if self.delimiter else 'row'} {self.lines[row]}"
        return DataError(
            f"{self.path}, {location}, column {self.get_label(column)!r}: {value!r} {problem}"
        )

    def refuse_rows(self, column: int, is_invalid: Array | pa.ChunkedArray, problem: str) -> None:
        """Raise `DataError` for the first row at which `is_invalid` is true, if any."""
        mask = np.asarray(is_invalid)
        if mask.any():
            raise self.make_cell_error(column, int(mask.argmax()), problem)

    def transpose_header(self, columns: list[int]) -> CellTable:
        """A one-column table of the names of `columns`, to parse them as ids or dates."""
        assert self.names is not None
        cells = pa.chunked_array([[self.names[column] for column in columns]], pa.string())
        lines = np.full(len(columns), max(self.lines[0] - 1, 1))
        return replace(self, names=["header"], columns=[cells], lines=lines)
