"""Typed views of prepared data. Their arrays are the stored ones, not copies."""

from dataclasses import dataclass

from dygbench.data.containers import Array, NodeRows
from dygbench.types import Split


@dataclass(frozen=True, kw_only=True)
class GraphView:
    """The edges of a series (one graph) or of snapshots (one graph per step).

    Attributes:
        offsets: (graph + 1,) the index of each graph's first edge.
        source: (edge,) int32.
        target: (edge,) int32.
        weight: (edge,) float32.
        features: (edge, feature) float32, scaled. None unless snapshots have edge features.
        is_symmetric: Whether every edge has a reverse edge of equal weight.
        norm: The geometric mean of the training graphs' largest singular values.
        exists: (step, node) bool. None if every node exists in every step, or for link prediction.
    """

    offsets: Array
    source: Array
    target: Array
    weight: Array
    features: Array | None
    is_symmetric: bool
    norm: float
    exists: Array | None


@dataclass(frozen=True, kw_only=True)
class NodeFeatureView:
    """The scaled inputs of a series or of snapshots. At most one of `dense` and `rows` is set.

    Attributes:
        dense: (step, feature, node) float32. The step axis has length 1 for static features.
        rows: The features of the nodes that exist in each step; `values` is (row, feature).
        clock: (step, feature) float32, shared by all nodes.
        default: "degree" or "constant": what replaces absent features. None for a series.
        known_columns: The columns of `dense` that are known in advance. Its last columns repeat
            them for each step of the horizon, the nearest step first.
    """

    dense: Array | None
    rows: NodeRows | None
    clock: Array | None
    default: str | None
    known_columns: list[int]


@dataclass(frozen=True, kw_only=True)
class NodeTargetView:
    """The targets of a node task, indexed by the step at which they are observed.

    Attributes:
        values: (step, channel, node) float32 numbers or class indices; NaN where unknown.
        horizon: How many steps are predicted from one input step.
        channels: The name of each channel. Empty for classification.
        classes: The name of each class. Empty for regression.
        has_class_weights: Whether classes are weighted by their inverse frequency.
        period: The number of steps in a season.
        phases: (step,) each step's index in its season. None if that is `step % period`.
    """

    values: Array
    horizon: int
    channels: list[str]
    classes: list[str]
    has_class_weights: bool
    period: int | None
    phases: Array | None


@dataclass(frozen=True, kw_only=True)
class EventView:
    """An event stream. The events' endpoints are in `LinkView`, in the same order.

    Attributes:
        times: (event,) ascending.
        features: (event, feature) float32.
        node_features: (node, feature) float32.
        incidences: Ascending keys `node * num_events + event`, one per endpoint of each event.
        incidence_offsets: (node + 1,) the index of each node's first key in `incidences`.
        time_unit: How many units of `times` make one unit of a time gap.
        log_gaps: Whether a time gap passes through `log1p` before it is standardized.
        gap_mean: The mean of the training gaps.
        gap_deviation: The standard deviation of the training gaps.
        num_training_events: The size of the training split.
        training_duration: The length of the training split, in multiples of `time_unit`.
    """

    times: Array
    features: Array
    node_features: Array
    incidences: Array
    incidence_offsets: Array
    time_unit: int
    log_gaps: bool
    gap_mean: float
    gap_deviation: float
    num_training_events: int
    training_duration: float


@dataclass(frozen=True, kw_only=True)
class LinkView:
    """The positives of link prediction, in batches. A snapshot is one batch.

    Attributes:
        source: (link,) int32.
        target: (link,) int32.
        offsets: (batch + 1,) the index of each batch's first link.
        destinations: (destination,) the nodes that occur as targets, by first occurrence.
        directed: Whether (u, v) and (v, u) are different links.
        sampler_name: The negative sampler that the protocol selects.
        ranked_splits: The splits whose links are ranked among many candidates.
        averages_batches: Whether AP and AUROC are computed per batch and then averaged.
        stops_jointly: Whether an epoch is the best only if neither AP nor AUROC is lower.
        is_withheld: (link,) the mask of the training events with a held-out node, or None.
    """

    source: Array
    target: Array
    offsets: Array
    destinations: Array
    directed: bool
    sampler_name: str
    ranked_splits: list[Split]
    averages_batches: bool
    stops_jointly: bool
    is_withheld: Array | None
