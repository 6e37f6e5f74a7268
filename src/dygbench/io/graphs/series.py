"""A series from observations and a graph."""

from dataclasses import dataclass, replace
from itertools import compress

import numpy as np

from dygbench.data.containers import Array, CategoricalColumn, SeriesData
from dygbench.data.observations import average_by_cell, require_size_limit
from dygbench.errors import DataError
from dygbench.io.context import ReadContext
from dygbench.io.graphs.adjacency import StaticGraph
from dygbench.io.graphs.series_checks import refuse_leaking_channel
from dygbench.io.graphs.steps import bin_timestamps
from dygbench.io.tabular.features import FeatureMatrix
from dygbench.io.tabular.node_ids import NodeIds, sort_ids
from dygbench.io.tabular.timestamps import Timestamps, format_timestamp


@dataclass(frozen=True, kw_only=True)
class NodeObservations:
    """Values (row, column, channel), with the times and nodes that broadcast over them."""

    values: Array
    times: Timestamps  # (row, 1)
    node_ids: list[str]  # in the order that a matrix without names follows
    node: Array  # (1, column) in a wide table, (row, 1) in a long one
    channels: list[str]
    measured: tuple[int, ...] = (0,)
    known: tuple[int, ...] = ()
    categories: tuple[CategoricalColumn, ...] = ()
    file_ids: list[str] | None = None  # `node_ids` and the unselected nodes, in the file's order
    node_columns: list[str] | None = None  # each node's column, in a table with a column per node
    error_hint: str = ""  # added to errors about the times, if the layout was inferred

    @classmethod
    def from_dense(
        cls,
        values: Array,
        node_ids: list[str] | None = None,
        times: Timestamps | None = None,
        channels: tuple[str, ...] = ("value",),
        measured: tuple[int, ...] = (0,),
    ) -> NodeObservations:
        """From (step, node, channel)."""
        num_steps, num_nodes = values.shape[:2]
        return cls(
            values=values.reshape(num_steps, num_nodes, len(channels)).astype(np.float32),
            times=times or Timestamps(np.arange(num_steps)),
            node_ids=node_ids or [str(node) for node in range(num_nodes)],
            node=np.arange(num_nodes)[None],
            channels=list(channels),
            measured=measured,
        )

    def select_nodes(self, mask: Array) -> NodeObservations:
        """Keep the nodes at which `mask` is true."""
        values, times, node = self.values, self.times, self.node
        is_kept = mask[node.ravel()]
        if node.shape == (1, values.shape[1]):
            values, node = values[:, is_kept], node[:, is_kept]
        else:
            values, times, node = values[is_kept], times.take(is_kept), node[is_kept]
        return replace(
            self,
            values=values,
            times=times,
            node=(np.cumsum(mask) - 1)[node],
            node_ids=list(compress(self.node_ids, mask)),
            file_ids=self.file_ids or self.node_ids,
            node_columns=self.node_columns and list(compress(self.node_columns, mask)),
        )

    def add_covariates(
        self, covariates: FeatureMatrix, context: ReadContext, is_known: bool = False
    ) -> NodeObservations:
        """Append channels, which all nodes of a row share."""
        values, names, categories = covariates
        if not names:
            return self
        row_count, column_count = self.values.shape[:2]
        require_size_limit(
            context.get_path(), row_count, column_count, len(self.channels) + len(names)
        )
        shared = np.broadcast_to(values[:, None], (row_count, column_count, len(names)))
        values = np.concatenate([self.values, shared], axis=2)
        start = len(self.channels)
        return replace(
            self,
            values=values,
            channels=self.channels + names,
            known=self.known + tuple(range(start, values.shape[2])) * is_known,
            categories=self.categories + tuple(column.shift_by(start) for column in categories),
        )


def assemble_series(
    observations: NodeObservations, graph: StaticGraph, context: ReadContext
) -> SeriesData:
    """Put the observations on a regular grid, and the nodes in the order of their ids."""
    input_ids = NodeIds.from_values(observations.node_ids)
    node_ids = sort_ids(input_ids).to_pylist()
    new_indices = input_ids.find_indices(node_ids)
    try:
        step, starts = bin_timestamps(observations.times, context)
    except DataError as error:
        raise DataError(f"{error}{observations.error_hint}") from None
    shape = (len(starts.values), len(node_ids), len(observations.channels))
    require_size_limit(context.get_path(), *shape)
    values = observations.values
    if context.options.missing is not None:
        # A covariate such as the time of day may have the sentinel as a valid value.
        measured = np.isin(np.arange(shape[2]), observations.measured)
        values = np.where(
            measured & (values == np.float32(context.options.missing)), np.nan, values
        )
    cells = (step[:, None] * shape[1] + new_indices[observations.node]).ravel()
    values = values.reshape(len(cells), -1)
    row_counts = np.bincount(cells, minlength=shape[0] * shape[1])
    if row_counts.max() == 1:
        grid = np.full((len(row_counts), shape[2]), np.nan, np.float32)
        grid[cells] = values
    elif context.options.every is not None:
        grid = np.stack(
            [average_by_cell(cells, channel, len(row_counts)) for channel in values.T], axis=1
        )
    else:
        step_index, node = divmod(int(row_counts.argmax()), shape[1])
        raise DataError(
            f"{context.get_path()}: node {node_ids[node]!r} has {row_counts.max()} readings at "
            f"time {format_timestamp(starts.values[step_index], starts.dated)}. Remove duplicates, "
            f"or set `every` to average them.{observations.error_hint}"
        )
    source, target, weight = graph.reindex_nodes(new_indices, context.options.directed)
    result = SeriesData(
        node_ids=node_ids,
        source=source,
        target=target,
        weight=weight,
        directed=context.options.directed,
        times=starts.values,
        dated=starts.dated,
        values=grid.reshape(shape),
        channels=observations.channels,
        measured=observations.measured,
        local_times=starts.local,
        known=observations.known,
        categories={"values": observations.categories} if observations.categories else {},
    )
    refuse_leaking_channel(result, context.get_path())
    return result
