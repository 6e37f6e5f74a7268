"""The features of a pair for boosted trees, from the batches before its own."""

from collections.abc import Iterator

import numpy as np

from dygbench.data.containers import Array
from dygbench.models.baselines.link_history import LinkHistory

# The age of the k-th latest link measures a rate, at a time scale that grows with k.
PAIR_RANKS, NODE_RANKS = (1, 2, 4), (1, 3, 10, 30)


def compute_link_features(
    history: LinkHistory, sources: Array, candidates: Array, links: Array
) -> Array:
    """(row x candidate, feature), from the arguments of a `Score`. An undefined age is NaN."""
    columns = _iter_columns(history, sources[:, None], candidates, history.get_link_stops(links))
    features = np.stack(np.broadcast_arrays(*columns), dtype=np.float64)
    return features.reshape(len(features), -1).T


def _iter_columns(
    history: LinkHistory, sources: Array, candidates: Array, link_stops: Array
) -> Iterator[Array]:
    node_entries = [
        [index.find_entries(nodes, link_stops) for index in history.roles]
        for nodes in (sources, candidates)
    ]
    for entries_by_role in node_entries:
        for index, entries in zip(history.roles, entries_by_role, strict=True):
            yield entries.size
            for rank in NODE_RANKS:
                yield history.compute_ages(index.get_latest_link(entries, rank), link_stops)
    pair_entries = history.iter_pair_entries(sources, candidates, link_stops)
    for entries, source_entries in zip(pair_entries, node_entries[0], strict=True):
        yield entries.size
        yield entries.size / np.maximum(source_entries.size, 1)
        for rank in PAIR_RANKS:
            yield history.compute_ages(history.pairs.get_latest_link(entries, rank), link_stops)
