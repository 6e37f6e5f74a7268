"""The study key `report`. It affects no job but the one that writes the report."""

from typing import Annotated, Literal

from pydantic import Field, StringConstraints, field_validator

from dygbench.types import FrozenModel

MAX_CAPTION_LENGTH = 1000
MAX_LABEL_LENGTH = 100

_Name = Annotated[str, StringConstraints(min_length=1), Field(coerce_numbers_to_str=True)]
_Label = Annotated[_Name, StringConstraints(max_length=MAX_LABEL_LENGTH)]


class TableConfig(FrozenModel):
    """A table of test scores. Its lists are in display order.

    Attributes:
        name: Becomes a file name and a LaTeX label.
        caption: Plain text that replaces the generated caption in LaTeX.
        models: Empty for all that run on `datasets`.
        datasets: Empty for all.
        metrics: Empty for the selection metrics of `datasets`.
        rows: The axis that forms the rows; the other two form the columns or the sections.
        published: Whether to add the published figures that are comparable.
        labels: Replacements for the headers of models, data sets and metrics, by name.
    """

    name: _Name
    caption: Annotated[
        str,
        StringConstraints(strip_whitespace=True, max_length=MAX_CAPTION_LENGTH),
        Field(coerce_numbers_to_str=True),
    ] = ""
    models: tuple[_Name, ...] = ()
    datasets: tuple[_Name, ...] = ()
    metrics: tuple[_Name, ...] = ()
    rows: Literal["models", "datasets"] = "models"
    published: bool = False
    labels: dict[_Name, _Label] = {}

    @field_validator("name")
    @classmethod
    def _validate_name(cls, name: str) -> str:
        if len(name) > 64 or not all(c.isascii() and (c.isalnum() or c in "_-") for c in name):
            raise ValueError("use at most 64 ASCII letters, digits, underscores and hyphens")
        return name

    @field_validator("models", "datasets", "metrics", mode="before")
    @classmethod
    def _wrap_single_name(cls, names: object) -> object:
        return names if isinstance(names, list | tuple) else [names]

    @field_validator("models", "datasets", "metrics")
    @classmethod
    def _reject_duplicates(cls, names: tuple[str, ...]) -> tuple[str, ...]:
        if len(set(names)) < len(names):
            raise ValueError(f"`{max(names, key=names.count)}` is listed twice")
        return names


class ReportConfig(FrozenModel):
    """`compare_unverified` shows published figures for files that no checksum or download has
    verified to be the catalog's."""

    tables: tuple[TableConfig, ...] = ()
    compare_unverified: bool = False
