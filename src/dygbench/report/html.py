"""The HTML page: a single file with embedded CSS and figures."""

import base64
from dataclasses import dataclass, field
from pathlib import Path

import jinja2

from dygbench.report.table import ReportTable


@dataclass(frozen=True)
class EmbeddedFigure:
    title: str
    caption: str
    svg: bytes

    @property
    def data_url(self) -> str:
        return f"data:image/svg+xml;base64,{base64.b64encode(self.svg).decode()}"


@dataclass(frozen=True)
class ReportSection:
    """A part of the page with its own heading and navigation link."""

    title: str
    tables: list[ReportTable] = field(default_factory=list)
    figures: list[EmbeddedFigure] = field(default_factory=list)
    lists: dict[str, list[str]] = field(default_factory=dict)  # list items by heading


def render_page(
    study_name: str, overview: str, warnings: list[str], sections: list[ReportSection]
) -> str:
    """The source of `index.html`. All strings are escaped."""
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    template = environment.get_template("page.html")
    return template.render(
        study_name=study_name, overview=overview, warnings=warnings, sections=sections
    )
