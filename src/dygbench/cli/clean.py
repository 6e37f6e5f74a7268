"""`clean`: remove from `results/` what no named study and no report uses, after showing it."""

import itertools
import shutil
import sys
import tempfile
import typing
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from humanfriendly import format_size

from dygbench.cli.project import enter_directory, get_prepared_directory
from dygbench.config.catalog import list_raw_paths
from dygbench.config.plan import DatasetConfig, Experiment, StudyPlan, Trial
from dygbench.config.planning import load_plan
from dygbench.data.prepared import PreparedData
from dygbench.errors import StudyError, UserError
from dygbench.pipeline.job_progress import get_progress_path
from dygbench.pipeline.jobs import JobGraph
from dygbench.pipeline.leak_check import LEAK_CHECKS
from dygbench.pipeline.locks import RUN_LOCKS, get_job_lock, is_held
from dygbench.pipeline.manifests import get_manifest_path
from dygbench.pipeline.publishing import has_report, read_published_records
from dygbench.report.study_records import ARCHIVE, StudyRecords, read_archive
from dygbench.store.format1 import FORMAT1_KEYS
from dygbench.store.lookup import find_trial_store
from dygbench.store.paths import INPUT_PATTERNS, INPUTS, REPORTS, STORE, STUDIES, StudyPaths
from dygbench.store.stored_plan import read_plan
from dygbench.store.trial_files import read_record
from dygbench.store.trials import iter_trial_files
from dygbench.types import Device

_CACHES = {STORE / LEAK_CHECKS, STORE / FORMAT1_KEYS}  # a few bytes per model


def clean_results(studies: list[Path], directory: Path, yes: bool) -> None:
    job_graphs = [JobGraph(load_plan(study)) for study in studies]
    enter_directory(directory)
    _refuse_while_running()
    used = {*_iter_reported_paths(), *(path for each in job_graphs for path in _iter_paths(each))}
    used |= {*_CACHES, *_iter_stored_input_paths(used)}
    unused = [*_list_unused_inputs(used), *_iter_unused(STUDIES, used), *_iter_unused(STORE, used)]
    if not unused:
        print("Nothing to remove.")
        return
    files = [file for path in unused for file in [path, *path.rglob("*")] if file.is_file()]
    trials = sum(read_record(f) is not None for f in files if f.full_match(STORE / "**/*.json"))
    print(*unused, sep="\n")
    size = format_size(sum(file.stat().st_size for file in files))
    print(f"\nNo named study and no report uses these: {size}, with {trials} finished trials.")
    if not yes and not (
        sys.stdin.isatty() and input("Remove them? [y/N] ").lower() in ("y", "yes")
    ):
        print("Nothing was removed. With --yes, they are removed without asking.")
        return
    _refuse_while_running()
    for path in unused:
        shutil.rmtree(path) if path.is_dir() else path.unlink()
    parents = {
        parent for path in unused for parent in path.parents if parent.is_relative_to(INPUTS)
    }
    for parent in sorted(parents, reverse=True):
        with suppress(OSError):  # it is not empty
            parent.rmdir()
    print("Removed.")


def _refuse_while_running() -> None:
    locks = [*RUN_LOCKS.glob("*.lock"), *STUDIES.glob("*/receipts/**/*.lock")]
    if running := next(filter(is_held, locks), None):
        raise UserError(f"A study is running here ({running} is held). Clean when it has ended.")


def _iter_unused(directory: Path, used: set[Path]) -> Iterator[Path]:
    """The topmost paths under `directory` that neither are nor hold a `used` one."""
    parents = {parent for path in used for parent in path.parents}

    def iter_children(parent: Path) -> Iterator[Path]:
        for path in sorted(set(parent.glob("*")) - used):
            yield from iter_children(path) if path in parents else [path]

    return iter_children(directory)


def _list_unused_inputs(used: set[Path]) -> list[Path]:
    """The API's files under `INPUTS` whose resolved paths neither are nor lie in a `used` one."""
    files = {path: path.resolve() for pattern in INPUT_PATTERNS for path in INPUTS.glob(pattern)}
    return sorted(
        path
        for path, resolved in files.items()
        if path.is_file() and used.isdisjoint([resolved, *resolved.parents])
    )


def _iter_reported_paths() -> Iterator[Path]:
    """What the reports refer to, earlier ones and those of other studies included."""
    for archive in REPORTS.glob(f"**/{ARCHIVE}", recurse_symlinks=True):
        records = read_archive(archive.parent, Path())
        if records is None:
            raise UserError(
                f"{archive} is damaged, so what its report refers to is unknown. Run `dygbench "
                "report` or delete that report, then clean."
            )
        yield from _iter_record_paths(records)
    for plan_path in STUDIES.glob("*/plan.json"):
        try:
            plan = read_plan(plan_path)
        except ValueError:  # damaged; the report's archive has its own copy
            continue
        paths = StudyPaths(plan.name)
        if has_report(paths.report):
            yield from _iter_job_paths(JobGraph(plan, is_stored=True))
            if not (paths.report / ARCHIVE).exists():
                # A report of format 1. If its run's records are gone, any trial may be its own.
                records = read_published_records(paths)
                yield from _iter_record_paths(records) if records else STORE.glob("*")


def _iter_record_paths(records: StudyRecords) -> Iterator[Path]:
    yield from _iter_input_paths(records.plan)
    paths = StudyPaths(records.plan.name)
    for dataset in records.plan.datasets:
        if metadata := records.datasets[dataset.name].description:
            yield from PreparedData(paths.get_data_directory(dataset), metadata).list_files()
    keys = (
        record.key
        for _, experiment in records.iter_experiments()
        for record in [
            *experiment.trials,
            *(experiment.assessment.runs if experiment.assessment else ()),
        ]
    )
    yield from iter_trial_files(STORE, keys)


def _iter_paths(job_graph: JobGraph) -> Iterator[Path]:
    """What a run of a named study would reuse."""
    yield from _iter_job_paths(job_graph)
    for dataset in job_graph.plan.datasets:
        fingerprint = _get_fingerprint(job_graph, dataset)
        for experiment in job_graph.plan.list_experiments(dataset):
            trials = _list_trials(experiment)
            # The device may have come from a profile.
            for model_config, device, assess in itertools.product(
                experiment.list_model_configs(), typing.get_args(Device), (False, True)
            ):
                store = find_trial_store(
                    STORE, experiment, model_config, fingerprint, device, assess
                )
                yield from store.list_files(trials)


def _iter_job_paths(job_graph: JobGraph) -> Iterator[Path]:
    yield job_graph.paths.plan
    yield from _iter_input_paths(job_graph.plan)
    for job in job_graph:
        yield from (job.output, job.log, get_manifest_path(job), get_job_lock(job))
        yield get_progress_path(job)
    for dataset in job_graph.plan.datasets:
        with suppress(FileNotFoundError, ValueError):
            yield from PreparedData(job_graph.paths.get_data_directory(dataset)).list_files()


def _iter_input_paths(plan: StudyPlan) -> Iterator[Path]:
    """The resolved paths of the files that `plan` reads: its study file, data and models."""
    files = [path for dataset in plan.datasets for path in list_raw_paths(dataset)]
    files += [experiment.model.path for experiment in plan.cells]
    if plan.study_file is None:  # format 1
        files.append(INPUTS / StudyPaths(plan.name).folder.name / "study.yaml")
    else:
        files.append(plan.study_file)
    return map(Path.resolve, set(files))


def _iter_stored_input_paths(used: set[Path]) -> Iterator[Path]:
    """The inputs of the `used` plans and study files, which may be newer than any report."""
    for plan_path in used.intersection(STUDIES.glob("*/plan.json")):
        with suppress(ValueError):  # a damaged plan is never read
            yield from _iter_input_paths(read_plan(plan_path))
    for study_file in used.intersection(map(Path.resolve, INPUTS.glob("*/study.yaml"))):
        try:
            yield from _iter_input_paths(load_plan(study_file))
        except StudyError:  # what it refers to is unknown
            yield study_file.parent


def _list_trials(experiment: Experiment) -> list[Trial]:
    """Any configuration of the grid may turn out to be the best configuration."""
    trials = experiment.list_selection_trials()
    for lr, weight_decay in {(trial.lr, trial.weight_decay) for trial in trials}:
        trials += experiment.list_assessment_trials(lr, weight_decay)
    return trials


def _get_fingerprint(job_graph: JobGraph, dataset: DatasetConfig) -> str:
    """Of the data as it is now or, if its files are gone, as it was last prepared."""
    if all(file.exists() for file in list_raw_paths(dataset)):
        with tempfile.TemporaryDirectory() as temporary_path:
            data_directory = get_prepared_directory(
                job_graph, dataset, Path(temporary_path), fetch=False
            )
            return PreparedData(data_directory).fingerprint
    if job_graph.paths.get_metadata_path(dataset).exists():
        return PreparedData(job_graph.paths.get_data_directory(dataset)).fingerprint
    return ""
