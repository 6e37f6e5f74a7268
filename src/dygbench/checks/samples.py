"""Tiny generated data sets with a pattern that every model can learn."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from dygbench.config.specs import TASK_SPECS, TaskSpec
from dygbench.data.containers import (
    UNLABELED,
    Array,
    EventData,
    LabeledEventData,
    NodeRows,
    SeriesData,
    SnapshotData,
    TemporalGraph,
    counts_to_ptr,
)
from dygbench.types import Kind, TaskName

NODES = 23  # a prime, so that a tensor with a row per node is recognized by its size
EVENTS = 300
SPLIT = (0.7, 0.8)
TIED_EVENTS = range(275, 278)  # inside the last test batch
_STEP_BLOCK = 60  # its validation and test splits have 6 and 12 steps
_MAX_EDGES = 40
_MAX_HUBS = 3


@dataclass(frozen=True)
class SampleShape:
    """Sizes that a model may have hard-coded. A width of None keeps the generator's default.

    Attributes:
        num_nodes: All nodes after the first `NODES` are isolated.
        num_features: The number of features per node.
        horizon: The number of steps that each split of a sequence must at least have.
        has_tied_events: Whether the `TIED_EVENTS` have one time. Resampling them then changes
            their targets and features, and keeps their sources and that time.
    """

    num_nodes: int = NODES
    num_features: int | None = None
    num_edge_features: int | None = None
    horizon: int = 1
    has_tied_events: bool = False

    @property
    def num_steps(self) -> int:
        return _STEP_BLOCK * math.ceil(self.horizon / (_STEP_BLOCK // 10)) + 1

    @property
    def num_linked_nodes(self) -> int:
        return min(self.num_nodes, NODES)

    @property
    def node_ids(self) -> list[str]:
        return [f"n{node:02}" for node in range(self.num_nodes)]


@dataclass(frozen=True)
class SampleVariant:
    """A modification of the generated data.

    Attributes:
        permute_nodes: Whether the node indices are shuffled.
        resampled: The steps or events that are drawn from another seed.
        has_edge_cases: Whether it has gaps, isolated nodes, equal times and extreme values.
        has_transient_nodes: Whether each snapshot has only some of the nodes.
    """

    permute_nodes: bool = False
    resampled: range = range(0)
    has_edge_cases: bool = False
    has_transient_nodes: bool = False
    shape: SampleShape = SampleShape()

    @property
    def node_indices(self) -> Array:
        """(node,) the index that each node has in this variant."""
        num_nodes = self.shape.num_nodes
        shuffled = np.random.default_rng(1).permutation(num_nodes)
        return shuffled if self.permute_nodes else np.arange(num_nodes)

    def make_generator(self, index: int) -> np.random.Generator:
        """The random generator of the step or event `index`."""
        return np.random.default_rng([index, index in self.resampled])


DEFAULT_VARIANT = SampleVariant()


def generate_sample(kind: Kind, task: TaskName, variant: SampleVariant) -> TemporalGraph:
    return _GENERATORS[kind](TASK_SPECS[task], variant)


def _generate_series(task: TaskSpec, variant: SampleVariant) -> SeriesData:
    signals, targets = _generate_signals(variant)
    source, target, weight = _sample_edges(variant, np.random.default_rng(0))
    values = np.concatenate([targets, signals], axis=2)
    if variant.shape.num_features is not None:
        values = _resize_features(signals, variant.shape.num_features)
    if variant.has_edge_cases:
        values[::7, ::3, 0] = np.nan
    return SeriesData(
        node_ids=variant.shape.node_ids,
        source=source,
        target=target,
        weight=weight,
        times=np.arange(len(values)),
        values=values,
        channels=[f"channel {index}" for index in range(values.shape[2])],
    )


def _resize_features(values: Array, width: int | None) -> Array:
    """Repeat or drop entries of the last axis."""
    return values if width is None else values.take(np.arange(width), axis=-1, mode="wrap")


def _generate_signals(variant: SampleVariant) -> tuple[Array, Array]:
    """Signals (step, node, 2), and targets (step, node, 1): the previous step's first signal."""
    signals = np.stack([_sample_signals(variant, step) for step in range(variant.shape.num_steps)])
    targets = np.roll(signals[..., :1], 1, axis=0)
    targets[0] = 0
    return signals, targets


def _sample_signals(variant: SampleVariant, step: int) -> Array:
    """(node, 2). The first is mostly common to all nodes, so that smoothing does not lose it."""
    generator = variant.make_generator(step)
    signals = generator.standard_normal((variant.shape.num_nodes, 2)) * [
        0.2,
        not variant.has_edge_cases,
    ]
    signals[:, 0] += generator.choice([-1, 1])
    return signals.astype(np.float32)[np.argsort(variant.node_indices)]


def _sample_edges(
    variant: SampleVariant, generator: np.random.Generator
) -> tuple[Array, Array, Array]:
    # With edge cases, three nodes stay isolated.
    num_nodes = variant.shape.num_linked_nodes - 3 * variant.has_edge_cases
    num_edges = min(_MAX_EDGES, (num_nodes * num_nodes + 1) // 2)
    endpoints = np.divmod(
        generator.choice(num_nodes * num_nodes, num_edges, replace=False), num_nodes
    )
    weight = generator.uniform(0.5, 1.5, num_edges).astype(np.float32)
    if variant.has_edge_cases:
        weight[0] = 1e6
    source, target = (variant.node_indices[endpoint].astype(np.int32) for endpoint in endpoints)
    order = np.lexsort((target, source))
    return source[order], target[order], weight[order]


def _sample_hub_edges(
    variant: SampleVariant, generator: np.random.Generator
) -> tuple[Array, Array, Array]:
    """One edge per node that is not a hub. Most lead to that node's own hub."""
    num_nodes = variant.shape.num_linked_nodes
    num_hubs = min(_MAX_HUBS, num_nodes // 2)
    source: Array = np.arange(num_hubs, num_nodes)
    is_regular = generator.random(len(source)) < 0.8
    target = np.where(is_regular, source % num_hubs, generator.integers(source))
    source, target = (variant.node_indices[each].astype(np.int32) for each in (source, target))
    order = source.argsort()
    return source[order], target[order], np.ones(len(source), np.float32)


def _generate_snapshots(task: TaskSpec, variant: SampleVariant) -> SnapshotData:
    signals, targets = _generate_signals(variant)
    num_steps = variant.shape.num_steps
    exists = np.ones((num_steps, variant.shape.num_nodes), bool)
    if variant.has_transient_nodes:
        exists = np.random.default_rng(2).random(exists.shape) < 0.7
    graphs = []
    for step in range(num_steps):
        source, target, weight = _sample_edges(variant, variant.make_generator(step))
        if not (task.has_node_labels or variant.has_edge_cases):
            source, target, weight = _sample_hub_edges(variant, variant.make_generator(step))
        is_empty = variant.has_edge_cases and step % 9 == 4
        mask = exists[step, source] & exists[step, target] & (not is_empty)
        graphs.append((source[mask], target[mask], weight[mask]))
    source, target, weight = map(np.concatenate, zip(*graphs, strict=True))

    def to_node_rows(values: Array) -> NodeRows:
        nodes = np.nonzero(exists)[1].astype(np.int32)
        return NodeRows(
            offsets=counts_to_ptr(exists.sum(axis=1)), node=nodes, values=values[exists]
        )

    features = _resize_features(signals, variant.shape.num_features)
    has_features = task.has_node_labels or variant.shape.num_features is not None
    labels = (signals[..., 0] > 0).astype(np.int32) if task.has_classes else targets[..., 0]
    edge_features = None
    if variant.shape.num_edge_features:
        edge_features = _resize_features(np.tanh(weight)[:, None], variant.shape.num_edge_features)
    return SnapshotData(
        edge_features=edge_features,
        node_ids=variant.shape.node_ids,
        source=source,
        target=target,
        weight=weight,
        times=np.arange(num_steps),
        offsets=counts_to_ptr(np.array([len(graph[0]) for graph in graphs])),
        features=to_node_rows(features) if has_features else None,
        labels=to_node_rows(labels) if task.has_node_labels else None,
        classes=["low", "high"] if task.has_classes else None,
    )


def _generate_events(task: TaskSpec, variant: SampleVariant) -> EventData:
    """Each source mostly links to one hub. Hubs have a high degree and an indicator feature."""
    draws = np.stack([variant.make_generator(event).random(6) for event in range(EVENTS)])
    shape, num_nodes = variant.shape, variant.shape.num_linked_nodes
    num_hubs = min(_MAX_HUBS, num_nodes // 2)
    tied_events = TIED_EVENTS if shape.has_tied_events else range(0)
    for event in tied_events:
        draws[event, :4] = DEFAULT_VARIANT.make_generator(event).random(4)
    source = num_hubs + (draws[:, 0] * (num_nodes - num_hubs)).astype(int)
    target = np.where(draws[:, 1] < 0.95, source % num_hubs, (draws[:, 2] * num_nodes).astype(int))
    target[: num_nodes - num_hubs] = np.arange(num_hubs, num_nodes)  # so every node is a candidate
    gaps = 1 + (draws[:, 3] * 50).astype(np.int64)
    for event in tied_events:
        target[event] = (target[event] + (event in variant.resampled)) % num_nodes
        gaps[event] *= event == tied_events.start
    times = np.cumsum(gaps)
    features = _resize_features(draws[:, 4:].astype(np.float32), shape.num_edge_features)
    noise = np.random.default_rng(0).random(shape.num_nodes)
    node_features = np.column_stack([np.arange(shape.num_nodes) < num_hubs, noise])
    node_features = _resize_features(node_features, shape.num_features).astype(np.float32)
    node_features = node_features[np.argsort(variant.node_indices)]
    if variant.has_edge_cases:
        times, features = 1_700_000_000 + times // 100, features[:, :0]
    source, target = (
        variant.node_indices[endpoint].astype(np.int32) for endpoint in (source, target)
    )
    order = np.lexsort((target, source, times))
    events = EventData(
        node_ids=variant.shape.node_ids,
        source=source[order],
        target=target[order],
        times=times[order],
        features=features[order],
        node_features=None if variant.has_edge_cases else node_features,
    )
    if not task.has_node_labels:
        return events
    labels = draws[order, 4] > 0.5  # from the event's first feature
    is_unlabeled = variant.has_edge_cases & (np.arange(EVENTS) % 150 < 40)  # whole batches too
    labels = np.where(is_unlabeled, UNLABELED, labels).astype(np.int32)
    return LabeledEventData(**vars(events), labels=labels, classes=["0", "1"])


_GENERATORS: dict[Kind, Callable[[TaskSpec, SampleVariant], TemporalGraph]] = {
    "series": _generate_series,
    "snapshots": _generate_snapshots,
    "events": _generate_events,
}
