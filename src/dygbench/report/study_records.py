"""The records that a report is built from, and their archive in the report's directory.

A report can be rebuilt from its archive alone, regardless of later changes to `results/`.
"""

import zipfile
import zlib
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from dygbench.config.plan import DatasetConfig, StudyPlan
from dygbench.data.prepared import DatasetMetadata
from dygbench.evaluation.records import AssessOutput, TrainOutput, TrialRecord, VersionedRecord
from dygbench.store.paths import StudyPaths
from dygbench.store.stored_plan import parse_plan, serialize_plan
from dygbench.types import FrozenModel
from dygbench.utils.files import replace_atomically

ARCHIVE = "records.zip"
_PLAN = "plan.json"


class ExperimentRecords(FrozenModel):
    """The stored results of one model on one data set."""

    assessment: AssessOutput | None = None
    trials: list[TrialRecord] = []  # of the selection, without their curves
    leak: str | None = None  # why the leak check rejected the model

    @property
    def is_finished(self) -> bool:
        return self.assessment is not None or self.leak is not None


class DatasetRecords(VersionedRecord):
    """The stored metadata, statistics and experiments of one data set."""

    description: DatasetMetadata | None = None
    statistics: Any = None  # a `DatasetStatistics` record as JSON
    cells: dict[str, ExperimentRecords]  # the experiments, by model name


@dataclass(frozen=True)
class StudyRecords:
    """A plan and its records by data set name."""

    plan: StudyPlan
    datasets: dict[str, DatasetRecords]

    def iter_experiments(self) -> Iterator[tuple[tuple[str, str], ExperimentRecords]]:
        """Yield ((data set name, model name), records) for each experiment."""
        for dataset, records in self.datasets.items():
            yield from (
                ((dataset, model), experiment) for model, experiment in records.cells.items()
            )

    def get_test_scores(self) -> dict[tuple[str, str], list[dict[str, float]]]:
        """Each assessed run's scores, by data set and model."""
        return {
            names: [run.test for run in experiment.assessment.runs]
            for names, experiment in self.iter_experiments()
            if experiment.assessment
        }


def collect_records(
    plan: StudyPlan, paths: StudyPaths, stale: Collection[Path] = ()
) -> StudyRecords:
    """Read the jobs' outputs. Those that are absent, corrupt or listed in `stale` are skipped."""
    datasets = {
        dataset.name: collect_dataset_records(plan, dataset, paths, stale)
        for dataset in plan.datasets
    }
    return StudyRecords(plan, datasets)


def collect_dataset_records(
    plan: StudyPlan,
    dataset: DatasetConfig,
    paths: StudyPaths,
    stale: Collection[Path] = (),
    with_trials: bool = True,
) -> DatasetRecords:
    """`collect_records` for one data set. `with_trials=False` skips the selection trials."""

    def read_output[Output: FrozenModel](output_type: type[Output], path: Path) -> Output | None:
        try:
            return None if path in stale else output_type.model_validate_json(path.read_bytes())
        except FileNotFoundError, ValidationError:
            return None

    experiments = {}
    for experiment in plan.list_experiments(dataset):
        outputs = (
            read_output(TrainOutput, path)
            for path in paths.map_train_outputs(experiment)
            if with_trials
        )
        # A study's curves have millions of points, and remain available in the store.
        trials = [
            record.model_copy(update={"train_loss": [], "validation_curve": []})
            for output in filter(None, outputs)
            for record in output.trials
        ]
        assessment = read_output(AssessOutput, paths.get_assessment_path(experiment))
        experiments[experiment.model.name] = ExperimentRecords(assessment=assessment, trials=trials)
    statistics = read_output(_UnvalidatedRecord, paths.get_statistics_path(dataset))
    return DatasetRecords(
        description=read_output(DatasetMetadata, paths.get_metadata_path(dataset)),
        statistics=statistics and statistics.model_dump(),
        cells=experiments,
    )


def write_archive(records: StudyRecords, report_directory: Path, root: Path) -> None:
    """Equal records give equal bytes. `root` is the directory that the study runs in."""
    members = {_PLAN: serialize_plan(records.plan, root)}
    for index, dataset in enumerate(records.plan.datasets):
        members[f"dataset_{index}.json"] = records.datasets[dataset.name].model_dump_json().encode()
    with (
        replace_atomically(report_directory / ARCHIVE) as path,
        zipfile.ZipFile(path, "w") as archive,
    ):
        for name, content in members.items():
            archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED, compresslevel=3)


def read_archive(
    report_directory: Path, root: Path, dataset_names: Collection[str] | None = None
) -> StudyRecords | None:
    """The plan and the named data sets' records (default: all). None if missing or corrupt."""
    try:
        with zipfile.ZipFile(report_directory / ARCHIVE) as archive:
            plan = parse_plan(archive.read(_PLAN), root)
            datasets = {
                dataset.name: DatasetRecords.model_validate_json(
                    archive.read(f"dataset_{index}.json")
                )
                for index, dataset in enumerate(plan.datasets)
                if dataset_names is None or dataset.name in dataset_names
            }
    except FileNotFoundError, zipfile.BadZipFile, zlib.error, KeyError, ValidationError:
        return None
    return StudyRecords(plan, datasets)


class _UnvalidatedRecord(FrozenModel, extra="allow"):
    format: int = 1
