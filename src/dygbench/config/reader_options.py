"""Where a data set's files are and how to read them."""

import re
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import (
    Field,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    StringConstraints,
    field_validator,
    model_validator,
)

from dygbench.config.limits import MAX_SKIPPED_ROWS
from dygbench.types import FrozenModel, Kind

Role = Literal[
    "source", "target", "time", "step", "weight", "distance", "features",
    "node", "label", "node_features", "value", "covariates", "latitude", "longitude", "x", "y",
    "ignore", "known_covariates", "categories", "edge_features",
]  # fmt: skip
Column = str | int  # a name, or a zero-based index
Checksum = Annotated[str, StringConstraints(pattern=r"^[0-9a-fA-F]{64}$", to_lower=True)]
NodeId = Annotated[str, Field(coerce_numbers_to_str=True)]

SECOND = 10**9
NANOSECONDS = {
    "ns": 1,
    "us": 10**3,
    "ms": 10**6,
    "s": SECOND,
    "min": 60 * SECOND,
    "h": 3600 * SECOND,
    "d": 86400 * SECOND,
    "w": 7 * 86400 * SECOND,
}
MONTHS = {"mo": 1, "y": 12}

_GRAPH_SUFFIXES = (".json", ".pt", ".pth")  # these formats hold a series with its graph
_KINDS_BY_OPTION: dict[str, tuple[Kind, ...]] = {
    "edges": ("series",),
    "covariates": ("series",),
    "graph": ("series",),
    "nearest": ("series",),
    "missing": ("series",),
    "layout": ("series",),
    "edge_values": ("series",),
    "extra_columns": ("series",),
    "drop_nodes": ("series",),
    "nodes": ("snapshots", "events"),
    "bipartite": ("snapshots", "events"),
    "first": ("snapshots", "events"),
    "every": ("series", "snapshots"),
    "drop_empty": ("series", "snapshots"),
    "positive": ("snapshots", "events"),
}


class ReaderOptions(FrozenModel):
    """The reader options of a data set's entry."""

    path: Path | None = None
    edges: Path | None = None  # a series' graph: an edge list, a matrix or coordinates
    nodes: Path | None = None
    covariates: Path | None = None  # further inputs of a series, by time or by time and node
    # One URL, a directory's URL ending in "/", or a URL for each file name.
    url: str | dict[str, str] | None = None
    sha256: Checksum | dict[str, Checksum] | None = None

    columns: dict[Role, Column | list[Column]] = {}
    target: str | None = None  # the column to predict
    positive: str | int | None = None  # the positive one of two classes
    layout: Literal["column_per_node", "column_per_date", "long"] | None = None
    bipartite: bool | None = None
    directed: bool = True
    every: str | PositiveInt | PositiveFloat | None = None
    drop_empty: bool = False
    missing: float | None = None
    first: PositiveInt | None = None  # keep only this many of the earliest events
    skip_incomplete: bool = False  # skip the rows with an empty id or time, and report their count
    graph: Literal["correlation"] | None = None  # builds a series' graph, in place of `edges`
    nearest: PositiveInt = 8  # neighbors of a node in a graph from coordinates or correlations
    drop_nodes: list[NodeId] | None = None  # the ids of a series' nodes to leave out

    # These override what is otherwise inferred from the file.
    header: bool | None = None
    skip_rows: NonNegativeInt | None = Field(default=None, le=MAX_SKIPPED_ROWS)
    delimiter: Literal[",", ";", "\t", "|", " "] | None = None
    decimal: Literal[".", ","] | None = None
    ignore_case: bool | None = None
    day_first: bool | None = None
    date_format: str | None = None
    edge_values: Literal["weights", "distances"] | None = None  # what the numbers in `edges` are
    # The role of a wide table's columns that `edges` does not name.
    extra_columns: Literal["covariates", "drop", "nodes"] | None = None
    time_unit: Literal["d", "h", "min", "s", "ms", "us", "ns", "spreadsheet", "none"] | None = None

    @field_validator("every")
    @classmethod
    def _validate_period(cls, every: str | float | None) -> str | float | None:
        if isinstance(every, str):
            parse_period(every)
        return every

    @model_validator(mode="after")
    def _refuse_two_graphs(self) -> Self:
        if self.graph is not None and self.edges is not None:
            raise ValueError("`graph` and `edges` both give the graph; remove one")
        return self

    @property
    def lacks_graph(self) -> bool:
        """Whether a series' options alone show that it has no graph."""
        if self.edges or self.graph or self.path is None:
            return False
        suffixes = {suffix.lower() for suffix in self.path.suffixes}
        return bool(suffixes) and suffixes.isdisjoint(_GRAPH_SUFFIXES)

    def list_inapplicable(self, kind: Kind) -> list[str]:
        """The options that are set but do not apply to `kind`."""
        return [
            name
            for name, kinds in _KINDS_BY_OPTION.items()
            if kind not in kinds and getattr(self, name) != ReaderOptions.model_fields[name].default
        ]


def parse_period(every: str) -> tuple[int, str]:
    """Split "7D" into 7 and "d"."""
    match = re.fullmatch(r"([1-9]\d{0,11})? ?([a-z]+)", every.strip().lower())
    if not match or match[2] not in NANOSECONDS | MONTHS:
        raise ValueError(
            f"{every!r} is not a period. Write a count and one of ns, us, ms, s, min, h, D, W, "
            "mo, Y (such as 7D), or a plain number in the units of the time column"
        )
    return int(match[1] or 1), match[2]
