"""A table, independent of the output format. All strings are unescaped plain text."""

from dataclasses import dataclass, field
from itertools import groupby
from typing import Literal

from dygbench.report.csv_export import CsvTable
from dygbench.types import HyperparameterValue

type Emphasis = Literal["best", "tied"]
WRAP_WIDTH = 36  # in characters; a longer cell is wrapped


@dataclass(frozen=True)
class TableCell:
    """One cell.

    Attributes:
        text: The formatted value.
        value: The value in the CSV file: unrounded, and a fraction where `text` is in %.
        spread: The formatted standard deviation or margin, shown after a plus-minus sign.
        spread_value: The same in the CSV file.
        marks: Footnote symbols.
        emphasis: "best" is bold and "tied" is underlined.
    """

    text: str
    value: HyperparameterValue = None
    spread: str = ""
    spread_value: float | None = None
    marks: str = ""
    emphasis: Emphasis | None = None

    @property
    def is_wrapped(self) -> bool:
        return len(self.text) > WRAP_WIDTH

    @classmethod
    def from_text(cls, text: str) -> TableCell:
        return cls(text, text)


BLANK = TableCell("\N{EN DASH}")


@dataclass(frozen=True)
class TableColumn:
    header: str
    group: str = ""  # a header that adjacent columns share
    spread: str = ""  # the suffix of the CSV column for the cells' spread, if they have one
    is_numeric: bool = True


@dataclass(frozen=True)
class TableRow:
    header: TableCell
    cells: list[TableCell]
    section: str = ""


@dataclass(frozen=True)
class ReportTable:
    """A table with its caption.

    Attributes:
        name: The stem of its file names, and its LaTeX label after `tab:`.
        notes: The caption's sentences after the title. Empty ones are skipped.
        row_header: The header of the first column.
        section_header: The CSV column of the rows' sections. If empty, sections have no heading.
        page_notes: Further sentences, which the HTML page shows and the LaTeX omits.
    """

    name: str
    title: str
    notes: list[str]
    columns: list[TableColumn]
    rows: list[TableRow]
    row_header: str = "Model"
    section_header: str = ""
    page_notes: list[str] = field(default_factory=list)

    @property
    def caption(self) -> str:
        return " ".join(note for note in self.notes if note)

    def list_column_groups(self) -> list[tuple[str, int]]:
        """Each shared header with the number of columns under it; none if no column has one."""
        groups = [column.group for column in self.columns]
        return (
            [(name, len(list(members))) for name, members in groupby(groups)] if any(groups) else []
        )

    def list_sections(self) -> list[tuple[str, list[TableRow]]]:
        """Each section's heading, which may be empty, and its rows."""
        sections = groupby(self.rows, key=lambda row: row.section)
        return [(section if self.section_header else "", list(rows)) for section, rows in sections]

    def to_csv_table(self) -> CsvTable:
        header = (
            [self.section_header, self.row_header] if self.section_header else [self.row_header]
        )
        for column in self.columns:
            name = f"{column.group} {column.header}".strip()
            header += [name, f"{name} {column.spread}"] if column.spread else [name]
        rows = []
        for row in self.rows:
            values = [row.section, row.header.value] if self.section_header else [row.header.value]
            for column, cell in zip(self.columns, row.cells, strict=True):
                values += [cell.value, cell.spread_value] if column.spread else [cell.value]
            rows.append(values)
        return CsvTable(header, rows)
