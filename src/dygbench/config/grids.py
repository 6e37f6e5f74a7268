"""Resolves a model's grid on a data set from its defaults and the study's overrides."""

from collections.abc import Mapping
from functools import cache
from typing import Annotated, Any, Literal

from pydantic import Field, TypeAdapter, ValidationError

from dygbench.config.declaration import ModelSpec
from dygbench.config.plan import OPTIMIZER_HYPERPARAMETERS, DatasetConfig, make_value_sort_key
from dygbench.config.training_options import OPTION_NAMES, parse_option, to_axis_value
from dygbench.config.validation import explain_error, format_value, make_unknown_name_error
from dygbench.errors import StudyError
from dygbench.types import Grid, HyperparameterValue, Kind

# Tables I, III and V of the paper.
OPTIMIZER_GRIDS: dict[Kind, Grid] = {
    "series": {"lr": [1e-2, 1e-3, 1e-4], "weight_decay": [1e-3, 1e-4]},
    "snapshots": {"lr": [1e-2, 1e-3, 1e-4], "weight_decay": [1e-3, 1e-4]},
    "events": {"lr": [1e-3, 1e-4], "weight_decay": [1e-4, 1e-5]},
}
_Count = Annotated[int, Field(strict=True, ge=1)]
_Number = Annotated[float, Field(strict=True, allow_inf_nan=False)]
_OPTIMIZER_VALUE_TYPES: dict[str, Any] = {
    "lr": Annotated[_Number, Field(gt=0)],
    "weight_decay": Annotated[_Number, Field(ge=0)],
}
# A user's model may mean something else by these names.
_BUILT_IN_VALUE_TYPES: dict[str, Any] = {
    **dict.fromkeys(("dim", "periods", "layers", "neighbors"), _Count),
    **dict.fromkeys(("units", "hops", "walks"), _Count),
    "dropout": Annotated[_Number, Field(ge=0, lt=1)],
    "forgetting": Annotated[_Number, Field(ge=0)],
    "k": Annotated[_Count, Field(le=6)],
    "normalization": Literal["none", "sym", "rw"],
    "bases": _Count | None,
    "leakage": Annotated[_Number, Field(gt=0, le=1)],
    "sigma": Annotated[_Number, Field(gt=0)],
    "gnn_ratio": Literal[1, 0.5],
}


def get_default_grid(model: ModelSpec, dataset: DatasetConfig) -> Grid:
    """The grid without a study's overrides, with its values in the declared order."""
    defaults = {**({} if model.rule else OPTIMIZER_GRIDS[dataset.kind]), **model.grid}
    if dataset.protocol.default_grids == "published":
        defaults |= model.published_grid
    return defaults


def list_valid_axes(model: ModelSpec) -> list[str]:
    """The axes of the default grid, the constructor's other arguments, and the training options."""
    training_axes = () if model.rule else (*OPTIMIZER_HYPERPARAMETERS, *OPTION_NAMES)
    return sorted(
        {*model.grid, *model.published_grid, *model.signature.hyperparameters, *training_axes}
    )


def resolve_grid(model: ModelSpec, dataset: DatasetConfig, overrides: Mapping[str, Grid]) -> Grid:
    """The validated grid, sorted. `overrides` maps key paths to grids; later ones take priority."""
    defaults, valid_axes = get_default_grid(model, dataset), list_valid_axes(model)
    grid: Grid = {}
    for location, partial_grid in {f"{model.path}: grid": defaults, **overrides}.items():
        for hyperparameter, values in partial_grid.items():
            if hyperparameter not in valid_axes:
                raise make_unknown_name_error(
                    location, f"hyperparameter of {model.name}", hyperparameter, valid_axes
                )
            valid_values = {
                to_axis_value(parse_option(location, hyperparameter, value))
                if model.is_training_option(hyperparameter)
                else _validate_value(f"{location}.{hyperparameter}", model, hyperparameter, value)
                for value in values
            }
            if not valid_values:
                raise StudyError(f"{location}.{hyperparameter}: expected at least one value.")
            grid[hyperparameter] = sorted(valid_values, key=make_value_sort_key)
    return grid


def _validate_value(
    location: str, model: ModelSpec, hyperparameter: str, value: Any
) -> HyperparameterValue:
    declared = model.grid.get(hyperparameter, [])
    if None in declared and str(value).lower() in ("none", "null"):
        return None
    if not isinstance(value, HyperparameterValue):
        raise StudyError(
            f"{location}: expected numbers, strings or booleans, not {format_value(value)}."
        )
    if isinstance(value, bool) and declared and not _has_boolean_values(declared):
        raise StudyError(f"{location}: expected numbers or strings, not {value!r}.")
    is_built_in = model.is_built_in
    if is_built_in and declared and all(isinstance(choice, str) for choice in declared):
        if value not in declared:
            raise make_unknown_name_error(location, "value", value, declared)
        return value
    if hyperparameter in _OPTIMIZER_VALUE_TYPES or (
        is_built_in and hyperparameter in _BUILT_IN_VALUE_TYPES
    ):
        try:
            return _get_type_adapter(hyperparameter).validate_python(value)
        except ValidationError as error:
            raise StudyError(explain_error(location, error.errors()[0])) from None
    if declared and value not in declared and _is_number(value) != any(map(_is_number, declared)):
        raise StudyError(f"{location}: expected values like {declared}, not {value!r}.")
    return value


@cache
def _get_type_adapter(hyperparameter: str) -> TypeAdapter[HyperparameterValue]:
    return TypeAdapter((_OPTIMIZER_VALUE_TYPES | _BUILT_IN_VALUE_TYPES)[hyperparameter])


def _has_boolean_values(declared: list[HyperparameterValue]) -> bool:
    return any(isinstance(value, bool) for value in declared)


def _is_number(value: HyperparameterValue) -> bool:
    return isinstance(value, int | float)
