"""The table of a data set's test scores in each fold."""

from dataclasses import replace

from dygbench.report import captions
from dygbench.report.formatting import format_metric_label
from dygbench.report.results import DatasetResults
from dygbench.report.score_tables import make_model_row, make_score_cell
from dygbench.report.table import ReportTable, TableCell, TableColumn
from dygbench.store.paths import slugify_name


def build_fold_table(results: DatasetResults) -> ReportTable | None:
    """The selection metric per fold and pooled. None without folds."""
    if not results.folds:
        return None
    sources = [*results.folds, results]
    rows = [
        make_model_row(result, [_make_cell(results, source, result.name) for source in sources])
        for result in results
    ]
    columns = [TableColumn(str(fold.dataset.fold), "Fold", "std") for fold in results.folds]
    columns.append(TableColumn("Pooled", spread="std"))
    notes = [
        "Bold is the best. Only the pooled differences are tested for significance.",
        captions.describe_seeds([results]),
        captions.describe_method([results]),
        captions.describe_units([results], [results.metric]),
        captions.describe_direction(results.metric),
        captions.describe_marks(rows),
    ]
    title = f"{results.label}: test {format_metric_label(results.metric)} in each fold"
    return ReportTable(f"folds_{slugify_name(results.dataset.name)}", title, notes, columns, rows)


def _make_cell(pooled: DatasetResults, results: DatasetResults, model: str) -> TableCell:
    """`pooled` sets the number format, so that all columns have the same."""
    cell = make_score_cell(pooled, results.find_result(model), results.metric)
    best_means = [r.compute_mean(results.metric) for r in results.rank_results(results.metric)[:1]]
    return replace(cell, emphasis="best") if cell.value in best_means else cell
