"""Resolves a data set's entry in a study to a `DatasetConfig`."""

from pathlib import Path
from typing import Any

from dygbench.config.catalog import FILE_ROLES, CatalogEntry, list_raw_files, load_catalog
from dygbench.config.experiments import describe_data_conflict
from dygbench.config.link_settings import check_link_settings, resolve_selection_metric
from dygbench.config.plan import DatasetConfig, PublishedChoices, TrainingConfig
from dygbench.config.protocol import ProtocolConfig, list_protocol_settings
from dygbench.config.reader_options import ReaderOptions
from dygbench.config.schema import DatasetEntry, StudyFile, get_explicit_fields
from dygbench.config.specs import KIND_SPECS, TASK_SPECS
from dygbench.config.training_options import OPTION_NAMES
from dygbench.config.validation import make_unknown_name_error, validate_settings
from dygbench.errors import StudyError
from dygbench.types import Kind, TaskName

_FORECASTING_OPTIONS = ("lags", "horizon", "clock")
# The defaults under `split_rule: windows`: the task of Li et al. (ICLR 2018).
_WINDOW_DEFAULTS = {
    "lags": 12,
    "horizon": 12,
    "split": (0.7, 0.8),
    "clock": ("time_of_day", "day_of_week"),
}
_SERIES_ONLY_SETTINGS = {
    "base": "traffic",
    "split_rule": "windows",
    "missing_readings": "zero_unscored",
}
# A catalog entry with a dedicated reader fixes its nodes and its graph.
_TABLE_READER_OPTIONS = ("edge_values", "extra_columns", "drop_nodes")


def resolve_dataset(
    location: str, entry: DatasetEntry, study: StudyFile, base_directory: Path
) -> DatasetConfig:
    """Merge `entry` with its catalog entry and the study's defaults.

    Args:
        location: The entry's key path in the study, for error messages.
        base_directory: Where relative paths start.
    """
    explicit_fields = get_explicit_fields(entry)
    catalog_name = _find_catalog_name(location, entry)
    catalog_entry = load_catalog()[catalog_name] if catalog_name else None
    kind = _resolve_kind(location, entry, catalog_entry)
    options = {
        name: value for name, value in explicit_fields.items() if name in ReaderOptions.model_fields
    }
    for role in FILE_ROLES:
        if options.get(role):
            options[role] = (base_directory / options[role].expanduser()).resolve()
    source = (
        catalog_entry.build_reader_options(kind, **options)
        if catalog_entry
        else validate_settings(ReaderOptions, options, location)
    )
    # Under another kind, only the catalog entry's links are read, so its defaults do not apply.
    same_kind_entry = catalog_entry if catalog_entry and catalog_entry.kind == kind else None
    task = _resolve_task(location, entry, kind, same_kind_entry)
    _reject_inapplicable_options(location, entry, source, kind, task)
    for name in _TABLE_READER_OPTIONS:
        if catalog_entry and catalog_entry.reader != "table" and options.get(name) is not None:
            raise StudyError(
                f"{location}.{name}: has no meaning for the files of {catalog_entry.label}."
            )
    time_options: dict[str, Any] = (
        {"period": same_kind_entry.period} if same_kind_entry and entry.every is None else {}
    )
    protocol = _resolve_protocol(location, entry, study, kind, task, same_kind_entry)
    if protocol.split_rule == "windows":
        time_options |= _WINDOW_DEFAULTS
        if same_kind_entry and same_kind_entry.window_split:
            time_options["split"] = same_kind_entry.window_split
    time_options |= {
        name: explicit_fields[name]
        for name in ("split", "period", *_FORECASTING_OPTIONS)
        if name in explicit_fields
    }
    training = get_explicit_fields(study.training) | get_explicit_fields(entry.training)
    dataset = DatasetConfig(
        name=entry.name,
        kind=kind,
        task=task,
        select_by=resolve_selection_metric(location, entry.select_by, TASK_SPECS[task], protocol),
        catalogue=catalog_name,
        data_dir=(base_directory / Path(study.data_dir).expanduser()).resolve(),
        source=source,
        protocol=protocol,
        published=same_kind_entry.published if same_kind_entry else PublishedChoices(),
        training=TrainingConfig(
            **{name: training[name] for name in TrainingConfig.model_fields if name in training}
        ),
        **time_options,
    )
    for name, value in get_explicit_fields(entry.training).items():
        if name in OPTION_NAMES and (conflict := describe_data_conflict(name, value, dataset)):
            raise StudyError(f"{location}.training.{name}: {conflict}.")
    list_raw_files(dataset)  # checks `url` and `sha256` against the files' names
    return dataset


def _find_catalog_name(location: str, entry: DatasetEntry) -> str | None:
    """The name of the data set's catalog entry. A `kind` with a `path` is always the user's own."""
    if entry.origin is not None:
        if entry.origin not in load_catalog():
            raise make_unknown_name_error(
                f"{location}.from", "data set", entry.origin, load_catalog()
            )
        return entry.origin
    if entry.name in load_catalog() and not (entry.kind and entry.path):
        return entry.name
    if entry.path is None and entry.url is None:
        error = make_unknown_name_error(location, "data set", entry.name, load_catalog())
        raise StudyError(f"{error} Your own data needs a `kind` and a `path`.")
    return None


def _resolve_kind(location: str, entry: DatasetEntry, catalog_entry: CatalogEntry | None) -> Kind:
    kind = entry.kind or (catalog_entry.kind if catalog_entry else None)
    if kind is None:
        raise StudyError(f"{location}.kind: this is required: {', '.join(KIND_SPECS)}.")
    if (
        catalog_entry
        and KIND_SPECS[kind].has_static_graph != KIND_SPECS[catalog_entry.kind].has_static_graph
    ):
        raise StudyError(
            f"{location}.kind: {catalog_entry.label} holds {catalog_entry.kind}, not {kind}."
        )
    return kind


def _resolve_task(
    location: str, entry: DatasetEntry, kind: Kind, catalog_entry: CatalogEntry | None
) -> TaskName:
    task = entry.task or (catalog_entry.task if catalog_entry else None)
    supported_tasks = KIND_SPECS[kind].list_tasks()
    node_tasks = [name for name in supported_tasks if TASK_SPECS[name].has_node_labels]
    has_labels = entry.target or "label" in entry.columns
    if task is None and has_labels and node_tasks and supported_tasks[0] not in node_tasks:
        raise StudyError(f"{location}.task: specify {' or '.join(node_tasks)}.")
    if task not in (None, *supported_tasks):
        raise make_unknown_name_error(f"{location}.task", f"task for {kind}", task, supported_tasks)
    return task or supported_tasks[0]


def _reject_inapplicable_options(
    location: str, entry: DatasetEntry, source: ReaderOptions, kind: Kind, task: TaskName
) -> None:
    is_applicable = {
        **dict.fromkeys(source.list_inapplicable(kind), False),
        **dict.fromkeys(_FORECASTING_OPTIONS, KIND_SPECS[kind].has_static_graph),
        "period": TASK_SPECS[task].has_numeric_targets,
        "target": TASK_SPECS[task].has_node_labels,
        "positive": TASK_SPECS[task].has_classes,
    }
    for name in get_explicit_fields(entry):
        if not is_applicable.get(name, True):
            raise StudyError(f"{location}.{name}: has no meaning for {kind} with the task {task}.")


def _resolve_protocol(
    location: str,
    entry: DatasetEntry,
    study: StudyFile,
    kind: Kind,
    task: TaskName,
    catalog_entry: CatalogEntry | None,
) -> ProtocolConfig:
    explicit_settings = get_explicit_fields(entry.protocol)
    for name in explicit_settings:
        if name not in list_protocol_settings(kind, task):
            raise StudyError(f"{location}.protocol.{name}: has no meaning for {kind}.")
    # A `base` discards the study's settings. Those for other kinds must not affect cache keys.
    inherited: dict[str, Any] = (
        {} if "base" in explicit_settings else get_explicit_fields(study.protocol)
    )
    inherited = {
        name: value
        for name, value in inherited.items()
        if name in list_protocol_settings(kind, task)
    }
    protocol = ProtocolConfig.from_base(
        **(catalog_entry.protocol if catalog_entry else {}) | inherited | explicit_settings
    )
    for name, value in _SERIES_ONLY_SETTINGS.items():
        if getattr(protocol, name) == value and not KIND_SPECS[kind].has_static_graph:
            raise StudyError(
                f"{location}: the protocol's `{name}: {value}` is for series, not {kind}. "
                "Give this data set its own `protocol`, such as standard."
            )
    check_link_settings(location, KIND_SPECS[kind], protocol)
    return protocol
