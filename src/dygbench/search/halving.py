"""Successive halving: train all configurations for a few epochs, then only the best ones."""

import math
from collections.abc import Callable

from dygbench.config.plan import TrainingConfig
from dygbench.evaluation.metrics import is_higher_better
from dygbench.evaluation.records import SelectedConfig, TrialRecord
from dygbench.search.selection import group_by_config, rank_configs

# Each rung keeps 1 / REDUCTION_FACTOR of the configurations and multiplies the epochs by it.
REDUCTION_FACTOR = 3
# The first rung as a fraction of the early-stopping patience, the time scale of convergence.
FIRST_RUNG_FRACTION = 0.2

# Trains configurations at least up to the given epoch, and returns the records of their trials.
type TrainUntil = Callable[[list[SelectedConfig], float], list[TrialRecord]]


def list_rungs(training: TrainingConfig, num_configs: int) -> list[int]:
    """The epochs after which configurations are dropped."""
    epochs, epoch = [], max(1, round(FIRST_RUNG_FRACTION * training.patience))
    while num_configs > 1 and epoch < training.max_epochs:
        epochs.append(epoch)
        epoch, num_configs = REDUCTION_FACTOR * epoch, math.ceil(num_configs / REDUCTION_FACTOR)
    return epochs


def run_successive_halving(
    metric: str, training: TrainingConfig, configs: list[SelectedConfig], train_until: TrainUntil
) -> list[TrialRecord]:
    """Search `configs` by successive halving.

    Args:
        metric: The validation metric that ranks the configurations.
        training: Its `patience` and `max_epochs` determine the rungs.
        configs: The points of the grid.
        train_until: Called once per rung, and with `math.inf` for the remaining configurations.

    Returns:
        Each trial's record, truncated to the rung at which its configuration was dropped.
    """
    records_by_key: dict[str, TrialRecord] = {}

    def run_rung(configs: list[SelectedConfig], epoch: float) -> list[SelectedConfig]:
        """The configurations without a diverged seed, best first."""
        records = [
            _truncate_record(metric, record, epoch) for record in train_until(configs, epoch)
        ]
        records_by_key.update((record.key, record) for record in records)
        return [result.config for result in rank_configs(metric, group_by_config(records))]

    dropped: list[SelectedConfig] = []
    for epoch in list_rungs(training, len(configs)):
        num_kept = math.ceil(len(configs) / REDUCTION_FACTOR)
        ranked = run_rung(configs, epoch)
        configs, dropped = ranked[:num_kept], ranked[num_kept:] + dropped
    # If all remaining configurations diverge, the best dropped one resumes training.
    while not run_rung(configs, math.inf) and dropped:
        configs = [dropped.pop(0)]
    return list(records_by_key.values())


def _truncate_record(metric: str, record: TrialRecord, epoch: float) -> TrialRecord:
    """The record at `epoch`. Later epochs, stored by another run, must not affect the ranking."""
    if record.epochs < epoch:
        return record
    curve = record.validation_curve[: int(epoch)]
    best = max(curve) if is_higher_better(metric) else min(curve)
    update = {
        "status": "dropped",
        "validation": best,
        "epochs": len(curve),
        "best_epoch": curve.index(best) + 1,
        "train_loss": record.train_loss[: len(curve)],
        "validation_curve": curve,
        "cpu_seconds": record.cpu_seconds * len(curve) / record.epochs,
    }
    return record.model_copy(update=update)
