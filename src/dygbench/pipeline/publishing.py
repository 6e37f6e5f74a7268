"""Which records `reports/<study>/` shows. No result is dropped unless the study file drops it.

reports/<study>/               the current report
reports/<study>/partial/       a run that failed or had --config, and lacks some of its results
reports/<study>/history/<n>/   earlier reports whose results a run has changed
"""

import csv
import shutil
import tempfile
from dataclasses import replace
from pathlib import Path

from dygbench.config.plan import StudyPlan
from dygbench.pipeline import locks
from dygbench.pipeline.latest_run import collect_latest_records
from dygbench.pipeline.staleness import explain_staleness
from dygbench.report.study_records import (
    ARCHIVE,
    StudyRecords,
    collect_records,
    read_archive,
    write_archive,
)
from dygbench.store.paths import StudyPaths

# What a report consists of. Other files in its directory are the user's.
REPORT_FILES = (
    *(ARCHIVE, "index.html", "summary.txt", "tables.tex", "tables", "figures"),
    *(f"{name}.csv" for name in ("results", "runs", "trials", "differences")),
)
_OPTIONAL_FILES = ("folds.csv",)


def update_report(
    paths: StudyPaths, study: StudyPlan | None, notices: tuple[str, ...] = ()
) -> None:
    """Write the report from the stored records, with what is out of date against `study`.

    `study` is the plan of the study file as it is now, or None if that file is not valid.
    """
    with locks.hold_lock(locks.get_report_lock(paths)):
        latest, published = collect_latest_records(paths), read_published_records(paths)
        if latest is None and published is None and study and not has_report(paths.report):
            latest = collect_records(study, paths, stale=set(paths.folder.rglob("*.json")))
        latest, published = (_apply_report_config(each, study) for each in (latest, published))
        for directory in (paths.partial_report, *paths.report.glob(".*.partial")):
            shutil.rmtree(directory, ignore_errors=True)
        if latest and _can_replace(latest, published, paths):
            if _changes_results(latest, published, paths):
                _copy_to_history(published, paths)
            published = _inherit_statistics(latest, published)
        elif latest:
            notices += (
                "The latest run lacks results of this report, so it has not replaced it. What it "
                f"has finished is in {paths.partial_report.name}/index.html.",
            )
            _write_files(latest, paths, paths.partial_report, [])
        if published:
            staleness = explain_staleness(published, study, paths)
            _write_files(published, paths, paths.report, [*staleness, *notices])


def read_published_records(paths: StudyPaths) -> StudyRecords | None:
    """The records of the current report. One of format 1 has no archive, only the run's records."""
    archived = read_archive(paths.report, paths.root)
    if archived or not has_report(paths.report):
        return archived
    latest = collect_latest_records(paths)
    return latest if latest and not latest.plan.run and _covers_csv(latest, paths) else None


def archive_format1_report(paths: StudyPaths) -> None:
    """Give a report of format 1 its archive, before a run replaces the plan and the records."""
    if not (paths.report / ARCHIVE).exists() and (records := read_published_records(paths)):
        write_archive(records, paths.report, paths.root)


def has_report(report_directory: Path) -> bool:
    return any((report_directory / name).is_file() for name in (ARCHIVE, "index.html"))


def _apply_report_config(
    records: StudyRecords | None, study: StudyPlan | None
) -> StudyRecords | None:
    """The key `report` of the study file applies at once, since no result depends on it."""
    if records is None or study is None:
        return records
    return replace(records, plan=records.plan.model_copy(update={"report": study.report}))


def _can_replace(latest: StudyRecords, published: StudyRecords | None, paths: StudyPaths) -> bool:
    unfinished = {
        names for names, experiment in latest.iter_experiments() if not experiment.is_finished
    }
    # Dropping a model from the study file is deliberate. --config narrows only one run.
    if not unfinished and not (latest.plan.run and latest.plan.run.is_narrowed):
        return True
    if published is None:
        return not has_report(paths.report) or _covers_csv(latest, paths)
    finished = {names for names, _ in latest.iter_experiments()} - unfinished
    return finished >= published.get_test_scores().keys()


def _covers_csv(records: StudyRecords, paths: StudyPaths) -> bool:
    """Whether `records` has a result for each experiment that the report's `results.csv` has."""
    from dygbench.report.csv_export import escape_csv_formula

    path = paths.report / "results.csv"
    lines = path.read_text("utf-8", "replace").splitlines() if path.is_file() else []
    reported = {(row.get("dataset"), row.get("model")) for row in csv.DictReader(lines)}
    return reported <= {
        tuple(map(escape_csv_formula, names)) for names in records.get_test_scores()
    }


def _changes_results(
    latest: StudyRecords, published: StudyRecords | None, paths: StudyPaths
) -> bool:
    if published is None:
        return has_report(paths.report)
    old_scores, new_scores = published.get_test_scores(), latest.get_test_scores()
    # The significance test has changed since format 1, so its report is kept once in any case.
    if old_scores and published.plan.run is None and not paths.list_previous_reports():
        return True
    return any(new_scores.get(names) != scores for names, scores in old_scores.items())


def _inherit_statistics(latest: StudyRecords, published: StudyRecords | None) -> StudyRecords:
    """Offer the report's statistics where the run has none. They count only for the same runs."""
    datasets = dict(latest.datasets)
    for name, old in published.datasets.items() if published else ():
        if name in datasets and datasets[name].statistics is None:
            datasets[name] = datasets[name].model_copy(update={"statistics": old.statistics})
    return replace(latest, datasets=datasets)


def _copy_to_history(published: StudyRecords | None, paths: StudyPaths) -> None:
    target = paths.get_previous_report(max(paths.list_previous_reports(), default=0) + 1)
    if published and not all((paths.report / name).exists() for name in REPORT_FILES[1:]):
        _write_files(published, paths, target, [])
        return
    target.mkdir(parents=True)
    for path in (paths.report / name for name in (*REPORT_FILES, *_OPTIONAL_FILES)):
        if path.exists():
            path.copy_into(target)
    if published:
        write_archive(published, target, paths.root)


def _write_files(
    records: StudyRecords, paths: StudyPaths, output_directory: Path, notices: list[str]
) -> None:
    """The report is rendered in a temporary directory, so that an error leaves the old one."""
    from dygbench.report.build import write_report

    output_directory.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".", suffix=".partial", dir=output_directory) as name:
        write_report(records, paths, Path(name), notices)
        for file_name in REPORT_FILES:
            if (output_directory / file_name).is_dir():
                shutil.rmtree(output_directory / file_name)
            Path(name, file_name).replace(output_directory / file_name)
        for file_name in _OPTIONAL_FILES:
            (output_directory / file_name).unlink(missing_ok=True)
            if Path(name, file_name).exists():
                Path(name, file_name).replace(output_directory / file_name)
