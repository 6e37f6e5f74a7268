"""Tasks in double precision on the checks' data, and a comparison of values and gradients."""

from pathlib import Path

import torch

from dygbench.config.declaration import list_built_in_models
from dygbench.config.models import resolve_user_model
from dygbench.config.plan import DatasetConfig, Experiment
from dygbench.config.protocol import ProtocolConfig
from dygbench.config.specs import TASK_SPECS
from dygbench.data.prepare import prepare_graph
from dygbench.training.trials import make_task

ROOT = Path(__file__).parents[2]
EXAMPLES = {
    "series": "series_model.py:WindowNet",
    "snapshots": "snapshot_model.py:SageGRU",
    "events": "event_model.py:RecentNet",
}


def resolve_example(kind):
    return resolve_user_model("test", f"{kind}_example", EXAMPLES[kind], ROOT / "examples")


def build_case_dataset(kind, **settings):
    task = "link" if kind == "events" else "node_regression"
    protocol = ProtocolConfig(window=5, batch_size=25, encoder="none")
    known = {"task": task, "select_by": TASK_SPECS[task].metrics[0], "protocol": protocol}
    return DatasetConfig(name="test", kind=kind, **known | settings)


def build_case(model, raw, dataset, folder, **axes):
    """A task and its network, with no weight left at a special value such as 0 or 1."""
    spec = list_built_in_models()[model] if isinstance(model, str) else model
    cell = Experiment(dataset=dataset, model=spec, grid={})
    task = make_task(prepare_graph(raw, dataset, folder), cell, axes, dtype=torch.float64)
    torch.manual_seed(0)
    network = task.build_model().double().eval()
    for parameter in network.parameters():
        parameter.data += 0.2 * torch.randn_like(parameter)
    return task, network


def assert_equal_values_and_gradients(actual, expected, module):
    torch.testing.assert_close(actual, expected, rtol=1e-7, atol=1e-8)
    assert expected.std() > 1e-3
    direction, parameters = torch.randn_like(expected), list(module.parameters())
    gradients = [torch.autograd.grad(own, parameters, direction) for own in (actual, expected)]
    torch.testing.assert_close(*gradients, rtol=1e-6, atol=1e-7)
