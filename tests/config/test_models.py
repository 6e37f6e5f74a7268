import subprocess
import sys

import pytest

from dygbench.checks.leaks import find_leak
from dygbench.checks.samples import SampleVariant, generate_sample
from dygbench.config.declaration import list_built_in_models
from dygbench.config.models import resolve_model_class, resolve_user_model
from dygbench.config.planning import build_plan
from dygbench.data.prepare import prepare_graph
from dygbench.errors import StudyError
from dygbench.models.baselines.edgebank import EdgeBank
from dygbench.training.fitting import fit_trials

BASE = "class Base:\n    kinds = ('events',)\n    grid = {'dim': [3]}\n"
TGN_SUBCLASS = "from dygbench.models.events.tgn import TGN\nclass Mine(TGN): pass"
DIAMOND = """
class Root:
    kinds = ("series",)
    tasks = ("node_regression",)
    grid = {"dim": [1]}
    label = "Root"
    baseline = True
class Left(Root):
    rule = True
class Right(Root):
    rule = False
    grid = {"width": [2]}
class Mine(Left, Right):
    kinds = ("snapshots",)
"""


def resolve_files(directory, files):
    """Write `files`, and resolve the class `Mine` of the first."""
    for name, text in files.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_text(text)
    return resolve_user_model("test", "mine", f"{next(iter(files))}:Mine", directory)


def resolve_in_memory(source):
    namespace = {"__name__": "notebook"}
    exec(source, namespace)
    return resolve_model_class(namespace["Mine"])


@pytest.mark.parametrize(
    ("path", "header", "base", "other_files"),
    [
        ("net.py", BASE, "Base", {}),
        ("net.py", BASE + "Alias = Base", "Alias", {}),
        ("net.py", BASE.replace("Base:", "Base[T]:"), "Base[int]", {}),
        ("net.py", "from base import Base", "Base", {"base.py": BASE}),
        ("net.py", "from base import Base as Mine", "Mine", {"base.py": BASE}),
        ("net.py", "from base import *", "Base", {"base.py": BASE}),
        ("net.py", "import base as b", "b.Base", {"base.py": BASE}),
        ("net.py", "import lib.base", "lib.base.Base", {"lib/base.py": BASE}),
        (
            "net.py",
            "try:\n    from .absent import Base\nexcept ImportError:\n    from base import Base",
            "Base",
            {"base.py": BASE},
        ),
        ("pkg/net.py", "from . import base", "base.Base", {"pkg/base.py": BASE}),
        ("pkg/net.py", "from . import Base", "Base", {"pkg/__init__.py": BASE}),
        ("pkg/nets/net.py", "from ..base import Base", "Base", {"pkg/base.py": BASE}),
        (
            "pkg/net.py",
            "from pkg import Base",
            "Base",
            {"pkg/__init__.py": "from .base import Base\nfrom .net import *", "pkg/base.py": BASE},
        ),
    ],
)
def test_resolve_user_model_inherits_through_imports(tmp_path, path, header, base, other_files):
    source = f"raise SystemExit\nimport torch\n{header}\nclass Mine({base}, torch.nn.Module): pass"
    model = resolve_files(tmp_path, {path: source, **other_files})
    assert (model.kinds, model.grid) == (("events",), {"dim": [3]})


@pytest.mark.parametrize(
    "source",
    [
        "from not_installed import Base\nclass Mine(Base): pass",
        BASE + "Base = wrap(Base)\nclass Mine(Base): pass",
        BASE + "class Mine(make_base()): pass",
        "from net import Base\nclass Mine(Base): pass",
    ],
)
def test_resolve_user_model_skips_unresolvable_bases(tmp_path, source):
    assert resolve_files(tmp_path, {"net.py": source}).grid == {}


def test_resolve_model_follows_mro_from_file_and_in_memory(tmp_path):
    for model in (resolve_files(tmp_path, {"net.py": DIAMOND}), resolve_in_memory(DIAMOND)):
        assert (model.kinds, model.tasks) == (("snapshots",), ("node_regression",))
        assert (model.grid, model.rule) == ({"width": [2]}, True)
        assert (model.label, model.baseline) == (model.name, False)


def test_resolve_user_model_requires_literals_only_where_inherited(tmp_path):
    source = "class Base:\n    grid = make_grid()\nclass Mine(Base):\n    "
    assert resolve_files(tmp_path, {"net.py": source + "grid = {'k': [1]}"}).grid == {"k": [1]}
    with pytest.raises(StudyError, match="line 2: write `grid` as a plain literal"):
        resolve_files(tmp_path, {"net.py": source + "pass"})


def test_resolve_user_model_rejects_inconsistent_mro(tmp_path):
    source = BASE + "class Child(Base): pass\nclass Mine(Base, Child): pass"
    with pytest.raises(StudyError, match=r"line 5: .*method resolution"):
        resolve_files(tmp_path, {"net.py": source})


def test_build_plan_reads_built_in_base_without_importing_torch(tmp_path):
    (tmp_path / "net.py").write_text(TGN_SUBCLASS)
    script = """
import pathlib, sys
from dygbench.config.planning import build_plan
models = ["tgn", {"name": "mine", "class": "net.py:Mine"}]
plan = build_plan({"datasets": ["uci_sample"], "models": models}, pathlib.Path(sys.argv[1]))
tgn, mine = plan.cells[:2]
assert mine.grid == tgn.grid and mine.model.label == "mine" and "torch" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script, tmp_path], check=True)


def test_build_plan_subclass_trains_like_its_built_in_base(tmp_path):
    (tmp_path / "net.py").write_text(TGN_SUBCLASS)
    study = {
        "datasets": [{"name": "calls", "kind": "events", "path": "calls.csv"}],
        "models": ["tgn", {"name": "mine", "class": "net.py:Mine"}],
        "training": {"max_epochs": 2},
    }
    tgn, mine = build_plan(study, tmp_path).cells[:2]
    data = prepare_graph(generate_sample("events", "link", SampleVariant()), tgn.dataset)
    model_config, trials = mine.list_model_configs()[0], mine.list_selection_trials()[:1]
    [expected], [actual] = (fit_trials(each, model_config, trials, data) for each in (tgn, mine))
    assert len(actual.record.train_loss) == 2
    assert actual.record.train_loss == expected.record.train_loss
    assert find_leak(mine, model_config, {"num_nodes": data.metadata.nodes})[0] is None


def test_resolve_model_class_keeps_implementation_out_of_dumps():
    model = resolve_in_memory(BASE + "class Mine(Base): grid = {'dim': list(range(1, 3))}")
    assert (model.implementation.__name__, model.grid) == ("Mine", {"dim": [1, 2]})
    assert not model.is_built_in
    assert "implementation" not in model.model_dump_json()


def test_resolve_model_class_recognizes_built_in_class():
    model = resolve_model_class(EdgeBank)
    assert model.implementation is EdgeBank
    assert model.model_dump() == list_built_in_models()["edgebank"].model_dump()


def test_resolve_model_class_validates_kinds():
    undeclared = type("Net", (), {})
    assert resolve_model_class(undeclared, kinds=["series"]).kinds == ("series",)
    with pytest.raises(StudyError, match=r"Net\.kinds: specify"):
        resolve_model_class(undeclared)
    with pytest.raises(StudyError, match="events cannot share"):
        resolve_model_class(type("Net", (), {"kinds": ("events",)}), kinds=["series"])
    with pytest.raises(StudyError, match="not an instance of Net"):
        resolve_model_class(undeclared())
