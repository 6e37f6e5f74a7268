"""The `select` step: the configuration with the best mean validation score."""

import math
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from dygbench.config.plan import make_value_sort_key
from dygbench.evaluation.metrics import is_higher_better
from dygbench.evaluation.records import SelectedConfig, TrialRecord


@dataclass(frozen=True)
class ConfigResult:
    """One point of a grid, with its trials."""

    config: SelectedConfig
    validation: float | None  # the mean over seeds; None if one of them diverged
    trials: list[TrialRecord]

    @property
    def is_dropped(self) -> bool:
        return any(trial.status == "dropped" for trial in self.trials)


def group_by_config(records: Iterable[TrialRecord]) -> list[ConfigResult]:
    """The trials grouped by configuration, in sorted order."""
    groups: dict[tuple, list[TrialRecord]] = defaultdict(list)
    for record in records:
        groups[_make_sort_key(record)].append(record)
    return [_summarize_trials(groups[key]) for key in sorted(groups)]


def select_best_config(metric: str, records: Iterable[TrialRecord]) -> SelectedConfig:
    """The best configuration that halving did not drop; `architecture` is None if all diverged."""
    ranked = rank_configs(metric, group_by_config(records))
    return next(
        (result.config for result in ranked if not result.is_dropped),
        SelectedConfig(architecture=None),
    )


def rank_configs(metric: str, candidates: list[ConfigResult]) -> list[ConfigResult]:
    """Sort best first, excluding configurations with a diverged seed. The sort is stable."""
    sign = -1 if is_higher_better(metric) else 1
    sort_keys = [
        (sign * candidate.validation, index)
        for index, candidate in enumerate(candidates)
        if candidate.validation is not None
    ]
    return [candidates[index] for _, index in sorted(sort_keys)]


def _summarize_trials(trials: list[TrialRecord]) -> ConfigResult:
    first = trials[0]
    config = SelectedConfig(
        architecture=first.architecture, lr=first.trial.lr, weight_decay=first.trial.weight_decay
    )
    scores = [
        trial.validation
        for trial in trials
        if trial.validation is not None and trial.status != "diverged"
    ]
    # An exact sum, so that the order in which the trials finished cannot break a tie.
    mean = math.fsum(scores) / len(scores) if len(scores) == len(trials) else math.nan
    return ConfigResult(config, mean if math.isfinite(mean) else None, trials)


def _make_sort_key(record: TrialRecord) -> tuple:
    model_key = tuple(
        (name, make_value_sort_key(value)) for name, value in sorted(record.architecture.items())
    )
    return (
        model_key,
        make_value_sort_key(record.trial.lr),
        make_value_sort_key(record.trial.weight_decay),
    )
