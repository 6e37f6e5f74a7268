"""Whether a data set's files and settings are those that published figures were obtained with."""

from pathlib import Path
from typing import Any

from dygbench.config.planning import build_plan
from dygbench.report.results import DatasetResults

# Settings that do not affect the scores, and the options that only locate or check files.
_IGNORED_SETTINGS = ("name", "data_dir", "period", "training", "fold")
_FILE_OPTIONS = {"path", "url", "sha256"}


def explain_mismatch(
    results: DatasetResults,
    free_settings: tuple[str, ...] = (),
    free_protocol_settings: tuple[str, ...] = (),
) -> str | None:
    """How a prepared catalog data set differs from its entry under its protocol; None if not.

    Args:
        free_settings: The fields of `DatasetConfig` that may differ.
        free_protocol_settings: The fields of `ProtocolConfig` that may differ.
    """
    dataset = results.dataset
    if not (results.is_verified or results.accepts_unverified_files):
        return (
            "its files or reader options are not verified to be the catalog's; for a faithful "
            "copy, set `report: {compare_unverified: true}`"
        )
    study = {"protocol": dataset.protocol.base, "models": [], "datasets": [dataset.catalogue]}
    [reference] = build_plan(study, Path()).datasets
    excluded: dict[str, Any] = dict.fromkeys([*_IGNORED_SETTINGS, *free_settings], True)
    excluded |= {"source": _FILE_OPTIONS, "protocol": set(free_protocol_settings)}
    actual, expected = (each.model_dump(exclude=excluded) for each in (dataset, reference))
    changed = [name for name in actual if actual[name] != expected.get(name)]
    names = ["reader options" if name == "source" else name for name in changed]
    return f"the study changes its {', '.join(names)}" if changed else None


def describe_unverified_files(results: DatasetResults) -> str:
    return "" if results.is_verified else "The files are not verified to be the publisher's."
