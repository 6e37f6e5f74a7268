"""The window loader: consecutive steps of a series or of snapshots, or shuffled ones."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from torch import Tensor

from dygbench.data.containers import Array, ptr_to_group_index
from dygbench.data.node_features import NodeFeatureReader
from dygbench.data.prepared import PreparedData
from dygbench.data.sampling import RandomStream, make_generator
from dygbench.data.split import SPLITS
from dygbench.loaders.conversion import TensorConverter
from dygbench.loaders.graph_filters import WeightedEdges
from dygbench.loaders.graph_window import GraphSequence, GraphWindow
from dygbench.loaders.occurrence import find_first_steps
from dygbench.loaders.segments import Segment, SegmentPlanner
from dygbench.types import Split

_NO_NODES = np.zeros(0, np.int64)


@dataclass
class SegmentBatch:
    """A segment's tensors. They are built on first use, so cached embeddings need none.

    Attributes:
        targets: What the objective makes of the segment; None if nothing in it is scored.
    """

    loader: WindowLoader
    segment: Segment
    targets: object = None

    @cached_property
    def features(self) -> Tensor:
        """(step, 1, feature, row)"""
        steps = self.segment.steps
        values = self.loader.inputs.read_window(steps.start, steps.stop, self.segment.rows)
        return self.loader.converter.to_tensor(values)[:, None]

    @cached_property
    def graphs(self) -> GraphWindow:
        segment = self.segment
        sequence = None if segment.state_only else self.loader.sequence
        return GraphWindow(sequence, segment.steps, segment.rows)

    @cached_property
    def next_edges(self) -> Tensor:
        """(3, edge): the index of a step, then the source and target of its next snapshot's edge.

        They are a link task's answer, so only a loss may read them.
        """
        sequence, steps = self.loader.sequence, self.segment.steps
        edges = sequence.get_edges(steps.start + 1, steps.stop + 1)
        step = ptr_to_group_index(sequence.offsets[steps.start + 1 : steps.stop + 2])
        return self.loader.converter.to_index(np.stack([step, edges.source, edges.target]))

    @cached_property
    def table_indices(self) -> tuple[Tensor, Tensor] | None:
        """The indices at which the state table is read and written; None for the whole table."""
        read, write = self.segment.read_indices, self.segment.write_indices
        if read is None or write is None:
            return None
        return self.loader.converter.to_index(read), self.loader.converter.to_index(write)


@dataclass(kw_only=True)
class ShuffledBatch(SegmentBatch):
    """The steps `sample_steps` of a series. `segment.steps` gives only their number."""

    sample_steps: Array

    @cached_property
    def features(self) -> Tensor:
        values = self.loader.inputs.read_samples(self.sample_steps)
        return self.loader.converter.to_tensor(values)[:, None]


@dataclass(frozen=True)
class WindowBatch:
    """The steps of one optimizer step, divided into segments."""

    steps: range
    segment_batches: list[SegmentBatch]


@dataclass(frozen=True)
class WindowLoader:
    """Divides each split into windows.

    Attributes:
        inputs: Reads the node features.
        sequence: The graph of each step.
        planner: Selects the nodes that each window computes.
        window_size: The number of steps in a window.
        carries_state: Whether a split starts from the state after the earlier splits.
        batch_size: Replaces `window_size` in the training split.
    """

    data: PreparedData
    inputs: NodeFeatureReader
    sequence: GraphSequence
    planner: SegmentPlanner
    converter: TensorConverter
    window_size: int
    carries_state: bool
    batch_size: int | None = None

    def list_windows(self, split: Split) -> list[range]:
        start, stop = self.data.metadata.parts[split]
        size = (self.batch_size if split == "train" else None) or self.window_size
        return [range(first, min(first + size, stop)) for first in range(start, stop, size)]

    def build_batch(self, split: Split, steps: range, scored_nodes: Array | None) -> WindowBatch:
        """`scored_nodes` are those whose embeddings are read; None if any may be."""
        origin = 0 if self.carries_state else self.data.metadata.parts[split][0]
        segments = self.planner.plan_segments(steps, origin, scored_nodes)
        return WindowBatch(steps, [SegmentBatch(self, segment) for segment in segments])

    def iter_shuffled_batches(self, epoch: int) -> Iterator[WindowBatch]:
        """The training steps in the random order of `epoch`, for a model without a state.

        A batch's `steps` are positions in that order. Each snapshot is a segment of its own.
        """
        start, stop = self.data.metadata.parts["train"]
        order = start + make_generator(RandomStream.SHUFFLING, epoch).permutation(stop - start)
        for positions in self.list_windows("train"):
            steps = order[positions.start - start : positions.stop - start]
            if self.data.metadata.kind_spec.has_static_graph:
                segment = Segment(range(len(steps)))
                yield WindowBatch(positions, [ShuffledBatch(self, segment, sample_steps=steps)])
            else:
                windows = (self.build_batch("train", range(s, s + 1), None) for s in steps.tolist())
                yield WindowBatch(positions, [b for w in windows for b in w.segment_batches])

    def iter_history(self, split: Split, embeds_all_nodes: bool) -> Iterator[WindowBatch]:
        """The windows whose state `split` starts from."""
        for earlier_split in SPLITS[: SPLITS.index(split)] if self.carries_state else ():
            for steps in self.list_windows(earlier_split):
                yield self.build_batch(
                    earlier_split, steps, None if embeds_all_nodes else _NO_NODES
                )

    def estimate_row_count(self) -> int:
        """The number of nodes in the largest segment of the middle training window."""
        windows = self.list_windows("train")
        segments = self.planner.plan_segments(windows[len(windows) // 2], 0, _NO_NODES)
        num_nodes = self.data.metadata.nodes
        return max((num_nodes if s.rows is None else len(s.rows) for s in segments), default=1)


def build_graph_sequence(data: PreparedData, converter: TensorConverter) -> GraphSequence:
    graph = data.graph
    return GraphSequence(
        graph.offsets,
        WeightedEdges(graph.source, graph.target, graph.weight, data.metadata.nodes),
        graph.is_symmetric,
        converter.to_tensor(np.zeros(0)),
        exists=graph.exists,
        edge_features=graph.features,
        first_steps=find_first_steps(data),
    )
