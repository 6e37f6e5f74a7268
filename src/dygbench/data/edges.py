"""The graphs of series and snapshots as they are stored, with what models need to know of them."""

from itertools import pairwise
from typing import Any

import numpy as np

from dygbench.config.protocol import ProtocolConfig
from dygbench.data.containers import Array, SeriesData, SnapshotData

_MAX_DENSE_SIZE = 100  # below this, a full SVD is quicker than an iterative one


def prepare_edges(
    raw: SeriesData | SnapshotData,
    offsets: Array,
    num_training_graphs: int,
    protocol: ProtocolConfig,
) -> tuple[dict[str, Array], dict[str, Any]]:
    """The arrays and details of `GraphView`. `offsets` is (graph + 1,)."""
    weight = raw.weight if protocol.edge_weights else np.ones_like(raw.weight)
    arrays = {
        "edge_offsets": offsets,
        "edge_source": raw.source,
        "edge_target": raw.target,
        "edge_weight": weight,
    }
    spans = [slice(start, stop) for start, stop in pairwise(offsets)]
    norms = [
        _compute_spectral_norm(raw.source[span], raw.target[span])
        for span in spans[:num_training_graphs]
        if span.stop > span.start
    ]
    details = {
        "symmetric": all(_is_symmetric(raw.source[s], raw.target[s], weight[s]) for s in spans),
        # Rounded, so that a solver's last digits do not reach the fingerprint.
        "graph_norm": float(f"{np.exp(np.mean(np.log(norms or [1.0]))):.6g}"),
    }
    return arrays, details


def _is_symmetric(source: Array, target: Array, weight: Array) -> bool:
    forward = source.astype(np.int64) << 32 | target
    backward = target.astype(np.int64) << 32 | source
    forward_order, backward_order = np.argsort(forward, kind="stable"), np.argsort(backward)
    has_reverse = forward[forward_order] == backward[backward_order]
    return bool((has_reverse & (weight[forward_order] == weight[backward_order])).all())


def _compute_spectral_norm(source: Array, target: Array) -> float:
    from scipy.sparse import csr_array
    from scipy.sparse.linalg import svds

    rows, columns = (np.unique(endpoints, return_inverse=True)[1] for endpoints in (source, target))
    adjacency = csr_array((np.ones(len(rows)), (rows, columns)))
    size = min(adjacency.shape)
    if size < _MAX_DENSE_SIZE:
        wide = adjacency if adjacency.shape[0] == size else adjacency.T
        return float(np.sqrt(np.linalg.eigvalsh((wide @ wide.T).toarray())[-1]))
    start = np.random.default_rng(0).uniform(0.5, 1, size)
    return float(svds(adjacency, k=1, v0=start, return_singular_vectors=False)[0])
