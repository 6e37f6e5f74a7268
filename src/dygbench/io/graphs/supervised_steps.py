"""A series from pairs of inputs `x` and targets `y`, as PyTorch Geometric Temporal stores them."""

import numpy as np

from dygbench.data.containers import Array
from dygbench.errors import DataError
from dygbench.io.context import ReadContext
from dygbench.io.graphs.series import NodeObservations


def align_targets(
    observations: NodeObservations, targets: Array, context: ReadContext
) -> NodeObservations:
    """`targets` is (step, node, column), and each step's targets follow its inputs in time.

    A target that is an input channel, at the same step or the next, marks it as measured.
    """
    inputs, channels = observations.values, observations.channels
    # A column that repeats an earlier one's later values is a further horizon of the same quantity.
    columns = [
        column
        for column in range(targets.shape[2])
        if not any(
            _find_channel(targets[1:, :, earlier, None], targets[:-1, :, column]) is not None
            for earlier in range(column)
        )
    ]
    matched_channels = [_find_target_channel(inputs, targets[:, :, column]) for column in columns]
    measured = list(dict.fromkeys(channel for channel in matched_channels if channel is not None))
    if unmatched_columns := [
        column for column, channel in zip(columns, matched_channels, strict=True) if channel is None
    ]:
        if context.options.target is None:
            raise DataError(
                f"{context.get_path()}: `y` equals no column of `x` at its own step or the next. "
                "Set `target: y` if it is the value that follows each step's `x`, or `target: x0` "
                "to predict the first column of `x`."
            )
        padding = ((1, 0), (0, 0), (0, 0))
        observed = np.pad(targets[:, :, unmatched_columns], padding, constant_values=np.nan)
        inputs = np.pad(
            inputs, ((0, 1), *padding[1:]), mode="edge"
        )  # the last step is not an input
        inputs = np.concatenate([inputs, observed], axis=2)
        measured += range(len(channels), len(channels) + len(unmatched_columns))
        channels = channels + (
            ["y"] if len(columns) == 1 else [f"y{column}" for column in unmatched_columns]
        )
    order = measured + [channel for channel in range(len(channels)) if channel not in measured]
    names = tuple(channels[channel] for channel in order)
    context.add_note(
        context.get_path(), f"predicts `y`, the channel {', '.join(names[: len(measured)])}."
    )
    return NodeObservations.from_dense(
        inputs[:, :, order], channels=names, measured=tuple(range(len(measured)))
    )


def _find_target_channel(inputs: Array, target: Array) -> int | None:
    channel = _find_channel(inputs[1:], target[:-1])
    return _find_channel(inputs, target) if channel is None else channel


def _find_channel(values: Array, expected: Array) -> int | None:
    """The first channel of `values` that equals `expected` wherever both are known."""
    for channel in range(values.shape[2]):
        is_known = ~np.isnan(expected) & ~np.isnan(values[:, :, channel])
        if is_known.any() and np.array_equal(values[:, :, channel][is_known], expected[is_known]):
            return channel
    return None
