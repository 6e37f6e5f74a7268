"""The table of the prediction intervals' coverage and width."""

from dygbench.report import captions
from dygbench.report.forecasts import ForecastStatistics, IntervalGap, IntervalScores
from dygbench.report.formatting import NumberFormat, format_list
from dygbench.report.results import DatasetResults
from dygbench.report.score_tables import make_model_row
from dygbench.report.table import BLANK, ReportTable, TableCell, TableColumn
from dygbench.store.paths import slugify_name

_COVERAGE_FORMAT = NumberFormat(100, ".1f")
_GAP_DESCRIPTIONS: dict[IntervalGap, str] = {
    "not_stored": "their validation or test predictions are not stored; `--forcerun assess` trains "
    "their runs again",
    "too_few_errors": "the validation split has too few errors for this level",
}


def build_interval_table(
    results: DatasetResults, forecasts: ForecastStatistics | None
) -> ReportTable | None:
    """None if no model has intervals."""
    intervals = forecasts.intervals if forecasts else {}
    scores = {name: each for name, each in intervals.items() if isinstance(each, IntervalScores)}
    if forecasts is None or not scores:
        return None
    num_steps = results.dataset.horizon if results.dataset.horizon > 1 else 0
    width_format = NumberFormat.from_magnitude(min(each.width for each in scores.values()))
    rows = [
        make_model_row(
            result,
            [
                _make_coverage_cell(each.coverage),
                width_format.make_cell(each.width),
                *map(_make_coverage_cell, each.coverage_by_step[:num_steps]),
            ],
        )
        for result in results
        if (each := scores.get(result.name))
    ]
    columns = [
        TableColumn("Coverage"),
        TableColumn("Mean width"),
        *(TableColumn(str(step + 1), "Coverage at steps ahead") for step in range(num_steps)),
    ]
    notes = [
        "Split conformal intervals around the mean forecast over seeds, calibrated on the "
        "validation errors of each step ahead. Coverage is the share of test targets inside their "
        "interval, in %. At equal coverage, narrower is better.",
        captions.describe_units([results], ["mae"]),
        *describe_interval_gaps(results, forecasts),
        captions.describe_method([results]),
        captions.describe_marks(rows),
    ]
    title = f"{results.label}: test coverage of {forecasts.level:.0%} prediction intervals"
    name = f"intervals_{slugify_name(results.dataset.name)}"
    return ReportTable(name, title, notes, columns, rows)


def describe_interval_gaps(
    results: DatasetResults, forecasts: ForecastStatistics | None
) -> list[str]:
    """A sentence for each reason why scored models have no intervals."""
    intervals = forecasts.intervals if forecasts else {}
    return [
        f"No prediction intervals for {format_list(labels)}: {description}."
        for gap, description in _GAP_DESCRIPTIONS.items()
        if (labels := [result.label for result in results if intervals.get(result.name) == gap])
    ]


def _make_coverage_cell(coverage: float | None) -> TableCell:
    return BLANK if coverage is None else _COVERAGE_FORMAT.make_cell(coverage)
