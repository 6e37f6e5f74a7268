"""Detects a table's delimiter, start, width and header from the first lines of a text."""

import csv
import itertools
import re
from collections import Counter
from dataclasses import dataclass

from dygbench.config.reader_options import ReaderOptions
from dygbench.io.tabular.cells import infer_cell_type
from dygbench.io.tabular.column_names import ALL_ROLE_WORDS, get_role_word

COMMENT_PREFIXES = ("#", "%", "//")
# Without the space it may be a row whose first id is a hashtag.
COMMENT_PATTERN = r"(?:#+|%+|//)(?:[ \t][^\n]*)?"
_BODY_LINES = 20
_TITLE_LINES = 50
_MAX_HEADER_WIDTH = 100


@dataclass(frozen=True)
class TableFormat:
    delimiter: str  # a space stands for any run of spaces and tabs
    width: int
    names: list[str] | None
    start: int  # the number of lines before the first row of data
    titles: list[str]


def detect_table_format(lines: list[str], options: ReaderOptions) -> TableFormat | None:
    """None if the lines contain no table."""
    numbered = [
        (number, line)
        for number, line in enumerate(lines)
        if number >= (options.skip_rows or 0) and line.strip(' \t,;|"')
    ]
    content = [
        (number, line) for number, line in numbered if not re.fullmatch(COMMENT_PATTERN, line)
    ]
    if not content:
        return None
    body_lines = [line for _, line in content[-_BODY_LINES:]]
    known_words = ALL_ROLE_WORDS | {get_role_word(name) for name in _list_requested_names(options)}
    first_lines = [line for _, line in content[:_TITLE_LINES]]
    delimiter = options.delimiter or _find_header_delimiter(first_lines, body_lines, known_words)
    delimiter = delimiter or _detect_delimiter(body_lines)
    body = [_split_line(line, delimiter) for line in body_lines]
    width = Counter(len(cells) for cells in reversed(body)).most_common(1)[0][0]
    rows = [
        (number, cells)
        for number, line in content[:_TITLE_LINES]
        if len(cells := _split_line(line, delimiter)) == width
        or not line.startswith(COMMENT_PREFIXES)
    ]
    first_index = (
        0
        if options.skip_rows is not None
        else _find_first_row([row for _, row in rows], width, known_words)
    )
    start, first_row = rows[first_index]
    titles = [lines[number] for number, _ in rows[:first_index]]
    following_rows = [row for _, row in rows[first_index + 1 :][:_BODY_LINES] if len(row) == width]
    if options.header or (
        options.header is None and _is_header(first_row, following_rows, known_words)
    ):
        # Rows may end with a delimiter where the header does not.
        if len(first_row) == width - 1 and not any(row[-1] for row in following_rows):
            first_row = [*first_row, ""]
        return TableFormat(delimiter, len(first_row), first_row, start + 1, titles)
    if first_index and _is_broken_row(rows[first_index - 1][1], first_row):
        start = rows[first_index - 1][0]
    comments = [line for number, line in numbered if number < start]
    if options.header is None and comments and comments[-1].startswith(COMMENT_PREFIXES):
        names = _split_line(comments[-1].lstrip("#%/ \t"), delimiter)
        if len(names) == width and _count_known_words(names, known_words) >= (
            2 if delimiter == " " else 1
        ):
            return TableFormat(delimiter, width, names, start, titles)
    return TableFormat(delimiter, width, None, start, titles)


def _find_header_delimiter(
    first_lines: list[str], body_lines: list[str], known_words: frozenset[str]
) -> str | None:
    """The only delimiter that splits a header and the rows below it into equally many cells.

    Other delimiters may occur within cells, as the commas of a vector do.
    """
    delimiters = []
    for delimiter in ",;\t| ":
        if not 2 <= body_lines[-1].count(delimiter) < _MAX_HEADER_WIDTH:
            continue
        width = len(_split_line(body_lines[-1], delimiter))
        rows = (_split_line(line, delimiter) for line in first_lines)
        if any(
            len(row) == width and _count_known_words(row, known_words) >= 2 for row in rows
        ) and all(len(_split_line(line, delimiter)) == width for line in body_lines):
            delimiters.append(delimiter)
    return delimiters[0] if len(delimiters) == 1 else None


def _detect_delimiter(lines: list[str]) -> str:
    unquoted = [re.sub(r'"[^"]*"', "q", line).strip(" ") for line in lines]
    candidates = [
        candidate
        for candidate in ",;\t|"
        if 2 * sum(candidate in line for line in unquoted) >= len(lines)
    ]
    words = [
        word for line in unquoted if len(line.split()) > 1 for word in line.split() if "," in word
    ]
    if 2 * sum(bool(re.fullmatch(r"-?\d+,\d+", word)) for word in words) > len(words):
        candidates = [
            candidate for candidate in candidates if candidate != ","
        ]  # decimal commas between spaces
    # Network Repository puts a space between the two ids and a tab after them.
    if not candidates or (
        candidates == ["\t"] and all(re.match(r"\d+ +\d+\t", line) for line in lines[1:])
    ):
        return " " if len(lines) > 1 or not candidates else "\t"
    if len(candidates) == 1:
        return candidates[0]
    # Unless it pads another delimiter, a tab in every line is not part of a cell.
    tab_counts = {line.count("\t") for line in unquoted}
    is_padding = any(re.search(r"[,;|] *\t", line) for line in unquoted)
    if len(tab_counts) == 1 and min(tab_counts) > 1 and not is_padding:
        return "\t"
    from clevercsv import Detector

    sample = "\n".join(line[:500] for line in unquoted)
    dialect = Detector().detect(sample, delimiters=candidates, method="consistency")
    return dialect.delimiter if dialect and dialect.delimiter else candidates[-1]


def _split_line(line: str, delimiter: str) -> list[str]:
    if delimiter == " ":
        line = line.replace("\t", " ").strip()
    cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
    return [cell.strip() for cell in cells]


def _list_requested_names(options: ReaderOptions) -> list[str]:
    requested = [
        value if isinstance(value, list) else [value] for value in options.columns.values()
    ]
    return [name for name in itertools.chain(*requested, [options.target]) if isinstance(name, str)]


def _count_known_words(cells: list[str], known_words: frozenset[str]) -> int:
    return len({get_role_word(cell) for cell in cells[:100]} & known_words)


def _count_values(cells: list[str]) -> int:
    return sum(infer_cell_type(cell) in ("number", "date") for cell in cells[:100])


def _find_first_row(rows: list[list[str]], width: int, known_words: frozenset[str]) -> int:
    """The header, or else the first row of data. What precedes it is a title."""
    filled_counts = [sum(map(bool, cells)) for cells in rows]
    max_filled_count = max(
        (count for count, cells in zip(filled_counts, rows, strict=True) if len(cells) == width),
        default=0,
    )
    first_index = None
    for index, cells in enumerate(rows):
        value_count, known_count = _count_values(cells), _count_known_words(cells, known_words)
        is_full = len(cells) == width and 2 * filled_counts[index] > max_filled_count
        if not value_count and known_count >= 2 and (is_full or 2 * known_count > len(cells)):
            return index
        if value_count >= 2 and value_count == min(filled_counts[index], 100):
            return index if first_index is None else first_index
        if is_full and first_index is None:
            first_index = index
        elif is_full and first_index is not None:
            # Words above numbers are the header, and whatever precedes them is a title.
            if (
                value_count
                or not any(map(_count_values, rows[index + 1 :]))
                or _count_values(rows[first_index]) > 1
            ):
                return first_index
            if (
                known_count < _count_known_words(rows[first_index], known_words)
                or filled_counts[index] < filled_counts[first_index] - 1
            ):
                return first_index
            first_index = index
    return first_index or 0


def _is_header(
    first_row: list[str], following_rows: list[list[str]], known_words: frozenset[str]
) -> bool:
    if not _count_values(first_row) and _count_known_words(first_row, known_words) >= 2:
        body_cells = {cell for row in following_rows for cell in row}
        if not body_cells.intersection(first_row) - {""}:
            return True
    if (
        len(first_row) > 4
        and infer_cell_type(first_row[0]) != "number"
        and all(map(str.isdecimal, first_row[1:]))
    ):
        strides = {int(b[:18]) - int(a[:18]) for a, b in itertools.pairwise(first_row[1:])}
        if infer_cell_type(first_row[0]) != "date" and len(strides) == 1 and strides.pop() > 0:
            return True  # years or steps
    for column, cell in enumerate(first_row[:100]):
        types = Counter(infer_cell_type(row[column]) for row in following_rows if column < len(row))
        del types[None]
        majority_type = types.most_common(1)[0][0] if types else "text"
        cell_type = infer_cell_type(cell)
        # Ids may mix names and numbers, so one text cell among values is not sufficient.
        is_evidence = (cell_type, majority_type) in (
            ("date", "number"),
            ("text", "date"),
        ) or not _count_values(first_row)
        is_evidence = is_evidence or get_role_word(cell) in known_words
        if majority_type != "text" and cell_type not in (None, majority_type) and is_evidence:
            return True
    return False


def _is_broken_row(line: list[str], first_row: list[str]) -> bool:
    """Whether the line above a table without a header is a row of it, short or long."""
    types = [infer_cell_type(cell) for cell in line], [infer_cell_type(cell) for cell in first_row]
    return len(line) > 1 and _count_values(line) > 0 and types[0][:2] == types[1][:2]
