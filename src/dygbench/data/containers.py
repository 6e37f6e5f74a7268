"""The three kinds of data as readers deliver them: complete, sorted, not yet split or scaled."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from dygbench.types import Split

type Array = NDArray[Any]
type SplitRanges = dict[Split, tuple[int, int]]  # each split's start and exclusive stop

UNLABELED = -1  # the class index of an event without a label


@dataclass(frozen=True)
class CategoricalColumn:
    """A categorical feature: a 0/1 indicator for each of `vocabulary`, from the index `start`."""

    name: str
    start: int
    vocabulary: tuple[str, ...]

    @property
    def span(self) -> slice:
        return slice(self.start, self.start + len(self.vocabulary))

    def shift_by(self, offset: int) -> CategoricalColumn:
        return replace(self, start=self.start + offset)


@dataclass(frozen=True, kw_only=True)
class CovariateRows:
    """The rows of a series' `covariates` file, including those after its last step."""

    times: Array  # (row,)
    node: Array | None  # (row,); None if each row applies to every node
    values: Array  # (row, channel) float32, for the series' last channels
    every: str | float | None  # the period to average over; None matches a step's start exactly
    has_plain_dates: bool  # whether `times` are dates, which match a step's local date


@dataclass(frozen=True, kw_only=True)
class TemporalGraph:
    """Nodes are 0..n-1, in an order that follows from their ids alone."""

    node_ids: list[str]
    source: Array  # (edge,) int32
    target: Array  # (edge,) int32
    times: Array  # ascending int64 or float64; one per step, or one per event
    dated: bool = False  # whether times are nanoseconds since 1970, UTC
    directed: bool = True  # if not, series and snapshots list each edge both ways
    # The categorical features among the columns of a field, by that field's name
    categories: Mapping[str, tuple[CategoricalColumn, ...]] = field(default_factory=dict)
    is_for_inference: bool = False  # if so, its test split needs no targets and gets no negatives


@dataclass(frozen=True, kw_only=True)
class SeriesData(TemporalGraph):
    """Values per step and node, on one static graph."""

    weight: Array  # (edge,) float32
    values: Array  # (step, node, channel) float32; NaN where an observation is missing
    channels: list[str]
    measured: tuple[int, ...] = (0,)  # the channels to predict; others are covariates
    local_times: Array | None = None  # (step,) wall-clock nanoseconds, if `times` are not those
    known: tuple[int, ...] = ()  # the covariates that are also read at the targets' times
    covariate_rows: CovariateRows | None = None


@dataclass(frozen=True, kw_only=True)
class NodeRows:
    """Values for some of the nodes at each step, sorted by step, then node."""

    offsets: Array  # (step + 1,) int64
    node: Array  # (row,) int32
    values: Array  # (row, ...)


@dataclass(frozen=True, kw_only=True)
class SnapshotData(TemporalGraph):
    """Edges are sorted by step, source and target, and are distinct within a step.

    Where `features` are rows per step, a node exists only in the steps in which it has a row, as
    both endpoints of every edge do. Otherwise every node exists throughout.
    """

    offsets: Array  # (step + 1,) int64: where each step's edges begin
    weight: Array  # (edge,) float32
    features: NodeRows | Array | None = None  # float32 rows, or (node, feature) if they are fixed
    labels: NodeRows | None = None  # known ones, at the step observed: float32, or int32 classes
    classes: list[str] | None = None  # of two classes, the second is the positive one
    local_times: Array | None = None  # as in `SeriesData`
    edge_features: Array | None = None  # (edge, feature) float32

    @property
    def has_dense_features(self) -> bool:
        """Whether every node has features in every step."""
        if isinstance(self.features, NodeRows):
            return len(self.features.node) == len(self.times) * len(self.node_ids)
        return self.features is not None


@dataclass(frozen=True, kw_only=True)
class EventData(TemporalGraph):
    """Sorted by time, source, target and features."""

    features: Array  # (event, feature) float32; there may be no columns
    node_features: Array | None = None  # (node, feature) float32
    bipartite: bool = False  # if so, sources come first and no node is on both sides
    file_rows: Array | None = None  # (event,) their order in the file; None if it is this one
    # The destinations to rank, by an event's (source, target, time), from the publisher's files
    negative_lists: Mapping[tuple[int, int, int], Array] | None = None
    is_withheld: Array | None = None  # (event,) bool, set in preparation: hidden from training

    EVENT_COLUMNS: ClassVar = ("source", "target", "times", "features", "file_rows", "is_withheld")

    def take_events(self, rows: Array) -> Self:
        """The events that the indices or the mask `rows` select."""
        columns = {name: getattr(self, name) for name in self.EVENT_COLUMNS}
        taken = {name: values[rows] for name, values in columns.items() if values is not None}
        return replace(self, **taken)


@dataclass(frozen=True, kw_only=True)
class LabeledEventData(EventData):
    """Events that are equal in all else are sorted by label."""

    labels: Array  # (event,) int32 indices into `classes`, or `UNLABELED`
    classes: list[str]
    predicts_unlabeled: bool = False  # for a trained model's new data, which gets no scores

    def take_events(self, rows: Array) -> Self:
        return replace(super().take_events(rows), labels=self.labels[rows])


def counts_to_ptr(counts: Array) -> Array:
    """(group + 1,) the index of each group's first row, and the number of rows."""
    return np.concatenate([[0], np.cumsum(counts, dtype=np.int64)])


def ptr_to_group_index(offsets: Array) -> Array:
    """The group (a step, a batch) of each row."""
    return np.repeat(np.arange(len(offsets) - 1), np.diff(offsets))
