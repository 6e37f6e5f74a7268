"""Static batches of series and snapshots.

The windows of a series share one key, and pass their features and targets as inputs. A window of
snapshots has its own key, and its graphs are constants. Neither needs padding.
"""

from collections.abc import Hashable, Iterable, Sequence
from copy import copy
from dataclasses import replace
from itertools import islice
from typing import Any

from torch import Tensor, nn

from dygbench.loaders.windows import WindowBatch
from dygbench.tasks.base import State
from dygbench.tasks.nodes import NodeTargetBatch
from dygbench.tasks.sequences import SequenceTask
from dygbench.tasks.static.base import BatchSource, StaticBatch
from dygbench.types import Split
from dygbench.utils.tensor_layouts import flatten_tree, unflatten_tree

_NUM_PROBE_WINDOWS = 2


class WindowSource(BatchSource):
    def __init__(self, task: SequenceTask) -> None:
        self._task = task
        # Cached embeddings are constants of a window, like the graphs of snapshots.
        self.shares_keys = task.data.metadata.kind_spec.has_static_graph and not task.reservoirs
        self._batches: dict[Hashable, list[StaticBatch]] = {}

    def list_batches(self, split: Split, epoch: int = 0) -> list[StaticBatch]:
        self._task.objective.split = split  # also if the batches are cached
        windows = self._task.iter_batches(split, epoch)
        if split == "train" and not self._task.objective.has_fixed_targets():
            return [self._convert_window(window) for window in windows]
        return self._get_cached(split, windows)

    def list_warmup_batches(self, split: Split) -> list[StaticBatch]:
        return self._get_cached(("warm-up", split), self._task.iter_warmup_batches(split))

    def list_probe_batches(self) -> list[StaticBatch]:
        return [self._convert_window(window) for window in self.list_reference_batches()]

    def list_reference_batches(self) -> list[Any]:
        return list(islice(self._task.iter_batches("train"), _NUM_PROBE_WINDOWS))

    def covers_split(self, split: Split) -> bool:
        data = self._task.data
        return not (data.has_links and split in data.links.ranked_splits)

    def get_initial_state(self, network: nn.Module) -> State:
        task: Any = self._task
        return task.initial_state(network)

    def _get_cached(self, key: Hashable, windows: Iterable[WindowBatch]) -> list[StaticBatch]:
        if key not in self._batches:
            self._batches[key] = [self._convert_window(window) for window in windows]
        return self._batches[key]

    def _convert_window(self, window: WindowBatch) -> StaticBatch:
        segment_batches, selection = window.segment_batches, None
        variables = [{"targets": batch.targets} for batch in segment_batches]
        if self.shares_keys:
            [batch], [values] = segment_batches, variables
            values["features"] = batch.features
            if isinstance(batch.targets, NodeTargetBatch):
                # Their number varies, so the known targets are selected after the step.
                selection = batch.targets.valid_indices
                values["targets"] = batch.targets._replace(valid_indices=None)
        inputs, layout = flatten_tree(variables)

        def build_window(tensors: Sequence[Tensor]) -> WindowBatch:
            copies = []
            for batch, values in zip(segment_batches, unflatten_tree(layout, tensors), strict=True):
                # Cached on the original, which keeps them alive as long as a graph needs them.
                _ = batch.features, batch.graphs, batch.table_indices
                copies.append(copy(batch))
                vars(copies[-1]).update(values)
            return replace(window, segment_batches=copies)

        shapes = tuple(tensor.shape for tensor in inputs)
        key = layout if self.shares_keys else (window.steps, shapes)
        num_nodes = self._task.data.metadata.nodes
        size = sum(
            len(segment.steps) * (num_nodes if segment.rows is None else len(segment.rows))
            for segment in (batch.segment for batch in segment_batches)
        )
        return StaticBatch(key, inputs, build_window, size, self.shares_keys, selection)
