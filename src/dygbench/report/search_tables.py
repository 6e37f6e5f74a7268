"""Tables of the hyperparameter search: grids, selected values, sensitivity and stability."""

from collections import defaultdict
from collections.abc import Iterator

from dygbench.config.plan import OPTIMIZER_HYPERPARAMETERS, make_value_sort_key
from dygbench.config.specs import KindSpec
from dygbench.evaluation.metrics import is_higher_better
from dygbench.report import captions
from dygbench.report.formatting import NumberFormat, format_hyperparameter_value, format_list
from dygbench.report.results import (
    DatasetResults,
    ExperimentResult,
    compute_sample_std,
    get_hyperparameters,
    list_all_folds,
)
from dygbench.report.score_tables import list_models, make_model_cell
from dygbench.report.table import BLANK, ReportTable, TableCell, TableColumn, TableRow
from dygbench.types import HyperparameterValue

type HyperparameterEffects = dict[str, dict[HyperparameterValue, list[float]]]
type SearchResults = list[tuple[DatasetResults, ExperimentResult, HyperparameterEffects]]


def build_search_tables(kind: KindSpec, all_results: list[DatasetResults]) -> Iterator[ReportTable]:
    """The four tables for the data sets of `kind`. A table may have no rows."""
    yield _build_grid_table(kind, all_results)
    folds = list_all_folds(all_results)
    yield _build_selection_table(kind, folds)
    searched = [
        (results, r, effects)
        for results in folds
        for r in results
        if (effects := compute_effects(r))
    ]
    yield _build_sensitivity_table(kind, folds, searched)
    yield _build_stability_table(kind, folds, searched)


def compute_effects(result: ExperimentResult) -> HyperparameterEffects:
    """The configurations' validation scores by hyperparameter and value, unless it is constant."""
    scores: HyperparameterEffects = defaultdict(lambda: defaultdict(list))
    for configuration in result.configurations:
        if configuration.validation is not None:
            for name, value in get_hyperparameters(configuration.config).items():
                scores[name][value].append(configuration.validation)
    return {
        name: {value: values[value] for value in sorted(values, key=make_value_sort_key)}
        for name, values in scores.items()
        if len(values) > 1
    }


def find_best_scores(metric: str, by_value: dict[HyperparameterValue, list[float]]) -> list[float]:
    """The best score for each value of one hyperparameter."""
    return [
        max(scores) if is_higher_better(metric) else min(scores) for scores in by_value.values()
    ]


def list_hyperparameters(all_results: list[DatasetResults]) -> list[str]:
    names = {
        name for results in all_results for result in results for name in result.experiment.grid
    }
    return sorted(names, key=lambda name: (name not in OPTIMIZER_HYPERPARAMETERS, name))


def _build_grid_table(kind: KindSpec, all_results: list[DatasetResults]) -> ReportTable:
    grids = [
        r.experiment.grid
        for r in list_models(all_results)
        if r.experiment.grid and not r.experiment.model.rule
    ]
    # One column per hyperparameter of every model would be mostly empty, and wider than a page.
    common = [
        name
        for name in list_hyperparameters(all_results)
        if sum(name in grid for grid in grids) > len(grids) / 2
    ]
    labels_by_row: dict[tuple[TableCell, ...], list[str]] = defaultdict(list)
    for results in all_results:
        for result in (result for result in results if result.experiment.grid):
            labels_by_row[_make_grid_cells(result, common)].append(results.label)
    rows = [
        TableRow(header, cells, format_list(labels))
        for (header, *cells), labels in sorted(
            labels_by_row.items(), key=lambda item: (-len(item[1]), item[1])
        )
    ]
    notes = [
        "Points: the number of distinct configurations; equivalent ones count once.",
        captions.describe_method(all_results),
        captions.describe_marks(rows),
    ]
    columns = [
        *(TableColumn(name, is_numeric=False) for name in (*common, "Other hyperparameters")),
        TableColumn("Points"),
    ]
    title = f"{kind.label}: hyperparameter grids"
    return ReportTable(
        f"grids_{kind.name}", title, notes, columns, rows, section_header="Data sets"
    )


def _make_grid_cells(result: ExperimentResult, common: list[str]) -> tuple[TableCell, ...]:
    experiment = result.experiment
    values = {
        name: ", ".join(
            map(
                format_hyperparameter_value,
                sorted(set(experiment.grid[name]), key=make_value_sort_key),
            )
        )
        for name in sorted(experiment.grid)
    }
    other_text = "; ".join(f"{name}: {text}" for name, text in values.items() if name not in common)
    texts = (
        TableCell.from_text(text) if text else BLANK
        for text in (*map(values.get, common), other_text)
    )
    num_configs = experiment.count_configs()
    return make_model_cell(result), *texts, TableCell(f"{num_configs:,}", num_configs)


def _build_selection_table(kind: KindSpec, all_results: list[DatasetResults]) -> ReportTable:
    names, rows = list_hyperparameters(all_results), []
    for results in all_results:
        for result in (result for result in results if result.experiment.grid):
            best_config = result.best_config
            cells = [
                TableCell(format_hyperparameter_value(best_config[name]), best_config[name])
                if name in best_config
                else BLANK
                for name in names
            ]
            scores = [
                candidate.validation
                for candidate in result.configurations
                if get_hyperparameters(candidate.config) == best_config
            ]
            if scores and scores[0] is not None:
                cells.append(NumberFormat.from_metric(results, results.metric).make_cell(scores[0]))
            else:
                cells.append(TableCell(result.gap) if result.gap else BLANK)
            rows.append(TableRow(make_model_cell(result), cells, results.label))
    description = (
        "Validation: the selected configuration's mean score, unless the grid has one point."
    )
    notes = _list_notes(description, all_results, rows)
    columns = [TableColumn(header) for header in (*names, "Validation")]
    title = f"{kind.label}: selected hyperparameters"
    return ReportTable(
        f"selected_{kind.name}", title, notes, columns, rows, section_header="Data set"
    )


def _build_sensitivity_table(
    kind: KindSpec, all_results: list[DatasetResults], searched: SearchResults
) -> ReportTable:
    names = [
        name
        for name in list_hyperparameters(all_results)
        if any(name in effects for _, _, effects in searched)
    ]
    rows = []
    for results, result, effects in searched:
        number_format = NumberFormat.from_metric(results, results.metric)
        best_scores = {
            name: find_best_scores(results.metric, by_value) for name, by_value in effects.items()
        }
        ranges = {
            name: number_format.make_cell(max(best) - min(best))
            for name, best in best_scores.items()
        }
        rows.append(
            TableRow(
                make_model_cell(result), [ranges.get(name, BLANK) for name in names], results.label
            )
        )
    description = "The range of the best validation score over the values of each hyperparameter."
    title = f"{kind.label}: sensitivity to each hyperparameter"
    columns = [TableColumn(name) for name in names]
    notes = _list_notes(description, all_results, rows)
    return ReportTable(
        f"sensitivity_{kind.name}", title, notes, columns, rows, section_header="Data set"
    )


def _build_stability_table(
    kind: KindSpec, all_results: list[DatasetResults], searched: SearchResults
) -> ReportTable:
    rows = []
    for results, result, effects in searched:
        spreads = [
            (compute_sample_std(scores), f"{name} = {format_hyperparameter_value(value)}")
            for name, by_value in effects.items()
            for value, scores in by_value.items()
            if len(scores) > 1
        ]
        if spreads:
            number_format, cells = NumberFormat.from_metric(results, results.metric), []
            for std, fixed in (min(spreads), max(spreads)):
                cells += [TableCell.from_text(fixed), number_format.make_cell(std)]
            rows.append(TableRow(make_model_cell(result), cells, results.label))
    description = (
        "The smallest and the largest standard deviation of the configurations' validation scores "
        "when one hyperparameter is fixed."
    )
    columns = [
        TableColumn(header, group, is_numeric=header == "Std")
        for group in ("Least", "Most")
        for header in ("Fixed", "Std")
    ]
    title = f"{kind.label}: stability of the validation score"
    notes = _list_notes(description, all_results, rows)
    return ReportTable(
        f"stability_{kind.name}", title, notes, columns, rows, section_header="Data set"
    )


def _list_notes(
    description: str, all_results: list[DatasetResults], rows: list[TableRow]
) -> list[str]:
    units = captions.describe_units(all_results, [results.metric for results in all_results])
    return [
        description,
        captions.describe_method(all_results),
        units,
        captions.describe_marks(rows),
    ]
