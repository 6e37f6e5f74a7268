"""Where everything lies under `results/` and `reports/`."""

import hashlib
import re
from dataclasses import dataclass
from pathlib import Path

from dygbench.config.plan import DatasetConfig, Experiment
from dygbench.types import ModelConfig

DEFAULT_STUDY = Path("config.yaml")
STORE = Path("results/store")
STUDIES = Path("results/studies")
INPUTS = Path("results/inputs")  # the studies that the API was given as mappings
# The files that the API writes under `INPUTS`, and their bytecode. Any other is a user's.
INPUT_PATTERNS = (
    "*/study.yaml",
    f"*/data/{'[0-9a-f]' * 16}.*",
    f"*/models/**/*_{'[0-9a-f]' * 8}.*",
)
REPORTS = Path("reports")
MAX_NAME_BYTES = 100  # bytes; file systems allow 255


def slugify_name(name: str) -> str:
    """The name itself if it is safe in paths and commands, else a safe and distinct stand-in."""
    if re.fullmatch(r"\w([\w.-]*\w)?", name) and len(name.encode()) <= MAX_NAME_BYTES:
        return name
    readable = re.sub(r"\W+", "_", name).strip("_")[: MAX_NAME_BYTES // 4]
    return f"{readable or '_'}-{hashlib.sha256(name.encode()).hexdigest()[:8]}"


def relativize_path(path: Path) -> Path:
    """Relative if it is inside the working directory, which can then move without a rerun."""
    working_directory = Path.cwd()
    return path.relative_to(working_directory) if path.is_relative_to(working_directory) else path


def format_config_name(model_config: ModelConfig) -> str:
    assignments = (f"{name}-{value}" for name, value in sorted(model_config.items()))
    return slugify_name("_".join(assignments) or "default")


@dataclass(frozen=True)
class StudyPaths:
    """The files of one study.

    Attributes:
        root: The directory that the study runs in.
        has_grid_jobs: Whether one `train` job holds all architectures of a trained model.
    """

    study: str
    root: Path = Path()
    has_grid_jobs: bool = False

    @property
    def store(self) -> Path:
        """Finished trials and checkpoints, shared by all studies."""
        return self.root / STORE

    @property
    def folder(self) -> Path:
        return self.root / STUDIES / slugify_name(self.study)

    @property
    def plan(self) -> Path:
        """The study as it stood when its latest run began. Jobs read this, not the study file."""
        return self.folder / "plan.json"

    @property
    def report(self) -> Path:
        return self.root / REPORTS / slugify_name(self.study)

    @property
    def partial_report(self) -> Path:
        """Of an unfinished run that lacks results of the report."""
        return self.report / "partial"

    def get_previous_report(self, number: int) -> Path:
        return self.report / "history" / str(number)

    def list_previous_reports(self) -> list[int]:
        """The numbers of the earlier reports, oldest first."""
        entries = self.get_previous_report(0).parent.glob("*")
        return sorted(int(path.name) for path in entries if path.name.isdecimal())

    def find_last_previous_report(self) -> Path | None:
        numbers = self.list_previous_reports()
        return self.get_previous_report(numbers[-1]) if numbers else None

    def get_download_marker(self, dataset: DatasetConfig) -> Path:
        return self.folder / "download" / f"{slugify_name(dataset.name)}.json"

    def get_data_directory(self, dataset: DatasetConfig) -> Path:
        """The directory that `PreparedData` opens."""
        return self.folder / "prepare" / slugify_name(dataset.name)

    def get_metadata_path(self, dataset: DatasetConfig) -> Path:
        """The small file, with the arrays' checksums, that stands for the data in the workflow."""
        return self.get_data_directory(dataset) / "description.json"

    def map_train_outputs(self, experiment: Experiment) -> dict[Path, list[ModelConfig]]:
        """The output of each `train` job that an experiment needs, with its architectures."""
        directory = self.folder / "train" / _format_experiment_path(experiment)
        if experiment.uses_halving():
            return {directory / "halving.json": experiment.list_model_configs()}
        model_configs = experiment.list_model_configs() if experiment.needs_selection() else []
        if model_configs and self.has_grid_jobs and not experiment.model.rule:
            return {directory / "grid.json": model_configs}
        return {directory / f"{format_config_name(each)}.json": [each] for each in model_configs}

    def get_selection_path(self, experiment: Experiment) -> Path:
        """A `SelectedConfig` record. Only experiments that need a selection have one."""
        return self.folder / "select" / f"{_format_experiment_path(experiment)}.json"

    def get_assessment_path(self, experiment: Experiment) -> Path:
        """An `AssessOutput` record. A experiment without one is a gap in the report."""
        return self.folder / "assess" / f"{_format_experiment_path(experiment)}.json"

    def get_statistics_path(self, dataset: DatasetConfig) -> Path:
        return self.folder / "statistics" / f"{slugify_name(dataset.name)}.json"


def _format_experiment_path(experiment: Experiment) -> str:
    return f"{slugify_name(experiment.dataset.name)}/{slugify_name(experiment.model.name)}"
