"""Preparing snapshots: step t is the input, and the targets lie the task's `lead` after it."""

import numpy as np

from dygbench.config.plan import DatasetConfig
from dygbench.data.categories import build_category_details, restrict_categories
from dygbench.data.containers import Array, NodeRows, SnapshotData
from dygbench.data.edges import prepare_edges
from dygbench.data.prepared import DatasetMetadata, PreparedData
from dygbench.data.scaling import StandardScaler
from dygbench.data.split import get_split_sizes, split_steps


def prepare_snapshots(
    raw: SnapshotData, dataset: DatasetConfig, reference: PreparedData | None = None
) -> tuple[DatasetMetadata, dict[str, Array]]:
    """The metadata and the arrays to store. See `prepare_graph`."""
    definition = dataset.task_spec.load_definition()
    times = definition.get_snapshot_times(raw, dataset)
    splits = split_steps(times[dataset.task_spec.lead :], dataset, raw.dated, reference)
    num_training_steps = splits["train"][1]
    training_rows: dict[str, Array | slice] = {
        "features": _select_training_rows(raw, num_training_steps),
        "edge_features": slice(raw.offsets[num_training_steps]),
    }
    raw = restrict_categories(raw, dataset.name, training_rows, reference)

    arrays, details = prepare_edges(raw, raw.offsets, num_training_steps, dataset.protocol)
    arrays |= {"times": times} | _prepare_features(
        raw, dataset, training_rows["features"], reference
    )
    if raw.edge_features is not None:
        arrays["edge_features"] = values = raw.edge_features
        if dataset.protocol.scaling == "training":
            training_values = values[training_rows["edge_features"]]
            scaler = StandardScaler.fit_or_load("edge_features", training_values, reference)
            arrays["edge_features"] = scaler.transform(values)
            arrays |= scaler.to_arrays("edge_features")
    details |= build_category_details(raw)
    details |= {"default_features": dataset.protocol.default_features, "horizon": 1}
    targets = definition.prepare_snapshot_targets(raw, dataset, splits, reference)
    metadata = DatasetMetadata(
        kind="snapshots",
        task=dataset.task,
        nodes=len(raw.node_ids),
        dated=raw.dated,
        parts=splits,
        sizes=get_split_sizes(splits),
        statistics={
            "nodes": len(raw.node_ids),
            "edges": int(len(raw.source) if raw.directed else (raw.source <= raw.target).sum()),
            "steps": len(raw.times),
            **targets.statistics,
        },
        details=details | targets.details,
    )
    return metadata, arrays | targets.arrays


def _select_training_rows(raw: SnapshotData, num_training_steps: int) -> Array | slice:
    """The training split's rows of `raw.features`; if they are fixed, the nodes with an edge."""
    if isinstance(raw.features, NodeRows):
        return slice(raw.features.offsets[num_training_steps])
    edges = slice(0 if raw.features is None else raw.offsets[num_training_steps])
    return np.union1d(raw.source[edges], raw.target[edges])


def _prepare_features(
    raw: SnapshotData,
    dataset: DatasetConfig,
    training_rows: Array | slice,
    reference: PreparedData | None,
) -> dict[str, Array]:
    """The scaled node features. The training mean replaces a missing value."""
    features = raw.features
    if features is None:
        return {}
    values = features.values if isinstance(features, NodeRows) else features
    arrays = {}
    if dataset.protocol.scaling == "training":
        scaler = StandardScaler.fit_or_load("input", values[training_rows], reference)
        values, arrays = scaler.transform(values), scaler.to_arrays("input")
    values = np.nan_to_num(values, copy=not arrays)
    if isinstance(features, NodeRows) and not raw.has_dense_features:
        rows = {"row_offsets": features.offsets, "row_nodes": features.node, "row_inputs": values}
        return arrays | rows
    dense = values.reshape(-1, len(raw.node_ids), values.shape[1])
    return arrays | {"inputs": dense.transpose(0, 2, 1)}
