import base64
from xml.etree import ElementTree

from helpers.wide_study import FORMULA, LATEX_AND_HTML


def test_figures_are_written_as_pdf_and_svg_and_embedded_in_the_page(wide_report):
    page = (wide_report / "index.html").read_text()
    for figure in ("seeds", "timeline", "cost", "curves", "effects"):
        assert (wide_report / f"figures/{figure}_montevideo.pdf").read_bytes().startswith(b"%PDF")
        svg = (wide_report / f"figures/{figure}_montevideo.svg").read_bytes()
        texts = {text.strip() for text in ElementTree.fromstring(svg).itertext()}
        assert {"DCRNN", LATEX_AND_HTML, FORMULA} <= texts
        assert any(text.startswith("[$x^2$]") for text in texts)
        assert base64.b64encode(svg).decode() in page
