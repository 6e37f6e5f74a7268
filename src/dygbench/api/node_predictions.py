"""Forecasts for the steps after the data's end, and a class for every node or event."""

import logging
from dataclasses import replace

import numpy as np
import pandas as pd

from dygbench.api.inference import build_prediction_frame, list_display_ids
from dygbench.api.inference_data import InferenceGraph, prepare_for_inference
from dygbench.data.containers import (
    Array,
    EventData,
    SeriesData,
    SnapshotData,
    ptr_to_group_index,
)
from dygbench.data.covariates import require_known_covariates
from dygbench.data.events import normalize_events
from dygbench.data.future import append_placeholder_snapshot, count_observed_steps, resize_series
from dygbench.data.joining import get_file_rows
from dygbench.data.prepared import PreparedData
from dygbench.data.scaling import StandardScaler
from dygbench.data.scored_items import list_scored_items
from dygbench.evaluation.intervals import IntervalCalibration
from dygbench.training.inference import Ensemble, narrow_to_queries

_logger = logging.getLogger(__name__)


def forecast_values(
    ensemble: Ensemble, source: InferenceGraph, calibration: IntervalCalibration
) -> pd.DataFrame:
    """Each node's next `horizon` values, in the data's units."""
    graph, dataset = source.graph, ensemble.experiment.dataset
    if isinstance(graph, SeriesData):
        num_steps = count_observed_steps(graph)
        graph = resize_series(graph, num_steps + dataset.horizon)
        steps = range(num_steps, len(graph.times))
        require_known_covariates(graph, steps, ensemble.training_data)
    else:
        assert isinstance(graph, SnapshotData)
        num_steps, graph = len(graph.times), append_placeholder_snapshot(graph)
    data = prepare_for_inference(ensemble, replace(source, graph=graph), num_steps - 1)
    exists = source.is_present if data.graph.exists is None else data.graph.exists[num_steps - 1]
    _warn_of_omitted_nodes(data, source.is_present & ~exists, "have no row in the last step")
    data.queried = np.where(exists, num_steps - 1, -1)
    frame, items = _predict_frame(ensemble, data)
    forecast, half_widths = frame["prediction"].to_numpy(), calibration.compute_half_widths(items)
    columns = {
        "prediction": forecast,
        "lower": forecast - half_widths,
        "upper": forecast + half_widths,
    }
    mean, deviation = (
        np.broadcast_to(each, data.node_targets.values.shape[1:])[items["channel"], items["node"]]
        for each in vars(_get_unit_scaler(ensemble, graph, data)).values()
    )
    for name, values in columns.items():
        frame[name] = (mean + deviation * values).astype(np.float32)
    return frame


def classify_nodes(ensemble: Ensemble, source: InferenceGraph) -> pd.DataFrame:
    """Each node's class at its latest step, or at its first edge if the study labels it there."""
    last_step = len(source.graph.times) - 1
    data = prepare_for_inference(ensemble, source, last_step)
    if (exists := data.graph.exists) is not None:
        steps = np.where(exists.any(axis=0), last_step - exists[::-1].argmax(axis=0), -1)
        _warn_of_omitted_nodes(data, source.is_present & (steps < 0), "have no row in any step")
    elif _has_static_labels(ensemble.training_data):
        steps = _find_first_edge_steps(data)
    else:
        steps = np.full(data.metadata.nodes, last_step)
    data.queried = np.where(source.is_present, steps, -1)
    return _predict_frame(ensemble, data)[0]


def classify_events(ensemble: Ensemble, source: InferenceGraph) -> pd.DataFrame:
    """The class of each event that was given, in the order of its file."""
    graph = source.graph
    assert isinstance(graph, EventData)
    graph = replace(graph, file_rows=get_file_rows(graph))
    events = normalize_events(graph, ensemble.experiment.dataset.protocol)
    file_rows = get_file_rows(events)
    num_loops = np.count_nonzero(get_file_rows(graph) >= 0) - np.count_nonzero(file_rows >= 0)
    if num_loops:
        _logger.warning("%d self-loops get no class: the data set is undirected.", num_loops)
    data = prepare_for_inference(ensemble, replace(source, graph=events), len(events.times) - 1)
    data.queried = file_rows >= 0
    frame, items = _predict_frame(ensemble, data)
    return frame.iloc[file_rows[items["event"]].argsort()].reset_index(drop=True)


def _predict_frame(ensemble: Ensemble, data: PreparedData) -> tuple[pd.DataFrame, dict[str, Array]]:
    items = list_scored_items(narrow_to_queries(data), "test")
    frame = build_prediction_frame(data, items, {"prediction": ensemble.predict_items(data)})
    return frame.drop(columns="actual"), items


def _get_unit_scaler(
    ensemble: Ensemble, graph: SeriesData | SnapshotData, data: PreparedData
) -> StandardScaler:
    """The scaler that `error_units: scaled` has applied to the targets."""
    if ensemble.experiment.dataset.protocol.error_units == "scaled":
        if isinstance(graph, SeriesData):
            channels = [graph.channels.index(name) for name in data.node_targets.channels]
            return StandardScaler.from_prepared("input", data).select_channels(channels)
        if "label_mean" in data:
            return StandardScaler.from_prepared("label", data)
    return StandardScaler.make_identity()


def _has_static_labels(data: PreparedData) -> bool:
    """Whether each label lies at its node's first edge, as those of a table without times do."""
    steps, nodes = np.nonzero(~np.isnan(data.node_targets.values[:, 0]))
    return np.array_equal(steps, _find_first_edge_steps(data)[nodes])


def _find_first_edge_steps(data: PreparedData) -> Array:
    """(node,) the last step for a node without an edge."""
    graph, steps = data.graph, np.full(data.metadata.nodes, len(data.times) - 1)
    for endpoints in (graph.source, graph.target):
        np.minimum.at(steps, endpoints, ptr_to_group_index(graph.offsets))
    return steps


def _warn_of_omitted_nodes(data: PreparedData, is_omitted: Array, reason: str) -> None:
    if is_omitted.any():
        example = list_display_ids(data.node_ids)[is_omitted.argmax()]
        _logger.warning(
            "%d nodes, such as %r, %s, and get no prediction.", is_omitted.sum(), example, reason
        )
