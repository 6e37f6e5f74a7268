"""Reads a data set's files, or in-memory inputs, into a `TemporalGraph`."""

import logging
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from dygbench.config.catalog import RawFile, list_raw_files, load_catalog
from dygbench.config.plan import DatasetConfig
from dygbench.config.specs import KIND_SPECS
from dygbench.data.categories import apply_vocabularies
from dygbench.data.containers import SeriesData, SnapshotData, TemporalGraph
from dygbench.data.covariates import drop_future_steps
from dygbench.data.prepare import prepare_graph
from dygbench.data.prepared import PreparedData
from dygbench.datasets import user_files
from dygbench.datasets.feature_leaks import refuse_leaking_features
from dygbench.datasets.publishers import (
    covid,
    dyglib,
    elliptic,
    github,
    jodie,
    pygt,
    roads,
    snap,
    tgb,
)
from dygbench.errors import DataError
from dygbench.io.column_usage import ColumnRecord, abbreviate_columns, is_unused
from dygbench.io.context import InMemoryFile, ReadContext
from dygbench.io.graphs.covariate_table import read_with_covariates
from dygbench.io.objects import format_object_label, serialize_input
from dygbench.io.provenance import is_published, verify_raw_file
from dygbench.io.tabular.column_names import normalize_name
from dygbench.utils.files import compute_file_checksum

READERS: dict[str, Callable[[ReadContext], TemporalGraph]] = {
    "table": user_files.read_user_files,
    "montevideo": pygt.read_montevideo,
    "speed_archive": pygt.read_speed_archive,
    "twitter_tennis": pygt.read_twitter_tennis,
    "jodie": jodie.read_jodie,
    "elliptic": elliptic.read_elliptic,
    "as_733": snap.read_as_733,
    "hep_th": snap.read_hep_th,
    "hyperlinks": snap.read_hyperlinks,
    "traffic": roads.read_traffic,
    "pems": roads.read_pems,
    "github": github.read_github,
    "covid": covid.read_covid,
    "dyglib": dyglib.read_dyglib,
    "tgb": tgb.read_tgb,
}
_MAX_STORED_NOTES = 20
_logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class LoadedDataset:
    """A graph, with the provenance that its prepared data stores."""

    graph: TemporalGraph
    checksums: dict[str, str]  # SHA-256 of each raw file
    official: bool  # whether the files and the reader options are those of the catalog
    columns: ColumnRecord
    notes: list[str]


def prepare_dataset(dataset: DatasetConfig, output_directory: Path) -> PreparedData:
    """Read the raw files of `dataset`, and write its prepared data to `output_directory`."""
    loaded = load_dataset(dataset)
    return prepare_graph(
        loaded.graph,
        dataset,
        output_directory,
        loaded.checksums,
        loaded.official,
        columns=loaded.columns,
        notes=loaded.notes,
    )


def load_dataset(dataset: DatasetConfig, objects: Mapping[str, Any] | None = None) -> LoadedDataset:
    """Read a data set, and check that it can be benchmarked.

    Args:
        dataset: The data set's settings.
        objects: In-memory inputs that replace files, by option: "path" (a pandas data frame, a
            PyG `TemporalData` or a list of `Data`), "edges" (a data frame, or a NumPy or SciPy
            matrix), "nodes" and "covariates" (data frames). That option of `dataset.source` may be
            unset; it only labels the input in messages.
    """
    graph, context = read_dataset(dataset, objects)
    graph = drop_forecast_rows(graph, context)
    for note in context.notes:
        _logger.info("%s", note)
    is_edgeless = isinstance(graph, SeriesData) and not len(graph.source)
    if is_edgeless and dataset.catalogue is None and context.options.edges is not None:
        raise DataError(
            f"Data set {dataset.name!r} has no graph: {context.options.edges} has no edge between "
            "its nodes. Correct `edges`, or remove it to run the models that need no graph."
        )
    refuse_leaking_features(graph, dataset, context.automatic_features)
    files = _list_files_on_disk(dataset, objects or {})
    checksums = {
        path.name: file.compute_checksum() for path, file in context.in_memory_files.items()
    }
    checksums |= {file.path.name: compute_file_checksum(file.path) for file in files}
    is_official = not objects and _is_official(dataset, files)
    notes = context.notes
    if (omitted_count := len(notes) - _MAX_STORED_NOTES) > 0:
        half = _MAX_STORED_NOTES // 2
        omission = f"{omitted_count:,} more notes are in the log of `prepare`."
        notes = [*notes[:half], omission, *notes[-half:]]
    columns = abbreviate_columns(context.roles)
    return LoadedDataset(graph, checksums, is_official, columns, notes)


def drop_forecast_rows(graph: TemporalGraph, context: ReadContext) -> TemporalGraph:
    """Drop a series' final steps that have known covariates alone, so that no split counts them."""
    if not isinstance(graph, SeriesData):
        return graph
    observed = drop_future_steps(graph)
    if count := len(graph.times) - len(observed.times):
        context.add_note(
            context.get_path(),
            f"the last {count:,} steps have no target, and serve forecasts only.",
        )
    return observed


def read_dataset(
    dataset: DatasetConfig,
    objects: Mapping[str, Any] | None = None,
    reference: PreparedData | None = None,
) -> tuple[TemporalGraph, ReadContext]:
    """The graph, and the context with column roles and notes. See `load_dataset`.

    Args:
        reference: A trained model's data, whose categories, classes and periods the graph then has.
    """
    files = _list_files_on_disk(dataset, objects or {})
    for file in files:
        if not file.path.is_file():
            origin = f" It comes from {file.urls[0]}." if file.urls else ""
            problem = "is a directory" if file.path.is_dir() else "does not exist"
            raise DataError(f"{file.path} {problem}.{origin}")
        verify_raw_file(file, file.path)
    entry = load_catalog()[dataset.catalogue] if dataset.catalogue else None
    if entry and KIND_SPECS[entry.kind].has_static_graph != dataset.kind_spec.has_static_graph:
        raise DataError(f"{dataset.catalogue} holds {entry.kind}, not {dataset.kind}.")
    name = entry.reader if entry else "table"
    if objects and name != "table":
        raise DataError(
            f"{dataset.catalogue} is read from its publisher's files, not from objects."
        )
    paths, in_memory_files = _resolve_inputs(dataset, files, objects or {})
    options = dataset.source.model_copy(update=paths)
    publisher_options = entry.reader_options if entry else {}
    context = ReadContext(dataset.kind, dataset.task, options, publisher_options, in_memory_files)
    if reference is not None:
        origin = reference.times[0].item()
        context = replace(context, trained_classes=reference.classes, step_origin=origin)
        _set_trained_categories(context, reference)
    try:
        if options.covariates is None:
            graph = READERS[name](context)
        else:
            graph = read_with_covariates(READERS[name], context)
    except (ValueError, LookupError, TypeError) as error:
        if name == "table":
            raise
        names = ", ".join(str(file.path) for file in files)
        raise DataError(f"{names}: not in the format of {dataset.catalogue} ({error}).") from error
    _check_ignored_names(context)
    _check_categorical_names(context)
    _check_graph(graph, context)
    if reference is not None:
        graph = apply_vocabularies(graph, reference.vocabularies)
    return graph, context


def _set_trained_categories(context: ReadContext, reference: PreparedData) -> None:
    options = context.options
    paths_by_field = {
        "values": [options.path, options.covariates],
        "features": [options.nodes if context.kind_spec.has_snapshots else options.path],
        "node_features": [options.nodes],
        "edge_features": [options.path],
    }
    for field, vocabularies in reference.vocabularies.items():
        for path in filter(None, paths_by_field[field]):
            for name, vocabulary in vocabularies.items():
                context.trained_categories[path, name] = vocabulary


def _resolve_inputs(
    dataset: DatasetConfig, files: list[RawFile], objects: Mapping[str, Any]
) -> tuple[dict[str, Path], dict[Path, InMemoryFile]]:
    """The path or label of each input by role, and the serialized `objects` by label."""
    paths: dict[str, Path] = {file.role: file.path for file in files}
    in_memory_files: dict[Path, InMemoryFile] = {}
    for role, obj in objects.items():
        serialized = serialize_input(obj, role)
        label = getattr(dataset.source, role)
        if label is None or label in paths.values():
            label = Path(format_object_label(role))
        # One table may serve as both `path` and `edges`, which readers detect by equal labels.
        equal_labels = [key for key, other in in_memory_files.items() if other == serialized]
        paths[role] = equal_labels[0] if equal_labels else label
        in_memory_files[paths[role]] = serialized
    return paths, in_memory_files


def _list_files_on_disk(dataset: DatasetConfig, objects: Mapping[str, Any]) -> list[RawFile]:
    """The raw files that `objects` does not replace."""
    if "path" in objects and dataset.source.path is None:
        source = dataset.source.model_copy(update={"path": Path(format_object_label("path"))})
        dataset = dataset.model_copy(update={"source": source})
    return [file for file in list_raw_files(dataset) if file.role not in objects]


def _check_ignored_names(context: ReadContext) -> None:
    """Refuse a name under `ignore` that dropped no column of any table."""
    listed = context.options.columns.get("ignore", [])
    unused = {
        normalize_name(re.sub(r" \(#\d+\)$", "", name))  # without the position of a repeated name
        for roles in context.roles.values()
        for name, role in roles.items()
        if is_unused(role)
    }
    for name in listed if isinstance(listed, list) else [listed]:
        if isinstance(name, str) and normalize_name(name) not in unused:
            raise DataError(
                f"{context.get_path()}: `ignore` lists {name!r}, but no table has such a column to "
                "drop. `dygbench inspect` lists the columns."
            )


def _check_categorical_names(context: ReadContext) -> None:
    """Refuse a name under `categories` that is a feature of no table."""
    listed = context.options.columns.get("categories", [])
    features = {
        normalize_name(name)
        for roles in context.roles.values()
        for name, role in roles.items()
        if role.endswith(("features", "covariates")) and not is_unused(role)
    }
    for name in listed if isinstance(listed, list) else [listed]:
        if isinstance(name, str) and normalize_name(name) not in features:
            raise DataError(
                f"{context.get_path()}: `categories` lists {name!r}, but no table has such a "
                "feature column. `dygbench inspect` lists the columns."
            )


def _check_graph(graph: TemporalGraph, context: ReadContext) -> None:
    """Refuse `edge_features` that the reader did not supply, and note an absent graph."""
    options, path = context.options, context.get_path()
    is_featureless = isinstance(graph, SnapshotData) and graph.edge_features is None
    if is_featureless and options.columns.get("edge_features", []) != []:
        raise DataError(f"{path}: `edge_features` cannot apply to this format. Remove it.")
    if isinstance(graph, SeriesData) and options.graph is not None:
        context.add_note(path, "the graph will come from the correlations in the training split.")
    elif isinstance(graph, SeriesData) and options.edges is None and not len(graph.source):
        context.add_note(
            path,
            "there is no graph, so only the models that need none can run. For the others, set "
            "`edges` or `graph: correlation`.",
        )


def _is_official(dataset: DatasetConfig, files: list[RawFile]) -> bool:
    if dataset.catalogue is None:
        return False
    entry = load_catalog()[dataset.catalogue]
    unverified_paths = [file.path for file in files if not is_published(file)]
    for path in unverified_paths:
        _logger.warning("%s is not verified to be the publisher's file.", path)
    options = dataset.source.model_copy(update={"url": None, "sha256": None})
    matches_entry = (dataset.kind, dataset.task, options) == (entry.kind, entry.task, entry.source)
    return matches_entry and not unverified_paths
