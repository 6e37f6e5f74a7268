"""Feature columns as a matrix: numbers, then one 0/1 indicator column for each category."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dygbench.data.containers import Array, CategoricalColumn
from dygbench.errors import DataError
from dygbench.io.limits import MAX_CATEGORIES, MAX_INDICATOR_VALUES
from dygbench.io.tabular.cells import factorize_cells, is_missing, match_cells
from dygbench.io.tabular.column_names import normalize_name
from dygbench.io.tabular.column_roles import ColumnResolver
from dygbench.io.tabular.node_ids import NodeIds, fold_ids, sort_ids
from dygbench.io.tabular.numbers import NOT_A_NUMBER, is_numeric, parse_matrix
from dygbench.io.tabular.table import CellTable

# With more distinct values than this, a column in which few values repeat is an id or free text.
_MAX_UNREPEATED_CATEGORIES = 20
_MAX_NOTED_CATEGORIES = 8
_NUMBER_PREFIX = r"(?s)[-+\x{2212}$€£¥<>~(]* ?[.,]?\d.*"


class FeatureMatrix(NamedTuple):
    values: Array  # (row, feature) float32
    names: list[str]  # an indicator is named "column=category"
    categories: tuple[CategoricalColumn, ...]


def read_features(
    resolver: ColumnResolver, columns: list[int], missing_allowed: bool = False
) -> FeatureMatrix:
    """Encode `columns` of the resolver's table. An empty categorical cell sets no indicator.

    The indicators cover the whole file. `data.categories` later keeps the training split's.
    """
    table = resolver.table
    categorical = [column for column in columns if _is_categorical(resolver, column)]
    numeric = [column for column in columns if column not in categorical]
    try:
        blocks = [parse_matrix(table, numeric, missing_allowed)]
    except DataError as error:
        if not str(error).endswith(NOT_A_NUMBER):
            raise
        advice = "If the column holds categories, list it under `columns: {categories: [...]}`."
        raise DataError(f"{error} {advice}") from None
    names, categories = [table.get_label(column) for column in numeric], []
    for column in categorical:
        label = table.get_label(column)
        indicators, vocabulary = _encode_categories(resolver, column)
        categories.append(CategoricalColumn(normalize_name(label) or label, len(names), vocabulary))
        names += [f"{label}={category}" for category in vocabulary]
        blocks.append(indicators)
    values = np.concatenate(blocks, axis=1, dtype=np.float32) if categorical else blocks[0]
    return FeatureMatrix(values, names, tuple(categories))


def _is_categorical(resolver: ColumnResolver, column: int) -> bool:
    """Undeclared text such as 12kg or 2020-01-31 is more likely a misread number than a class."""
    table = resolver.table
    if column in resolver.categorical or _get_trained_vocabulary(table, column) is not None:
        return True
    if table.columns[column].type != pa.string() or is_numeric(table, column):
        return False
    distinct = pc.unique(table.columns[column])
    distinct = distinct.filter(~is_missing(distinct))
    return bool(2 * match_cells(distinct, _NUMBER_PREFIX).sum() < len(distinct))


def _get_trained_vocabulary(table: CellTable, column: int) -> list[str] | None:
    label = table.get_label(column)
    return table.context.trained_categories.get((table.path, normalize_name(label) or label))


def _encode_categories(resolver: ColumnResolver, column: int) -> tuple[Array, tuple[str, ...]]:
    """The indicators (row, category) bool, and the sorted categories."""
    table = resolver.table
    distinct, codes = factorize_cells(table.get_text(column))
    names = pc.replace_substring_regex(fold_ids(distinct), r"\s+", " ")
    names = pc.replace_substring_regex(names, r"^(-?\d+)[.,]0+$", r"\1")
    is_filled = ~is_missing(distinct)
    found = pc.unique(names.filter(is_filled))
    trained = _get_trained_vocabulary(table, column)
    if trained is None:
        _check_cardinality(resolver, column, len(found), int(is_filled[codes].sum()))
    else:
        # Further indicators only order simultaneous events, as in the data that was trained on.
        parts = [pa.array(trained, pa.string())] + [found] * (len(found) <= MAX_CATEGORIES)
        found = pc.unique(pa.concat_arrays(parts))
    vocabulary = sort_ids(NodeIds(found, np.arange(len(found)))).to_pylist()
    listed = vocabulary[:_MAX_NOTED_CATEGORIES] + ["..."] * (len(found) > _MAX_NOTED_CATEGORIES)
    table.add_note(
        f"column {table.get_label(column)!r} has {len(found)} categories ({', '.join(listed)})."
    )
    indices = NodeIds(names, codes).find_indices(vocabulary)
    return indices[:, None] == np.arange(len(vocabulary)), tuple(vocabulary)


def _check_cardinality(
    resolver: ColumnResolver, column: int, category_count: int, filled_count: int
) -> None:
    table = resolver.table
    subject = f"column {table.get_label(column)!r} has {category_count:,} distinct values"
    limit = min(MAX_CATEGORIES, MAX_INDICATOR_VALUES // len(table))
    if category_count > limit:
        raise table.make_error(
            f"{subject}, and the limit for a categorical feature of {len(table):,} rows is "
            f"{limit}. Merge its rare values into one, or remove it from `columns`."
        )
    is_unrepeated = category_count > max(_MAX_UNREPEATED_CATEGORIES, filled_count / 2)
    if is_unrepeated and column not in resolver.categorical:
        raise table.make_error(
            f"{subject} in {filled_count:,} cells, like an identifier or free text. Remove it "
            "from `columns`, or list it under `columns: {categories: [...]}` to encode it."
        )
