"""The jobs of a plan and the order between them."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import ClassVar

from dygbench import __version__
from dygbench.config.catalog import list_raw_files, load_catalog
from dygbench.config.numerics import get_versions, list_data_components
from dygbench.config.plan import DatasetConfig, Experiment, StudyPlan
from dygbench.store.cache_keys import compute_digest, compute_experiment_key
from dygbench.store.paths import StudyPaths, relativize_path
from dygbench.types import ModelConfig
from dygbench.utils.files import PACKAGE_DIRECTORY, compute_file_checksum


@dataclass(eq=False)
class Job:
    step: ClassVar[str]  # its rule and its subcommand
    plan: StudyPlan
    paths: StudyPaths
    output: Path
    dependencies: list[Job]

    @cached_property
    def name(self) -> str:
        """Such as `montevideo/dcrnn`: unique within its step, and safe as a path."""
        return self.output.relative_to(self.paths.folder / self.step).with_suffix("").as_posix()

    @cached_property
    def key(self) -> str:
        """Covers its settings and its code. Data reaches it through its inputs.

        A new release runs each job again, but a job reuses the trials that it finds in the store.
        """
        return compute_digest(__version__, *self.get_key_values())

    @property
    def label(self) -> str:
        return f"{self.step} {self.name}"

    def get_key_values(self) -> tuple[object, ...]:
        raise NotImplementedError

    def list_inputs(self) -> list[Path]:
        return [job.output for job in self.dependencies]

    def get_companion_path(self, subdirectory: str, suffix: str) -> Path:
        return self.paths.folder / subdirectory / self.step / f"{self.name}{suffix}"

    @property
    def log(self) -> Path:
        return self.get_companion_path("logs", ".log")

    def collect_upstream(self) -> set[Job]:
        return {self}.union(*(job.collect_upstream() for job in self.dependencies))


@dataclass(eq=False)
class DatasetJob(Job):
    dataset: DatasetConfig


@dataclass(eq=False)
class ExperimentJob(DatasetJob):
    experiment: Experiment

    def get_training_key_values(self) -> tuple[object, ...]:
        limits = (
            () if self.experiment.model.rule else (dict(self.dataset.training), self.plan.device)
        )
        return compute_experiment_key(self.experiment), self.experiment.model.check_leaks, *limits

    @property
    def forced_by(self) -> str | None:
        """The id of the run, if that run was told to retrain this job's trials."""
        run = self.plan.run
        return run.id if run and self.label in run.forced_jobs else None


class DownloadJob(DatasetJob):
    """Its output is only a marker: Snakemake deletes outputs, and must never delete raw data."""

    step = "download"

    def get_key_values(self) -> tuple[object, ...]:
        return (list_raw_files(self.dataset),)


class PrepareJob(DatasetJob):
    step = "prepare"

    @cached_property
    def name(self) -> str:
        return self.output.parent.name

    def get_key_values(self) -> tuple[object, ...]:
        dataset = self.dataset
        entry = load_catalog()[dataset.catalogue] if dataset.catalogue else None
        settings = dataset.model_dump(exclude={"training"})
        return settings, entry, get_versions(list_data_components(dataset))

    def list_inputs(self) -> list[Path]:
        return super().list_inputs() + self.list_user_files()

    def list_user_files(self) -> list[Path]:
        """The raw files that nothing downloads."""
        files = list_raw_files(self.dataset)
        return [relativize_path(file.path) for file in files if not (file.urls or file.published)]


@dataclass(eq=False)
class TrainJob(ExperimentJob):
    step = "train"
    model_configs: list[ModelConfig]  # all under halving and on a GPU, else one

    def get_key_values(self) -> tuple[object, ...]:
        trials = [self.experiment.list_optimizer_configs(), self.experiment.seeds.selection]
        return (
            *self.get_training_key_values(),
            self.model_configs,
            trials,
            self.experiment.uses_halving(),
        )


class SelectJob(ExperimentJob):
    step = "select"

    def get_key_values(self) -> tuple[object, ...]:
        candidates = self.experiment.list_model_configs()
        return self.dataset.select_by, candidates


class AssessJob(ExperimentJob):
    step = "assess"

    def get_key_values(self) -> tuple[object, ...]:
        experiment = self.experiment
        single_config = (
            None
            if experiment.needs_selection()
            else (experiment.list_model_configs(), experiment.list_optimizer_configs())
        )
        return *self.get_training_key_values(), single_config, experiment.seeds.assessment


class StatisticsJob(DatasetJob):
    step = "statistics"

    def get_key_values(self) -> tuple[object, ...]:
        folds = self.plan.list_folds(self.dataset)
        return self.dataset, [each for fold in folds for each in self.plan.list_experiments(fold)]


class TablesJob(Job):
    step = "tables"
    name = "all"

    def get_key_values(self) -> tuple[object, ...]:
        files = sorted(filter(Path.is_file, (PACKAGE_DIRECTORY / "report").iterdir()))
        plan = self.plan.model_dump(include={"name", "datasets", "cells", "device", "report"})
        return plan, list(map(compute_file_checksum, files))


@dataclass
class JobGraph:
    """The jobs of `plan`. With `is_stored`, those of the earlier run that stored it."""

    plan: StudyPlan
    root: Path = Path()
    is_stored: bool = False
    jobs: dict[tuple[str, str], Job] = field(init=False)  # by step and name, inputs first

    def __post_init__(self) -> None:
        is_format1 = self.is_stored and self.plan.run is None  # a job per architecture on a GPU too
        has_grid_jobs = self.plan.device == "cuda" and not is_format1
        self.paths = StudyPaths(self.plan.name, self.root, has_grid_jobs)
        entries = [dataset for dataset in self.plan.datasets if dataset.is_last_fold]
        jobs = [job for dataset in entries for job in self._build_dataset_jobs(dataset)]
        dependencies = [job for job in jobs if not isinstance(job, DownloadJob | SelectJob)]
        self.tables_job = TablesJob(
            self.plan, self.paths, self.paths.report / "results.csv", dependencies
        )
        self.jobs = {(job.step, job.name): job for job in [*jobs, self.tables_job]}

    def __iter__(self) -> Iterator[Job]:
        return iter(self.jobs.values())

    def find_job(self, rule: str, wildcards: Iterable[str]) -> Job | None:
        return self.jobs.get((rule, "/".join(wildcards) or TablesJob.name))

    def _build_dataset_jobs(self, dataset: DatasetConfig) -> list[Job]:
        """The jobs of each fold, then one `statistics` job for all."""
        plan, paths = self.plan, self.paths
        jobs = [job for fold in plan.list_folds(dataset) for job in self._build_fold_jobs(fold)]
        dependencies: list[Job] = [job for job in jobs if isinstance(job, PrepareJob | AssessJob)]
        return [
            *jobs,
            StatisticsJob(plan, paths, paths.get_statistics_path(dataset), dependencies, dataset),
        ]

    def _build_fold_jobs(self, dataset: DatasetConfig) -> list[Job]:
        plan, paths = self.plan, self.paths
        shipped = dataset.catalogue is not None and load_catalog()[dataset.catalogue].shipped
        jobs: list[Job] = []
        if any(file.urls or (file.published and not shipped) for file in list_raw_files(dataset)):
            jobs.append(DownloadJob(plan, paths, paths.get_download_marker(dataset), [], dataset))
        prepare = PrepareJob(plan, paths, paths.get_metadata_path(dataset), jobs[:], dataset)
        jobs.append(prepare)
        for experiment in plan.list_experiments(dataset):
            jobs += self._build_experiment_jobs(experiment, prepare)
        return jobs

    def _build_experiment_jobs(self, experiment: Experiment, prepare: Job) -> list[Job]:
        plan, paths, dataset = self.plan, self.paths, experiment.dataset
        jobs: list[Job] = []
        if experiment.needs_selection():
            jobs += [
                TrainJob(plan, paths, output, [prepare], dataset, experiment, model_configs)
                for output, model_configs in paths.map_train_outputs(experiment).items()
            ]
            jobs.append(
                SelectJob(
                    plan, paths, paths.get_selection_path(experiment), jobs[:], dataset, experiment
                )
            )
        dependencies = [prepare, *jobs[-1:]]
        return [
            *jobs,
            AssessJob(
                plan,
                paths,
                paths.get_assessment_path(experiment),
                dependencies,
                dataset,
                experiment,
            ),
        ]
