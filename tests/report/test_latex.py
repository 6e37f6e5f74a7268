from helpers.reports import compile_latex, needs_latex
from helpers.wide_study import LATEX_AND_HTML

from dygbench.report.latex import escape_latex, render_table
from dygbench.report.table import ReportTable, TableCell, TableColumn, TableRow


@needs_latex
def test_render_document_compiles_without_overfull_boxes(wide_report):
    compile_latex(wide_report, "tables.tex")


@needs_latex
def test_render_table_fits_a_large_table_of_any_characters_on_a_narrow_page(tmp_path):
    names = [chr(code) * 2 + "a" for code in [*range(1, 0x180), *range(0x3B0, 0x3CA), 0x1F600]]
    columns = [TableColumn(f"column {index}", f"group {index // 4}") for index in range(20)]
    rows = [
        TableRow(TableCell.from_text(name), [TableCell("0.1234", 0.1234)] * 20)
        for name in names[::5]
    ]
    rows += [
        TableRow(TableCell.from_text(" ".join(names[i : i + 40])), rows[0].cells)
        for i in range(0, 420, 40)
    ]
    (tmp_path / "narrow.tex").write_text(
        r"\documentclass{article}\usepackage{booktabs,graphicx}\begin{document}"
        + render_table(ReportTable("huge", "Huge", [], columns, rows))
        + r"\end{document}"
    )
    compile_latex(tmp_path, "narrow.tex")


def test_escape_latex_escapes_model_names(wide_report):
    assert escape_latex(LATEX_AND_HTML) == r"a\_b \& 50\% $<$b$>$"
    source = (wide_report / "tables/scores_events_link.tex").read_text()
    assert f"\n{escape_latex(LATEX_AND_HTML)} & " in source
    assert r"\input" not in source
