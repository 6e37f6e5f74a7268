"""The graph that an inference reads: the study's data, a longer copy, or its recent part."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from dygbench.api.inference import (
    BIPARTITE_PREFIXES,
    align_classes,
    find_mismatch,
    has_bipartite_prefixes,
    prepare_continuation,
    read_inputs,
    reindex_nodes,
    split_inputs,
)
from dygbench.config.plan import DatasetConfig
from dygbench.data.containers import Array, EventData, SeriesData, SnapshotData, TemporalGraph
from dygbench.data.future import count_observed_steps, get_step_length, take_snapshots
from dygbench.data.joining import count_missing_steps, join_events, join_series, join_snapshots
from dygbench.data.prepare import prepare_graph
from dygbench.data.prepared import PreparedData
from dygbench.errors import DataError
from dygbench.io.context import ReadContext
from dygbench.io.tabular.column_names import normalize_name
from dygbench.io.tabular.timestamps import format_timestamp
from dygbench.training.inference import Ensemble

_logger = logging.getLogger(__name__)
_STEP_TOLERANCE = 0.25  # months and daylight saving change a step's length by less


@dataclass(frozen=True)
class InferenceGraph:
    """A graph from the start of the training data, with the trained node order and classes.

    Attributes:
        label: Names the input in messages.
        is_present: (node,) false for the trained nodes that the data does not have.
        has_history: False if blank steps stand for the training data.
    """

    graph: TemporalGraph
    label: str
    is_present: Array
    has_history: bool = True


@dataclass(frozen=True)
class InferenceReader:
    """Reads inputs for `ensemble`.

    Attributes:
        study_objects: The in-memory inputs that it was trained with, by role.
        options: Reader options that replace the study's for a given `path`.
    """

    ensemble: Ensemble
    study_objects: Mapping[str, object]
    options: Mapping[str, Any] = field(default_factory=dict)

    @property
    def dataset(self) -> DatasetConfig:
        return self.ensemble.experiment.dataset

    def load_graph(self, **inputs: object) -> InferenceGraph:
        """`inputs` replace those of the study, by role. None keeps one."""
        inputs = {role: value for role, value in inputs.items() if value is not None}
        reference = self.ensemble.training_data
        graph, context = self._read_graph(inputs)
        label = str(context.options.path or self.dataset.name)
        for note in context.notes if "path" in inputs else ():
            _logger.info("%s", note)
        if graph.dated != reference.metadata.dated:
            expected, actual = ("numbers", "dates") if graph.dated else ("dates", "numbers")
            raise DataError(f"{label}: its times are {actual}, but the study's are {expected}.")
        if isinstance(graph, SeriesData) and not count_observed_steps(graph):
            raise DataError(f"{label} has no value to forecast from.")
        if "path" in inputs:
            if isinstance(graph, SnapshotData) and "nodes" not in inputs:
                graph = _trim_edgeless_steps(graph)  # the study's node table may span more steps
            if isinstance(graph, SeriesData) and self._lacks_times(graph, context):
                graph = self._assign_next_times(graph, label)
            if graph.times[0] > reference.times[0]:
                return self._continue_history(graph, context, label)
        aligned = reindex_nodes(graph, reference.node_ids, label)
        return InferenceGraph(aligned, label, _mask_nodes(aligned, graph))

    def _read_graph(self, inputs: Mapping[str, object]) -> tuple[TemporalGraph, ReadContext]:
        reference = self.ensemble.training_data
        files, objects = split_inputs(**inputs)
        objects = {
            role: self.study_objects[role] for role in self.study_objects.keys() - files
        } | objects
        options: dict[str, Any] = (
            dict(self.options) if "path" in inputs else {"first": self.dataset.source.first}
        )
        has_prefixes = has_bipartite_prefixes(reference.node_ids)
        if not (self.dataset.catalogue or self.dataset.kind_spec.has_static_graph):
            # A short file may not show whether sources and targets are different nodes.
            options["bipartite"] = has_prefixes
        graph, context = read_inputs(self.dataset, files, objects, reference, options)
        if has_prefixes and not has_bipartite_prefixes(graph.node_ids):
            is_target = np.isin(np.arange(len(graph.node_ids)), graph.target).tolist()
            pairs = zip(is_target, graph.node_ids, strict=True)
            node_ids = [BIPARTITE_PREFIXES[side] + node_id for side, node_id in pairs]
            graph = replace(graph, node_ids=node_ids)
        if isinstance(graph, EventData) and not graph.directed:
            graph = replace(graph, bipartite=reference.links.directed)
        return align_classes(graph, reference, str(context.options.path)), context

    def _lacks_times(self, series: SeriesData, context: ReadContext) -> bool:
        """Whether rows are only numbered, and too few to begin with the training data."""
        roles = {role for columns in context.roles.values() for role in columns.values()}
        is_short = len(series.times) <= self.ensemble.training_data.metadata.parts["test"][0]
        return is_short and not (series.dated or series.times[0] or roles & {"time", "step"})

    def _assign_next_times(self, series: SeriesData, label: str) -> SeriesData:
        model, window = self.ensemble.experiment.model, self.ensemble.count_input_steps()
        if window is None or self.dataset.clock or "clock" in model.uses:
            raise DataError(
                f"{label} has no time column, so its position in the series is unknown, and "
                f"{model.name} depends on it. Give all rows since the start of the study's data."
            )
        _require_window(model.name, window, count_observed_steps(series), label)
        first_time = self.ensemble.training_data.times[-1] + 1
        _logger.info("%s has no time column; its rows are numbered from %s.", label, first_time)
        return replace(series, times=series.times + first_time)

    def _continue_history(
        self, recent: TemporalGraph, context: ReadContext, label: str
    ) -> InferenceGraph:
        reference = self.ensemble.training_data
        try:
            history, history_context = self._read_graph({})
            if mismatch := find_mismatch(history, reference):
                raise DataError(f"They now have other {mismatch} than in training.")
        except DataError as error:
            return self._continue_blank_history(recent, label, error)
        _require_same_columns(history, history_context, recent, context)
        if isinstance(recent, SeriesData):
            assert isinstance(history, SeriesData)
            history = reindex_nodes(history, reference.node_ids, self.dataset.name)
            self._require_continuity(history, recent, label)
            recent = _add_absent_nodes(recent, history, label)
            joined = join_series(history, recent, not self.dataset.source.drop_empty)
            return InferenceGraph(joined, label, np.ones(len(joined.node_ids), bool))
        node_ids = list(dict.fromkeys([*reference.node_ids, *history.node_ids, *recent.node_ids]))
        old: Any = reindex_nodes(history, node_ids, label)
        new: Any = reindex_nodes(recent, node_ids, label)
        is_old, is_new = _mask_nodes(old, history), _mask_nodes(new, recent)
        name = "node_features" if isinstance(new, EventData) else "features"
        if isinstance(features := getattr(new, name), np.ndarray):
            new = replace(new, **{name: np.where(is_new[:, None], features, getattr(old, name))})
        if isinstance(new, SnapshotData):
            self._require_continuity(old, new, label)
            graph = join_snapshots(old, new, not self.dataset.source.drop_empty)
            return InferenceGraph(graph, label, is_old | is_new)
        self._log_continuation(old, new, label)
        return InferenceGraph(join_events(old, new), label, is_old | is_new)

    def _continue_blank_history(
        self, recent: TemporalGraph, label: str, cause: DataError
    ) -> InferenceGraph:
        """A trained window model needs no earlier values. A baseline is fitted on them."""
        reference, model = self.ensemble.training_data, self.ensemble.experiment.model
        window = self.ensemble.count_input_steps()
        if not isinstance(recent, SeriesData) or model.rule or window is None:
            raise DataError(
                f"{label} starts at {_format_time(recent, 0)}, after the study's data, so "
                f"{model.name} needs the study's files for the earlier part. {cause} Restore them, "
                "or give data that begins with the training data."
            ) from cause
        _require_window(model.name, window, count_observed_steps(recent), label)
        recent = reindex_nodes(recent, reference.node_ids, label)
        shape = (len(reference.times), *recent.values.shape[1:])
        local_times = None
        if recent.local_times is not None:
            local_times = reference.times + (recent.local_times[0] - recent.times[0])
        blank = np.full(shape, np.nan, np.float32)
        history = replace(recent, times=reference.times, local_times=local_times, values=blank)
        joined = join_series(history, recent, not self.dataset.source.drop_empty)
        return InferenceGraph(joined, label, np.ones(shape[1], bool), has_history=False)

    def _require_continuity(
        self, history: SeriesData | SnapshotData, recent: SeriesData | SnapshotData, label: str
    ) -> None:
        """Refuse another step length, and a gap that the model would read."""
        if self.dataset.source.drop_empty:  # steps are irregular, so no gap can be detected
            self._log_continuation(history, recent, label)
            return
        if len(recent.times) > 1:
            ratio = get_step_length(recent.times) / get_step_length(history.times)
            if abs(ratio - 1) > _STEP_TOLERANCE:
                raise DataError(f"{label}: its steps are {ratio:.3g} times as long as the study's.")
        num_old, num_new = (
            count_observed_steps(graph) if isinstance(graph, SeriesData) else len(graph.times)
            for graph in (history, recent)
        )
        if not (num_missing := count_missing_steps(history.times[:num_old], recent.times[0])):
            return
        name, window = self.ensemble.experiment.model.name, self.ensemble.count_input_steps()
        if window is None:
            raise DataError(
                f"{label} starts at {_format_time(recent, 0)}, but the study's data ends at "
                f"{_format_time(history, num_old - 1)}, and {name} carries a state through every "
                f"step. Add the {num_missing:,} missing steps, or choose a model that reads a "
                "fixed window."
            )
        _require_window(name, window, num_new, label)

    def _log_continuation(self, history: TemporalGraph, recent: TemporalGraph, label: str) -> None:
        if recent.times[0] > history.times[-1]:
            _logger.warning(
                "%s starts at %s, and is taken to continue the study's data, which ends at %s, "
                "with nothing in between.",
                *(label, _format_time(recent, 0), _format_time(history, -1)),
            )


def _require_window(name: str, window: int, num_steps: int, label: str) -> None:
    if num_steps < window:
        raise DataError(
            f"{name} reads the latest {window} steps, but {label} has only {num_steps}, and they "
            "do not continue the study's data."
        )


def _require_same_columns(
    history: TemporalGraph,
    history_context: ReadContext,
    recent: TemporalGraph,
    context: ReadContext,
) -> None:
    def list_columns(graph: TemporalGraph, read_context: ReadContext) -> list[str]:
        if isinstance(graph, SeriesData):
            return graph.channels
        return [name for each in read_context.automatic_features.values() for name in each.names]

    expected, actual = list_columns(history, history_context), list_columns(recent, context)
    if [*map(normalize_name, expected)] != [*map(normalize_name, actual)]:
        raise DataError(
            f"{context.options.path} has the inputs {actual}, but the model was trained on "
            f"{expected}. Give it the same columns."
        )


def _add_absent_nodes(recent: SeriesData, history: SeriesData, label: str) -> SeriesData:
    """The nodes that `recent` lacks get blank values, and the graph is then that of `history`."""
    if recent.node_ids == history.node_ids:
        return recent
    index_by_id = {node_id: index for index, node_id in enumerate(history.node_ids)}
    if unknown_ids := [node_id for node_id in recent.node_ids if node_id not in index_by_id]:
        raise DataError(f"{label} has the node {unknown_ids[0]!r}, which the training data lacks.")
    absent_ids = sorted(index_by_id.keys() - recent.node_ids)
    _logger.warning(
        "%s has no rows for %d nodes, such as %r. Their values count as missing.",
        *(label, len(absent_ids), absent_ids[0]),
    )
    values = np.full((len(recent.times), *history.values.shape[1:]), np.nan, np.float32)
    values[:, [index_by_id[node_id] for node_id in recent.node_ids]] = recent.values
    return replace(history, times=recent.times, local_times=recent.local_times, values=values)


def _trim_edgeless_steps(graph: SnapshotData) -> SnapshotData:
    steps = np.flatnonzero(np.diff(graph.offsets))
    return take_snapshots(graph, np.arange(steps[0], steps[-1] + 1))


def _mask_nodes(graph: TemporalGraph, subgraph: TemporalGraph) -> Array:
    node_ids = set(subgraph.node_ids)
    return np.array([node_id in node_ids for node_id in graph.node_ids])


def _format_time(graph: TemporalGraph, index: int) -> str:
    return format_timestamp(graph.times[index], graph.dated)


def prepare_for_inference(
    ensemble: Ensemble, source: InferenceGraph, last_index: int
) -> PreparedData:
    """Prepare `source.graph`, whose last queried input step or event has `last_index`."""
    reference, dataset = ensemble.training_data, ensemble.experiment.dataset
    metadata = reference.metadata
    test_start = metadata.parts["test"][0]
    if metadata.kind_spec.is_stream:
        test_start = metadata.sizes["train"] + metadata.sizes["validation"]
    if last_index < test_start:
        time = format_timestamp(reference.times[test_start], metadata.dated)
        raise DataError(
            f"{source.label} ends before {time}, and the model was trained and validated on the "
            "data up to then. Give data that reaches that time."
        )
    graph = replace(source.graph, is_for_inference=True)
    if source.has_history:
        return prepare_continuation(graph, dataset, reference, source.label)
    if mismatch := find_mismatch(graph, reference):
        raise DataError(f"{source.label} has other {mismatch} than the training data.")
    return prepare_graph(graph, dataset, reference=reference)
