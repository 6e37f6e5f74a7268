"""Whether the numbers in a series' graph are weights or distances."""

from pathlib import Path

import numpy as np

from dygbench.data.containers import Array
from dygbench.errors import DataError
from dygbench.io.context import ReadContext

_MAX_COLOCATED_SHARE = 0.1


def are_distances(
    values: Array, is_loop: Array, suggests_distances: bool, path: Path, context: ReadContext
) -> bool:
    """`edge_values` decides. Without it, values are weights, unless they may be distances.

    `suggests_distances` is evidence from the file's structure, such as zeros on the diagonal only.
    """
    if context.options.edge_values is not None:
        return context.options.edge_values == "distances"
    positive = values[values > 0]
    if not len(positive) or positive.min() == positive.max() or values[is_loop].any():
        return False
    if suggests_distances or np.mean(positive > 1) > 0.5:
        raise DataError(
            f"{path}: the edges' values, from {positive.min():g} to {positive.max():g}, may be "
            "distances. Set `edge_values: distances` if a larger value is a weaker link, or "
            "`edge_values: weights` if it is a stronger one."
        )
    return False


def mask_distances(distances: Array, is_loop: Array) -> Array:
    """The entries of a dense matrix that are edges. Zero means no edge, unless zeros are rare."""
    is_zero = distances == 0
    zeros_are_edges = is_zero[~is_loop].sum() <= _MAX_COLOCATED_SHARE * (~is_loop).sum()
    return np.asarray(np.isfinite(distances) & (zeros_are_edges | ~is_zero))


def convert_distances_to_weights(distance: Array) -> Array:
    """A Gaussian kernel whose bandwidth is the mean distance, clipped to stay positive."""
    scale = np.sort(distance).mean() if len(distance) else 0
    # Annotated, since mypy needs minutes to resolve NumPy's overloads in one nested expression.
    scaled_distance: Array = distance / (scale or 1)
    weight: Array = np.exp(-np.square(scaled_distance))
    return np.maximum(weight, 1e-6)
