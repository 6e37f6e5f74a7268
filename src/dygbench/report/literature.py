"""The published test scores under the protocols `dyglib`, `tgb` and `traffic`."""

import csv
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from dygbench.config.catalog import load_catalog
from dygbench.report.comparability import describe_unverified_files, explain_mismatch
from dygbench.report.formatting import is_percentage
from dygbench.report.results import DatasetResults
from dygbench.report.table import TableCell

# `mean` and `std` keep their printed digits, and are in % wherever the report's scores are.
LITERATURE_SCORES_FILE = Path(__file__).with_name("literature_scores.csv")
_SOURCES = {
    "tpnet": "Lu et al. (NeurIPS 2024), Tables 1 and 6 to 10, which restate the results of DyGLib "
    "(Yu et al., NeurIPS 2023)",
    "leaderboard": "the TGB leaderboard of 21 December 2026",
    "basicts": "the results table of the BasicTS repository (May 2023)",
    "torch_mts": "the logs of Torch-MTS (April 2024) for STAEformer",
}
# Catalog entries with the same events and node order as the entry that has the figures.
_EQUIVALENT_ENTRIES = {
    ("dyglib", "uci_messages"): "dyglib_uci",
    ("dyglib", "wikipedia"): "dyglib_wikipedia",
    ("dyglib", "reddit"): "dyglib_reddit",
    ("dyglib", "mooc"): "dyglib_mooc",
    ("dyglib", "lastfm"): "dyglib_lastfm",
    ("tgb", "wikipedia"): "tgbl_wiki",
}
# Settings of a model or of its training, in which the published results differ too.
_FREE_SETTINGS = ("select_by", "clock")
_FREE_PROTOCOL_SETTINGS = (
    "default_grids",
    "edge_weights",
    "encoder",
    "event_optimizer",
    "joint_stopping",
    "readout",
    "replay_memory",
    "shuffle_windows",
    "time_gaps",
    "window",
)
_FREE_TGB_SETTINGS = ("batch_size", "history", "keep_equal_times")  # TGB's rules fix none of them
# PyTorch Geometric Temporal's PeMS-BAY is 11 steps shorter than that of the published results.
_PUBLISHED_STEP_COUNTS = {"pems_bay": 52_116}


@dataclass(frozen=True)
class PublishedModel:
    """One model's published scores on one data set. `source` is a key of `_SOURCES`."""

    label: str
    source: str
    cells: dict[str, TableCell] = field(default_factory=dict)  # by metric


def get_published_models(results: DatasetResults) -> dict[str, PublishedModel]:
    """By model name; empty unless the data and the protocol match those of the figures."""
    return {} if explain_literature_mismatch(results) else _find_published_models(results)


def explain_literature_mismatch(results: DatasetResults) -> str | None:
    """Why the figures for this data set and protocol are not comparable. Otherwise None."""
    if not _find_published_models(results):
        return None
    entry = load_catalog()[results.dataset.catalogue or ""]
    statistics = results.metadata.statistics if results.metadata else {}
    if entry.reader_options.get("negatives") and statistics.get("ranking") != "listed":
        return "TGB's files of negatives were not used"
    free_settings = _FREE_TGB_SETTINGS if results.dataset.protocol.base == "tgb" else ()
    return explain_mismatch(results, _FREE_SETTINGS, _FREE_PROTOCOL_SETTINGS + free_settings)


def describe_sources(models: list[PublishedModel]) -> str:
    sources = dict.fromkeys(_SOURCES[model.source] for model in models)
    return f"Published figures are from {', and '.join(sources)}." if sources else ""


def describe_data_differences(results: DatasetResults) -> str:
    """What qualifies the comparison with the published figures."""
    sentences = [describe_unverified_files(results)]
    expected = _PUBLISHED_STEP_COUNTS.get(results.dataset.catalogue or "")
    actual = results.metadata.statistics.get("steps") if results.metadata else None
    if expected and actual != expected:
        sentences.append(f"This file has {actual:,} steps, and the published results {expected:,}.")
    return " ".join(filter(None, sentences))


def _find_published_models(results: DatasetResults) -> dict[str, PublishedModel]:
    if results.metadata is None or results.dataset.task_spec.has_classes:
        return {}
    protocol, name = results.dataset.protocol.base, results.dataset.catalogue or ""
    return _load_scores().get((protocol, _EQUIVALENT_ENTRIES.get((protocol, name), name)), {})


@cache
def _load_scores() -> dict[tuple[str, str], dict[str, PublishedModel]]:
    """By protocol and catalog entry, then by model name."""
    scores: dict[tuple[str, str], dict[str, PublishedModel]] = {}
    for row in csv.DictReader(LITERATURE_SCORES_FILE.read_text(encoding="utf-8").splitlines()):
        models = scores.setdefault((row["protocol"], row["dataset"]), {})
        model = models.setdefault(row["model"], PublishedModel(row["label"], row["source"]))
        exponent = "e-2" if is_percentage(row["metric"]) else ""
        mean, std = (float(row[key] + exponent) if row[key] else None for key in ("mean", "std"))
        model.cells[row["metric"]] = TableCell(row["mean"], mean, row["std"], std)
    return scores
