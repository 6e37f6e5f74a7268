"""Predictions for data whose targets are unknown, averaged over runs. Baselines import no torch."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from copy import copy
from dataclasses import dataclass
from typing import Any

import numpy as np

from dygbench.config.plan import Experiment
from dygbench.data.containers import Array
from dygbench.data.links import Score
from dygbench.data.prepared import PreparedData
from dygbench.models.loading import load_model_class, preserve_import_path
from dygbench.types import ModelConfig


@dataclass(frozen=True)
class Ensemble:
    """The runs of one model configuration.

    Attributes:
        weights_by_seed: Each run's weights.
        training_data: The data that they were trained on. The methods' `data` extends it.
    """

    experiment: Experiment
    model_config: ModelConfig
    weights_by_seed: dict[int, dict[str, Array]]
    training_data: PreparedData

    def count_input_steps(self) -> int | None:
        """How many of the latest steps a prediction reads; None if the model carries a state."""
        with preserve_import_path():
            model_class = load_model_class(self.experiment.model)
            if self.experiment.model.rule:
                count_steps = getattr(model_class(**self.model_config), "count_input_steps", None)
                return count_steps(self.training_data) if count_steps else None
        from dygbench.training.replay import count_window_steps

        return count_window_steps(model_class, self.experiment.dataset)

    def predict_items(self, data: PreparedData) -> Array:
        """The mean prediction, (item, ...), for `list_scored_items(narrow_to_queries(data))`."""
        if self.experiment.model.rule:
            with preserve_import_path():
                narrowed = narrow_to_queries(data)
                runs = [
                    model.predict(narrowed, "test")["prediction"]
                    for model in self._iter_baselines(narrowed)
                ]
            return _average_runs(runs)
        from dygbench.training.replay import predict_queried_items
        from dygbench.training.runtime import configure_runtime

        with configure_runtime():
            return _average_runs(predict_queried_items(self, data))

    @contextmanager
    def open_link_scorer(self, data: PreparedData) -> Iterator[Score]:
        """Yield a function that gives the mean logits (row, k) in the last batch of `data`."""

        def average_scores(sources: Array, candidates: Array, links: Array) -> Array:
            logits = [score(sources, candidates, links) for score in scorers]
            return _average_runs(
                np.vstack([each.reshape(-1, *candidates.shape) for each in logits])
            )

        if self.experiment.model.rule:
            with preserve_import_path():
                models = self._iter_baselines(self.training_data)
                scorers = [model.make_link_scorer(self.training_data, data) for model in models]
                yield average_scores
            return
        import torch

        from dygbench.training.replay import build_link_scorers
        from dygbench.training.runtime import configure_runtime

        with configure_runtime(), torch.no_grad():
            scorers = build_link_scorers(self, data)
            yield average_scores

    def _iter_baselines(self, data: PreparedData) -> Iterator[Any]:
        for seed in self.weights_by_seed:
            model = load_model_class(self.experiment.model)(**self.model_config)
            if self.experiment.model.seeded:
                model.fit(data, seed)
            yield model


def narrow_to_queries(data: PreparedData) -> PreparedData:
    """`data` with a test split that spans `data.queried`. It may overlap the other splits."""
    assert data.queried is not None
    if data.metadata.kind_spec.is_stream:
        periods = data.links.offsets.searchsorted(np.flatnonzero(data.queried), side="right") - 1
    else:
        periods = data.queried[data.queried >= 0]
    parts = data.metadata.parts | {"test": (int(periods.min()), int(periods.max()) + 1)}
    narrowed = copy(data)
    narrowed.metadata = data.metadata.model_copy(update={"parts": parts})
    return narrowed


def _average_runs(runs: Sequence[Array] | Array) -> Array:
    return np.asarray(np.mean(runs, axis=0, dtype=np.float64), np.float32)
