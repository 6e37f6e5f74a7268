"""A column of class names, as class indices."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow.compute as pc

from dygbench.data.containers import Array
from dygbench.errors import DataError
from dygbench.io.context import ReadContext
from dygbench.io.tabular.cells import is_missing, match_cells
from dygbench.io.tabular.node_ids import NodeIds, sort_ids
from dygbench.io.tabular.table import CellTable

MAX_CLASSES = 1000
_MAX_LISTED_CLASSES = 12
# YAML reads these words as booleans, which `positive` holds as 0 and 1.
_BOOLEAN_SPELLINGS: dict[int | str, tuple[str, ...]] = {0: ("false", "no"), 1: ("true", "yes")}


class ClassLabels(NamedTuple):
    labels: Array  # (row,) indices into `classes`; NaN if unknown
    classes: list[str]


def read_class_labels(table: CellTable, column: int) -> ClassLabels:
    """Names are compared without case, and 1.0 is the class 1."""
    cells = table.get_text(column)
    valid_mask = ~(is_missing(cells) & ~match_cells(cells, "none")) & ~match_cells(
        cells, "unknown|unlabell?ed"
    )
    names = pc.replace_substring_regex(
        pc.utf8_normalize(pc.utf8_lower(cells.filter(valid_mask)), "NFKC"),
        r"^(-?\d+)[.,]0+$",
        r"\1",
    )
    # "fraud." is the class "fraud" only if both occur, so that "U.S." keeps its name.
    stripped_names = pc.utf8_rtrim(names, ".")
    names = pc.if_else(pc.is_in(stripped_names, pc.unique(names)), stripped_names, names)
    ids = NodeIds.from_values(names.combine_chunks())
    return _encode_classes(valid_mask, ids, table.path, table.context)


def make_blank_labels(table: CellTable) -> ClassLabels:
    """The labels of a table without a label column, which only a trained model accepts."""
    return ClassLabels(np.full(len(table), np.nan), table.context.trained_classes)


def convert_class_indices(values: Array, path: Path, context: ReadContext) -> ClassLabels:
    """`values` (row,) are whole numbers. A negative one or NaN is an unknown label."""
    valid_mask = values >= 0
    if (values[valid_mask] % 1).any():
        raise ValueError(f"`y` contains fractions, not classes; {_describe_alternative(context)}")
    ids = NodeIds.from_values(values[valid_mask].astype(np.int64))
    return _encode_classes(valid_mask, ids, path, context)


def _encode_classes(
    valid_mask: Array, names: NodeIds, path: Path, context: ReadContext
) -> ClassLabels:
    """`names` has the class of each row in `valid_mask`."""
    if context.trained_classes and set(names.names.to_pylist()) <= set(context.trained_classes):
        labels = np.full(len(valid_mask), np.nan)
        labels[valid_mask] = names.find_indices(context.trained_classes)
        return ClassLabels(labels, context.trained_classes)
    if not valid_mask.any():
        raise DataError(f"{path}: every label is missing or unknown. Check `target`.")
    classes = sort_ids(names).to_pylist()
    if len(classes) > MAX_CLASSES:
        raise DataError(
            f"{path} has {len(classes):,} classes; the limit is {MAX_CLASSES:,}. "
            f"For numbers, {_describe_alternative(context)}."
        )
    if context.options.positive is not None:
        positive = str(context.options.positive).lower()
        if positive not in classes:
            spellings = _BOOLEAN_SPELLINGS.get(context.options.positive, ())
            positive = next((name for name in spellings if name in classes), positive)
        if positive not in classes or len(classes) != 2:
            raise DataError(f"{path}: `positive` must be one of two classes; they are {classes}.")
        classes.sort(key=lambda name: name == positive)
    # The positive class of events may depend on the training split, which is not known yet.
    names_positive = len(classes) == 2 and not context.has_event_labels
    context.add_note(
        path,
        f"the classes are {', '.join(classes[:_MAX_LISTED_CLASSES])}"
        + (f"; {classes[1]} is the `positive` one." if names_positive else "."),
    )
    labels = np.full(len(valid_mask), np.nan)
    labels[valid_mask] = indices = names.find_indices(classes)
    counts = np.bincount(indices)
    if len(classes) > 2 and counts.min() == 1:
        context.add_note(
            path, f"the class {classes[counts.argmin()]!r} has only one row. Check its spelling."
        )
    return ClassLabels(labels, classes)


def _describe_alternative(context: ReadContext) -> str:
    if context.has_event_labels:
        return "group the values into classes first"
    return "set `task: node_regression`"
