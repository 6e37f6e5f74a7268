"""Tables of test scores, ranks and pairwise differences."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from dygbench.config.specs import KindSpec
from dygbench.evaluation.metrics import split_metric_name
from dygbench.report import captions
from dygbench.report.formatting import (
    NumberFormat,
    format_metric_header,
    format_metric_label,
    get_metric_step,
)
from dygbench.report.results import DatasetResults, ExperimentResult
from dygbench.report.statistics import DatasetStatistics
from dygbench.report.table import BLANK, ReportTable, TableCell, TableColumn, TableRow
from dygbench.report.verdicts import Standing, classify_pair, compute_standings
from dygbench.store.paths import slugify_name

# The convention of the forecasting literature for a horizon above 1.
_MULTI_STEP_METRICS = ("mae", "rmse", "mape")
_DYGLIB_METRICS = ("ap", "auroc", "ap_historical", "ap_inductive", "ap_new_node")
type ScoreColumn = tuple[DatasetResults, str, TableColumn]  # a column with its data set and metric


def build_headline_tables(
    all_results: list[DatasetResults], statistics: dict[str, DatasetStatistics]
) -> Iterator[ReportTable]:
    """One table per kind and task, with the selection and headline metrics of its data sets."""
    groups = defaultdict(list)
    for results in all_results:
        groups[results.dataset.kind_spec, results.dataset.task_spec].append(results)
    for (kind, task), group in groups.items():
        score_columns = [
            (results, metric, TableColumn(format_metric_header(metric), results.label, "std"))
            for results in group
            for metric in results.metrics
            if metric in (results.metric, *_get_headline_metrics(results))
        ]
        title = f"{kind.label}, {task.label}: test scores"
        yield _build_score_table(
            f"scores_{kind.name}_{task.name}", title, group, score_columns, statistics
        )


def _get_headline_metrics(results: DatasetResults) -> tuple[str, ...]:
    dataset = results.dataset
    if "ap_inductive" in results.metrics:
        return _DYGLIB_METRICS
    return _MULTI_STEP_METRICS if dataset.horizon > 1 else dataset.task_spec.headline_metrics


def build_dataset_tables(
    results: DatasetResults, statistics: dict[str, DatasetStatistics]
) -> Iterator[ReportTable]:
    """One data set's tables: the differences, every metric, and the errors at each step ahead."""
    if not results.rank_results(results.metric):
        return
    name = slugify_name(results.dataset.name)
    yield _build_difference_table(results, statistics[results.dataset.name])
    overall, by_step = [], defaultdict(list)
    for metric in results.metrics:
        if step := get_metric_step(metric):
            by_step[split_metric_name(metric)[0]].append(
                (results, metric, TableColumn(str(step), "Steps ahead", "std"))
            )
        else:
            overall.append(
                (results, metric, TableColumn(format_metric_header(metric), spread="std"))
            )
    title = f"{results.label}: all test scores"
    yield _build_score_table(f"metrics_{name}", title, [results], overall, statistics)
    for formula, score_columns in by_step.items():
        title = f"{results.label}: test {format_metric_label(formula)} at each step ahead"
        yield _build_score_table(
            f"steps_{formula}_{name}", title, [results], score_columns, statistics
        )


def build_rank_table(by_kind: dict[KindSpec, list[DatasetResults]]) -> ReportTable:
    """Each model's mean, best and worst rank over the data sets of a kind."""
    rows = []
    for kind, kind_results in by_kind.items():
        scored = [results for results in kind_results if results.rank_results(results.metric)]
        rankings = [{r.name: r for r in results.rank_results(results.metric)} for results in scored]
        common = [r for r in list_models(scored) if all(r.name in ranking for ranking in rankings)]
        ranks = defaultdict(list)
        for results, ranking in zip(scored, rankings, strict=True):
            names = [name for name in ranking if name in {r.name for r in common}]
            means = [ranking[name].compute_mean(results.metric) for name in names]
            for name, mean in zip(names, means, strict=True):
                ranks[name].append(means.index(mean) + (means.count(mean) + 1) / 2)
        for result in sorted(common, key=lambda result: sum(ranks[result.name])):
            model_ranks = ranks[result.name]
            numbers = (
                (sum(model_ranks) / len(model_ranks), ".2f"),
                (min(model_ranks), "g"),
                (max(model_ranks), "g"),
                (len(model_ranks), ""),
            )
            cells = [TableCell(format(value, format_spec), value) for value, format_spec in numbers]
            rows.append(TableRow(make_model_cell(result), cells, kind.label))
    all_results = [results for group in by_kind.values() for results in group]
    notes = [
        "Ranks by the mean test score in each data set's selection metric, among the models that "
        "have one on every data set of the kind. 1 is best, and ties share a rank.",
        captions.describe_method(all_results),
        captions.describe_marks(rows),
    ]
    columns = [TableColumn(header) for header in ("Mean rank", "Best", "Worst", "Data sets")]
    return ReportTable(
        "ranks", "Mean ranks across data sets", notes, columns, rows, section_header="Kind"
    )


def list_models(all_results: list[DatasetResults]) -> list[ExperimentResult]:
    """One result per model that runs on any of the data sets, with the baselines last."""
    models = {result.name: result for results in all_results for result in results}
    return sorted(models.values(), key=lambda result: result.experiment.model.baseline)


def make_model_cell(result: ExperimentResult) -> TableCell:
    marks = "".join(captions.INPUT_MARKS[use] for use in result.experiment.model.uses)
    return TableCell(result.label, result.label, marks=marks)


def make_model_row(result: ExperimentResult, cells: list[TableCell]) -> TableRow:
    return TableRow(make_model_cell(result), cells, "baselines" * result.experiment.model.baseline)


def make_score_cell(
    results: DatasetResults, result: ExperimentResult | None, metric: str
) -> TableCell:
    """The mean and standard deviation of `metric`, or the reason why there is no score."""
    if result is None or not result.get_scores(metric):
        return TableCell(result.gap) if result and result.gap else BLANK
    spread = result.compute_std(metric) if len(result.get_scores(metric)) > 1 else None
    cell = NumberFormat.from_metric(results, metric).make_cell(result.compute_mean(metric), spread)
    return replace(cell, marks=captions.get_run_marks(result) * (metric == results.metric))


def mark_standing(cell: TableCell, standing: Standing | None) -> TableCell:
    if standing == "inconclusive":
        return replace(cell, marks=captions.INCONCLUSIVE_MARK + cell.marks)
    return replace(cell, emphasis=standing)


def _build_score_table(
    name: str,
    title: str,
    all_results: list[DatasetResults],
    score_columns: list[ScoreColumn],
    statistics: dict[str, DatasetStatistics],
) -> ReportTable:
    standings = [
        compute_standings(results, statistics[results.dataset.name], metric)
        for results, metric, _ in score_columns
    ]
    rows = []
    for model in list_models(all_results):
        cells = [
            mark_standing(
                make_score_cell(results, results.find_result(model.name), metric),
                column.get(model.name),
            )
            for (results, metric, _), column in zip(score_columns, standings, strict=True)
        ]
        rows.append(make_model_row(model, cells))
    metrics = [metric for _, metric, _ in score_columns]
    notes = [
        captions.describe_seeds(all_results),
        captions.describe_method(all_results),
        captions.describe_units(all_results, metrics),
        captions.describe_direction(metrics[0]),
        captions.describe_variants(all_results, metrics),
        captions.describe_emphasis(all_results, statistics),
        captions.describe_marks(rows),
    ]
    return ReportTable(name, title, notes, [column for _, _, column in score_columns], rows)


def _build_difference_table(results: DatasetResults, statistics: DatasetStatistics) -> ReportTable:
    metric, number_format = results.metric, NumberFormat.from_metric(results, results.metric)
    references = {
        "the best": results.rank_results(metric)[:1],
        "the best baseline": results.rank_results(metric, baseline=True)[:1],
    }
    reference_by_group = {
        f"Against {role}": ranked[0] for role, ranked in references.items() if ranked
    }
    columns = [TableColumn(format_metric_header(metric), spread="std")]
    for group in reference_by_group:
        columns += [TableColumn("Difference", group, "margin"), TableColumn("p", group)]
        columns.append(TableColumn("Verdict", group, is_numeric=False))
    standings = compute_standings(results, statistics, metric)
    rows = []
    for result in results.rank_results(metric):
        cells = [
            mark_standing(make_score_cell(results, result, metric), standings.get(result.name))
        ]
        for reference in reference_by_group.values():
            mean_difference = result.compute_mean(metric) - reference.compute_mean(metric)
            if pair := classify_pair(results, statistics, metric, result, reference):
                difference = pair.difference
                p_text = "<0.001" if difference.p_value < 0.001 else f"{difference.p_value:.3f}"
                cells += [
                    number_format.make_cell(mean_difference, difference.margin, "+"),
                    TableCell(p_text, difference.p_value),
                ]
                cells.append(TableCell.from_text(pair.verdict))
            else:
                cells += [
                    BLANK
                    if result is reference
                    else number_format.make_cell(mean_difference, sign="+"),
                    BLANK,
                    BLANK,
                ]
        rows.append(TableRow(make_model_cell(result), cells))
    notes = [
        *(
            f"{role.capitalize()}: {ranked[0].label}."
            for role, ranked in references.items()
            if ranked
        ),
        captions.describe_significance_test(statistics),
        captions.describe_seeds([results]),
        captions.describe_method([results]),
        captions.describe_units([results], [metric]),
        captions.describe_direction(metric),
        captions.describe_emphasis([results], {results.dataset.name: statistics}),
        captions.describe_marks(rows),
    ]
    title = f"{results.label}: significance of the differences in {format_metric_label(metric)}"
    return ReportTable(
        f"differences_{slugify_name(results.dataset.name)}", title, notes, columns, rows
    )
