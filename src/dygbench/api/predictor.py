"""Predictions of unknown targets, from one run of a model or the mean of several."""

import logging
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from dygbench.api.inference import list_display_ids
from dygbench.api.inference_data import InferenceReader
from dygbench.api.link_predictions import LinkQuery, predict_links
from dygbench.api.node_predictions import classify_events, classify_nodes, forecast_values
from dygbench.config.catalog import FILE_ROLES
from dygbench.config.plan import Experiment
from dygbench.config.reader_options import ReaderOptions
from dygbench.config.validation import validate_settings
from dygbench.data.containers import Array
from dygbench.data.prepared import PreparedData
from dygbench.errors import ModelError, UserError
from dygbench.evaluation.intervals import (
    DEFAULT_LEVEL,
    IntervalCalibration,
    IntervalCalibrator,
    average_forecasts,
)
from dygbench.evaluation.records import TrialRecord
from dygbench.store.trial_files import Artifact
from dygbench.training.fitting import predict_with_weights
from dygbench.training.inference import Ensemble

_logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class TrainedRun:
    """One assessed trial.

    Attributes:
        data: The data that it was trained on.
        load_artifact: Returns its weights or its predictions, or None if they are missing.
        list_code_changes: Describes how its code has changed since it was trained.
        objects: The in-memory inputs that it was trained with, by role.
    """

    experiment: Experiment
    record: TrialRecord
    data: PreparedData
    load_artifact: Callable[[Artifact], dict[str, Array] | None]
    list_code_changes: Callable[[], list[str]] = list
    objects: Mapping[str, object] = field(default_factory=dict)

    def require_artifact(self, name: Artifact) -> dict[str, Array]:
        arrays = self.load_artifact(name)
        if arrays is None:
            raise UserError(
                f"The stored {name} of {self.experiment.model.name} are missing. "
                "Run the study again."
            )
        return arrays

    def check_code(self) -> list[str]:
        """Warn of the changes to the model's code since it was trained, and return them."""
        model = self.experiment.model
        if model.implementation is None and not model.path.is_file():
            raise UserError(f"{model.name} needs its code, but {model.path} is missing.")
        changes = self.list_code_changes()
        if changes:
            warnings.warn(f"{model.name}: {' and '.join(changes)}.", stacklevel=3)
        return changes

    @contextmanager
    def explain_weight_errors(self, changes: list[str], num_nodes: int) -> Iterator[None]:
        """Attribute a failure to `changes`, or to data with more nodes than in training."""
        changes = changes + ["the data has new nodes"] * (num_nodes > self.data.metadata.nodes)
        try:
            yield
        except (RuntimeError, LookupError) as error:
            if not changes:
                raise
            raise ModelError(
                f"The weights of {self.experiment.model.name} no longer fit: "
                f"{' and '.join(changes)}."
            ) from error


def predict_unknown_targets(
    runs: Sequence[TrainedRun],
    data: object = None,
    *,
    edges: object = None,
    nodes: object = None,
    covariates: object = None,
    top_k: int | None = None,
    sources: object = None,
    pairs: object = None,
    time: object = None,
    level: float | None = None,
    options: Mapping[str, Any] | None = None,
) -> pd.DataFrame:
    """`TrainedModel.predict_next`, averaged over `runs`, which differ only in their seeds."""
    run, link_query = runs[0], LinkQuery(top_k, sources, pairs, time)
    dataset = run.experiment.dataset
    task = dataset.task_spec
    inapplicable: dict[str, object] = {} if task.has_numeric_targets else {"level": level}
    inapplicable |= vars(link_query) if task.has_node_labels else {}
    inapplicable |= (
        {"nodes": nodes}
        if dataset.kind_spec.has_static_graph
        else {"edges": edges, "covariates": covariates}
    )
    for name, value in inapplicable.items():
        if value is not None:
            raise UserError(f"`{name}` does not apply to {task.label} on {dataset.kind}.")
    reader_options = _validate_reader_options(options or {}, has_data=data is not None)
    changes = run.check_code()
    weights = {each.record.trial.seed: each.require_artifact("weights") for each in runs}
    ensemble = Ensemble(run.experiment, run.record.architecture, weights, run.data)
    reader = InferenceReader(ensemble, run.objects, reader_options)
    source = reader.load_graph(path=data, edges=edges, nodes=nodes, covariates=covariates)
    if new_ids := list_display_ids(source.graph.node_ids)[run.data.metadata.nodes :]:
        _logger.info("%d nodes are not in the study's data, such as %r.", len(new_ids), new_ids[0])
    with run.explain_weight_errors(changes, len(source.graph.node_ids)):
        if task.has_numeric_targets:
            calibration = _calibrate_intervals(runs, DEFAULT_LEVEL if level is None else level)
            return forecast_values(ensemble, source, calibration)
        if dataset.has_event_labels:
            return classify_events(ensemble, source)
        if task.has_classes:
            return classify_nodes(ensemble, source)
        return predict_links(ensemble, source, link_query)


def _validate_reader_options(options: Mapping[str, Any], has_data: bool) -> dict[str, Any]:
    if options and not has_data:
        raise UserError("Reading options apply to `data`, which is not given.")
    if file_roles := options.keys() & set(FILE_ROLES):
        raise UserError(f"`{min(file_roles)}` is an input, not a reading option.")
    validated = validate_settings(ReaderOptions, dict(options))
    return {name: getattr(validated, name) for name in options}


def _calibrate_intervals(runs: Sequence[TrainedRun], level: float) -> IntervalCalibration:
    """The validation predictions are computed again for a run that has not stored them."""
    forecast = average_forecasts(
        run.load_artifact("validation")
        or predict_with_weights(
            run.experiment,
            run.record.architecture,
            run.require_artifact("weights"),
            run.data,
            "validation",
        )
        for run in runs
    )
    assert forecast is not None
    return IntervalCalibrator(runs[0].data).calibrate_intervals(forecast, level)
