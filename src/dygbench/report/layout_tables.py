"""The tables that a study defines, and those that are customary under a protocol."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from dygbench.config.report import TableConfig
from dygbench.config.validation import make_unknown_name_error
from dygbench.report.layouts import TableLayout
from dygbench.report.results import DatasetResults
from dygbench.report.statistics import DatasetStatistics
from dygbench.report.table import ReportTable, TableRow
from dygbench.store.paths import slugify_name

_DYGLIB_NEGATIVES = {
    "ap": "Random negatives",
    "ap_historical": "Historical negatives",
    "ap_inductive": "Inductive negatives",
}
# By table name: the suffix of the metrics, and the events that they cover.
_DYGLIB_SETTINGS = {
    "dyglib_transductive": ("", "Transductive"),
    "dyglib_new_node": ("_new_node", "Inductive (new-node)"),
}
_TRAFFIC_METRICS = tuple(
    formula + step for step in ("_h3", "_h6", "_h12", "") for formula in ("mae", "rmse", "mape")
)
_NOUNS = {"datasets": "data set", "models": "model", "metrics": "metric"}


def build_custom_tables(
    configs: tuple[TableConfig, ...],
    all_results: list[DatasetResults],
    statistics: dict[str, DatasetStatistics],
) -> tuple[list[ReportTable], list[str]]:
    """The tables that are not empty, and a warning for each name that selects nothing.

    Such a name is no error, because a narrowed or unfinished run lacks some valid ones.
    """
    tables, warnings = [], []
    for index, config in enumerate(configs):
        layout, location = TableLayout(config, all_results, statistics), f"report.tables[{index}]"
        requests = [(key, _NOUNS[key], names) for key, names in layout.available_names.items()]
        label_names = [name for names in layout.available_names.values() for name in names]
        for key, noun, valid_names in [*requests, ("labels", "name", label_names)]:
            warnings += [
                f"Left out: {make_unknown_name_error(f'{location}.{key}', noun, name, valid_names)}"
                for name in getattr(config, key)
                if name not in valid_names
            ]
        if layout.models and layout.metrics:
            tables.append(layout.build_table(f"custom_{config.name}", "Test scores"))
    return tables, warnings


def build_protocol_tables(
    all_results: list[DatasetResults], statistics: dict[str, DatasetStatistics]
) -> Iterator[ReportTable]:
    """The layouts of the papers on each protocol, with their figures where these are comparable."""

    def build_table(
        name: str, title: str, datasets: list[DatasetResults], **settings: Any
    ) -> list[ReportTable]:
        config = TableConfig(name="protocol", published=True, **settings)
        layout = TableLayout(config, datasets, statistics)
        return [layout.build_table(name, title)] if layout.metrics else []

    dyglib_results = [each for each in all_results if each.dataset.protocol.base == "dyglib"]
    link_results = [each for each in dyglib_results if not each.dataset.task_spec.has_node_labels]
    for name, (suffix, setting) in _DYGLIB_SETTINGS.items():
        labels = {metric + suffix: label for metric, label in _DYGLIB_NEGATIVES.items()}
        title = f"{setting} link prediction: test AP"
        yield from build_table(
            name, title, link_results, rows="datasets", metrics=tuple(labels), labels=labels
        )
    for results in all_results:
        protocol = results.dataset.protocol.base
        name = f"{protocol}_{slugify_name(results.dataset.name)}"
        if protocol == "tgb":
            for table in build_table(name, f"{results.label}: test MRR", [results], metrics="mrr"):
                yield replace(table, rows=sorted(table.rows, key=_get_score, reverse=True))
        elif protocol == "traffic":
            title = f"{results.label}: test errors at single steps ahead and overall"
            yield from build_table(name, title, [results], metrics=_TRAFFIC_METRICS)


def _get_score(row: TableRow) -> float:
    return float(row.cells[0].value or 0)
