"""A graph for a series that has none, from the correlations of its training observations."""

from dataclasses import replace

import numpy as np

from dygbench.config.plan import DatasetConfig
from dygbench.data.containers import Array, SeriesData
from dygbench.data.prepared import PreparedData
from dygbench.errors import DataError

MAX_CORRELATION_NODES = 20_000
_ROWS_PER_CHUNK = 512
_DECIMALS = 5  # so that the last digits of a matrix product do not reach the fingerprint


def attach_correlation_graph(
    raw: SeriesData, dataset: DatasetConfig, training_stop: int, reference: PreparedData | None
) -> SeriesData:
    """`raw` with the graph of its steps before `training_stop`, or with that of `reference`."""
    if reference is not None:
        graph = reference.graph
        return replace(raw, source=graph.source, target=graph.target, weight=graph.weight)
    if len(raw.node_ids) > MAX_CORRELATION_NODES:
        raise DataError(
            f"{dataset.name}: `graph: correlation` serves at most {MAX_CORRELATION_NODES:,} nodes, "
            f"not {len(raw.node_ids):,}. Set `edges` instead."
        )
    values = raw.values[:training_stop, :, raw.measured[0]]
    source, target, weight = build_correlation_edges(values, dataset.source.nearest)
    if not len(source):
        raise DataError(
            f"{dataset.name}: no two nodes are positively correlated in the training split, so "
            "`graph: correlation` has no edge. Remove it to run the models that need no graph."
        )
    return replace(raw, source=source, target=target, weight=weight)


def build_correlation_edges(values: Array, num_neighbors: int) -> tuple[Array, Array, Array]:
    """Link each node both ways with its `num_neighbors` most positively correlated nodes.

    Args:
        values: (step, node). A missing value counts as its node's mean.

    Returns:
        The source, target and Pearson correlation of each edge, sorted by source and target.
    """
    values, num_nodes = values.astype(np.float64), values.shape[1]
    counts = np.maximum((~np.isnan(values)).sum(axis=0), 1)
    centered = np.nan_to_num(values - np.nansum(values, axis=0) / counts, copy=False)
    norms = np.linalg.norm(centered, axis=0)
    centered /= np.where(norms > 0, norms, 1)
    key_chunks, weight_chunks = [], []
    for start in range(0, num_nodes, _ROWS_PER_CHUNK):
        nodes = np.arange(start, min(start + _ROWS_PER_CHUNK, num_nodes))
        correlations = (centered[:, nodes].T @ centered).round(_DECIMALS)
        correlations[nodes - start, nodes] = 0
        neighbors = np.argsort(-correlations, axis=1, kind="stable")[:, :num_neighbors]
        weights = np.take_along_axis(correlations, neighbors, axis=1)
        lower, upper = np.minimum(nodes[:, None], neighbors), np.maximum(nodes[:, None], neighbors)
        key_chunks.append((lower * num_nodes + upper)[weights > 0])
        weight_chunks.append(weights[weights > 0])
    keys, first_indices = np.unique(np.concatenate(key_chunks), return_index=True)
    lower, upper = np.divmod(keys.astype(np.int64), num_nodes)
    source, target = np.append(lower, upper), np.append(upper, lower)
    weight = np.tile(np.concatenate(weight_chunks)[first_indices], 2).astype(np.float32)
    order = np.lexsort((target, source))
    return source[order].astype(np.int32), target[order].astype(np.int32), weight[order]
