"""A trained model: its scores, its weights and its predictions."""

import logging
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from dygbench.api.inference import build_prediction_frame, prepare_extended_data, split_inputs
from dygbench.api.predictor import TrainedRun, predict_unknown_targets
from dygbench.data.containers import Array
from dygbench.data.prepared import PreparedData
from dygbench.data.scored_items import list_scored_items
from dygbench.training.fitting import predict_with_weights
from dygbench.types import ModelConfig

_logger = logging.getLogger(__name__)


class TrainedModel:
    """A model after one trial, as `Results.trained` and `dygbench.fit` return it.

    Attributes:
        seed: The trial's seed.
        hyperparameters: The value of each hyperparameter, the optimizer's included.
        best_epoch: The epoch, counted from 1, whose weights it has.
        validation_score: The data set's `select_by` metric on the validation split.
        test_scores: Each metric on the test split.
        learning_curves: The columns `train_loss` and `validation_score`, indexed by epoch.
    """

    def __init__(self, run: TrainedRun) -> None:
        self._run, record = run, run.record
        optimizer_config = record.trial.model_dump(exclude={"seed"}, exclude_none=True)
        self.seed: int = record.trial.seed
        self.hyperparameters: ModelConfig = record.architecture | optimizer_config
        self.best_epoch = record.best_epoch
        self.validation_score = record.validation
        self.test_scores = dict(record.test)
        self.learning_curves = pd.DataFrame(
            {"train_loss": record.train_loss, "validation_score": record.validation_curve},
            index=pd.RangeIndex(1, len(record.train_loss) + 1, name="epoch"),
        )

    def __repr__(self) -> str:
        return (
            f"TrainedModel({self._run.experiment.model.name!r}, seed={self.seed}, "
            f"hyperparameters={self.hyperparameters}, validation_score={self.validation_score})"
        )

    def weights(self) -> dict[str, Array]:
        """The parameters and buffers after the best epoch, by name. A baseline has none."""
        return self._run.require_artifact("weights")

    def test_predictions(self) -> pd.DataFrame:
        """The predictions from which `test_scores` were computed."""
        return _build_test_frame(self._run.data, self._run.require_artifact("predictions"))

    def predict(
        self, path: object, edges: object = None, nodes: object = None, covariates: object = None
    ) -> pd.DataFrame:
        """Predict every known target after the validation split; of events, the unlabeled too.

        `predict_next` predicts the targets that are not known.

        Args:
            path: A path, a data frame or PyG objects. It must begin with the training and
                validation data, and is read with the same options.
            edges: Replaces the graph of a series.
            nodes: Replaces the node table.
            covariates: Replaces the covariates file of a series.
        """
        run = self._run
        changes = run.check_code()
        files, objects = split_inputs(path=path, edges=edges, nodes=nodes, covariates=covariates)
        objects = {role: run.objects[role] for role in run.objects.keys() - files} | objects
        data = prepare_extended_data(run.experiment.dataset, files, objects, run.data)
        _warn_of_unknown_targets(data)
        with run.explain_weight_errors(changes, data.metadata.nodes):
            predictions = predict_with_weights(
                run.experiment, run.record.architecture, self.weights(), data
            )
        return _build_test_frame(data, predictions)

    def predict_next(
        self,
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
        """Predict as `dygbench predict` does: the next steps, every class, or the next links.

        Args:
            data: A path, a data frame or PyG objects, with all of the data or its recent part.
                The default is the data that the model was trained on.
            edges: Replaces the graph of a series.
            nodes: Replaces the node table.
            covariates: Replaces the covariates file of a series.
            top_k: The number of destinations per source. The default is 10.
            sources: Ids, a data frame or a path. The default is every source in the data.
            pairs: (source, target) pairs to score instead, or a data frame or a path with them.
            time: When the links of an event stream would occur. The default is the median gap
                between events after the last one.
            level: The intended coverage of a forecast's interval. The default is 0.9.
            options: Reading options that replace the study's for `data`, such as `day_first`.
        """
        return predict_unknown_targets(
            [self._run],
            data,
            edges=edges,
            nodes=nodes,
            covariates=covariates,
            top_k=top_k,
            sources=sources,
            pairs=pairs,
            time=time,
            level=level,
            options=options,
        )


def _build_test_frame(data: PreparedData, predictions: dict[str, Array]) -> pd.DataFrame:
    return build_prediction_frame(data, list_scored_items(data, "test"), predictions)


def _warn_of_unknown_targets(data: PreparedData) -> None:
    if not data.has_node_targets:
        return
    is_known = ~np.isnan(data.node_targets.values[data.metadata.parts["test"][0] :]).all(axis=1)
    num_nodes, num_steps = (~is_known.any(axis=0)).sum(), is_known.any(axis=1)[::-1].argmax()
    if num_nodes or num_steps:
        _logger.warning(
            "`predict` omits %d nodes and %d final steps that have no target after the validation "
            "split. `predict_next` covers them.",
            *(num_nodes, num_steps),
        )
