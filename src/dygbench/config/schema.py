"""The schema of a study file. `planning` turns a validated file into a plan."""

from contextlib import suppress
from datetime import date, datetime
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, PositiveInt, StringConstraints, field_validator

from dygbench.config.limits import MAX_LAGS, MAX_PERIOD
from dygbench.config.plan import MAX_FOLDS, Search, SeedConfig, TrainingConfig
from dygbench.config.protocol import ProtocolConfig
from dygbench.config.reader_options import ReaderOptions
from dygbench.config.report import ReportConfig
from dygbench.config.specs import RegisteredTaskName
from dygbench.config.training_options import TrainingOptions
from dygbench.types import Clock, Device, FrozenModel, Kind


def _make_shorthand_validator(key: str) -> BeforeValidator:
    """A validator that expands a string `value` to `{key: value}`."""
    return BeforeValidator(lambda value: {key: value} if isinstance(value, str) else value)


def _wrap_in_list(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


OneOrMore = BeforeValidator(_wrap_in_list)
Name = Annotated[
    str, StringConstraints(pattern=r"^[^\x00-\x1f]+$"), Field(coerce_numbers_to_str=True)
]
ProtocolEntry = Annotated[ProtocolConfig, _make_shorthand_validator("base")]
PartialGrid = dict[str, Annotated[list[Any], OneOrMore, Field(min_length=1)]]
GridOverrides = dict[str, PartialGrid]


class TrainingEntry(TrainingOptions, TrainingConfig):
    """The key `training`: limits and options. Only its explicit fields override anything."""


class ModelEntry(FrozenModel):
    name: Name
    implementation: str | None = Field(None, alias="class")
    kinds: Annotated[tuple[Kind, ...], OneOrMore] = ()
    check_leaks: bool = True
    label: Name | None = None
    grid: PartialGrid = {}
    training: TrainingEntry = TrainingEntry()


ModelEntries = Annotated[list[Annotated[ModelEntry, _make_shorthand_validator("name")]], OneOrMore]


class DatasetEntry(ReaderOptions):
    name: Name
    origin: str | None = Field(None, alias="from")
    kind: Kind | None = None
    task: RegisteredTaskName | None = None
    select_by: str | None = None
    split: tuple[float, float] | tuple[str, str] | None = None
    folds: int = 1
    period: PositiveInt | None = Field(default=None, le=MAX_PERIOD)
    lags: PositiveInt | None = Field(default=None, le=MAX_LAGS)
    horizon: PositiveInt = 1
    clock: Annotated[tuple[Clock, ...], OneOrMore] = ()
    models: ModelEntries | None = None
    grids: GridOverrides = {}
    training: TrainingEntry = TrainingEntry()
    protocol: ProtocolEntry = ProtocolConfig()

    @field_validator("folds", mode="before")
    @classmethod
    def _validate_folds(cls, folds: Any) -> Any:
        if str(folds) not in map(str, range(1, MAX_FOLDS + 1)):
            raise ValueError(f"give a whole number from 1 to {MAX_FOLDS}")
        return folds

    @field_validator("split", mode="before")
    @classmethod
    def _parse_split(cls, split: Any) -> Any:
        """Normalize `split` to the fractions or dates at which validation and test begin."""
        match split:
            case [float(train), float(validation), float(test)]:
                if min(split) > 0 and abs(train + validation + test - 1) < 1e-9:
                    return train, round(train + validation, 12)
            case [float(validation), float(test)]:
                if 0 < validation < test < 1:
                    return split
            case [str() | date(), str() | date()]:
                with suppress(ValueError):  # 03/04/2020 is ambiguous
                    for boundary in split:
                        datetime.fromisoformat(str(boundary))
                    return tuple(map(str, split))
        raise ValueError(
            "give three fractions that add up to 1, as in [0.7, 0.15, 0.15], or where validation "
            "and test begin, as in [0.7, 0.85] or [2020-09-01, 2020-11-01]"
        )


class StudyFile(FrozenModel):
    name: Name = "study"
    protocol: ProtocolEntry = ProtocolConfig()
    data_dir: str = "data"
    datasets: Annotated[
        list[Annotated[DatasetEntry, _make_shorthand_validator("name")]],
        OneOrMore,
        Field(min_length=1),
    ]
    models: ModelEntries | None = None
    grids: GridOverrides = {}
    seeds: SeedConfig = SeedConfig()
    training: TrainingEntry = TrainingEntry()
    search: Search = "grid"
    device: Device = "cpu"
    report: ReportConfig = ReportConfig()
    tensorboard: bool = False


def get_explicit_fields(settings: FrozenModel) -> dict[str, Any]:
    """The fields that were set explicitly, without those that have their default."""
    return {name: value for name, value in settings if name in settings.model_fields_set}
