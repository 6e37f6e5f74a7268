"""The long-format tables: `results.csv`, `runs.csv`, `trials.csv` and the others."""

import csv
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from dygbench.config.plan import OPTIMIZER_HYPERPARAMETERS
from dygbench.report.results import DatasetResults, list_all_folds
from dygbench.report.statistics import DatasetStatistics
from dygbench.report.verdicts import classify_pairs
from dygbench.types import HyperparameterValue
from dygbench.utils.files import replace_atomically


@dataclass(frozen=True)
class CsvTable:
    """A header and rows of unrounded values."""

    header: Sequence[str]
    rows: Iterable[Sequence[HyperparameterValue]]

    def write(self, path: Path) -> None:
        with (
            replace_atomically(path) as temporary_path,
            temporary_path.open("w", encoding="utf-8", newline="") as file,
        ):
            writer = csv.writer(file, lineterminator="\n")
            writer.writerows(map(escape_csv_formula, row) for row in (self.header, *self.rows))


def build_results_csv(all_results: list[DatasetResults]) -> CsvTable:
    """One row per data set, model and metric."""
    return CsvTable(
        ["dataset", "model", "metric", "mean", "std", "seeds"],
        [
            [
                results.dataset.entry_name,
                r.name,
                metric,
                r.compute_mean(metric),
                r.compute_std(metric),
                num_seeds,
            ]
            for results in all_results
            for r in results
            for metric in results.metrics
            if (num_seeds := len(r.get_scores(metric)))
        ],
    )


def build_folds_csv(all_results: list[DatasetResults]) -> CsvTable:
    """The rows of `build_results_csv` for each fold, with its number after the data set."""
    dataset_column, *other_columns = build_results_csv([]).header
    return CsvTable(
        [dataset_column, "fold", *other_columns],
        [
            [name, fold.dataset.fold, *values]
            for results in all_results
            for fold in results.folds
            for name, *values in build_results_csv([fold]).rows
        ],
    )


def build_runs_csv(all_results: list[DatasetResults]) -> CsvTable:
    """One row per assessed run and metric. A diverged run has one row, without a value."""
    return CsvTable(
        ["dataset", "model", "metric", "seed", "value", "epochs", "status"],
        [
            [
                results.dataset.name,
                r.name,
                metric,
                run.trial.seed,
                run.test.get(metric),
                run.epochs,
                run.status,
            ]
            for results in all_results
            for r in results
            for run in r.runs
            for metric in run.test or [results.metric]
        ],
    )


def build_trials_csv(all_results: list[DatasetResults]) -> CsvTable:
    """One row per selection trial, with one column per hyperparameter. "fold" needs folds."""
    folds = list_all_folds(all_results)
    trials = [(results, r, record) for results in folds for r in results for record in r.trials]
    has_folds = len(folds) > len(all_results)
    hyperparameters = sorted({name for _, _, record in trials for name in record.architecture})
    leading_columns = ["dataset", *["fold"] * has_folds, "model"]
    trailing_columns = [
        *OPTIMIZER_HYPERPARAMETERS,
        "seed",
        "metric",
        "validation",
        "epochs",
        "status",
        "cpu_seconds",
    ]
    hyperparameter_columns = [
        f"{name}_axis" if name in leading_columns + trailing_columns else name
        for name in hyperparameters
    ]
    return CsvTable(
        [*leading_columns, *hyperparameter_columns, *trailing_columns],
        [
            [
                results.dataset.entry_name,
                *[results.dataset.fold] * has_folds,
                result.name,
                *map(record.architecture.get, hyperparameters),
                record.trial.lr,
                record.trial.weight_decay,
                record.trial.seed,
                results.metric,
                record.validation,
                record.epochs,
                record.status,
                record.cpu_seconds,
            ]
            for results, result, record in trials
        ],
    )


def build_differences_csv(
    all_results: list[DatasetResults], statistics: dict[str, DatasetStatistics]
) -> CsvTable:
    """Each pair once, the better model first."""
    return CsvTable(
        ["dataset", "metric", "model", "other", "difference", "margin", "p_value", "verdict"],
        [
            [
                results.dataset.name,
                metric,
                better.name,
                pair.worse.name,
                better.compute_mean(metric) - pair.worse.compute_mean(metric),
                pair.difference.margin,
                pair.difference.p_value,
                pair.verdict,
            ]
            for results in all_results
            for metric in results.metrics
            for better in results.rank_results(metric)
            for pair in classify_pairs(results, statistics[results.dataset.name], metric, better)
        ],
    )


def escape_csv_formula(value: HyperparameterValue) -> HyperparameterValue:
    """Prefix an apostrophe to a string that a spreadsheet would evaluate as a formula."""
    is_formula = isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{value}" if is_formula else value
