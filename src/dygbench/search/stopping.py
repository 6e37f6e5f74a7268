"""Early stopping, as a function of a trial's validation curve."""

from collections.abc import Sequence
from typing import NamedTuple

from dygbench.config.plan import TrainingConfig
from dygbench.evaluation.records import Status


class StopPoint(NamedTuple):
    epochs: int
    best_epoch: int  # counted from 1; 0 stands for the initial weights
    status: Status


def get_stop_status(epochs: int, best_epoch: int, training: TrainingConfig) -> Status | None:
    """Why a trial stops after `epochs`, or None if it continues."""
    if epochs - best_epoch >= training.patience:
        return "converged"
    return "capped" if epochs >= training.max_epochs else None


def is_improvement(
    curve: Sequence[float],
    epoch: int,
    best_epoch: int,
    maximize: bool,
    secondary: Sequence[float] = (),
) -> bool:
    """Whether the score of `epoch` is strictly better than that of `best_epoch`.

    With a `secondary` curve, DyGLib's rule applies: neither score is lower.
    """
    if best_epoch == 0:
        return True
    if secondary:
        return all(each[epoch - 1] >= each[best_epoch - 1] for each in (curve, secondary))
    score, best_score = curve[epoch - 1], curve[best_epoch - 1]
    return score > best_score if maximize else score < best_score


def find_stop_point(
    curve: Sequence[float],
    training: TrainingConfig,
    maximize: bool,
    secondary: Sequence[float] = (),
) -> StopPoint | None:
    """Where `training` stops a trial with these scores, or None if it continues after them."""
    best_epoch = 0
    for epoch in range(len(curve) + 1):
        if is_improvement(curve, epoch, best_epoch, maximize, secondary):
            best_epoch = epoch
        if status := get_stop_status(epoch, best_epoch, training):
            return StopPoint(epoch, best_epoch, status)
    return None


def estimate_total_epochs(epochs: int, best_epoch: int, training: TrainingConfig) -> int:
    """The epoch at which a trial will stop. One that is still running is taken to be halfway."""
    if get_stop_status(epochs, best_epoch, training):
        return epochs
    return min(training.max_epochs, 2 * best_epoch + training.patience)
