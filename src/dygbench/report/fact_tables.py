"""Tables of the data sets' statistics and of the models' size and run time."""

import numpy as np

from dygbench.config.specs import KindSpec
from dygbench.data.split import SPLITS
from dygbench.report import captions
from dygbench.report.formatting import format_list
from dygbench.report.results import DatasetResults, ExperimentResult, compute_sample_std
from dygbench.report.score_tables import make_model_cell
from dygbench.report.table import BLANK, ReportTable, TableCell, TableColumn, TableRow

_STATISTIC_HEADERS = {"unscored_links": "Unscored test links"}


def build_data_table(kind: KindSpec, all_results: list[DatasetResults]) -> ReportTable:
    """One row per data set of `kind`: its task, statistics and split sizes."""
    all_statistics = [
        results.metadata.statistics if results.metadata else {} for results in all_results
    ]
    names = list(dict.fromkeys(name for statistics in all_statistics for name in statistics))
    rows = []
    for results, statistics in zip(all_results, all_statistics, strict=True):
        sizes = [
            _make_statistic_cell("", results.metadata.sizes[split])
            if results.metadata
            else TableCell("missing")
            for split in SPLITS
        ]
        cells = [
            _make_statistic_cell(name, statistics[name]) if name in statistics else BLANK
            for name in names
        ]
        rows.append(
            TableRow(
                TableCell.from_text(results.label),
                [TableCell.from_text(results.dataset.task_spec.label), *cells, *sizes],
            )
        )
    unit = "Events" if kind.is_stream else "Steps"
    columns = [
        TableColumn("Task", is_numeric=False),
        *(
            TableColumn(_STATISTIC_HEADERS.get(name, name.replace("_", " ").capitalize()))
            for name in names
        ),
        *(TableColumn(split.capitalize(), f"{unit} in the split") for split in SPLITS),
    ]
    notes = [captions.describe_method(all_results), captions.describe_marks(rows)]
    return ReportTable(
        f"data_{kind.name}", f"{kind.label}: data sets", notes, columns, rows, "Data set"
    )


def build_cost_table(kind: KindSpec, all_results: list[DatasetResults]) -> ReportTable:
    """One row per data set of `kind` and model: its parameter count and run times."""
    rows = [
        TableRow(make_model_cell(result), _make_cost_cells(result), results.label)
        for results in all_results
        for result in results
    ]
    environment = collect_environment(all_results)
    gpus = [device for device in environment.get("device", []) if device != "cpu"]
    hardware = [*environment.get("processor", []), *gpus]
    notes = [
        "Trainable parameters of the selected configuration; seconds for one model's forward pass "
        f"over the whole data set on one {'GPU' if gpus else 'core'}; epochs and CPU seconds of "
        "one run, as its share of the trials trained together; CPU seconds of the whole search.",
        f"Measured on {format_list(hardware)}." if hardware else "",
        captions.describe_seeds(all_results),
        captions.describe_method(all_results),
        captions.describe_marks(rows),
    ]
    columns = [
        TableColumn("Parameters"),
        TableColumn("Forward pass (s)", spread="std"),
        TableColumn("Epochs", spread="std"),
        TableColumn("Training (s)", spread="std"),
        TableColumn("Search (s)"),
    ]
    title = f"{kind.label}: size and time"
    return ReportTable(f"cost_{kind.name}", title, notes, columns, rows, section_header="Data set")


def collect_environment(all_results: list[DatasetResults]) -> dict[str, list[str]]:
    """The distinct versions and hardware of the assessed runs, by name."""
    items = {
        item
        for results in all_results
        for r in results
        for run in r.runs
        for item in run.environment.items()
    }
    names = sorted({name for name, _ in items})
    return {name: sorted(value for key, value in items if key == name) for name in names}


def _make_statistic_cell(name: str, value: int | float | str) -> TableCell:
    if isinstance(value, str):
        return TableCell.from_text(value)
    format_spec = ".1%" if name.endswith("_share") else "," if isinstance(value, int) else ",.4g"
    return TableCell(format(value, format_spec), value)


def _make_cost_cells(result: ExperimentResult) -> list[TableCell]:
    runs, is_deterministic = result.scored, result.experiment.model.rule
    search_cell = _make_seconds_cell([sum(trial.cpu_seconds for trial in result.trials)])
    forward_seconds = [run.forward_seconds for run in runs if run.forward_seconds is not None]
    if result.gap:
        return [TableCell(result.gap), BLANK, BLANK, BLANK, search_cell if result.trials else BLANK]
    epoch_cell = _make_mean_cell([run.epochs for run in runs], 0, captions.get_run_marks(result))
    return [
        BLANK if is_deterministic else _make_statistic_cell("", runs[0].parameters),
        _make_seconds_cell(forward_seconds) if forward_seconds else BLANK,
        BLANK if is_deterministic else epoch_cell,
        _make_seconds_cell([run.cpu_seconds for run in runs]),
        search_cell if result.trials else BLANK,
    ]


def _make_seconds_cell(values: list[float]) -> TableCell:
    return _make_mean_cell(values, sum(bool(np.mean(values) < limit) for limit in (100, 10, 1)))


def _make_mean_cell(values: list[float], decimals: int, marks: str = "") -> TableCell:
    mean, format_spec = float(np.mean(values)), f",.{decimals}f"
    if len(values) == 1:
        return TableCell(format(mean, format_spec), mean, marks=marks)
    spread = compute_sample_std(values)
    return TableCell(format(mean, format_spec), mean, format(spread, format_spec), spread, marks)
