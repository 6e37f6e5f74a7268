"""Cuts a graph at the end of a fold's test part, so that no later data can reach the fold."""

from dataclasses import replace
from typing import Any

import numpy as np

from dygbench.config.plan import DatasetConfig
from dygbench.data.containers import (
    UNLABELED,
    Array,
    EventData,
    LabeledEventData,
    NodeRows,
    SeriesData,
    SnapshotData,
    TemporalGraph,
)
from dygbench.data.events import normalize_events
from dygbench.data.split import find_event_boundaries, split_steps


def cut_to_fold(raw: TemporalGraph, dataset: DatasetConfig) -> tuple[TemporalGraph, DatasetConfig]:
    """The graph up to the fold's last target, and `dataset` with the fold's `boundaries` in it.

    Nodes and classes that do not occur up to there are dropped. A series keeps its nodes.
    """
    if dataset.is_last_fold:
        return raw, dataset
    if isinstance(raw, EventData):
        raw = normalize_events(raw, dataset.protocol)
        validation, test, stop = find_event_boundaries(raw.times, dataset, raw.dated)
        dataset = dataset.model_copy(update={"boundaries": (validation, test)})
        return _cut_events(raw, stop), dataset
    lead = dataset.task_spec.lead
    splits = split_steps(raw.times[lead:], dataset, raw.dated)
    start, (test, stop) = splits["train"][0], splits["test"]
    boundaries = splits["validation"][0] - start, test - start
    dataset = dataset.model_copy(update={"boundaries": boundaries})
    num_steps = stop + lead + (dataset.horizon - 1) * (dataset.protocol.split_rule == "windows")
    if isinstance(raw, SeriesData):
        return _slice_fields(raw, num_steps, "times", "local_times", "values"), dataset
    assert isinstance(raw, SnapshotData)
    return _cut_snapshots(raw, num_steps), dataset


def _cut_events(raw: EventData, num_events: int) -> EventData:
    raw = replace(raw.take_events(np.arange(num_events)), file_rows=None)  # the order is final
    if isinstance(raw, LabeledEventData):
        labels, classes = _drop_absent_classes(raw.labels, raw.classes)
        raw = replace(raw, labels=labels, classes=classes)
    nodes = np.union1d(raw.source, raw.target)
    features = _keep_node_values(raw.node_features, nodes)
    return replace(_keep_nodes(raw, nodes), node_features=features)


def _cut_snapshots(raw: SnapshotData, num_steps: int) -> SnapshotData:
    raw = _slice_fields(raw, raw.offsets[num_steps], "source", "target", "weight", "edge_features")
    raw = _slice_fields(raw, num_steps, "times", "local_times")
    features, labels, classes = raw.features, raw.labels, raw.classes
    node_columns = [raw.source, raw.target]
    if isinstance(features, NodeRows):
        features = _cut_rows(features, num_steps)
        node_columns.append(features.node)
    if labels is not None:
        labels = _cut_rows(labels, num_steps)
        node_columns.append(labels.node)
        if classes is not None:
            values, classes = _drop_absent_classes(labels.values, classes)
            labels = replace(labels, values=values)
    nodes = np.unique(np.concatenate(node_columns))
    return replace(
        _keep_nodes(raw, nodes),
        offsets=raw.offsets[: num_steps + 1],
        features=_keep_node_values(features, nodes),
        labels=_keep_node_values(labels, nodes),
        classes=classes,
    )


def _slice_fields[Graph: (SeriesData, SnapshotData, NodeRows)](
    raw: Graph, stop: int, *names: str
) -> Graph:
    arrays = {name: getattr(raw, name) for name in names}
    return replace(raw, **{name: each[:stop] for name, each in arrays.items() if each is not None})


def _cut_rows(rows: NodeRows, num_steps: int) -> NodeRows:
    rows = _slice_fields(rows, rows.offsets[num_steps], "node", "values")
    return replace(rows, offsets=rows.offsets[: num_steps + 1])


def _keep_nodes[Graph: TemporalGraph](raw: Graph, nodes: Array) -> Graph:
    """`nodes` ascend, so the edges stay sorted."""
    source, target = (_find_indices(nodes, endpoints) for endpoints in (raw.source, raw.target))
    node_ids = [raw.node_ids[node] for node in nodes.tolist()]
    return replace(raw, node_ids=node_ids, source=source, target=target)


def _keep_node_values(values: NodeRows | Array | None, nodes: Array) -> Any:
    if isinstance(values, NodeRows):
        return replace(values, node=_find_indices(nodes, values.node))
    return None if values is None else values[nodes]


def _drop_absent_classes(labels: Array, classes: list[str]) -> tuple[Array, list[str]]:
    is_labeled = labels != UNLABELED
    present = np.unique(labels[is_labeled])
    indices = np.where(is_labeled, _find_indices(present, labels), labels)
    return indices, [classes[index] for index in present.tolist()]


def _find_indices(sorted_values: Array, values: Array) -> Array:
    return np.searchsorted(sorted_values, values).astype(np.int32)
