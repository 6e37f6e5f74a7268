"""`dygbench.fit`: one trial, in memory and in the caller's process."""

from copy import deepcopy
from pathlib import Path
from typing import Any

from dygbench.api.inference import split_inputs
from dygbench.api.predictor import TrainedRun
from dygbench.api.study_writer import to_plain_value
from dygbench.api.trained import TrainedModel
from dygbench.config.catalog import load_catalog
from dygbench.config.datasets import resolve_dataset
from dygbench.config.declaration import ModelSpec, list_built_in_models
from dygbench.config.experiments import resolve_experiment
from dygbench.config.grids import get_default_grid, list_valid_axes
from dygbench.config.models import add_kinds, resolve_model_class
from dygbench.config.plan import (
    FIRST_ASSESSMENT_SEED,
    DatasetConfig,
    Experiment,
    Trial,
)
from dygbench.config.planning import describe_mismatch
from dygbench.config.schema import DatasetEntry, StudyFile, TrainingEntry
from dygbench.config.specs import KIND_SPECS
from dygbench.config.validation import make_unknown_name_error, validate_settings
from dygbench.data.input_sizes import get_input_sizes
from dygbench.data.prepare import prepare_graph
from dygbench.data.prepared import PreparedData
from dygbench.datasets.loading import load_dataset
from dygbench.errors import LeakError, ModelError, StudyError
from dygbench.io.objects import format_object_label
from dygbench.training.fitting import fit_trials
from dygbench.types import Device, Kind, ModelConfig

_LOCATION = "fit"  # the start of a key path in error messages
_DATASET_NAME = "data"
# The keys of a data set's entry that `fit` fills in, or that concern several runs or downloads.
_RESERVED_KEYS = {"name", "origin", "path", "url", "sha256", "models", "grids", "training", "folds"}
_DATASET_OPTIONS = DatasetEntry.model_fields.keys() - _RESERVED_KEYS


def fit(
    model: type | str,
    data: object,
    kind: Kind | None = None,
    *,
    seed: int = FIRST_ASSESSMENT_SEED,
    check_leaks: bool = True,
    device: Device = "cpu",
    data_dir: Path | str = "data",
    **options: Any,
) -> TrainedModel:
    """Train one model with one seed, and score it on the test split. No result is stored.

    Args:
        model: A model class, or the name of a built-in model.
        data: A data frame, a PyG `TemporalData` or list of `Data`, a path, or the name of a
            catalog data set whose files are shipped or in `data_dir`.
        kind: "series", "snapshots" or "events". Optional for a catalog data set.
        seed: The default is that of a study's first assessed run.
        check_leaks: Whether a user's model must pass the leak check before it trains.
        **options: Hyperparameters, the keys of a study's `training`, and the keys of a data set's
            entry, such as `task`, `protocol`, `edges` and `columns`. A hyperparameter that is not
            given takes the first value of its grid.

    Raises:
        UserError: An argument or the data is not valid, the model leaks, or training diverged.
    """
    if kind not in (None, *KIND_SPECS):
        raise make_unknown_name_error(_LOCATION, "kind", kind, KIND_SPECS)
    spec = _resolve_model(model, kind)
    declared_names = {
        name
        for name in list_valid_axes(spec)
        if name in spec.grid or not (name in _DATASET_OPTIONS or spec.is_training_option(name))
    }
    hyperparameters = {name: options.pop(name) for name in declared_names & options.keys()}
    training = {name: options.pop(name) for name in TrainingEntry.model_fields if name in options}
    if unknown_names := options.keys() - _DATASET_OPTIONS:
        valid_names = [*declared_names, *TrainingEntry.model_fields, *_DATASET_OPTIONS]
        valid_names += fit.__kwdefaults__ or ()
        raise make_unknown_name_error(_LOCATION, "keyword", min(unknown_names), sorted(valid_names))

    is_catalog_name = isinstance(data, str) and data in load_catalog()
    files, objects = split_inputs(
        **({} if is_catalog_name else {"path": data}),
        edges=options.pop("edges", None),
        nodes=options.pop("nodes", None),
        covariates=options.pop("covariates", None),
    )
    labels = {role: format_object_label(role) for role in objects}
    entry = {"name": data if is_catalog_name else _DATASET_NAME, "kind": kind, "training": training}
    dataset = _resolve_dataset(entry | options | files | labels, data_dir, device)
    source = dataset.source.model_copy(update={role: Path(labels[role]) for role in labels})
    experiment = _build_experiment(
        spec, dataset.model_copy(update={"source": source}), hyperparameters, training
    )
    [model_config] = experiment.list_model_configs()
    [optimizer_config] = experiment.list_optimizer_configs()
    trial = validate_settings(Trial, {"seed": seed, **optimizer_config}, _LOCATION)

    prepared = prepare_graph(load_dataset(experiment.dataset, objects).graph, experiment.dataset)
    if check_leaks and not spec.is_built_in:
        _require_no_leak(experiment, model_config, prepared)
    [result] = fit_trials(experiment, model_config, [trial], prepared, device)
    if result.record.status == "diverged":
        raise ModelError(
            f"{spec.name} diverged with {model_config | optimizer_config}: its loss or its "
            "predictions are not finite."
        )
    artifacts = {
        "weights": result.weights,
        "predictions": result.predictions,
        "validation": result.validation,
    }
    run = TrainedRun(
        experiment,
        result.record,
        prepared,
        load_artifact=lambda name: deepcopy(artifacts[name]),
        objects=deepcopy(objects),
    )
    return TrainedModel(run)


def _resolve_model(model: type | str, kind: Kind | None) -> ModelSpec:
    if not isinstance(model, str):
        has_kinds = bool(getattr(model, "kinds", ()))
        return resolve_model_class(model, () if has_kinds or kind is None else (kind,))
    if model not in list_built_in_models():
        raise make_unknown_name_error(_LOCATION, "model", model, sorted(list_built_in_models()))
    return list_built_in_models()[model]


def _resolve_dataset(entry: dict[str, Any], data_dir: Path | str, device: Device) -> DatasetConfig:
    dataset_entry = validate_settings(DatasetEntry, to_plain_value(entry, _LOCATION), _LOCATION)
    content = {"datasets": [dataset_entry], "data_dir": str(data_dir), "device": device}
    study = validate_settings(StudyFile, content, _LOCATION)
    return resolve_dataset(_LOCATION, dataset_entry, study, Path.cwd())


def _build_experiment(
    spec: ModelSpec,
    dataset: DatasetConfig,
    hyperparameters: dict[str, Any],
    training: dict[str, Any],
) -> Experiment:
    """Return the experiment whose grid has exactly one point."""
    spec = add_kinds(_LOCATION, spec, (dataset.kind,))
    if mismatch := describe_mismatch(spec, dataset):
        raise StudyError(f"{_LOCATION}: {spec.name} {mismatch}.")
    point = {name: values[:1] for name, values in get_default_grid(spec, dataset).items()}
    point |= {name: [value] for name, value in to_plain_value(hyperparameters, _LOCATION).items()}
    entry = validate_settings(TrainingEntry, to_plain_value(training, _LOCATION), _LOCATION)
    experiment, conflicts = resolve_experiment(
        spec, dataset, {_LOCATION: point}, {_LOCATION: entry}
    )
    for key_path, conflict in conflicts.items():
        if conflict and key_path.startswith(f"{_LOCATION}."):
            raise StudyError(f"{key_path}: {conflict}.")
    return experiment


def _require_no_leak(experiment: Experiment, model_config: ModelConfig, data: PreparedData) -> None:
    from dygbench.checks.leaks import find_leak
    from dygbench.training.runtime import configure_runtime

    with configure_runtime():
        cause, _ = find_leak(experiment, model_config, get_input_sizes(data))
    if cause is not None:
        raise LeakError(f"{experiment.model.name} fails the leak check. {cause}")
