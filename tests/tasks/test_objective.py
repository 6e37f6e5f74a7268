"""An objective outside the package, which the engine finds through its `TaskSpec`."""

import sys
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from helpers import event_data
from torch import nn

from dygbench.config.models import resolve_model_class
from dygbench.config.plan import Experiment, TrainingConfig, Trial
from dygbench.config.specs import TASK_SPECS
from dygbench.data.prepare import prepare_graph
from dygbench.models.blocks.mlp import StackedMLP
from dygbench.tasks.objective import Objective
from dygbench.training.trials import fit_trials, predict_with_weights


class DestinationObjective(Objective):
    """Separates true from sampled destinations by their embeddings alone."""

    def build_head(self, dim, rectifies):
        return StackedMLP(dim, 1, rectifies_input=rectifies)

    def make_targets(self, batch):
        return batch.queries if len(batch.samples) else None

    def predict(self, output, targets):
        embeddings = output.embed_nodes(targets.candidates.T.flatten(), targets.times.repeat(2))
        positive, negative = output.head(embeddings.mT[None])[0, :, 0].chunk(2, dim=1)
        return {"positive": positive, "negative": negative}

    def compute_loss(self, output, targets):
        predictions = self.predict(output, targets)
        return nn.functional.softplus(predictions["negative"] - predictions["positive"]).mean(1)


class DegreeModule(nn.Module):
    kinds = ("events",)

    def __init__(self):
        super().__init__()
        self.linear = nn.Linear(1, 3)

    def forward(self, state, past, queries):
        raise AssertionError("the objective reads only embeddings")

    def embed_nodes(self, state, past, nodes, times):
        return self.linear(past.degrees(nodes)[:, None].float())


@pytest.mark.parametrize("name", ["plain", "tgn"])
def test_objective_from_task_spec_trains_a_head_on_event_embeddings(name, monkeypatch):
    monkeypatch.setitem(sys.modules, "extension", SimpleNamespace(Objective=DestinationObjective))
    task_spec = replace(TASK_SPECS["link"], objective="extension:Objective")
    monkeypatch.setitem(TASK_SPECS, "link", task_spec)
    dataset = event_data.build_event_dataset(hard_negatives=False)
    dataset = dataset.model_copy(update={"training": TrainingConfig(max_epochs=1)})
    data = prepare_graph(event_data.make_random_events(), dataset)
    model = event_data.MODELS.get(name) or resolve_model_class(DegreeModule)
    experiment, config = (
        Experiment(dataset=dataset, model=model, grid={}),
        event_data.get_small_config(model),
    )
    trials = [Trial(seed=0, lr=lr, weight_decay=0.0) for lr in (0.0, 0.01)]

    untrained, trained = fit_trials(experiment, config, trials, data)

    head_names = [name for name in trained.weights if name.startswith("task_head.")]
    assert any(
        not np.array_equal(trained.weights[name], untrained.weights[name]) for name in head_names
    )
    predictions = predict_with_weights(experiment, config, trained.weights, data)
    np.testing.assert_equal(predictions, trained.predictions)
