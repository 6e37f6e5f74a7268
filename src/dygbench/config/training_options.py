"""The options that change how a trial trains. Unlike its limits, they are part of its key."""

import ast
from contextlib import suppress
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, model_validator

from dygbench.config.validation import validate_settings
from dygbench.types import FrozenModel, HyperparameterValue

MAX_NEGATIVES = 1000
# The first of each is the task's default.
REGRESSION_LOSSES = ("mae", "mse", "huber")
LINK_LOSSES = ("bce", "softmax", "sigmoid_softmax")
TEMPERATURE_LOSSES = ("softmax", "sigmoid_softmax")

LossName = Literal["mae", "mse", "huber", "bce", "softmax", "sigmoid_softmax"]
_Count = Annotated[int, Field(strict=True, ge=1)]
_Epochs = Annotated[int, Field(strict=True, ge=0)]
_Positive = Annotated[float, Field(strict=True, allow_inf_nan=False, gt=0)]
_Fraction = Annotated[float, Field(strict=True, ge=0, lt=1)]
_Factor = Annotated[float, Field(strict=True, gt=0, lt=1)]
_SCHEDULER_PARAMETERS = {
    "cosine": ("epochs", "warmup_epochs", "min_lr"),
    "multi_step": ("milestones", "gamma"),
    "plateau": ("factor", "patience", "threshold", "min_lr"),
}


class SchedulerConfig(FrozenModel):
    """A learning-rate schedule. The parameters have the meaning and defaults of torch's.

    Attributes:
        epochs: The length of a cosine schedule, with its warm-up. Planning defaults it to
            `max_epochs`, so that a trial is never reused under another schedule.
    """

    name: Literal["cosine", "multi_step", "plateau"]
    epochs: _Epochs | None = None
    warmup_epochs: _Epochs = 0
    milestones: tuple[_Count, ...] = ()
    gamma: _Factor = 0.1
    factor: _Factor = 0.1
    patience: _Epochs = 10
    threshold: _Fraction = 1e-4
    min_lr: _Fraction = 0.0

    @model_validator(mode="after")
    def _check_parameters(self) -> SchedulerConfig:
        valid_names = _SCHEDULER_PARAMETERS[self.name]
        for name in self.model_dump(exclude_defaults=True).keys() - {"name", *valid_names}:
            raise ValueError(f"{self.name} takes {', '.join(valid_names)}, but not `{name}`")
        if "milestones" in valid_names and not self.milestones:
            raise ValueError("multi_step needs `milestones`, a list of epochs")
        return self

    def __str__(self) -> str:
        """Such as `cosine(epochs=100)`: its form in grids and captions, which also parses."""
        parameters = self.model_dump(mode="json", exclude={"name"}, exclude_defaults=True)
        arguments = ", ".join(f"{name}={value}" for name, value in parameters.items())
        return f"{self.name}({arguments})" if arguments else self.name


def _parse_none(value: Any) -> Any:
    """YAML reads `none` as a string."""
    return None if isinstance(value, str) and value.lower() in ("none", "null") else value


def _parse_scheduler(value: Any) -> Any:
    """Expand a name, or the result of `str(SchedulerConfig)`, to a mapping."""
    if not isinstance(value := _parse_none(value), str):
        return value
    with suppress(SyntaxError, ValueError, RecursionError, MemoryError):
        match ast.parse(value, mode="eval").body:
            case ast.Call(func=ast.Name(id=name), args=[], keywords=keywords):
                return {"name": name} | {str(k.arg): ast.literal_eval(k.value) for k in keywords}
    return {"name": value}


class TrainingOptions(FrozenModel):
    """Each field is also a valid axis of a grid.

    Attributes:
        grad_clip: The maximum L2 norm of a trial's gradient of the mean loss.
        shuffle: Whether a window model's training samples are permuted in each epoch.
        batch_size: A window model's samples per optimizer step; None for the protocol's `window`.
        num_negatives: The training negatives per link.
        loss: None for the task's default.
        temperature: Divides the inputs of the softmax in `TEMPERATURE_LOSSES`.
    """

    grad_clip: Annotated[_Positive | None, BeforeValidator(_parse_none)] = None
    scheduler: Annotated[SchedulerConfig | None, BeforeValidator(_parse_scheduler)] = None
    shuffle: bool = False
    batch_size: Annotated[_Count | None, BeforeValidator(_parse_none)] = None
    num_negatives: Annotated[_Count, Field(le=MAX_NEGATIVES)] = 1
    loss: LossName | None = None
    temperature: _Positive = 1.0

    def get_overrides(self) -> dict[str, Any]:
        """The options that differ from their defaults; captions list them."""
        return {name: value for name, value in self if not is_default_option(name, value)}


OPTION_NAMES = tuple(TrainingOptions.model_fields)


def is_default_option(name: str, value: Any) -> bool:
    return bool(value == TrainingOptions.model_fields[name].default)


def parse_option(location: str, name: str, value: Any) -> Any:
    """The validated `value` of the option `name`, which is a key under `location`."""
    return getattr(validate_settings(TrainingOptions, {name: value}, location), name)


def to_axis_value(value: Any) -> HyperparameterValue:
    """An option's value as a scalar, which a grid can hold."""
    return str(value) if isinstance(value, SchedulerConfig) else value
