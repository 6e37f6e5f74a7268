"""Tables as plain text."""

from collections.abc import Mapping

from dygbench.report import captions
from dygbench.report.console import LEGEND_START, wrap_paragraph
from dygbench.report.table import BLANK, ReportTable, TableCell

_EMPHASIS_MARKS = {"best": "*", "tied": "~", None: ""}
_LEGEND = f"{LEGEND_START} * the best. ~ {captions.TIE_LEGEND}."


def render_text(
    tables: list[ReportTable], remarks: list[str], findings: Mapping[str, list[str]] | None = None
) -> str:
    """The headline `tables`, their legend, the `findings` by data set, and `remarks`."""
    blocks = [block for table in tables for block in _render_blocks(table)]
    legend = f"{_LEGEND} {captions.describe_marks([row for table in tables for row in table.rows])}"
    sections = [[legend]]
    sections += [
        [f"Findings on {label}", *(f"- {sentence}" for sentence in sentences)]
        for label, sentences in (findings or {}).items()
    ]
    sections += [remarks] if remarks else []
    blocks += ["\n".join(map(wrap_paragraph, paragraphs)) for paragraphs in sections]
    return "\n\n".join(blocks) + "\n"


def _render_blocks(table: ReportTable) -> list[str]:
    """One block per data set, so that it fits the width of a terminal."""
    blocks, start = [], 0
    for group, span in table.list_column_groups():
        columns = slice(start, start + span)
        lines = [[table.row_header, *(column.header for column in table.columns[columns])]]
        lines += [
            [_render_cell(cell) for cell in (row.header, *row.cells[columns])]
            for row in table.rows
            if any(cell != BLANK for cell in row.cells[columns])
        ]
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        lines.insert(1, ["-" * width for width in widths])
        body = ["  ".join(map(str.ljust, line, widths, strict=True)).rstrip() for line in lines]
        blocks.append("\n".join([group, *body]))
        start += span
    return blocks


def _render_cell(cell: TableCell) -> str:
    spread = f" \N{PLUS-MINUS SIGN} {cell.spread}" if cell.spread else ""
    return f"{cell.text}{spread} {_EMPHASIS_MARKS[cell.emphasis]}{cell.marks}".strip()
