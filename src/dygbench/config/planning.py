"""Builds the plan of a study: validates its names and fills in its defaults."""

import itertools
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from dygbench.config.datasets import resolve_dataset
from dygbench.config.declaration import NEEDS_GRAPH, ModelSpec, list_built_in_models
from dygbench.config.experiments import ResolvedExperiment, resolve_experiment
from dygbench.config.folds import expand_folds
from dygbench.config.limits import check_document_size
from dygbench.config.models import resolve_model
from dygbench.config.plan import DatasetConfig, StudyPlan
from dygbench.config.plan_size import PlanSize, check_study_counts
from dygbench.config.protocol import list_protocol_settings
from dygbench.config.schema import (
    DatasetEntry,
    GridOverrides,
    ModelEntries,
    StudyFile,
    get_explicit_fields,
)
from dygbench.config.validation import make_unknown_name_error, validate_settings
from dygbench.config.yaml_loader import read_yaml_document
from dygbench.errors import StudyError
from dygbench.types import Grid


def load_plan(path: Path | str, overrides: Mapping[str, Any] | None = None) -> StudyPlan:
    """The plan of a study file. `overrides` is merged into it, like Snakemake's `--config`."""
    absolute_path = Path(path).absolute()
    content = _merge_mappings(read_yaml_document(Path(path)), overrides or {})
    try:
        plan = build_plan({"name": absolute_path.stem, **content}, absolute_path.parent)
    except StudyError as error:
        raise StudyError(f"{path}: {error}") from None
    return plan.model_copy(update={"study_file": absolute_path.resolve()})


def read_study_name(path: Path, overrides: Mapping[str, Any] | None = None) -> str:
    """The study's name, whether or not the rest of its settings are valid."""
    return str({"name": path.stem, **read_yaml_document(path), **(overrides or {})}["name"])


def build_plan(content: Mapping[str, Any], base_directory: Path) -> StudyPlan:
    """The plan of a study whose relative paths start at `base_directory`."""
    check_document_size("the study", content)
    study = validate_settings(StudyFile, content)
    check_study_counts(study)
    _reject_duplicate_names("datasets", (entry.name for entry in study.datasets))
    _reject_duplicate_names("report.tables", (table.name for table in study.report.tables))
    study_models = _resolve_model_list("models", study.models or [], {}, base_directory)
    datasets, experiments, notes = [], [], []
    conflicts: dict[str, list[str | None]] = defaultdict(list)
    available_models = {**list_built_in_models(), **study_models}
    size = PlanSize()
    for index, entry in enumerate(study.datasets):
        location = f"datasets[{index}]"
        dataset = resolve_dataset(location, entry, study, base_directory)
        models = _list_dataset_models(location, dataset, entry, study, study_models, base_directory)
        notes += [
            f"{location}: {name} is not run. It {NEEDS_GRAPH}."
            for name, model in study_models.items()
            if entry.models is None and describe_mismatch(model, dataset) == NEEDS_GRAPH
        ]
        available_models |= {model.name: model for model in models}
        folds = expand_folds(location, dataset, entry.folds)
        datasets += folds
        size.add_experiments(location, len(folds) * len(models))
        for fold, model in itertools.product(folds, models):
            resolved = _resolve_overrides(location, model, fold, entry, study)
            search_settings = {"seeds": study.seeds, "search": study.search}
            experiments.append(resolved.experiment.model_copy(update=search_settings))
            size.add_grid(location, experiments[-1])
            for key_path, conflict in resolved.conflicts.items():
                conflicts[key_path].append(conflict)
        notes += _describe_unused_grids(f"{location}.grids", entry.grids, models, available_models)
    _reject_duplicate_names("datasets, with their folds", (dataset.name for dataset in datasets))
    planned_models = [experiment.model for experiment in experiments]
    notes += _describe_unused_grids("grids", study.grids, planned_models, available_models)
    if unused_names := [
        name for name in study_models if name not in {model.name for model in planned_models}
    ]:
        notes.append(f"models: no listed data set is for {', '.join(unused_names)}.")
    used = {name for each in datasets for name in list_protocol_settings(each.kind, each.task)}
    notes += [
        f"protocol.{name}: no listed data set is of a kind that it applies to."
        for name in get_explicit_fields(study.protocol)
        if name not in used
    ]
    notes += _describe_unused_options(conflicts)
    return StudyPlan(
        name=study.name,
        datasets=datasets,
        cells=experiments,
        device=study.device,
        report=study.report,
        tensorboard=study.tensorboard,
        notes=notes,
    )


def _resolve_overrides(
    location: str, model: ModelSpec, dataset: DatasetConfig, entry: DatasetEntry, study: StudyFile
) -> ResolvedExperiment:
    """Apply the study's and the data set's overrides. The more specific one takes priority."""
    grids: dict[str, Grid] = {}
    trainings = {"training": study.training, f"{location}.training": entry.training}
    for prefix, scope in (("", study), (f"{location}.", entry)):
        for index, model_entry in enumerate(scope.models or []):
            if model_entry.name != model.name:
                continue
            if prefix and model_entry.implementation:  # it only shares a name with the study's
                grids.pop(_find_key(grids, "models["), None)
                trainings.pop(_find_key(trainings, "models["), None)
            grids[f"{prefix}models[{index}].grid"] = model_entry.grid
            trainings[f"{prefix}models[{index}].training"] = model_entry.training
        grids[f"{prefix}grids.{model.name}"] = scope.grids.get(model.name, {})
    return resolve_experiment(model, dataset, grids, trainings)


def _find_key(mapping: Mapping[str, Any], prefix: str) -> str:
    return next((key for key in mapping if key.startswith(prefix)), "")


def _describe_unused_options(conflicts: Mapping[str, list[str | None]]) -> list[str]:
    """Notes on the options that reach no experiment. One that is set for a model is an error."""
    notes = []
    for key_path, reasons in conflicts.items():
        if not all(reasons):
            continue
        scope = re.sub(r"^datasets\[\d+]\.", "", key_path)
        if scope.startswith(("models[", "grids.")):
            raise StudyError(f"{key_path}: {reasons[0]}.")
        if scope.startswith("training."):
            notes.append(f"{key_path}: no effect on any listed model; {reasons[0]}.")
    return notes


def _list_dataset_models(
    location: str,
    dataset: DatasetConfig,
    entry: DatasetEntry,
    study: StudyFile,
    study_models: dict[str, ModelSpec],
    base_directory: Path,
) -> list[ModelSpec]:
    """The listed models that support a data set, then the baselines of its task."""
    if entry.models is None and study.models is None:
        raise StudyError("models: this is required; `models: []` runs the baselines alone.")
    listed_models = study_models
    if entry.models is not None:
        listed_models = _resolve_model_list(
            f"{location}.models", entry.models, study_models, base_directory
        )
        for model in listed_models.values():
            if mismatch := describe_mismatch(model, dataset):
                raise StudyError(f"{location}.models: {model.name} {mismatch}.")
    # A user's model replaces the baseline of its name, so a new baseline invalidates no study.
    models = [model for model in listed_models.values() if not describe_mismatch(model, dataset)]
    listed_names = {model.name.casefold() for model in models}
    return models + [
        model
        for name, model in list_built_in_models().items()
        if model.baseline and name not in listed_names and not describe_mismatch(model, dataset)
    ]


def describe_mismatch(model: ModelSpec, dataset: DatasetConfig) -> str | None:
    """Why `model` cannot run on `dataset`, as a predicate for its name; None if it can."""
    if dataset.kind not in model.kinds:
        return f"is for {' and '.join(model.kinds)}, not {dataset.kind}; `kinds` can add it"
    if model.lacks_node_embeddings(dataset.task):
        return f"defines no `embed_nodes`, which {dataset.task} needs"
    if dataset.task not in model.tasks:
        return f"is for {' and '.join(model.tasks)}, not {dataset.task}"
    if "clock" in model.uses and dataset.period is None:
        return "needs the data set's `period`"
    is_own_series = dataset.kind_spec.has_static_graph and dataset.catalogue is None
    if is_own_series and dataset.source.lacks_graph and model.requires_graph:
        return NEEDS_GRAPH
    return None


def _resolve_model_list(
    location: str, entries: ModelEntries, study_models: dict[str, ModelSpec], base_directory: Path
) -> dict[str, ModelSpec]:
    _reject_duplicate_names(location, (entry.name for entry in entries))
    return {
        entry.name: resolve_model(f"{location}[{index}]", entry, study_models, base_directory)
        for index, entry in enumerate(entries)
    }


def _describe_unused_grids(
    location: str,
    grids: GridOverrides,
    planned_models: list[ModelSpec],
    available_models: dict[str, ModelSpec],
) -> list[str]:
    """Notes on the grids of models that are not run. An unknown model is an error."""
    for name in grids:
        if name not in available_models:
            raise make_unknown_name_error(location, "model", name, sorted(available_models))
    unused_names = [name for name in grids if name not in {model.name for model in planned_models}]
    return (
        [f"{location}: no effect for {', '.join(unused_names)} (not run)."] if unused_names else []
    )


def _reject_duplicate_names(location: str, names: Iterable[str]) -> None:
    seen_names = set()
    for name in names:
        # Names become directories, and some file systems ignore case.
        if name.casefold() in seen_names:
            raise StudyError(f"{location}: `{name}` is listed twice; give each its own name.")
        seen_names.add(name.casefold())


def _merge_mappings(base: Any, override: Any) -> Any:
    if not (isinstance(base, Mapping) and isinstance(override, Mapping)):
        return override
    return {
        **base,
        **{key: _merge_mappings(base.get(key), value) for key, value in override.items()},
    }
