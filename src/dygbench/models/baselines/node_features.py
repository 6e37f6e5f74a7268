"""The features of a node's target for boosted trees.

They use the inputs that trained models have at the item's input step, and the training targets.
"""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from dygbench.data.containers import Array
from dygbench.data.node_features import NodeFeatureReader
from dygbench.data.prepared import PreparedData
from dygbench.models.baselines.node_base import fill_targets

SERIES_LAGS = 12
NEIGHBOR_LAGS = (1, 2, 5, 11)
SNAPSHOT_LAGS = 8


class NodeItems(NamedTuple):
    """Indices into the targets of `get_node_targets`, each (item,). `step` is ascending."""

    step: Array
    ahead: Array
    channel: Array
    node: Array


class NodeFeatures(ABC):
    """Trees predict `(target - get_offsets(items)) / scales[items.channel]`."""

    def __init__(self, data: PreparedData) -> None:
        self.data = data
        self.scales = np.ones(data.node_targets.values.shape[1])

    @abstractmethod
    def compute_features(self, items: NodeItems) -> Array:
        """(item, feature); NaN where a feature is undefined."""

    def get_offsets(self, items: NodeItems) -> Array:
        return np.zeros(len(items.step))


class SeriesFeatures(NodeFeatures):
    """The latest observations of a node and of its neighbors, relative to its last one."""

    def __init__(self, data: PreparedData) -> None:
        super().__init__(data)
        values, training_stop = fill_targets(data), data.metadata.parts["train"][1] + 1
        deviations = values[:training_stop].std(axis=(0, 2), dtype=np.float64)
        self.scales = np.where(deviations > 0, deviations, 1.0)
        self._values = values
        self._node_means = values[:training_stop].mean(axis=0, dtype=np.float64)
        self._node_deviations = values[:training_stop].std(axis=0, dtype=np.float64)
        adjacency = _build_adjacency(data, 0)
        columns = values.reshape(-1, data.metadata.nodes).T
        self._neighbor_means = _average_rows(adjacency + adjacency.T, columns).T.reshape(
            values.shape
        )

    def get_offsets(self, items: NodeItems) -> Array:
        return np.asarray(self._values[items.step, items.channel, items.node])

    def compute_features(self, items: NodeItems) -> Array:
        step, ahead, channel, node = items
        own = _gather_lags(self._values, items, np.arange(SERIES_LAGS))
        neighbors = _gather_lags(self._neighbor_means, items, np.array([0, *NEIGHBOR_LAGS]))
        last, inputs = own[0], self.data.node_features
        levels = [
            last,
            *(own[1:] - last),
            own.mean(axis=0) - last,
            own[:3].mean(axis=0) - last,
            own.std(axis=0),
            neighbors[0] - last,
            *(neighbors[1:] - neighbors[0]),
            self._node_means[channel, node] - last,
            self._node_means[channel, node],
            self._node_deviations[channel, node],
        ]
        assert inputs.dense is not None
        columns = [np.column_stack(levels) / self.scales[channel, None], ahead, channel]
        known = inputs.known_columns
        width = inputs.dense.shape[1] - self.data.horizon * len(known)
        columns += [inputs.dense[step, :width, node]] * (width > 1)
        if known:
            # One model serves all steps ahead, so each item gets those of its own target time.
            indices = width + ahead[:, None] * len(known) + np.arange(len(known))
            at_target = inputs.dense[step[:, None], indices, node[:, None]]
            columns += [at_target, at_target - inputs.dense[step[:, None], known, node[:, None]]]
        return np.column_stack(columns + ([] if inputs.clock is None else [inputs.clock[step]]))


class SnapshotFeatures(NodeFeatures):
    """A node's present and recent features, its degrees and its neighbors' mean features.

    For regression, also the mean of its training targets up to the input step. Later labels are
    not used, since trained models do not see them.
    """

    def __init__(self, data: PreparedData) -> None:
        super().__init__(data)
        self._reader, dense = NodeFeatureReader(data), data.node_features.dense
        self._is_static = dense is not None and len(dense) == 1
        self._target_means = None
        if not data.metadata.task_spec.has_classes:
            targets = data.node_targets.values[: data.metadata.parts["train"][1] + 1, 0]
            counts = np.cumsum(~np.isnan(targets), axis=0, dtype=np.float32)
            self._target_means = np.nancumsum(targets, axis=0) / np.where(counts, counts, np.nan)

    def compute_features(self, items: NodeItems) -> Array:
        steps, starts = np.unique(items.step, return_index=True)
        by_step = zip(steps.tolist(), np.split(items.node, starts[1:]), strict=True)
        return np.concatenate([self._compute_step(step, nodes) for step, nodes in by_step])

    def _compute_step(self, step: int, nodes: Array) -> Array:
        adjacency = _build_adjacency(self.data, step)
        incoming, outgoing = adjacency[nodes], csr_array(adjacency.T)[nodes]
        neighbor_ids = np.union1d(incoming.indices, outgoing.indices)
        neighbor_features = self._reader.read_window(step, step + 1, neighbor_ids)[0].T
        first_step = step if self._is_static else max(step + 1 - SNAPSHOT_LAGS, 0)
        window = self._reader.read_window(first_step, step + 1, nodes).mT  # (step, node, feature)
        columns = [
            window[-1],
            incoming.sum(axis=1),
            outgoing.sum(axis=1),
            _average_rows((incoming + outgoing)[:, neighbor_ids], neighbor_features),
        ]
        if not self._is_static:
            earlier = window[:-1] if step else np.full_like(window, np.nan)
            columns += [earlier[-1], earlier.mean(axis=0)]
        if self._target_means is not None:
            columns.append(self._target_means[min(step, len(self._target_means) - 1), nodes])
        return np.column_stack(columns)


def _build_adjacency(data: PreparedData, graph_index: int) -> csr_array:
    """(target, source) absolute weights, without self-loops."""
    graph, num_nodes = data.graph, data.metadata.nodes
    span = slice(*graph.offsets[graph_index : graph_index + 2])
    source, target = graph.source[span], graph.target[span]
    weight = np.abs(graph.weight[span]) * (source != target)
    return csr_array((weight, (target, source)), (num_nodes, num_nodes))


def _average_rows(weights: csr_array, values: Array) -> Array:
    """The mean of the rows of `values` under each row of `weights`; NaN for a row of zeros."""
    totals = weights.sum(axis=1)[:, None]
    return np.asarray(weights @ values / np.where(totals > 0, totals, np.nan))


def _gather_lags(values: Array, items: NodeItems, lags: Array) -> Array:
    """(lag, item) from `values` (step, channel, node). Step 0 pads."""
    return np.asarray(values[np.maximum(items.step - lags[:, None], 0), items.channel, items.node])
