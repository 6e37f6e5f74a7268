"""Validation of model classes, and the adapter of plain event modules."""

import functools

import pytest
import torch
from helpers.event_data import REFIT_MODELS
from torch import nn
from torch_geometric.nn import MessagePassing

from dygbench.config.declaration import list_built_in_models
from dygbench.errors import ModelError
from dygbench.models.adapters import inspect_model_class
from dygbench.models.base import StreamTrialModel, TrialModel
from dygbench.models.events.tgn import TGN
from dygbench.models.loading import load_model_class
from dygbench.models.series.tgcn import TGCN


class EventModule(nn.Module):
    def __init__(self):
        super().__init__()
        self.linear = nn.Linear(2, 1)
        self.register_buffer("scale", torch.ones(1))

    def forward(self, state, past, queries):
        return queries.candidates.float()


class RecurrentModule(nn.Module):
    def forward(self, x, state):
        return x, state


def add_method(base, name):
    return type("Subclass", (base,), {name: lambda self: None})


@pytest.mark.parametrize(
    ("model_class", "base_class", "method", "nearest_hook"),
    [
        (EventModule, StreamTrialModel, "updtae", "update"),
        (EventModule, StreamTrialModel, "update_memory", "update"),
        (EventModule, StreamTrialModel, "init_state", "initial_state"),
        (EventModule, StreamTrialModel, "reset_state", "initial_state"),
        (EventModule, StreamTrialModel, "embed_node", "embed_nodes"),
        (EventModule, StreamTrialModel, "configure_optimizers", None),
        (TGN, StreamTrialModel, "intial_state", "initial_state"),
        (TGN, StreamTrialModel, "loss", "compute_loss"),
        (RecurrentModule, TrialModel, "training_step", None),
        (RecurrentModule, TrialModel, "update", None),
        (RecurrentModule, TrialModel, "initial_state", None),
        (RecurrentModule, TrialModel, "make_decodr", "make_decoder"),
        (TGCN, TrialModel, "update", None),
        (TGCN, TrialModel, "make_decoder", "build_decoder"),
    ],
)
def test_inspect_model_class_rejects_an_ignored_method(
    model_class, base_class, method, nearest_hook
):
    hint = f"hook is `{nearest_hook}`" if nearest_hook else "hooks are .*forward"
    with pytest.raises(ModelError, match=rf"Subclass\.{method} .* {hint}"):
        inspect_model_class(add_method(model_class, method), base_class)


def call_update(model):
    return model.update()


class CallsHelper(RecurrentModule):
    @torch.no_grad()
    def forward(self, x, state):
        return [self.update(row) for row in x], state

    def update(self, row):
        return row


class CallsHelperFromFunction(RecurrentModule):
    def forward(self, x, state):
        return call_update(self), state

    def update(self):
        pass


class CallsHelperFromProperty(RecurrentModule):
    @functools.cached_property
    def start(self):
        return self.initial_state()

    def initial_state(self):
        pass


class OverridesMessagePassing(MessagePassing):
    def forward(self, x, edge_index, state):
        return self.propagate(edge_index, x=x), state

    def update(self, inputs):
        return inputs


@pytest.mark.parametrize(
    "model_class",
    [
        CallsHelper,
        CallsHelperFromFunction,
        CallsHelperFromProperty,
        OverridesMessagePassing,
        add_method(RecurrentModule, "reset_parameters"),
        add_method(RecurrentModule, "_loss"),
    ],
)
def test_inspect_model_class_accepts_helper_methods(model_class):
    assert not inspect_model_class(model_class, TrialModel).has_lag_axis


def test_inspect_model_class_finds_the_built_in_models_with_memory():
    with_memory = {
        name
        for name, spec in list_built_in_models().items()
        if "events" in spec.kinds
        and not spec.rule
        and name not in REFIT_MODELS
        and inspect_model_class(load_model_class(spec), StreamTrialModel).has_memory
    }
    assert with_memory == {"ctan", "dyrep", "jodie", "pint", "streamgnn", "tgn", "tpnet"}


def test_stream_module_adapter_keeps_the_names_of_parameters_and_buffers():
    module = EventModule()
    model = inspect_model_class(EventModule, StreamTrialModel).adapt(module).double().eval()
    assert isinstance(model, StreamTrialModel)
    assert dict(model.named_parameters()).keys() == {"linear.weight", "linear.bias"}
    assert model.state_dict().keys() == {"linear.weight", "linear.bias", "scale"}
    assert module.scale.dtype == torch.float64 and not module.training


def test_stream_module_adapter_reports_missing_embed_nodes():
    model = inspect_model_class(EventModule, StreamTrialModel).adapt(EventModule())
    with pytest.raises(ModelError, match="EventModule does not define `embed_nodes`"):
        model.embed_nodes(None, None, torch.zeros(1), torch.zeros(1))
