"""Why stored results differ from what the study would give if it ran now."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from dygbench.config.catalog import FILE_ROLES, list_raw_paths
from dygbench.config.numerics import describe_changes, list_data_components, list_trial_components
from dygbench.config.plan import Experiment, StudyPlan
from dygbench.data.prepared import DatasetMetadata
from dygbench.pipeline.jobs import JobGraph, PrepareJob
from dygbench.pipeline.manifests import get_checksum, read_manifest
from dygbench.report.study_records import StudyRecords
from dygbench.store.paths import StudyPaths, relativize_path
from dygbench.store.provenance import list_changed_model_files
from dygbench.store.trial_files import get_artifact_path

_MAX_LISTED = 6
# Files are compared by their content, not by their location.
_EXCLUDED_SETTINGS: dict[str, Any] = {
    "dataset": {"data_dir": True, "fold": True, "source": {*FILE_ROLES, "url"}},
    "model": True,
}

type ExperimentName = tuple[str, str]


def explain_staleness(
    records: StudyRecords, study: StudyPlan | None, paths: StudyPaths
) -> list[str]:
    """A sentence for each reason, with the results that it concerns. `study` is today's plan."""
    reasons: dict[str, list[ExperimentName]] = defaultdict(list)
    current = _index_experiments(study or records.plan)
    stored, scored = _index_experiments(records.plan), records.get_test_scores()
    raw_changes = {
        job.dataset.name: list(_iter_raw_changes(job, metadata))
        for job in JobGraph(study or records.plan, paths.root)
        if isinstance(job, PrepareJob)
        and job.dataset.name in records.datasets
        and (metadata := records.datasets[job.dataset.name].description)
    }
    for name in scored:
        if name not in current:
            reasons["the study no longer lists them"].append(name)
            continue
        changes = [
            *raw_changes.get(name[0], ()),
            *_iter_setting_changes(stored[name], current[name]),
            *_list_numerics_changes(records.plan, stored[name]),
            *_iter_run_changes(records, stored[name], paths),
        ]
        if study and study.device != records.plan.device and not stored[name].model.rule:
            changes.append(f"`device` is now {study.device}")
        for reason in dict.fromkeys(changes):
            reasons[reason].append(name)
    sentences = [
        f"Out of date ({_format_experiments(names, records.plan)}): {reason}."
        for reason, names in reasons.items()
    ]
    if added := [name for name in current if name not in stored]:
        sentences.append(f"Not run yet: {_format_experiments(added, study or records.plan)}.")
    return sentences


def explain_retraining(previous: StudyPlan, study: StudyPlan) -> list[str]:
    """The fixes in dygbench since the `previous` run that retrain experiments of `study`."""
    reasons: dict[str, list[ExperimentName]] = defaultdict(list)
    current = _index_experiments(study)
    for name, experiment in _index_experiments(previous).items():
        for reason in _list_numerics_changes(previous, experiment) if name in current else ():
            reasons[reason].append(name)
    return [
        f"This version of dygbench retrains {_format_experiments(names, study)}: {reason}."
        for reason, names in reasons.items()
    ]


def is_read_differently(previous: StudyRecords, job: PrepareJob, metadata: DatasetMetadata) -> bool:
    """Whether the same raw files and settings gave other data than they did for the report."""
    records = previous.datasets.get(job.dataset.name)
    if records is None or records.description is None:
        return False
    [dataset] = (each for each in previous.plan.datasets if each.name == job.dataset.name)
    excluded = _EXCLUDED_SETTINGS["dataset"] | {"training": True}
    return (
        dataset.model_dump(exclude=excluded) == job.dataset.model_dump(exclude=excluded)
        and records.description.checksums == metadata.checksums
        and records.description.fingerprint != metadata.fingerprint
    )


def _index_experiments(plan: StudyPlan) -> dict[ExperimentName, Experiment]:
    return {
        (experiment.dataset.name, experiment.model.name): experiment for experiment in plan.cells
    }


def _iter_raw_changes(job: PrepareJob, metadata: DatasetMetadata) -> Iterator[str]:
    manifest = read_manifest(job)
    for path in list_raw_paths(job.dataset):
        signature = manifest.files.get(str(relativize_path(path))) if manifest else None
        if not path.is_file():
            yield f"the raw file {path.name} is missing"
        elif get_checksum(path, signature) not in metadata.checksums.values():
            yield f"the raw file {path.name} has changed"


def _iter_setting_changes(stored: Experiment, current: Experiment) -> Iterator[str]:
    old, new = (
        _flatten(experiment.model_dump(exclude=_EXCLUDED_SETTINGS))
        for experiment in (stored, current)
    )
    for key in sorted(old.keys() | new.keys()):
        name = key.removeprefix("dataset.").removeprefix("source.")
        is_unused = current.model.rule and name.startswith(("training.", "search"))
        is_unused |= current.model.is_deterministic and name.startswith("seeds.")
        if old.get(key) != new.get(key) and not is_unused:
            yield f"`{name}` was {old.get(key)} and is now {new.get(key)}"
    old_class, new_class = ((c.model.path.name, c.model.class_name) for c in (stored, current))
    if old_class != new_class:
        yield f"`class` is now {':'.join(new_class)}"


def _list_numerics_changes(plan: StudyPlan, experiment: Experiment) -> list[str]:
    components = dict.fromkeys(
        [*list_data_components(experiment.dataset), *list_trial_components(experiment)]
    )
    return describe_changes(components, plan.get_signature(experiment).versions)


def _iter_run_changes(
    records: StudyRecords, experiment: Experiment, paths: StudyPaths
) -> Iterator[str]:
    assessment = records.datasets[experiment.dataset.name].cells[experiment.model.name].assessment
    runs = [run for run in assessment.runs if run.test] if assessment else []
    for path in (
        list_changed_model_files(records.plan, experiment, runs[0], paths.store) if runs else ()
    ):
        yield f"the model's file {path.name} {'has changed' if path.exists() else 'is missing'}"
    if not all(get_artifact_path(paths.store, run.key, "predictions").exists() for run in runs):
        yield "their weights and predictions are missing from the store"


def _flatten(settings: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for name, value in settings.items():
        is_nested = isinstance(value, dict)
        flat |= _flatten(value, f"{prefix}{name}.") if is_nested else {f"{prefix}{name}": value}
    return flat


def _format_experiments(names: list[ExperimentName], plan: StudyPlan) -> str:
    models: dict[str, list[str]] = defaultdict(list)
    for dataset, model in names:
        models[dataset].append(model)
    parts = [
        f"all models on {dataset.name}"
        if len(models[dataset.name]) == len(plan.list_experiments(dataset)) > 1
        else f"{', '.join(models[dataset.name])} on {dataset.name}"
        for dataset in plan.datasets
        if dataset.name in models
    ]
    more = f"; and {len(parts) - _MAX_LISTED} more data sets" if len(parts) > _MAX_LISTED else ""
    return "; ".join(parts[:_MAX_LISTED]) + more
