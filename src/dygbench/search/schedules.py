"""Learning-rate schedules, as pure functions of the epoch and a trial's validation curve."""

import math
from collections.abc import Sequence

from dygbench.config.training_options import SchedulerConfig, TrainingOptions

_MIN_REDUCTION = 1e-8  # `eps` of torch's ReduceLROnPlateau


def compute_learning_rate(
    lr: float, options: TrainingOptions, epoch: int, validation: Sequence[float], maximize: bool
) -> float:
    """The learning rate throughout `epoch`, which counts from 0.

    Args:
        lr: The trial's base rate.
        validation: The trial's score after each earlier epoch.
        maximize: Whether a higher score is better.
    """
    scheduler = options.scheduler
    if scheduler is None:
        return lr
    match scheduler.name:
        case "cosine":
            return _compute_cosine_rate(lr, scheduler, epoch)
        case "multi_step":
            return lr * scheduler.gamma ** sum(epoch >= each for each in scheduler.milestones)
        case "plateau":
            return _compute_plateau_rate(lr, scheduler, validation[:epoch], maximize)


def _compute_cosine_rate(lr: float, scheduler: SchedulerConfig, epoch: int) -> float:
    """A linear warm-up that reaches `lr` at `warmup_epochs`, then half a cosine to `min_lr`."""
    assert scheduler.epochs is not None
    warmup_epochs, min_lr = scheduler.warmup_epochs, min(scheduler.min_lr, lr)
    if epoch < warmup_epochs:
        return lr * (epoch + 1) / (warmup_epochs + 1)
    progress = min(1, (epoch - warmup_epochs) / max(1, scheduler.epochs - warmup_epochs))
    return min_lr + (lr - min_lr) * (1 + math.cos(math.pi * progress)) / 2


def _compute_plateau_rate(
    lr: float, scheduler: SchedulerConfig, validation: Sequence[float], maximize: bool
) -> float:
    sign = 1 if maximize else -1
    best, num_bad_epochs = None, 0
    for score in validation:
        if best is None or sign * score > sign * best * (1 + sign * scheduler.threshold):
            best, num_bad_epochs = score, 0
        else:
            num_bad_epochs += 1
        if num_bad_epochs > scheduler.patience:
            reduced = max(lr * scheduler.factor, scheduler.min_lr)
            lr, num_bad_epochs = reduced if lr - reduced > _MIN_REDUCTION else lr, 0
    return lr
