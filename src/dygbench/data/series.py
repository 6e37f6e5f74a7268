"""Preparing a series: step t is the input, and the steps after it are the targets."""

import numpy as np

from dygbench.config.plan import DatasetConfig
from dygbench.data.categories import build_category_details, restrict_categories
from dygbench.data.containers import Array, SeriesData
from dygbench.data.correlation_graph import attach_correlation_graph
from dygbench.data.covariates import stack_future_inputs
from dygbench.data.edges import prepare_edges
from dygbench.data.observations import forward_fill, require_size_limit
from dygbench.data.phases import build_clock
from dygbench.data.prepared import DatasetMetadata, PreparedData
from dygbench.data.scaling import StandardScaler
from dygbench.data.split import get_split_sizes, split_steps
from dygbench.errors import DataError

_STEP_AND_NODE_AXES = (0, 2)


def prepare_series(
    raw: SeriesData, dataset: DatasetConfig, reference: PreparedData | None = None
) -> tuple[DatasetMetadata, dict[str, Array]]:
    """The metadata and the arrays to store. See `prepare_graph`."""
    protocol, lead = dataset.protocol, dataset.task_spec.lead
    splits = split_steps(raw.times[lead:], dataset, raw.dated, reference)
    has_windows = protocol.split_rule == "windows"
    if not has_windows:
        _require_horizon(dataset, min(get_split_sizes(splits).values()))
    training_stop = splits["train"][1] + lead  # includes the target of the last training step
    raw = restrict_categories(raw, dataset.name, {"values": slice(training_stop)}, reference)
    if dataset.source.graph is not None:
        raw = attach_correlation_graph(raw, dataset, training_stop, reference)
    values = np.ascontiguousarray(raw.values.transpose(0, 2, 1))  # (step, channel, node)
    missing_share = float(np.isnan(values[:, raw.measured]).mean())
    if protocol.missing_readings != "masked":
        values = np.nan_to_num(values)

    if reference is None:
        scaler = _fit_input_scaler(values, training_stop, dataset)
        # Only the training split counts, so that later data cannot change a model's shape.
        has_gaps = np.isnan(values[:training_stop]).any(axis=_STEP_AND_NODE_AXES)
        masked_channels = np.flatnonzero(has_gaps).tolist()
    else:
        scaler = StandardScaler.from_prepared("input", reference)
        masked_channels = reference.metadata.details["masked"]
    inputs = forward_fill(scaler.transform(values), default=0.0)
    if not protocol.covariates:
        inputs = inputs[:, list(raw.measured)]
        masked_channels = [channel for channel in masked_channels if channel in raw.measured]
    valid_mask = ~np.isnan(values[:, masked_channels])
    inputs = np.concatenate([inputs, valid_mask], axis=1, dtype=np.float32)
    input_details = build_category_details(raw)
    if raw.known:
        inputs, known_columns = _append_known_covariates(inputs, raw, masked_channels, dataset)
        input_details["known_columns"] = known_columns

    definition = dataset.task_spec.load_definition()
    targets = definition.prepare_series_targets(raw, dataset, splits, values, scaler)
    arrays, details = prepare_edges(raw, np.array([0, len(raw.source)]), 1, protocol)
    arrays |= {"inputs": inputs, "times": raw.times} | scaler.to_arrays("input") | targets.arrays
    if has_windows:  # absent otherwise, so that the fingerprints of other data do not change
        details |= {"targets_cross_splits": True}
    if not (len(raw.source) or dataset.catalogue or dataset.source.edges):
        details |= {"has_graph": False}
    if dataset.clock:
        arrays["clock"] = build_clock(raw, dataset)
    metadata = DatasetMetadata(
        kind="series",
        task=dataset.task,
        nodes=len(raw.node_ids),
        dated=raw.dated,
        parts=splits,
        sizes=get_split_sizes(splits),
        statistics={
            "nodes": len(raw.node_ids),
            "edges": len(raw.source),
            "steps": len(values),
            "missing_share": missing_share,
            **targets.statistics,
        },
        details=details
        | targets.details
        | input_details
        | {"horizon": dataset.horizon, "masked": masked_channels},
    )
    return metadata, arrays


def _append_known_covariates(
    inputs: Array, raw: SeriesData, masked_channels: list[int], dataset: DatasetConfig
) -> tuple[Array, list[int]]:
    """Append the known channels and their masks at each target time. Also return their columns."""
    if not dataset.protocol.covariates:
        raise DataError(
            f"{dataset.name}: `known_covariates` is set, but the protocol has `covariates: false`. "
            "Set `covariates: true` under `protocol`."
        )
    input_channels = [*range(len(raw.channels)), *masked_channels]
    columns = [index for index, channel in enumerate(input_channels) if channel in raw.known]
    width = len(input_channels) + dataset.horizon * len(columns)
    require_size_limit(dataset.name, len(inputs), len(raw.node_ids), width)
    future_inputs = stack_future_inputs(inputs[:, columns], dataset.horizon)
    return np.concatenate([inputs, future_inputs], axis=1), columns


def _require_horizon(dataset: DatasetConfig, min_split_size: int) -> None:
    if dataset.horizon > min_split_size:
        raise DataError(
            f"{dataset.name}: `horizon` is {dataset.horizon}, but its shortest split has only "
            f"{min_split_size} steps, and no target may cross a split."
        )


def _fit_input_scaler(values: Array, training_stop: int, dataset: DatasetConfig) -> StandardScaler:
    if dataset.protocol.scaling == "training" and dataset.protocol.split_rule == "windows":
        # A step counts once for each training window that has it as an input.
        lags, inputs = dataset.lags or 1, values[: training_stop - dataset.task_spec.lead]
        counts = np.convolve(np.ones(len(inputs) - lags + 1), np.ones(lags))
        return StandardScaler.fit(inputs, _STEP_AND_NODE_AXES, counts[:, None, None])
    if dataset.protocol.scaling == "training":
        return StandardScaler.fit(values[:training_stop], _STEP_AND_NODE_AXES)
    if dataset.published.scaling == "none":
        return StandardScaler.make_identity(values.shape[1])
    return StandardScaler.fit(
        values, 0 if dataset.published.scaling == "node" else _STEP_AND_NODE_AXES
    )
