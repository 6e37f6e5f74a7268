"""A user's baseline, with and without the base class."""

import numpy as np
import pytest
from helpers import sequence_data

from dygbench.config.declaration import list_built_in_models
from dygbench.config.models import resolve_model_class
from dygbench.config.plan import DatasetConfig, Experiment, Trial
from dygbench.data.prepare import prepare_graph
from dygbench.data.scored_items import list_scored_items
from dygbench.models.baselines.base import Baseline
from dygbench.models.loading import load_model_class
from dygbench.training.trials import fit_trials


class ZeroBaseline(Baseline):
    def predict(self, data, split):
        return {"prediction": np.zeros(len(list_scored_items(data, split)["target"]), np.float32)}


class ZeroWithoutBase:
    rule = True

    def predict(self, data, part):
        return ZeroBaseline().predict(data, part)


@pytest.mark.parametrize("model_class", [ZeroBaseline, ZeroWithoutBase])
def test_baseline_is_scored_without_training(model_class):
    dataset = DatasetConfig(name="small", kind="series", task="node_regression", select_by="mae")
    data = prepare_graph(sequence_data.make_series(), dataset)
    model = resolve_model_class(model_class, ("series",))
    experiment = Experiment(dataset=dataset, model=model, grid={})
    [fitted] = fit_trials(experiment, {}, [Trial(seed=0)], data)
    expected = np.abs(list_scored_items(data, "test")["target"]).mean()
    assert fitted.record.test["mae"] == pytest.approx(expected) and fitted.record.epochs == 0


def test_baseline_is_the_base_class_of_every_built_in_baseline():
    specs = [spec for spec in list_built_in_models().values() if spec.baseline]
    assert specs and all(
        spec.rule and issubclass(load_model_class(spec), Baseline) for spec in specs
    )
