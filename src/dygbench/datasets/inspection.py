"""The summary of a file that `dygbench inspect` prints."""

import dataclasses
import hashlib
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from dygbench.config.plan import DatasetConfig
from dygbench.config.planning import build_plan
from dygbench.data.containers import (
    EventData,
    LabeledEventData,
    NodeRows,
    SeriesData,
    SnapshotData,
    TemporalGraph,
)
from dygbench.data.event_labels import count_classes, select_positive_class
from dygbench.data.sampling import sort_unique
from dygbench.data.split import SPLITS, get_split_sizes, split_events, split_steps
from dygbench.datasets.feature_leaks import refuse_leaking_features
from dygbench.datasets.loading import drop_forecast_rows, read_dataset
from dygbench.errors import DataError
from dygbench.io.column_usage import UNUSED, group_by_role, is_unused
from dygbench.io.tabular.timestamps import format_timestamp
from dygbench.types import Kind, Split, TaskName

_MAX_LISTED_COLUMNS = 12
# The fingerprint omits the first group of a graph's fields, and the second where they are empty.
_DESCRIPTIVE_FIELDS = (
    "channels",
    "categories",
    "covariate_rows",
    "file_rows",
    "is_withheld",
    "negative_lists",
)
_OPTIONAL_FIELDS = ("known", "edge_features")


@dataclass(frozen=True)
class InspectionResult:
    """A data set's sizes and fingerprint, its column roles, and the reader's notes."""

    summary: dict[str, Any]
    roles: dict[str, dict[str, str]]  # file -> column -> its role, or why it is unused
    notes: list[str]

    def to_json(self) -> str:
        return json.dumps({**self.summary, "columns": self.roles, "notes": self.notes}, indent=1)

    def to_text(self) -> str:
        lines = []
        for file, roles in self.roles.items():
            lines.append(file)
            for role, names in group_by_role(roles).items():
                if is_unused(role):
                    lines.append(
                        f"  {'unused':<14}{_format_names(names)} ({role.removeprefix(UNUSED)})"
                    )
                else:
                    lines.append(f"  {role:<13} {_format_names(names)}")
        lines += [
            f"{name.replace('_', ' '):<16}{_format_value(value)}"
            for name, value in self.summary.items()
            if value is not None
        ]
        return "\n".join(lines + [f"note: {note}" for note in self.notes])


def inspect_file(
    path: Path, kind: Kind, task: TaskName | None = None, **options: Any
) -> InspectionResult:
    """Read a file as a study would; `options` are those of a data set's entry."""
    entry = {"name": "inspected", "kind": kind, "path": str(path), **options}
    entry |= {"task": task} if task else {}
    study = {"name": "inspect", "datasets": [entry], "models": []}
    (dataset,) = build_plan(study, Path.cwd()).datasets
    graph, context = read_dataset(dataset)
    graph = drop_forecast_rows(graph, context)
    split = None
    try:
        split = _count_split_sizes(graph, dataset.model_copy(update={"name": path.name}))
        refuse_leaking_features(graph, dataset, context.automatic_features)
    except DataError as error:
        context.notes.append(str(error))
    summary = {
        "kind": kind,
        "task": dataset.task,
        "nodes": len(graph.node_ids),
        "events": len(graph.times) if isinstance(graph, EventData) else None,
        "steps": None if isinstance(graph, EventData) else len(graph.times),
        "first_time": format_timestamp(graph.times[0], graph.dated),
        "last_time": format_timestamp(graph.times[-1], graph.dated),
        **_summarize_graph(graph),
        **_summarize_event_labels(graph, dataset, split),
        "self_loops": int((graph.source == graph.target).sum()),
        "split": split,
        "fingerprint": compute_graph_fingerprint(graph),
    }
    return InspectionResult(summary, context.roles, context.notes)


def compute_graph_fingerprint(graph: TemporalGraph) -> str:
    """The SHA-256 of the parsed content, independent of the column names."""
    digest = hashlib.sha256(type(graph).__name__.encode())

    def update_digest(value: Any) -> None:
        if isinstance(value, TemporalGraph | NodeRows):
            for field in dataclasses.fields(value):
                if field.name == "node_ids" and isinstance(value, SeriesData):
                    update_digest([name.lower() for name in value.node_ids])  # they may be a header
                elif field.name in _OPTIONAL_FIELDS:
                    if np.size(content := getattr(value, field.name)) and content is not None:
                        update_digest(content)
                elif field.name not in _DESCRIPTIVE_FIELDS:
                    update_digest(getattr(value, field.name))
        elif isinstance(value, np.ndarray):
            update_digest([value.dtype.str, value.shape])
            if value.dtype.kind == "f":
                value = np.where(np.isnan(value), np.nan, value + 0)  # one NaN, one zero
            digest.update(np.ascontiguousarray(value).data)
        else:
            digest.update(json.dumps(value).encode())

    update_digest(graph)
    return digest.hexdigest()


def _summarize_graph(graph: TemporalGraph) -> dict[str, Any]:
    if isinstance(graph, SeriesData):
        return {
            "edges": len(graph.source),
            "channels": graph.channels,
            **({"known": [graph.channels[index] for index in graph.known]} if graph.known else {}),
            "missing_share": float(np.isnan(graph.values[..., graph.measured]).mean()),
        }
    pairs = graph.source.astype(np.int64) << 32 | graph.target
    if isinstance(graph, EventData):
        is_repeat = (np.diff(pairs) == 0) & (np.diff(graph.times) == 0)
        return {
            "pairs": len(sort_unique(pairs)),
            "repeats": int(is_repeat.sum()),
            "bipartite": graph.bipartite,
            "edge_features": graph.features.shape[1],
            "node_features": 0 if graph.node_features is None else graph.node_features.shape[1],
        }
    assert isinstance(graph, SnapshotData)
    features = graph.features.values if isinstance(graph.features, NodeRows) else graph.features
    return {
        "edges": len(pairs),
        "pairs": len(sort_unique(pairs)),
        **({} if graph.edge_features is None else {"edge_features": graph.edge_features.shape[1]}),
        "empty_steps": int((np.diff(graph.offsets) == 0).sum()),
        "node_features": 0 if features is None else features.shape[1],
        "labels": graph.labels and len(graph.labels.node),
        "classes": graph.classes,
    }


def _summarize_event_labels(
    graph: TemporalGraph, dataset: DatasetConfig, split_sizes: dict[Split, int] | None
) -> dict[str, Any]:
    if not isinstance(graph, LabeledEventData):
        return {}
    counts = count_classes(graph.labels, len(graph.classes)).tolist()
    summary = {"labels": sum(counts), "classes": dict(zip(graph.classes, counts, strict=True))}
    if split_sizes is None or len(counts) != 2:
        return summary
    graph = select_positive_class(graph, dataset, split_sizes["train"])
    labels_by_split = np.split(graph.labels, np.cumsum([*split_sizes.values()])[:-1])
    positives = [int((labels == 1).sum()) for labels in labels_by_split]
    return summary | {
        "positive": graph.classes[1],
        "positives": dict(zip(SPLITS, positives, strict=True)),
    }


def _count_split_sizes(graph: TemporalGraph, dataset: DatasetConfig) -> dict[Split, int]:
    if isinstance(graph, EventData):
        boundaries = [0, *split_events(graph.times, dataset, graph.dated), len(graph.times)]
        return dict(zip(SPLITS, np.diff(boundaries).tolist(), strict=True))
    targets = graph.times[dataset.task_spec.lead :]
    return get_split_sizes(split_steps(targets, dataset, graph.dated))


def _format_names(names: list[str]) -> str:
    suffix = f", ... ({len(names):,} in all)" if len(names) > _MAX_LISTED_COLUMNS else ""
    return ", ".join(names[:_MAX_LISTED_COLUMNS]) + suffix


def _format_value(value: Any) -> str:
    match value:
        case bool():
            return "yes" if value else "no"
        case int():
            return f"{value:,}"
        case float():
            return f"{value:.2%}"
        case list():
            return _format_names(value)
        case dict():
            return ", ".join(f"{name} {_format_value(item)}" for name, item in value.items())
    return str(value)
