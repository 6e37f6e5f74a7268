"""The terminal summary. A separate module, so that the Snakefile does not import NumPy."""

import re
import shutil
import sys
import textwrap

from dygbench.store.paths import StudyPaths
from dygbench.utils.terminal import replace_control_characters, replace_unencodable_output

SUMMARY_FILE = "summary.txt"
LEGEND_START = "Test scores, in % except for errors."
MAX_WIDTH = 100
_INDENT = "  "


def print_summary(paths: StudyPaths) -> None:
    """The headline tables and the findings, then the paths of the report and its predecessor."""
    summary = (paths.report / SUMMARY_FILE).read_text(encoding="utf-8")
    # In a log, each finding is one line that can be searched for.
    width = shutil.get_terminal_size().columns if sys.stdout.isatty() else sys.maxsize
    summary = rewrap_summary(summary, width)
    lines = [summary, f"The report is {(paths.report / 'index.html').absolute()}"]
    if previous_directory := paths.find_last_previous_report():
        lines.append(f"The previous one is {(previous_directory / 'index.html').absolute()}")
    replace_unencodable_output()
    print(replace_control_characters("\n".join(lines)), flush=True)


def wrap_paragraph(text: str, width: int = MAX_WIDTH) -> str:
    return textwrap.fill(
        text, width, subsequent_indent=_INDENT, break_on_hyphens=False, break_long_words=False
    )


def rewrap_summary(summary: str, width: int) -> str:
    """Fit the tables, and the paragraphs that follow them, to `width`."""
    tables, legend_start, rest = summary.partition(LEGEND_START)
    paragraphs = (legend_start + rest).replace(f"\n{_INDENT}", " ").split("\n")
    tables = "\n\n".join(_split_table(table, width) for table in tables.split("\n\n"))
    return tables + "\n".join(wrap_paragraph(paragraph, width) for paragraph in paragraphs)


def _split_table(table: str, width: int) -> str:
    """Columns beyond `width` continue in tables below, each of which repeats the first column."""
    title, *lines = table.split("\n")
    spans = [rule.span() for rule in re.finditer("-+", lines[1])] if len(lines) > 1 else []
    if len(spans) < 3:
        return table
    label_width, groups = spans[1][0], [spans[1]]
    for start, end in spans[2:]:
        if label_width + end - groups[-1][0] <= width:
            groups[-1] = groups[-1][0], end
        else:
            groups.append((start, end))
    parts = (
        "\n".join((line[:label_width] + line[start:end]).rstrip() for line in lines)
        for start, end in groups
    )
    return f"{title}\n" + "\n\n".join(parts)
