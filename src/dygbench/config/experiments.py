"""Resolves a model's grid and training settings on a data set to an `Experiment`."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from dygbench.config.declaration import ModelSpec
from dygbench.config.grids import resolve_grid
from dygbench.config.plan import DatasetConfig, Experiment, TrainingConfig
from dygbench.config.schema import TrainingEntry, get_explicit_fields
from dygbench.config.training_options import (
    LINK_LOSSES,
    OPTION_NAMES,
    TEMPERATURE_LOSSES,
    SchedulerConfig,
    TrainingOptions,
    is_default_option,
    parse_option,
    to_axis_value,
)
from dygbench.config.validation import validate_settings
from dygbench.errors import StudyError
from dygbench.types import Grid, ModelConfig

_WINDOW_OPTIONS = ("shuffle", "batch_size")


class ResolvedExperiment(NamedTuple):
    """`conflicts` maps each given option's key path to why it has no effect, or to None."""

    experiment: Experiment
    conflicts: dict[str, str | None]


def resolve_experiment(
    model: ModelSpec,
    dataset: DatasetConfig,
    grids: Mapping[str, Grid],
    trainings: Mapping[str, TrainingEntry],
) -> ResolvedExperiment:
    """Merge the model's defaults with the overrides. Options that cannot apply are left out.

    Args:
        grids: Partial grids by key path; later ones take priority.
        trainings: `training` entries by key path; later ones take priority.
    """
    location = f"{model.path}: training_defaults"
    layers = {"protocol": TrainingEntry(shuffle=True)} if dataset.protocol.shuffle_windows else {}
    layers[location] = validate_settings(TrainingEntry, model.training_defaults, location)
    settings = [
        (f"{location}.{name}", name, value)
        for location, entry in {**layers, **trainings}.items()
        for name, value in get_explicit_fields(entry).items()
    ]
    limits = {name: value for _, name, value in settings if name not in OPTION_NAMES}
    training = dataset.training.model_copy(update=limits)
    options = [setting for setting in settings if setting[1] in OPTION_NAMES]
    grid = resolve_grid(model, dataset, grids)
    axes = [
        (
            f"{_find_axis_location(model, grids, name)} = {value}",
            name,
            parse_option("", name, value),
        )
        for name in filter(model.is_training_option, [*grid])
        for value in grid.pop(name)
    ]
    conflicts = {
        location: describe_conflict(name, value, model, dataset)
        for location, name, value in [*options, *axes]
    }
    losses = [each for location, name, each in axes if name == "loss" and not conflicts[location]]
    fixed_losses = [each for key, name, each in options if name == "loss" and not conflicts[key]]
    if not set(losses or fixed_losses[-1:]) & set(TEMPERATURE_LOSSES):
        reason = f"it needs one of the losses {', '.join(TEMPERATURE_LOSSES)}"
        conflicts |= {key: reason for key, name, _ in [*options, *axes] if name == "temperature"}

    values: dict[str, Any] = {}
    for location, name, value in options:
        if not conflicts[location]:
            is_redundant = value == _get_effective_defaults(dataset).get(name)
            values[name] = None if is_redundant else _complete_value(value, training)
    for location, name, value in axes:
        if not conflicts[location]:
            values.pop(name, None)
            grid.setdefault(name, []).append(to_axis_value(_complete_value(value, training)))
    update = {"training": training, "training_options": TrainingOptions(**values)}
    experiment = Experiment(dataset=dataset.model_copy(update=update), model=model, grid=grid)
    return ResolvedExperiment(experiment, conflicts)


def split_model_config(
    experiment: Experiment, model_config: ModelConfig
) -> tuple[ModelConfig, TrainingOptions]:
    """The constructor's hyperparameters and the training options at one point of the grid.

    Raises:
        StudyError: An option cannot apply to the experiment.
    """
    model, dataset = experiment.model, experiment.dataset
    axes = {name: value for name, value in model_config.items() if model.is_training_option(name)}
    options = validate_settings(TrainingOptions, dict(dataset.training_options) | axes)
    for name, value in options:
        if conflict := describe_conflict(name, value, model, dataset):
            raise StudyError(f"{name}: {conflict}.")
    scheduler = _complete_value(options.scheduler, dataset.training)
    hyperparameters = {name: value for name, value in model_config.items() if name not in axes}
    return hyperparameters, options.model_copy(update={"scheduler": scheduler})


def describe_conflict(
    name: str, value: Any, model: ModelSpec, dataset: DatasetConfig
) -> str | None:
    """Why the option `name` cannot take `value` for `model` on `dataset`; None if it can."""
    if is_default_option(name, value):
        return None
    if conflict := describe_data_conflict(name, value, dataset):
        return conflict
    if model.rule:
        return f"{model.name} is not trained with an optimizer"
    if name in _WINDOW_OPTIONS and not model.signature.is_windowed:
        return f"{model.name} is not a window model, so it needs its steps in time order"
    if name in ("loss", "temperature") and model.signature.replaces_loss:
        return f"the `compute_loss` of {model.name} replaces the task's loss"
    return None


def describe_data_conflict(name: str, value: Any, dataset: DatasetConfig) -> str | None:
    """Why the option `name` cannot take `value` for any model on `dataset`; None if it can."""
    if is_default_option(name, value):
        return None
    task, is_stream = dataset.task_spec, dataset.kind_spec.is_stream
    if name in _WINDOW_OPTIONS and is_stream:
        return "events are processed in time order, in batches of `protocol.batch_size`"
    if name in ("num_negatives", "temperature") and task.losses != LINK_LOSSES:
        return f"{task.label} has no negatives"
    if (
        name == "num_negatives"
        and dataset.protocol.snapshot_negatives == "uniform"
        and not is_stream
    ):
        return "`snapshot_negatives: uniform` fixes one negative per link"
    if name == "loss" and value not in task.losses:
        choices = f"the losses {', '.join(task.losses)}" if task.losses else "one fixed loss"
        return f"{task.label} has {choices}"
    return None


def _get_effective_defaults(dataset: DatasetConfig) -> dict[str, Any]:
    """The values that mean the same as None, and so must give the same key."""
    return {
        "loss": next(iter(dataset.task_spec.losses), None),
        "batch_size": dataset.protocol.window,
    }


def _complete_value(value: Any, training: TrainingConfig) -> Any:
    """`value`, or for a cosine schedule without `epochs` a copy that spans `max_epochs`."""
    if isinstance(value, SchedulerConfig) and value.name == "cosine" and value.epochs is None:
        return value.model_copy(update={"epochs": training.max_epochs})
    return value


def _find_axis_location(model: ModelSpec, grids: Mapping[str, Grid], name: str) -> str:
    locations = [f"{model.path}: grid", *(key for key, grid in grids.items() if name in grid)]
    return f"{locations[-1]}.{name}"
