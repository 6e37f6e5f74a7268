"""What each job does. A step imports only what it uses, since every job is a new process.

Each returns the files, beyond its inputs and its output, on which its result rests.
"""

import logging
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from dygbench.config.catalog import list_raw_paths
from dygbench.errors import UserError
from dygbench.evaluation.records import AssessOutput, SelectedConfig, TrainOutput, VersionedRecord
from dygbench.pipeline.jobs import (
    AssessJob,
    DownloadJob,
    ExperimentJob,
    Job,
    JobGraph,
    PrepareJob,
    SelectJob,
    StatisticsJob,
    TrainJob,
)
from dygbench.pipeline.manifests import find_stale_jobs
from dygbench.pipeline.publishing import REPORT_FILES, update_report
from dygbench.pipeline.staleness import is_read_differently
from dygbench.pipeline.trial_runner import TrialRunner, list_grid_points
from dygbench.report.study_records import read_archive
from dygbench.utils.files import write_atomically

_logger = logging.getLogger(__name__)


def run_download(job: DownloadJob) -> list[Path]:
    """Fetch a data set's files, unless they are there."""
    from dygbench.io.download import download_raw_files

    download_raw_files(job.dataset)
    _write_output(job, VersionedRecord())
    return list_raw_paths(job.dataset)


def run_prepare(job: PrepareJob) -> list[Path]:
    """Read, split and scale a data set."""
    from dygbench.datasets.loading import prepare_dataset
    from dygbench.report.column_table import format_column_lines

    job.output.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".", dir=job.output.parent) as directory:
        data = prepare_dataset(job.dataset, Path(directory)).move_to(job.output.parent)
    for line in format_column_lines(job.dataset.name, data.metadata):
        _logger.warning("%s", line)
    previous = read_archive(job.paths.report, job.paths.root, [job.dataset.name])
    if previous and is_read_differently(previous, job, data.metadata):
        _logger.warning(
            "Note: this version of dygbench prepares %s differently from the same files, so its "
            "models are retrained. CHANGELOG.md lists the fixes.",
            job.dataset.name,
        )
    return data.list_files()


def run_train(job: TrainJob) -> list[Path]:
    """Train selection trials, or fetch them from the store."""
    runner = TrialRunner(job, job.model_configs, assess=False)
    if job.experiment.uses_halving():
        records = runner.run_halving()
    else:
        records = runner.run_trials(job.experiment.list_selection_trials())
    model_files = runner.list_unchanged_model_files()
    _write_output(job, TrainOutput(trials=records))
    return model_files


def run_select(job: SelectJob) -> list[Path]:
    """Choose the configuration with the best mean validation score."""
    from dygbench.search.selection import select_best_config

    outputs = (TrainOutput.model_validate_json(path.read_bytes()) for path in job.list_inputs())
    _write_output(
        job,
        select_best_config(job.dataset.select_by, (r for output in outputs for r in output.trials)),
    )
    return []


def run_assess(job: AssessJob) -> list[Path]:
    """Train the best configuration with fresh seeds, and score it on the test data."""
    selection, runs, files = read_selection(job), [], []
    if selection.architecture is not None:
        runner = TrialRunner(job, [selection.architecture], assess=True)
        trials = job.experiment.list_assessment_trials(selection.lr, selection.weight_decay)
        runs = runner.run_trials(trials)
        files = runner.list_unchanged_model_files()
    _write_output(job, AssessOutput(selection=selection, runs=runs))
    return files + [file for run in runs for file in job.paths.store.glob(f"{run.key}.*")]


def read_selection(job: ExperimentJob) -> SelectedConfig:
    experiment = job.experiment
    if experiment.needs_selection():
        return SelectedConfig.model_validate_json(
            job.paths.get_selection_path(experiment).read_bytes()
        )
    return list_grid_points(experiment)[0]


def run_statistics(job: StatisticsJob) -> list[Path]:
    """Test which differences on a data set are real."""
    from dygbench.report.statistics import write_statistics

    write_statistics(job.plan, job.dataset.name, job.paths)
    return []


def run_tables(job: Job) -> list[Path]:
    """Write the tables, the figures and the page."""
    update_report(job.paths, job.plan)
    job_graph = JobGraph(job.plan, job.paths.root)
    if stale := sorted(each.label for each in find_stale_jobs(job_graph) - {job_graph.tables_job}):
        raise UserError(
            f"Code or data changed during the run, so {len(stale)} jobs are out of date, "
            f"{stale[0]} among them. Run the study again."
        )
    return [job.paths.report / name for name in REPORT_FILES]


def _write_output(job: Job, record: VersionedRecord) -> None:
    write_atomically(job.output, record.model_dump_json())


STEPS: dict[str, Callable[[Any], list[Path]]] = {
    "download": run_download,
    "prepare": run_prepare,
    "train": run_train,
    "select": run_select,
    "assess": run_assess,
    "statistics": run_statistics,
    "tables": run_tables,
}
