"""The node features that models see, a few steps at a time."""

import numpy as np

from dygbench.data.containers import Array, NodeRows, ptr_to_group_index
from dygbench.data.prepared import PreparedData


class NodeFeatureReader:
    """Reads dense windows of the stored features, or of the default features if there are none.

    Args:
        lags: How many consecutive steps are stacked into one input.

    Attributes:
        derived: Whether the features follow from the edges, so isolated nodes have equal ones.
        width: The number of features, over all lags.
    """

    def __init__(self, data: PreparedData, lags: int = 1) -> None:
        self.data, self.lags = data, lags
        self._features = data.node_features
        self.derived = self._features.dense is None and self._features.rows is None
        self.width = self.read_window(0, 1, np.zeros(1, np.int64)).shape[1]

    def read_window(self, start: int, stop: int, nodes: Array | None = None) -> Array:
        """(step, feature, node) for `nodes` or all nodes. The oldest lag is first; step 0 pads."""
        if self.lags == 1:
            return self._read_steps(start, stop, nodes)
        first = max(start - self.lags + 1, 0)
        lagged_steps = np.arange(start, stop)[:, None] + np.arange(1 - self.lags, 1)
        stacked = self._read_steps(first, stop, nodes)[np.maximum(lagged_steps, 0) - first]
        return stacked.reshape(stop - start, -1, stacked.shape[-1])

    def read_samples(self, steps: Array) -> Array:
        """Like `read_window`, for all nodes of a series at `steps`, which are in any order."""
        dense, clock = self._features.dense, self._features.clock
        assert dense is not None
        lagged_steps = np.maximum(steps[:, None] + np.arange(1 - self.lags, 1), 0).ravel()
        values = _append_clock(dense[lagged_steps], None if clock is None else clock[lagged_steps])
        return values.reshape(len(steps), -1, values.shape[2])

    def _read_steps(self, start: int, stop: int, nodes: Array | None) -> Array:
        features = self._features
        if features.dense is not None:
            return self._read_dense(features.dense, start, stop, nodes)
        if nodes is None:
            nodes = np.arange(self.data.metadata.nodes)
        if features.rows is not None:
            return self._scatter_rows(features.rows, start, stop, nodes)
        if features.default == "constant":
            return np.ones((stop - start, 1, len(nodes)), np.float32)
        return self._compute_log_degrees(start, stop, nodes)

    def _read_dense(self, dense: Array, start: int, stop: int, nodes: Array | None) -> Array:
        values = dense[start:stop] if len(dense) > 1 else dense.repeat(stop - start, axis=0)
        if nodes is not None:
            values = values.take(nodes, axis=2)
        clock = self._features.clock
        return _append_clock(values, None if clock is None else clock[start:stop])

    def _scatter_rows(self, rows: NodeRows, start: int, stop: int, nodes: Array) -> Array:
        span, step = _locate_rows(rows.offsets, start, stop)
        values = np.zeros((stop - start, rows.values.shape[1], len(nodes) + 1), np.float32)
        values[step, :, self._assign_columns(nodes)[rows.node[span]]] = rows.values[span]
        return np.ascontiguousarray(values[:, :, :-1])

    def _compute_log_degrees(self, start: int, stop: int, nodes: Array) -> Array:
        """ln(1 + in-degree) and ln(1 + out-degree)."""
        graph, num_steps, num_columns = self.data.graph, stop - start, len(nodes) + 1
        span, step = _locate_rows(graph.offsets, start, stop)
        column, size = self._assign_columns(nodes), num_steps * num_columns
        degrees = [
            np.bincount(step * num_columns + column[endpoints[span]], minlength=size)
            for endpoints in (graph.target, graph.source)
        ]
        counts = np.stack([each.reshape(num_steps, num_columns)[:, :-1] for each in degrees], 1)
        return np.asarray(np.log1p(counts, dtype=np.float32))

    def _assign_columns(self, nodes: Array) -> Array:
        """Each node's index in `nodes`. All others share one more column, which callers drop."""
        column = np.full(self.data.metadata.nodes, len(nodes))
        column[nodes] = np.arange(len(nodes))
        return column


def _append_clock(values: Array, clock: Array | None) -> Array:
    """Add `clock` (step, feature) to each node's `values` (step, feature, node)."""
    if clock is None:
        return values
    return np.concatenate([values, clock[:, :, None].repeat(values.shape[2], axis=2)], axis=1)


def _locate_rows(offsets: Array, start: int, stop: int) -> tuple[slice, Array]:
    """The rows of the steps from `start` up to `stop`, and each row's step relative to `start`."""
    offsets = offsets[start : stop + 1]
    return slice(offsets[0], offsets[-1]), ptr_to_group_index(offsets)
