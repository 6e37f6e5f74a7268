"""The shared type aliases, and the base class of all settings."""

from typing import Literal

from pydantic import BaseModel, ConfigDict

Kind = Literal["series", "snapshots", "events"]
TaskName = str  # a key of `config.specs.TASK_SPECS`
Split = Literal["train", "validation", "test"]
Clock = Literal["time_of_day", "day_of_week"]
Device = Literal["cpu", "cuda"]
HyperparameterValue = bool | int | float | str | None
ModelConfig = dict[str, HyperparameterValue]
Grid = dict[str, list[HyperparameterValue]]


class FrozenModel(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)
