"""Builds the table of test scores that a `TableConfig` describes."""

from dataclasses import replace
from functools import cached_property

from dygbench.config.report import TableConfig
from dygbench.evaluation.metrics import split_metric_name
from dygbench.report import captions, literature
from dygbench.report.formatting import format_metric_header, get_metric_step
from dygbench.report.results import DatasetResults
from dygbench.report.score_tables import (
    list_models,
    make_model_cell,
    make_score_cell,
    mark_standing,
)
from dygbench.report.statistics import DatasetStatistics
from dygbench.report.table import BLANK, ReportTable, TableCell, TableColumn, TableRow
from dygbench.report.verdicts import compute_standings

_PUBLISHED_SUFFIX = ", published"


class TableLayout:
    """The scores that `config` selects. Names that select nothing are left out.

    Attributes:
        datasets: The selected data sets, each with only the selected models.
        metrics: The selected metrics.
        models: The names of the selected models, also of those with only published figures.
    """

    def __init__(
        self,
        config: TableConfig,
        all_results: list[DatasetResults],
        statistics: dict[str, DatasetStatistics],
    ) -> None:
        self._config, self._statistics = config, statistics
        by_name = {results.dataset.name: results for results in all_results}
        datasets = [by_name[name] for name in config.datasets or by_name if name in by_name]
        self._published = {
            results.dataset.name: literature.get_published_models(results)
            for results in (datasets if config.published else ())
        }
        self._metrics_by_dataset = {each.dataset.name: each.metrics for each in datasets}
        available_metrics = [metric for results in datasets for metric in results.metrics]
        metrics = config.metrics or dict.fromkeys(results.metric for results in datasets)
        self.metrics = [metric for metric in metrics if metric in available_metrics]
        self._published_labels = {
            name: model.label
            for models in self._published.values()
            for name, model in models.items()
            if model.cells.keys() & self.metrics
        }
        self._results = {result.name: result for result in list_models(datasets)}
        listed = [
            name for name, each in self._results.items() if not each.experiment.model.baseline
        ]
        available_models = dict.fromkeys([*listed, *self._published_labels, *self._results])
        self.models = [n for n in config.models or available_models if n in available_models]
        self.datasets = [
            replace(results, results=[result for result in results if result.name in self.models])
            for results in datasets
        ]
        # The names that are valid under each key of `config`.
        self.available_names = {
            "datasets": list(by_name),
            "models": list(available_models),
            "metrics": list(dict.fromkeys(available_metrics)),
        }

    def build_table(self, name: str, title: str) -> ReportTable:
        """With a `caption`, that replaces `title`, and the generated notes are only on the page."""
        has_model_rows = self._config.rows == "models"
        columns, rows = self._lay_out_models() if has_model_rows else self._lay_out_datasets()
        compared = [each for each in self.datasets if self._published.get(each.dataset.name)]
        attribution = [
            literature.describe_sources(self._shown_published_models),
            captions.describe_per_dataset(compared, literature.describe_data_differences)
            * bool(self._shown_published_models),
        ]
        method = [
            captions.describe_seeds(self.datasets),
            captions.describe_method(self.datasets),
            captions.describe_units(self.datasets, self.metrics),
            captions.describe_variants(self.datasets, self.metrics),
            self._describe_emphasis(),
        ]
        marks, caption = captions.describe_marks(rows), self._config.caption
        return ReportTable(
            name,
            caption.removesuffix(".") or title,
            [*attribution, *([] if caption else method), marks],
            columns,
            rows,
            row_header="Model" if has_model_rows else "Data set",
            section_header="" if has_model_rows or len(self.metrics) == 1 else "Metric",
            page_notes=method if caption else [],
        )

    @cached_property
    def _shown_published_models(self) -> list[literature.PublishedModel]:
        return [
            model
            for models in self._published.values()
            for name, model in models.items()
            if name in self.models and model.cells.keys() & self.metrics
        ]

    def _lay_out_models(self) -> tuple[list[TableColumn], list[TableRow]]:
        """A row per model, followed by its published row."""
        keys = [
            (results, metric)
            for results in self.datasets
            for metric in self.metrics
            if self._has_metric(results, metric)
        ]
        rows = []
        for model in self.models:
            if model in self._results:
                cells = [self._make_cell(results, model, metric) for results, metric in keys]
                rows.append(TableRow(self._make_model_header(model), cells))
            if model in self._published_labels:
                cells = [self._get_published_cell(each, model, metric) for each, metric in keys]
                header = TableCell.from_text(self._get_model_label(model) + _PUBLISHED_SUFFIX)
                rows.append(TableRow(header, cells))
        return [self._make_column(results, metric) for results, metric in keys], rows

    def _lay_out_datasets(self) -> tuple[list[TableColumn], list[TableRow]]:
        """A section per metric, with a row per data set, followed by its published row."""
        rows = []
        for metric in self.metrics:
            section = self._get_metric_label(metric)
            for results in (each for each in self.datasets if self._has_metric(each, metric)):
                label = self._get_dataset_label(results)
                cells = [self._make_cell(results, model, metric) for model in self.models]
                rows.append(TableRow(TableCell.from_text(label), cells, section))
                cells = [self._get_published_cell(results, model, metric) for model in self.models]
                if any(cell != BLANK for cell in cells):
                    header = TableCell.from_text(label + _PUBLISHED_SUFFIX)
                    rows.append(TableRow(header, cells, section))
        return [TableColumn(self._get_model_label(m), spread="std") for m in self.models], rows

    def _has_metric(self, results: DatasetResults, metric: str) -> bool:
        return metric in self._metrics_by_dataset[results.dataset.name]

    def _make_column(self, results: DatasetResults, metric: str) -> TableColumn:
        dataset_label, header = self._get_dataset_label(results), self._get_metric_label(metric)
        if len(self.datasets) > 1:
            is_single = len(self.metrics) == 1
            header, group = (dataset_label, header) if is_single else (header, dataset_label)
        elif any(map(get_metric_step, self.metrics)) and metric not in self._config.labels:
            step, header = (
                get_metric_step(metric),
                format_metric_header(split_metric_name(metric)[0]),
            )
            group = f"Step {step}" if step else "Overall"
        else:
            group = dataset_label
        return TableColumn(header, group, "std")

    def _make_cell(self, results: DatasetResults, model: str, metric: str) -> TableCell:
        cell = make_score_cell(results, results.find_result(model), metric)
        standing = None
        if not self._shown_published_models:  # they have no predictions to test against
            statistics = self._statistics[results.dataset.name]
            standing = compute_standings(results, statistics, metric).get(model)
        if not self._config.caption:
            return mark_standing(cell, standing)
        # Only the mark that changes the meaning of a mean, since each needs a legend.
        cell = replace(cell, marks=captions.DIVERGED_MARK * (captions.DIVERGED_MARK in cell.marks))
        return mark_standing(cell, standing) if standing == "best" else cell

    def _get_published_cell(self, results: DatasetResults, model: str, metric: str) -> TableCell:
        published = self._published.get(results.dataset.name, {}).get(model)
        return published.cells.get(metric, BLANK) if published else BLANK

    def _make_model_header(self, model: str) -> TableCell:
        marks = "" if self._config.caption else make_model_cell(self._results[model]).marks
        return replace(TableCell.from_text(self._get_model_label(model)), marks=marks)

    def _describe_emphasis(self) -> str:
        if self._shown_published_models:
            return ""
        if self._config.caption:
            return "Bold is the best."
        return captions.describe_emphasis(self.datasets, self._statistics)

    def _get_model_label(self, model: str) -> str:
        result = self._results.get(model)
        default = result.label if result else self._published_labels[model]
        return self._config.labels.get(model, default)

    def _get_dataset_label(self, results: DatasetResults) -> str:
        return self._config.labels.get(results.dataset.name, results.label)

    def _get_metric_label(self, metric: str) -> str:
        return self._config.labels.get(metric, format_metric_header(metric))
