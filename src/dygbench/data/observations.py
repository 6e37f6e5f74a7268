"""What series and snapshots with node targets share: values per step, channel and node."""

import numpy as np

from dygbench.data.containers import Array, SplitRanges
from dygbench.errors import DataError

MAX_OBSERVATIONS = 1_000_000_000  # PeMS07 has 25 million


def require_size_limit(
    where: object, num_steps: int, num_nodes: int, num_channels: int = 1
) -> None:
    if num_steps * num_nodes * num_channels > MAX_OBSERVATIONS:
        raise DataError(
            f"{where}: {num_steps:,} steps x {num_nodes:,} nodes x {num_channels} channels "
            f"exceed the limit of {MAX_OBSERVATIONS:,} readings. Set a longer `every`."
        )


def forward_fill(values: Array, default: Array | float) -> Array:
    """Fill each gap from the past alone; `default` precedes the first observation."""
    filled = np.empty_like(values)
    latest = np.broadcast_to(default, values.shape[1:]).astype(values.dtype)
    for step, observed in enumerate(values):
        np.copyto(latest, observed, where=~np.isnan(observed))
        filled[step] = latest
    return filled


def average_by_cell(cells: Array, values: Array, size: int) -> Array:
    """(size,) the mean of the `values` in each cell; NaN if all are missing."""
    valid_mask = ~np.isnan(values)
    sums = np.bincount(cells[valid_mask], values[valid_mask], size)
    counts = np.bincount(cells[valid_mask], minlength=size)
    return np.where(counts > 0, sums / np.maximum(counts, 1), np.nan).astype(np.float32)


def require_targets(name: str, has_target: Array, splits: SplitRanges, lead: int) -> None:
    """`has_target` is (step,) bool. A target lies `lead` steps after its input."""
    for split, (start, stop) in splits.items():
        if not has_target[start + lead : stop + lead].any():
            raise DataError(f"{name}: the {split} split has no observed target. Change `split`.")
