"""A study with every default filled in: data sets, experiments and their trials."""

import itertools
import operator
from pathlib import Path
from typing import Literal

from pydantic import Field, NonNegativeInt, PositiveInt

from dygbench.config.declaration import ModelSpec
from dygbench.config.protocol import ProtocolConfig
from dygbench.config.reader_options import ReaderOptions
from dygbench.config.report import ReportConfig
from dygbench.config.specs import SpecAccessMixin
from dygbench.config.training_options import TEMPERATURE_LOSSES, TrainingOptions
from dygbench.types import (
    Clock,
    Device,
    FrozenModel,
    Grid,
    HyperparameterValue,
    Kind,
    ModelConfig,
    TaskName,
)

Search = Literal["grid", "halving"]
OPTIMIZER_HYPERPARAMETERS = ("lr", "weight_decay")
# Disjoint from the selection seeds, so that adding a selection seed changes no assessment trial.
FIRST_ASSESSMENT_SEED = 1000
MAX_FOLDS = 100
FOLD_SUFFIX = ".fold"  # with its number, in the name of each fold but the last


class TrainingConfig(FrozenModel):
    """The limits of a trial. They decide where it stops, and change nothing before that."""

    max_epochs: NonNegativeInt = 1000
    patience: PositiveInt = 50


class SeedConfig(FrozenModel):
    """The number of seeds per configuration in model selection, and for the selected one."""

    selection: PositiveInt = Field(default=5, le=FIRST_ASSESSMENT_SEED)
    assessment: PositiveInt = 5


class PublishedChoices(FrozenModel):
    """What the paper did for one data set; the `published` protocol's settings refer to it."""

    scaling: Literal["node", "channel", "none"] = "channel"
    targets: Literal["measured", "all_channels", "keep_last_step"] = "measured"


class DatasetConfig(FrozenModel, SpecAccessMixin):
    """The complete settings of a data set.

    An experiment's copy has that model's `training` and `training_options`.
    """

    name: str
    kind: Kind
    task: TaskName
    select_by: str
    catalogue: str | None = None  # the entry that describes its files, unless they are the user's
    data_dir: Path = Path("data")
    source: ReaderOptions = ReaderOptions()
    split: tuple[float, float] | tuple[str, str] = (0.70, 0.85)  # where validation and test begin
    period: PositiveInt | None = None
    lags: PositiveInt | None = None  # series: steps that a forecast sees; None carries a state
    horizon: PositiveInt = 1  # series: steps ahead that are predicted
    clock: tuple[Clock, ...] = ()  # series: inputs made from the time of each step
    protocol: ProtocolConfig = ProtocolConfig()
    published: PublishedChoices = PublishedChoices()
    training: TrainingConfig = TrainingConfig()
    training_options: TrainingOptions = TrainingOptions()
    # Rolling-origin evaluation. Without it these are not serialized, so no job's key has them.
    folds: PositiveInt | None = Field(default=None, exclude_if=operator.not_)
    fold: PositiveInt | None = Field(default=None, exclude_if=operator.not_)  # counted from 1
    # Set in preparation, for data that is cut at the fold's end: where validation and test begin.
    boundaries: tuple[int, int] | None = Field(default=None, exclude=True)

    @property
    def is_last_fold(self) -> bool:
        """Whether it has its entry's name and all its data, as any data set without folds does."""
        return self.fold == self.folds

    @property
    def entry_name(self) -> str:
        """The name in the study file."""
        return self.name if self.is_last_fold else self.name.rpartition(FOLD_SUFFIX)[0]

    def format_fold_label(self, label: str | None = None) -> str:
        """Such as "sales, fold 2". `label` defaults to `entry_name`."""
        return (label or self.entry_name) + (f", fold {self.fold}" if self.fold else "")


class Trial(FrozenModel):
    """One training run of a model configuration. Baselines have no optimizer."""

    seed: int
    lr: float | None = None
    weight_decay: float | None = None


class Experiment(FrozenModel):
    """One model on one data set, with its hyperparameter grid."""

    dataset: DatasetConfig
    model: ModelSpec
    grid: Grid
    seeds: SeedConfig = SeedConfig()
    search: Search = "grid"

    def list_model_configs(self) -> list[ModelConfig]:
        """The distinct models in the grid, in sorted order."""
        names = sorted(name for name in self.grid if name not in OPTIMIZER_HYPERPARAMETERS)
        points = itertools.product(*(self._list_values(name) for name in names))
        canonical = (
            self._canonicalize_point(dict(zip(names, point, strict=True))) for point in points
        )
        return list({tuple(point.items()): point for point in canonical}.values())

    def list_optimizer_configs(self) -> list[dict[str, HyperparameterValue]]:
        names = [name for name in OPTIMIZER_HYPERPARAMETERS if name in self.grid]
        points = itertools.product(*(self._list_values(name) for name in names))
        return [dict(zip(names, point, strict=True)) for point in points]

    def count_configs(self) -> int:
        return len(self.list_model_configs()) * len(self.list_optimizer_configs())

    def needs_selection(self) -> bool:
        return self.count_configs() > 1

    def uses_halving(self) -> bool:
        """Baselines have no epochs, so they are never halved."""
        return self.search == "halving" and self.needs_selection() and not self.model.rule

    def list_selection_trials(self) -> list[Trial]:
        """The trials of each model configuration."""
        return [
            Trial.model_validate({"seed": seed, **optimizer_config})
            for seed in range(self.count_runs(self.seeds.selection))
            for optimizer_config in self.list_optimizer_configs()
        ]

    def list_assessment_trials(self, lr: float | None, weight_decay: float | None) -> list[Trial]:
        return [
            Trial(seed=FIRST_ASSESSMENT_SEED + run, lr=lr, weight_decay=weight_decay)
            for run in range(self.count_runs(self.seeds.assessment))
        ]

    def _canonicalize_point(self, point: ModelConfig) -> ModelConfig:
        has_loss_axis = "loss" in point and self.model.is_training_option("loss")
        is_unused = has_loss_axis and point["loss"] not in TEMPERATURE_LOSSES
        if is_unused and self.model.is_training_option("temperature"):
            point.pop("temperature", None)
        return self.model.canonicalize_config(point)

    def _list_values(self, name: str) -> list[HyperparameterValue]:
        return sorted(set(self.grid[name]), key=make_value_sort_key)

    def count_runs(self, num_seeds: int) -> int:
        return 1 if self.model.is_deterministic else num_seeds


class CodeSignature(FrozenModel):
    """The code that an experiment was run with."""

    versions: dict[str, int] = {}  # the numerics versions above 1
    source_hash: str | None = None  # of a user's model


class RunInfo(FrozenModel):
    """The state that a run records at its start, besides the settings."""

    id: str
    job_keys: dict[str, str]  # by "<step> <name>"
    forced_jobs: list[str] = []  # these ignore stored trials
    is_narrowed: bool = False  # whether --config replaced its data sets or models
    signatures: dict[str, dict[str, CodeSignature]]  # by data set and model


class StudyPlan(FrozenModel):
    """A validated study. `cells` holds its experiments."""

    format: Literal[1, 2] = 2
    name: str
    datasets: list[DatasetConfig]
    cells: list[Experiment]
    device: Device = "cpu"
    report: ReportConfig = ReportConfig()
    tensorboard: bool = Field(default=False, exclude_if=operator.not_)  # write event files
    notes: list[str] = []  # on settings that apply to no data set
    study_file: Path | None = None
    run: RunInfo | None = None  # None before a run has started, and in format 1
    origin: str | None = None  # as stored: the run's directory, if some path leads out of it

    def get_signature(self, experiment: Experiment) -> CodeSignature:
        """The signature that the run recorded. Format 1 has version 1 of every component."""
        run = self.run
        return (
            run.signatures[experiment.dataset.name][experiment.model.name]
            if run
            else CodeSignature()
        )

    def list_folds(self, dataset: DatasetConfig) -> list[DatasetConfig]:
        """The folds of the entry that `dataset` belongs to; without folds, `dataset` alone."""
        return [each for each in self.datasets if each.entry_name == dataset.entry_name]

    def list_experiments(self, dataset: DatasetConfig) -> list[Experiment]:
        return [experiment for experiment in self.cells if experiment.dataset.name == dataset.name]


def make_value_sort_key(value: HyperparameterValue) -> tuple[int, HyperparameterValue]:
    """A sort key under which None, numbers and strings are comparable."""
    return (0, 0) if value is None else (2 if isinstance(value, str) else 1, value)
