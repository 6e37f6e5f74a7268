"""What is scored in a split, in the order of the predictions."""

import numpy as np

from dygbench.data.containers import Array
from dygbench.data.prepared import PreparedData
from dygbench.types import Split


def list_scored_items(data: PreparedData, split: Split) -> dict[str, Array]:
    """Columns (item,): "period" (the input step or the batch), "time", and those of the task."""
    return data.metadata.task_spec.load_definition().list_items(data, split)


def get_node_targets(data: PreparedData, start: int, stop: int, split: Split) -> Array:
    """The targets of the input steps from `start` to `stop`, which lie in `split`.

    Returns:
        (step, horizon, channel, node) float32; NaN where nothing is scored.
    """
    return gather_node_targets(data, np.arange(start, stop), split)


def gather_node_targets(data: PreparedData, steps: Array, split: Split) -> Array:
    """Like `get_node_targets`, for input `steps` in any order."""
    lead, targets = data.metadata.task_spec.lead, data.node_targets.values
    if split == "test" and data.queried is not None:
        placeholders = np.where(steps[:, None] == data.queried, np.float32(0), np.nan)
        return np.tile(placeholders[:, None, None], (1, data.horizon, targets.shape[1], 1))
    if not data.metadata.details.get("targets_cross_splits"):
        targets = targets[: data.metadata.parts[split][1] + lead]
    target_steps = steps[:, None] + lead + np.arange(data.horizon)
    window = np.asarray(targets[np.minimum(target_steps, len(targets) - 1)], np.float32)
    window[target_steps >= len(targets)] = np.nan
    if data.graph.exists is not None:
        np.copyto(window, np.nan, where=~data.graph.exists[steps, None, None])
    return window
