"""Formatting of metric names, numbers and lists."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

from dygbench.evaluation.metrics import is_higher_better, split_metric_name
from dygbench.report.results import DatasetResults
from dygbench.report.table import TableCell
from dygbench.types import HyperparameterValue
from dygbench.utils.terminal import format_count as format_count

_FORMULA_LABELS = {"accuracy": "accuracy", "balanced_accuracy": "balanced accuracy"}
_VARIANT_LABELS = {
    "historical": "hist.",
    "inductive": "ind.",
    "new_node": "new-node",
    "historical_new_node": "hist. new-node",
    "inductive_new_node": "ind. new-node",
}


@dataclass(frozen=True)
class NumberFormat:
    """The scale factor and the format specification of one column's numbers."""

    factor: float
    format_spec: str

    @classmethod
    def from_magnitude(cls, reference: float) -> NumberFormat:
        """About four significant digits for numbers of the magnitude of `reference`."""
        magnitude = math.floor(math.log10(abs(reference))) if reference else 0
        if not -5 <= magnitude <= 6:
            return cls(1, ".3e")
        return cls(1, f".{max(0, min(4, 3 - magnitude), 2 - magnitude)}f")

    @classmethod
    def from_metric(cls, results: DatasetResults, metric: str) -> NumberFormat:
        if is_percentage(metric):
            return cls(100, ".2f")
        ranked = results.rank_results(metric)
        return cls.from_magnitude(ranked[0].compute_mean(metric) if ranked else 1)

    def format_value(self, value: float, sign: str = "") -> str:
        scaled = value * self.factor
        # Scientific notation keeps an outlier from widening the whole column.
        format_spec = self.format_spec if abs(scaled) < 1e7 else ".3e"
        return format(scaled, f"{sign}z{format_spec}").replace("-", "\N{MINUS SIGN}")

    def make_cell(self, value: float, spread: float | None = None, sign: str = "") -> TableCell:
        spread_text = "" if spread is None else self.format_value(spread)
        return TableCell(self.format_value(value, sign), value, spread_text, spread)


def is_percentage(metric: str) -> bool:
    return is_higher_better(metric) or split_metric_name(metric)[0] == "mape"


def get_metric_step(metric: str) -> int | None:
    """The single step ahead that `metric` covers: 3 for `mae_h3`."""
    digits = split_metric_name(metric)[1].removeprefix("h")
    return int(digits) if digits.isdigit() else None


def format_metric_label(metric: str) -> str:
    formula, variant = split_metric_name(metric)
    if step := get_metric_step(metric):
        variant = f"at step {step}"
    formula_label = _FORMULA_LABELS.get(formula, formula.upper())
    return f"{formula_label} {_VARIANT_LABELS.get(variant, variant)}".strip()


def format_metric_header(metric: str) -> str:
    label = format_metric_label(metric)
    return label[0].upper() + label[1:]


def format_metric_with_unit(metric: str) -> str:
    return format_metric_label(metric) + (" (%)" if is_percentage(metric) else "")


def format_hyperparameter_value(value: HyperparameterValue) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    return f"{value:g}" if isinstance(value, float) else str(value)


def format_list(items: Iterable[str]) -> str:
    """Such as "a, b and c". `items` must not be empty."""
    *leading, last = items
    return f"{', '.join(leading)} and {last}" if leading else last
