"""Prepares extended data with the split, scaling and node order of a trained model's data."""

import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from dygbench.config.plan import DatasetConfig
from dygbench.data.containers import (
    Array,
    EventData,
    LabeledEventData,
    NodeRows,
    SeriesData,
    SnapshotData,
    TemporalGraph,
    ptr_to_group_index,
)
from dygbench.data.event_labels import reindex_classes
from dygbench.data.prepare import prepare_graph
from dygbench.data.prepared import PreparedData
from dygbench.datasets.loading import read_dataset
from dygbench.errors import DataError
from dygbench.io.context import ReadContext

BIPARTITE_PREFIXES = ("source:", "target:")  # readers add them to distinguish user 1 from item 1
_PREFIX_REQUIREMENT = (
    "It must begin with the data that the model was trained and validated on, in the same "
    "columns, since the model's state is replayed from there; later rows follow."
)


def split_inputs(**inputs: object) -> tuple[dict[str, Path], dict[str, object]]:
    """Return the absolute paths and the in-memory objects among `inputs`, each by its role."""
    files = {
        role: Path(value).expanduser().absolute()
        for role, value in inputs.items()
        if isinstance(value, str | os.PathLike)
    }
    # The other roles are optional. A `path` of None is left to the reader's type check.
    absent_roles = {role for role, value in inputs.items() if value is None} - {"path"}
    return files, {role: inputs[role] for role in sorted(inputs.keys() - files - absent_roles)}


def prepare_extended_data(
    dataset: DatasetConfig,
    files: Mapping[str, Path],
    objects: Mapping[str, object],
    reference: PreparedData,
) -> PreparedData:
    """Read and prepare, in memory, data that begins with `reference`.

    Args:
        files: Paths that replace those of `dataset`, by role.
        objects: In-memory inputs that replace the files of `dataset`, by role.
        reference: The data that the model was trained on.

    Raises:
        DataError: The data does not begin with the training and validation data of `reference`.
    """
    graph, _ = read_inputs(dataset, files, objects, reference, {})
    label = str(files.get("path", "The data"))
    graph = reindex_nodes(graph, reference.node_ids, label)
    return prepare_continuation(align_classes(graph, reference, label), dataset, reference, label)


def read_inputs(
    dataset: DatasetConfig,
    files: Mapping[str, Path],
    objects: Mapping[str, object],
    reference: PreparedData,
    options: Mapping[str, Any],
) -> tuple[TemporalGraph, ReadContext]:
    """Read `dataset` without `first` and checksums, and with the reader `options` replaced."""
    cleared_options = dict.fromkeys(["first", "url", "sha256", *objects])
    source = dataset.source.model_copy(update={**cleared_options, **options, **files})
    return read_dataset(dataset.model_copy(update={"source": source}), objects, reference)


def prepare_continuation(
    graph: TemporalGraph, dataset: DatasetConfig, reference: PreparedData, label: str
) -> PreparedData:
    """Prepare `graph`, which has the node order of `reference` and must begin with its data."""
    mismatch = find_mismatch(graph, reference)
    if mismatch is None:
        extended = prepare_graph(graph, dataset, reference=reference)
        if _has_same_training_inputs(extended, reference):
            return extended
    raise DataError(
        f"{label} has other {mismatch or 'values'} than the training data. {_PREFIX_REQUIREMENT}"
    )


def align_classes(graph: TemporalGraph, reference: PreparedData, label: str) -> TemporalGraph:
    """Index the classes as `reference` does, and request predictions for unlabeled events too."""
    if not isinstance(graph, LabeledEventData):
        return graph
    classes = reference.classes
    if unknown_classes := set(graph.classes) - set(classes):
        raise DataError(
            f"{label} has the class {min(unknown_classes)!r}, which the model does not predict. "
            "Leave those labels empty, or train it again."
        )
    return replace(reindex_classes(graph, classes), predicts_unlabeled=True)


def build_prediction_frame(
    data: PreparedData, items: dict[str, Array], predictions: dict[str, Array]
) -> pd.DataFrame:
    """A row for each of `items`, under the ids and times of the user's data."""
    metadata, node_ids = data.metadata, list_display_ids(data.node_ids)
    times = pd.to_datetime(items["time"], unit="ns", utc=True) if metadata.dated else items["time"]
    definition = metadata.task_spec.load_definition()
    columns = definition.build_prediction_columns(data, items, predictions, node_ids)
    return pd.DataFrame({"time": times, **columns})


def has_bipartite_prefixes(node_ids: list[str]) -> bool:
    return all(node_id.startswith(BIPARTITE_PREFIXES) for node_id in node_ids)


def list_display_ids(node_ids: list[str]) -> list[str]:
    """The ids as the user's file has them."""
    if has_bipartite_prefixes(node_ids):
        return [node_id.partition(":")[2] for node_id in node_ids]
    return node_ids


def find_mismatch(graph: TemporalGraph, reference: PreparedData) -> str | None:
    """Return the property of `graph` to which the split or scaling of `reference` cannot apply."""
    metadata = reference.metadata
    prefix = slice(metadata.sizes["train"] + metadata.sizes["validation"])
    times = graph.times
    if isinstance(graph, EventData) and not graph.directed:
        times = times[graph.source != graph.target]  # as `prepare_graph` drops self-loops
    if graph.dated != metadata.dated or not np.array_equal(times[prefix], reference.times[prefix]):
        return "times"
    match graph:
        case SnapshotData() if metadata.task_spec.has_classes:
            return "classes" if graph.classes != reference.node_targets.classes else None
        case EventData() if graph.features.shape[1] != reference.events.features.shape[1]:
            return "features"
        case SeriesData() if len(graph.channels) != len(reference["input_mean"]):
            return "channels"
    return None


def _has_same_training_inputs(extended: PreparedData, reference: PreparedData) -> bool:
    """Detects a column that has moved or changed its unit."""
    row_count = reference.metadata.sizes["train"]
    for name in ("inputs", "row_inputs", "event_features", "event_labels"):
        if name in reference and name in extended:
            expected, actual = reference[name][:row_count], extended[name][:row_count]
            actual = actual[..., : reference.metadata.nodes] if name == "inputs" else actual
            if expected.shape != actual.shape or not np.allclose(expected, actual, atol=1e-6):
                return False
    return True


def reindex_nodes(graph: TemporalGraph, trained_ids: list[str], label: str) -> Any:
    """Give the nodes in `trained_ids` their indices in that list, and new nodes the next ones."""
    if graph.node_ids == trained_ids:
        return graph
    if isinstance(graph, SeriesData):
        node_id = min(set(graph.node_ids).symmetric_difference(trained_ids))
        raise DataError(
            f"{label} and the training data differ in their nodes, such as {node_id!r}."
        )
    node_ids = list(dict.fromkeys([*trained_ids, *graph.node_ids]))
    index_by_id = {node_id: index for index, node_id in enumerate(node_ids)}
    new_index = np.array([index_by_id[node_id] for node_id in graph.node_ids], np.int32)
    source, target = new_index[graph.source], new_index[graph.target]

    def reindex_values(values: Array | NodeRows | None) -> Any:
        if values is None:
            return None
        if isinstance(values, NodeRows):
            return _reindex_rows(values, new_index)
        reindexed = np.zeros((len(node_ids), *values.shape[1:]), values.dtype)
        reindexed[new_index] = values
        return reindexed

    if isinstance(graph, EventData):
        order = np.lexsort((target, source, graph.times))  # stable, so features still break ties
        features = reindex_values(graph.node_features)
        graph = replace(
            graph, node_ids=node_ids, source=source, target=target, node_features=features
        )
        return graph.take_events(order)
    assert isinstance(graph, SnapshotData)
    order = np.lexsort((target, source, ptr_to_group_index(graph.offsets)))
    return replace(
        graph,
        node_ids=node_ids,
        source=source[order],
        target=target[order],
        weight=graph.weight[order],
        edge_features=None if graph.edge_features is None else graph.edge_features[order],
        features=reindex_values(graph.features),
        labels=reindex_values(graph.labels),
    )


def _reindex_rows(rows: NodeRows, new_index: Array) -> NodeRows:
    node = new_index[rows.node]
    order = np.lexsort((node, ptr_to_group_index(rows.offsets)))
    return NodeRows(offsets=rows.offsets, node=node[order], values=rows.values[order])
