"""The leak check that each configuration of a user's model must pass before it trains."""

from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from dygbench.checks import baseline_checks, format_error, model_checks
from dygbench.checks.model_under_test import PROTOCOL, ModelUnderTest, make_sample_config
from dygbench.checks.samples import DEFAULT_VARIANT, NODES, SampleShape, generate_sample
from dygbench.config.plan import DatasetConfig, Experiment
from dygbench.data.node_features import NodeFeatureReader
from dygbench.data.prepare import prepare_graph
from dygbench.errors import LeakError, ModelError
from dygbench.models.file_access import trace_file_access
from dygbench.training.runtime import configure_runtime
from dygbench.types import ModelConfig

_MAX_SAMPLE_ELEMENTS = 50_000_000


def find_leak(
    experiment: Experiment, model_config: ModelConfig, sizes: dict[str, int]
) -> tuple[str | None, list[Path]]:
    """Test on generated data whether a model's predictions depend on later data.

    Args:
        sizes: The fields of a `SampleShape` for the study's data; `num_features` includes the
            `clock` features. A model may have them hard-coded, so the sample has these widths, and
            this node count too if the model fails without it.

    Returns:
        The cause of a leak or None, and the user's files that the model has read. A class in
        memory has no such files.

    Raises:
        ModelError: The model does not run on the sample.
    """
    model, errors = experiment.model, []
    tracer = nullcontext(list) if model.implementation else trace_file_access(model)
    with tracer as list_accessed_files, configure_runtime():
        for shape in _iter_sample_shapes(experiment.dataset, sizes):
            try:
                _check_sample(experiment, model_config, shape)
            except LeakError as error:
                return str(error), list_accessed_files()
            except Exception as error:
                errors.append(error)
            else:
                return None, list_accessed_files()
    raise ModelError(
        f"{_format_summary(errors[-1])}\n"
        f"{model.name} failed on the generated data of the leak check:\n"
        f"{format_error(errors[-1], model)}\n"
        "`dygbench debug` runs it on the study's data. If it can run only there, set "
        "`check_leaks: false` in its entry."
    )


def _iter_sample_shapes(dataset: DatasetConfig, sizes: dict[str, Any]) -> Iterator[SampleShape]:
    shape = replace(SampleShape(**sizes), horizon=dataset.horizon)
    if dataset.clock and shape.num_features:
        num_channels = max(shape.num_features - _count_clock_features(dataset), 1)
        shape = replace(shape, num_features=num_channels)
    yield replace(shape, num_nodes=NODES)
    if shape.num_steps * shape.num_nodes * (shape.num_features or 1) <= _MAX_SAMPLE_ELEMENTS:
        yield shape


def _count_clock_features(dataset: DatasetConfig) -> int:
    graph = generate_sample(dataset.kind, dataset.task, DEFAULT_VARIANT)
    configs = (
        make_sample_config(dataset.kind, dataset.task, clock=clock) for clock in (dataset.clock, ())
    )
    with_clock, without_clock = (NodeFeatureReader(prepare_graph(graph, each)) for each in configs)
    return with_clock.width - without_clock.width


def _check_sample(experiment: Experiment, model_config: ModelConfig, shape: SampleShape) -> None:
    dataset = experiment.dataset
    settings = {
        "lags": dataset.lags,
        "horizon": dataset.horizon,
        "clock": dataset.clock,
        "protocol": PROTOCOL.model_copy(update={"encoder": dataset.protocol.encoder}),
    }
    subject = ModelUnderTest(experiment.model, dataset.kind, shape, settings)
    subject.model_config, subject.tasks = model_config, [dataset.task]
    if experiment.model.rule:
        baseline_checks.check_causality(subject)
    elif np.isfinite(subject.evaluator.get_outputs()).all():
        model_checks.check_causality(subject)
    else:
        raise ModelError("Its predictions are not finite.")


def _format_summary(error: Exception) -> str:
    return f"{type(error).__name__}: {error}".partition("\n")[0]
