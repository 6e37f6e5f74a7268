"""Tables as booktabs LaTeX. They need only `booktabs` and `graphicx`."""

import re
import textwrap
import unicodedata
from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby, zip_longest

from dygbench.report.table import WRAP_WIDTH, ReportTable, TableCell, TableRow

# Wider tables are split into panels. A panel that exceeds \linewidth is scaled down to it.
PANEL_WIDTH = 140  # in digits; a text width of 17 cm shows it at five sixths of its size
PAGE_LINES = 47  # of a float with its caption, in the article class
CAPTION_WIDTH = 72
MAX_CELL_WIDTH = 8 * WRAP_WIDTH  # longer text continues in further rows, which can span pages
_PADDING = 2

_SYMBOLS = {
    **{character: f"\\{character}" for character in "&%#_{}"},
    # After a line break, a bracket or a star would be read as its argument.
    **{character: f"{{{character}}}" for character in "[]*`"},
    "\\": r"\textbackslash{}",
    "$": r"$\mathdollar$",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": "$<$",
    ">": "$>$",
    "|": "$|$",
    "\N{EN DASH}": "--",
    "\N{EM DASH}": "---",
    "\N{LEFT SINGLE QUOTATION MARK}": "{`}",
    "\N{LEFT DOUBLE QUOTATION MARK}": "{``}",
    "\N{RIGHT DOUBLE QUOTATION MARK}": "{''}",
    "\N{HORIZONTAL ELLIPSIS}": r"\ldots{}",
    "\N{MULTIPLICATION SIGN}": r"$\times$",
    "\N{LESS-THAN OR EQUAL TO}": r"$\leq$",
    "\N{GREATER-THAN OR EQUAL TO}": r"$\geq$",
    "\N{UPWARDS ARROW}": r"$\uparrow$",
    "\N{DOWNWARDS ARROW}": r"$\downarrow$",
    "\N{MINUS SIGN}": "$-$",
    "\N{PLUS-MINUS SIGN}": r"$\pm$",
    "\N{DAGGER}": r"$\dagger$",
    "\N{DOUBLE DAGGER}": r"$\ddagger$",
    "\N{SECTION SIGN}": r"$\mathsection$",
    "\N{PILCROW SIGN}": r"$\mathparagraph$",
}
# The non-ASCII characters in pdflatex's default font encoding.
_PLAIN_LETTERS = "ßæÆøØłŁœŒ\N{LATIN SMALL LETTER DOTLESS I}\N{RIGHT SINGLE QUOTATION MARK}"
_COMBINING = "\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0327"
_ACCENTS = dict(zip(_COMBINING, "`'^~=u.\"rHvc", strict=True))
_GREEK = re.compile(r"GREEK SMALL LETTER (?!OMICRON)([A-Z]+)")


def escape_latex(text: str) -> str:
    """Escape `text`. A long word may break at any character, but breaks at spaces are preferred."""
    words = []
    for word in unicodedata.normalize("NFC", text).split():
        characters = [_escape_character(character) for character in word]
        is_long = len(word) > WRAP_WIDTH / 2 or any("[U+" in character for character in characters)
        words.append((r"\penalty500{}" if is_long else "").join(characters))
    return " ".join(words)


def render_table(table: ReportTable) -> str:
    """One float, or several if the table is longer than a page."""
    table = replace(table, rows=[part for row in table.rows for part in _split_row(row)])
    floats: list[list[ReportTable]] = [[]]
    max_height = max(
        PAGE_LINES / 3, PAGE_LINES - 1 - _measure_text(table.title + table.caption) / CAPTION_WIDTH
    )
    for panel in _split_columns(table):
        for chunk in _paginate_rows(panel, max_height):
            if floats[-1] and sum(map(_estimate_height, [*floats[-1], chunk])) > max_height:
                floats.append([])
            floats[-1].append(chunk)
    sources = []
    for index, chunks in enumerate(floats):
        title = escape_latex(table.title)
        sentence = title if table.title.endswith(("?", "!")) else f"{title}."
        caption = f"{sentence} {escape_latex(table.caption)}".rstrip()
        caption = f"{title} (continued)." if index else caption
        label = "" if index else f"\\label{{tab:{table.name}}}"
        body = "\n\\par\\medskip\n".join(map(_render_tabular, chunks))
        sources.append(
            f"\\begin{{table}}[htbp]\n\\centering\n\\caption[{{{title}}}]{{{caption}}}{label}\n"
            f"\\medskip\\small\\setlength{{\\tabcolsep}}{{5pt}}\n{body}\n\\end{{table}}\n"
        )
    return "\n".join(sources)


def render_document(sections: list[list[ReportTable]]) -> str:
    """A document of every table, to be compiled in the report's directory."""
    # LaTeX's float queue is bounded, so each section flushes it.
    body = "\\clearpage\n".join(
        "".join(f"\\input{{tables/{table.name}.tex}}\n" for table in tables) for tables in sections
    )
    return (
        "\\documentclass[a4paper]{article}\n\\usepackage[margin=2cm]{geometry}\n"
        "\\usepackage{booktabs,graphicx}\n\\extrafloats{200}\n\\emergencystretch=3em\n"
        f"\\begin{{document}}\n{body}\\end{{document}}\n"
    )


def _escape_character(character: str) -> str:
    if character in _SYMBOLS:
        return _SYMBOLS[character]
    if character == "-":
        return "-{}"  # prevents the "--" ligature
    if (character.isascii() and character.isprintable()) or character in _PLAIN_LETTERS:
        return character
    parts = unicodedata.normalize("NFD", character)
    if parts[0].isascii() and parts[1:] in _ACCENTS:
        return f"\\{_ACCENTS[parts[1:]]}{{{parts[0]}}}"
    if greek := _GREEK.fullmatch(unicodedata.name(character, "")):
        return f"$\\{greek[1].lower().replace('lamda', 'lambda')}$"
    return f"{{[U+{ord(character):04X}]}}"


def _measure_text(text: str) -> int:
    """In digit widths. A character that pdflatex lacks is printed as its code point."""
    return sum(10 if "[U+" in _escape_character(character) else 1 for character in text)


def _render_text(text: str) -> str:
    if _measure_text(text) <= WRAP_WIDTH:
        return escape_latex(text)
    return f"\\parbox[t]{{{WRAP_WIDTH // 2}em}}{{\\raggedright {escape_latex(text)}\\strut}}"


def _render_cell(cell: TableCell) -> str:
    text = _render_text(cell.text)
    if cell.emphasis:
        text = f"\\{'textbf' if cell.emphasis == 'best' else 'underline'}{{{text}}}"
    if cell.spread:
        text += f"\\,{{\\scriptsize$\\pm${escape_latex(cell.spread)}}}"
    return text + (f"\\textsuperscript{{{escape_latex(cell.marks)}}}" if cell.marks else "")


def _render_tabular(table: ReportTable) -> str:
    # Aligning left keeps the means in line, whether or not a spread or a mark follows.
    alignment = "".join("r" if c.is_numeric and not c.spread else "l" for c in table.columns)
    lines = [f"\\begin{{tabular}}{{l{alignment}}}", r"\toprule"]
    if groups := table.list_column_groups():
        headers, rules, first_column = [], [], 2
        for name, span in groups:
            headers.append(f"\\multicolumn{{{span}}}{{c}}{{{_render_text(name)}}}")
            rules.append(
                f"\\cmidrule(lr){{{first_column}-{first_column + span - 1}}}" if name else ""
            )
            first_column += span
        lines += [_render_row(["", *headers]), "".join(rules)]
    lines.append(
        _render_row(
            [_render_text(table.row_header), *(_render_text(c.header) for c in table.columns)]
        )
    )
    for heading, rows in table.list_sections():
        lines.append(r"\midrule")
        if heading:
            span = len(table.columns) + 1
            lines.append(
                _render_row([f"\\multicolumn{{{span}}}{{l}}{{\\itshape {escape_latex(heading)}}}"])
            )
        lines += [
            _render_row([_render_cell(cell) for cell in (row.header, *row.cells)]) for row in rows
        ]
    body = "\n".join(filter(None, [*lines, r"\bottomrule", r"\end{tabular}"]))
    return (
        f"\\resizebox{{\\ifdim\\width>\\linewidth\\linewidth\\else\\width\\fi}}{{!}}{{%\n{body}}}"
    )


def _render_row(cells: list[str]) -> str:
    return " & ".join(cells) + r" \\"


def _measure_column(cells: list[TableCell]) -> float:
    spreads = (0.9 * (len(cell.spread) + 2) * bool(cell.spread) for cell in cells)
    texts = (min(_measure_text(cell.text), WRAP_WIDTH) + len(cell.marks) for cell in cells)
    return _PADDING + max(map(sum, zip(texts, spreads, strict=True)))


def _split_row(row: TableRow) -> list[TableRow]:
    """`row`, followed by continuation rows for the text that exceeds MAX_CELL_WIDTH."""
    rows = zip_longest(*map(_split_cell, (row.header, *row.cells)), fillvalue=TableCell(""))
    return [TableRow(header, cells, row.section) for header, *cells in rows]


def _split_cell(cell: TableCell) -> list[TableCell]:
    width = _measure_text(cell.text)
    if width <= MAX_CELL_WIDTH:
        return [cell]
    max_length = MAX_CELL_WIDTH * len(cell.text) // width
    chunks = textwrap.wrap(cell.text, max_length, break_on_hyphens=False)
    return [replace(cell, text=chunk) for chunk in chunks]


def _split_columns(table: ReportTable) -> Iterator[ReportTable]:
    """Column slices that fit the page width. A column group is split only if it is too wide."""
    max_width = PANEL_WIDTH - _measure_column(
        [TableCell(table.row_header), *(row.header for row in table.rows)]
    )
    widths = [
        _measure_column([TableCell(column.header), *(row.cells[index] for row in table.rows)])
        for index, column in enumerate(table.columns)
    ]
    panels: list[list[int]] = [[]]
    for name, members in groupby(range(len(widths)), key=lambda i: table.columns[i].group):
        group = list(members)
        fits = name and sum(widths[index] for index in group) <= max_width
        for unit in [group] if fits else [[index] for index in group]:
            if panels[-1] and sum(widths[index] for index in panels[-1] + unit) > max_width:
                panels.append([])
            panels[-1] += unit
    for panel in panels:
        rows = [replace(row, cells=[row.cells[i] for i in panel]) for row in table.rows]
        yield replace(table, columns=[table.columns[index] for index in panel], rows=rows)


def _paginate_rows(table: ReportTable, max_height: float) -> Iterator[ReportTable]:
    """Row slices of at most `max_height` lines. A section is split only if it is too high."""
    chunk = replace(table, rows=[])
    for _, section in table.list_sections():
        fits = _estimate_height(replace(table, rows=section)) <= max_height
        for rows in [section] if fits else [[row] for row in section]:
            extended = replace(chunk, rows=chunk.rows + rows)
            if chunk.rows and _estimate_height(extended) > max_height:
                yield chunk
                extended = replace(chunk, rows=rows)
            chunk = extended
    yield chunk


def _estimate_height(table: ReportTable) -> float:
    """In lines, with the header."""
    num_lines = sum(
        max(_estimate_line_count(cell.text) for cell in (row.header, *row.cells))
        for row in table.rows
    )
    return 4 + num_lines + sum(0.5 + bool(heading) for heading, _ in table.list_sections())


def _estimate_line_count(text: str) -> float:
    width = _measure_text(text)
    if width <= WRAP_WIDTH:
        return 1
    # Breaking at spaces takes more lines than the width implies if the words are long.
    word_wrapped = textwrap.wrap(text, int(WRAP_WIDTH / 1.3), break_on_hyphens=False)
    return max(1 + 1.3 * width / WRAP_WIDTH, len(word_wrapped))
