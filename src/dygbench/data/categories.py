"""The vocabularies of categorical features: those of the training split, or of a trained model."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import compress
from typing import Any

import numpy as np

from dygbench.data.containers import Array, CategoricalColumn, NodeRows, SeriesData, TemporalGraph
from dygbench.data.prepared import PreparedData
from dygbench.errors import DataError

type Vocabularies = dict[str, dict[str, list[str]]]  # a graph's field -> column -> its categories


def restrict_categories[Graph: TemporalGraph](
    graph: Graph,
    dataset_name: str,
    training_rows: Mapping[str, Array | slice],
    reference: PreparedData | None,
) -> Graph:
    """Keep the indicators of the categories that occur in training. Others then encode as zeros.

    Args:
        training_rows: For each field of `graph.categories`, its rows in the training split.
        reference: A trained model's data, whose vocabularies apply in place of those.
    """
    if reference is not None:
        return apply_vocabularies(graph, reference.vocabularies)
    vocabularies: Vocabularies = {}
    for field, columns in graph.categories.items():
        values = _get_values(graph, field)[training_rows[field]]
        is_seen = (values > 0).any(axis=tuple(range(values.ndim - 1)))
        vocabularies[field] = {
            column.name: list(compress(column.vocabulary, is_seen[column.span]))
            for column in columns
        }
        for name, vocabulary in vocabularies[field].items():
            if not vocabulary:
                raise DataError(
                    f"{dataset_name}: the categorical column {name!r} has no value in the "
                    "training split. Remove it from `columns`, or change `split`."
                )
    return apply_vocabularies(graph, vocabularies)


def apply_vocabularies[Graph: TemporalGraph](graph: Graph, vocabularies: Vocabularies) -> Graph:
    """Drop the indicators that `vocabularies` lacks. `graph` must have all of those it lists."""
    actual = get_vocabularies(graph)
    for field in sorted(actual.keys() | vocabularies.keys()):
        expected, found = vocabularies.get(field, {}), actual.get(field, {})
        if names := expected.keys() ^ found.keys():
            raise DataError(
                f"Column {min(names)!r} is a categorical feature in only one of the data and the "
                "model's training data. Supply the columns that the model was trained on."
            )
        for name, vocabulary in expected.items():
            if absent := set(vocabulary) - set(found[name]):
                raise DataError(f"Column {name!r} lacks the trained category {min(absent)!r}.")
        graph = _select_indicators(graph, field, expected)
    return graph


def drop_indicators[Graph: TemporalGraph](graph: Graph) -> Graph:
    """`graph` with its numeric features alone."""
    for field in graph.categories:
        graph = _select_indicators(graph, field, {})
    return graph


def get_vocabularies(graph: TemporalGraph) -> Vocabularies:
    return {
        field: {column.name: list(column.vocabulary) for column in columns}
        for field, columns in graph.categories.items()
    }


def build_category_details(graph: TemporalGraph) -> dict[str, Any]:
    """Empty without categories, so that the fingerprints of other data do not change."""
    return {"categories": get_vocabularies(graph)} if graph.categories else {}


def _get_values(graph: TemporalGraph, field: str) -> Array:
    values: Array | NodeRows = getattr(graph, field)
    return values.values if isinstance(values, NodeRows) else values


def _select_indicators[Graph: TemporalGraph](
    graph: Graph, field: str, vocabularies: dict[str, list[str]]
) -> Graph:
    values, columns = _get_values(graph, field), graph.categories[field]
    is_kept = np.ones(values.shape[-1], bool)
    for column in columns:
        kept = vocabularies.get(column.name, [])
        is_kept[column.span] = [category in kept for category in column.vocabulary]
    if is_kept.all():
        return graph
    new_indices = (np.cumsum(is_kept) - is_kept).tolist()
    kept_columns = tuple(
        CategoricalColumn(column.name, new_indices[column.start], vocabulary)
        for column in columns
        if (vocabulary := tuple(compress(column.vocabulary, is_kept[column.span])))
    )
    old, new = getattr(graph, field), values.compress(is_kept, axis=-1)
    changes: dict[str, Any] = {
        field: replace(old, values=new) if isinstance(old, NodeRows) else new,
        "categories": {**graph.categories, field: kept_columns},
    }
    if isinstance(graph, SeriesData):
        changes["channels"] = list(compress(graph.channels, is_kept))
        changes["known"] = tuple(new_indices[index] for index in graph.known if is_kept[index])
        if rows := graph.covariate_rows:
            is_file_channel_kept = is_kept[len(is_kept) - rows.values.shape[1] :]
            changes["covariate_rows"] = replace(rows, values=rows.values[:, is_file_channel_kept])
    return replace(graph, **changes)
