"""Generated modules behave like the classes that they were generated from."""

import inspect
import runpy
import subprocess
import sys

import pytest
import torch
from helpers.notebooks import Notebook

from dygbench.api.module_generator import generate_module
from dygbench.config.models import resolve_user_model
from dygbench.errors import ModelError


@pytest.fixture
def notebook(monkeypatch):
    return Notebook(monkeypatch)


@pytest.fixture
def regenerate(tmp_path):
    """Write a class to net.py, and return the class that this file defines."""

    def regenerate_class(cls):
        (tmp_path / "net.py").write_text(generate_module(cls, tmp_path))
        return runpy.run_path(tmp_path / "net.py")[cls.__name__]

    return regenerate_class


def test_generate_module_collects_globals_from_other_cells(notebook, regenerate, tmp_path):
    notebook.run_cell("""
        import functools
        import torch
        import torch.nn.functional as F
        from dataclasses import dataclass
        from torch import nn

        UNUSED = torch.zeros(3)
        SCALE, LIMIT, DTYPE = -2.5, float("inf"), torch.float64
        ACTIVATIONS = {"relu": nn.ReLU, "gelu": F.gelu, "tanh": torch.tanh}
        Batch = tuple[torch.Tensor, int]

        @functools.cache
        def get_scale():
            return SCALE

        @torch.no_grad()
        def clip_values(x: Batch):
            return x.clamp(max=LIMIT).to(DTYPE)

        @dataclass
        class Options:
            offset: int = 3

        clip = clip_values
    """)
    notebook.run_cell("""
        class Base(nn.Module):
            @property
            def offset(self):
                return Options().offset
    """)
    net = notebook.run_cell("""
        class Net(Base):
            def __init__(self):
                super().__init__()

            def forward(self, x):
                return sum(ACTIVATIONS[n](clip(x)) for n in ("gelu", "tanh")) * get_scale()
    """).Net
    with pytest.raises((OSError, TypeError)):
        inspect.getsource(net)
    generated, x = regenerate(net)(), torch.arange(3.0)
    torch.testing.assert_close(generated(x), net()(x))
    assert generated.offset == 3
    assert "UNUSED" not in (tmp_path / "net.py").read_text()


def test_generate_module_keeps_values_from_the_time_of_definition(notebook, regenerate):
    notebook.run_cell("""
        WIDTH = 4
        class Net:
            width = WIDTH
            def get_widths(self, default=WIDTH, *, keyword=WIDTH + 1):
                return self.width, default, keyword, WIDTH
    """)
    assert regenerate(notebook.run_cell("WIDTH = 8").Net)().get_widths() == (4, 4, 5, 8)


def test_generate_module_reads_the_variables_of_a_finished_function(regenerate):
    def define_class(factor):
        from torch import nn

        def scale_input(x):
            return factor * x

        class Net(nn.Module):
            def forward(self, x):
                return scale_input(x)

        return Net

    assert regenerate(define_class(3))()(2) == 6
    assert regenerate(define_class(5))()(2) == 10


def test_generate_module_orders_classes_that_refer_to_each_other(notebook, regenerate):
    net = notebook.run_cell("""
        class Net:
            def make_child(self):
                return Child()
        class Child(Net):
            depth = 2
    """).Net
    assert regenerate(net)().make_child().depth == 2


def test_generate_module_takes_the_latest_cell_of_a_class_without_methods(notebook, regenerate):
    previous = notebook.run_cell("class Net:\n    depth = 1").Net
    latest = notebook.run_cell("class Net:\n    depth = 2; width = 3").Net
    assert (regenerate(latest).depth, regenerate(latest).width) == (2, 3)
    assert regenerate(previous).depth == 1


def test_generate_module_keeps_a_decorator_from_the_notebook(notebook, regenerate):
    net = notebook.run_cell("""
        def double_output(method):
            return lambda self: 2 * method(self)
        class Net:
            @double_output
            def forward(self):
                return 3
    """).Net
    assert regenerate(net)().forward() == 6


def test_generate_module_writes_declarations_as_literals(notebook, regenerate, tmp_path):
    net = notebook.run_cell("""
        from dygbench.models.events.tgn import TGN
        class Net(TGN):
            grid = {"dim": list(range(2, 4))}
        Net.label = "Ours"
    """).Net
    regenerate(net)
    spec = resolve_user_model("class", "net", "net.py:Net", tmp_path)
    assert (spec.kinds, spec.grid["dim"], spec.label) == (("events",), [2, 3], "Ours")


def test_generate_module_imports_user_modules_after_the_project_moves(
    notebook, tmp_path, monkeypatch
):
    project = tmp_path / "project"
    (project / "models").mkdir(parents=True)
    (project / "my_layers.py").write_text("DEPTH = 7")
    monkeypatch.syspath_prepend(project)
    net = notebook.run_cell("""
        import my_layers
        import xml.dom.minidom
        class Net:
            def get_depth(self):
                return xml.dom.minidom.Document and my_layers.DEPTH
    """).Net
    (project / "models/net.py").write_text(generate_module(net, project / "models"))
    del sys.modules["my_layers"]
    moved = project.rename(tmp_path / "moved")
    command = [sys.executable, "-c", "import net; print(net.Net().get_depth())"]
    assert subprocess.check_output(command, cwd=moved / "models", text=True) == "7\n"


@pytest.mark.parametrize(
    ("definition", "message"),
    [
        ("import torch; value = torch.ones(2)", "`Net` reads the global `value`.* type Tensor"),
        ("value = {'a': [object()]}", "global `value`.* type object"),
        ("value = lambda: 1", "global `value`.* type function"),
        ("import random; value = random.Random(1).choice", "global `value`.* type method"),
        ("exec('def value(): pass')", "source of `value` is not available"),
        ("def patch(self): pass\nNet.forward = patch", "`Net.forward` was assigned after"),
        ("n = '1'\nclass Net: depth = int(n)\ndel n", "uses `n`, which .* has been deleted"),
        ("class Net(Net): pass", "name `Net` for two different objects"),
    ],
)
def test_generate_module_names_what_it_cannot_write(notebook, tmp_path, definition, message):
    notebook.run_cell("class Net:\n    def forward(self):\n        return value")
    with pytest.raises(ModelError, match=message):
        generate_module(notebook.run_cell(definition).Net, tmp_path)
