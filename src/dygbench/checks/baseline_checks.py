"""The checks of a baseline, which has no parameters and no seed. `dygbench check` prints each
check's docstring."""

import numpy as np

from dygbench.checks.model_under_test import ModelUnderTest
from dygbench.checks.samples import DEFAULT_VARIANT, SampleVariant
from dygbench.config.specs import TASK_SPECS
from dygbench.data.containers import Array
from dygbench.data.scored_items import list_scored_items
from dygbench.errors import LeakError, ModelError
from dygbench.training.baselines import predict_baseline
from dygbench.types import TaskName


def check_shapes(subject: ModelUnderTest) -> None:
    """Shapes: it predicts a finite value for each item"""
    variant = SampleVariant(has_edge_cases=True)
    for task in subject.tasks:
        predictions = _predict_test_split(subject, task, variant)
        num_items = len(list_scored_items(subject.get_data(task, variant), "test")["period"])
        if len(predictions) != num_items or not np.isfinite(predictions).all():
            raise ModelError(
                f"For the task {task}, `predict` must give {num_items} finite values, "
                "one for each of `list_scored_items(data, split)`."
            )


def check_causality(subject: ModelUnderTest) -> None:
    """Causality: later data cannot change an earlier prediction"""
    for task in subject.tasks:
        data = subject.get_data(task)
        num_items = subject.profile.count_past_items(data)
        expected, actual = (
            _predict_test_split(subject, task, variant)[:num_items]
            for variant in (
                DEFAULT_VARIANT,
                SampleVariant(resampled=subject.profile.get_future_range(data)),
            )
        )
        if not np.allclose(expected, actual):
            raise LeakError(f"For the task {task}, `predict` reads beyond an item's `period`.")


CHECKS = (check_shapes, check_causality)


def _predict_test_split(subject: ModelUnderTest, task: TaskName, variant: SampleVariant) -> Array:
    predictions = predict_baseline(
        subject.build_experiment(task),
        subject.model_config,
        subject.get_data(task, variant),
        "test",
    )
    return predictions["prediction" if TASK_SPECS[task].has_node_labels else "positive"]
