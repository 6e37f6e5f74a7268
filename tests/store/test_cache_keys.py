import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dygbench.config import numerics
from dygbench.config.plan import Trial
from dygbench.config.planning import build_plan
from dygbench.config.protocol import ProtocolConfig, list_protocol_settings
from dygbench.config.source_hash import clear_source_cache
from dygbench.pipeline.jobs import JobGraph
from dygbench.store.cache_keys import compute_architecture_key, compute_experiment_key
from dygbench.store.paths import slugify_name
from dygbench.store.trials import compute_trial_id

MODEL = '''
import math, os
from parts import cell
from dygbench.models.events.tgn import TGN

WIDTH = 3
UNUSED = 5

def activate(x):
    return math.tanh(x) * WIDTH

class Block:
    size = 7

class Net(Block):
    """A model."""
    label = "Net"
    grid = {"dim": [4]}

    def forward(self):
        self.eval()
        return activate(cell(1)), TGN

class Other:
    size = 9

if __name__ == "__main__":
    Other(11)
'''
STEPS = ("prepare", "assess")


@pytest.fixture
def key(tmp_path):
    def make(name="mine", dataset="uci_sample", source=MODEL, **study):
        (tmp_path / "net.py").write_text(source)
        clear_source_cache()
        model = {"name": name, "class": "net.py:Net", "kinds": ["events"]}
        return compute_experiment_key(
            build_plan({"datasets": [dataset], "models": [model], **study}, tmp_path).cells[0]
        )

    return make


@pytest.mark.parametrize(
    ("old", "new", "matters"),
    [
        ("cell(1)", "cell( 1  # a comment\n)", False),
        ("A model.", "Another docstring.", False),
        ('"Net"', '"My net"', False),
        ("[4]", "[4, 8]", False),
        ("size = 9", "size = 10", False),
        ("UNUSED = 5", "UNUSED = 6", False),
        ("Other(11)", "Other(12)", False),
        ("math, os", "math, sys", False),
        ("class Other:", "@dataclass\nclass Other(Net):", False),
        ("cell(1)", "cell(1.0)", True),
        ("cell(1)", "cell('1')", True),
        ("WIDTH = 3", "WIDTH = 4", True),
        ("tanh", "sin", True),
        ("size = 7", "size = 8", True),
        ("import math, os", "import cmath as math, os", True),
        ("import math, os", "import math, os, my_patches", True),
        ("UNUSED = 5", "UNUSED = configure()", True),
        ("UNUSED = 5", "Block.size = 1", True),
        ("class Other:", "@register\nclass Other:", True),
    ],
)
def test_compute_experiment_key_follows_the_code_that_the_class_can_reach(key, old, new, matters):
    assert old in MODEL
    assert (key(source=MODEL.replace(old, new)) != key()) == matters


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("cell(1)", "globals()[self.name]"),
        ("cell(1)", "getattr(sys.modules[__name__], self.name)"),
        ("cell(1)", "Block.__subclasses__()"),
        ("size = 7", "def __init_subclass__(cls): REGISTRY.append(cls)"),
    ],
)
def test_compute_experiment_key_covers_every_class_that_reflection_can_reach(key, old, new):
    source = MODEL.replace(old, new)
    assert key(source=source) != key(source=source.replace("size = 9", "size = 10"))


@pytest.mark.parametrize(
    ("component", "expected"),
    [
        ("model/dcrnn", {"dcrnn"}),
        ("model/tgn", {"tgn", "mine"}),
        ("model_interface/events", {"mine"}),
        ("task/events/link", {"tgn", "jodie", "mine"}),
        ("trainer", {"dcrnn", "tgn", "jodie", "mine"}),
        ("data/events", {"uci_sample"}),
    ],
)
def test_job_key_follows_only_the_numerics_versions_that_it_uses(
    tmp_path, monkeypatch, component, expected
):
    (tmp_path / "net.py").write_text(MODEL)
    models = ["dcrnn", "tgn", "jodie", {"name": "mine", "class": "net.py:Net", "kinds": "events"}]

    def compute_keys():
        clear_source_cache()
        jobs = JobGraph(
            build_plan({"datasets": ["bixi", "uci_sample"], "models": models}, tmp_path)
        )
        return {(job.name.rpartition("/")[2], job.key) for job in jobs if job.step in STEPS}

    before = compute_keys()
    monkeypatch.setitem(numerics.CHANGES, component, ("a change",) * 9)
    assert {name for name, _ in compute_keys() - before} == expected


def test_compute_experiment_key_ignores_names_and_grids(key):
    renamed = {"name": "other", "from": "uci_sample"}
    assert key() == key("theirs", renamed, grids={"theirs": {"lr": [1]}}, seeds={"selection": 1})


def test_compute_experiment_key_covers_each_applicable_protocol_setting(tmp_path):
    def keys(**protocol):
        study = {"datasets": ["bixi", "as_733", "uci_sample"], "models": [], "protocol": protocol}
        return {
            c.dataset.kind: compute_experiment_key(c) for c in build_plan(study, tmp_path).cells
        }

    defaults, others = dict(ProtocolConfig()), {"window": 5}
    for base in ("traffic", "tgb", "dyglib", "published"):
        protocol = ProtocolConfig.from_base(base)
        others |= {name: value for name, value in protocol if value != defaults[name]}
    for name in set(defaults) - {"base", "default_grids"}:
        needs_dyglib = name in ("batch_average", "joint_stopping", "held_out_share")
        required = {"event_negatives": "dyglib"} if needs_dyglib else {}
        standard, overridden = keys(**required), keys(**required, **{name: others[name]})
        changed = {kind for kind, key in overridden.items() if key != standard[kind]}
        assert (
            changed == {kind for kind in standard if name in list_protocol_settings(kind)} != set()
        ), name


def test_compute_architecture_key_covers_config_data_device_and_stage(tmp_path):
    experiment = build_plan({"datasets": ["uci_sample"], "models": ["jodie"]}, tmp_path).cells[0]
    cases = [(4, "a", "cpu", False), (8, "a", "cpu", False), (4, "b", "cpu", False)]
    cases += [(4, "a", "cuda", False), (4, "a", "cpu", True)]
    assert (
        len({compute_architecture_key(experiment, {"dim": dim}, *rest) for dim, *rest in cases})
        == 5
    )
    trials = [Trial(seed=0, lr=0.1), Trial(seed=1, lr=0.1), Trial(seed=0, weight_decay=0.1)]
    assert len(set(map(compute_trial_id, trials))) == 3


@settings(max_examples=200, derandomize=True, deadline=None)
@given(st.text(min_size=1, max_size=300), st.text(min_size=1, max_size=5))
def test_slugify_name_gives_safe_and_distinct_names(name, other):
    safe = slugify_name(name)
    assert all(letter.isalnum() or letter in "_.-" for letter in safe)
    assert safe[0] not in ".-"
    assert len(safe.encode()) < 200
    assert (safe == slugify_name(other)) == (name == other)
    assert slugify_name(name + other) != safe


def test_boolean_hyperparameter_has_the_key_of_its_integer(tmp_path):
    experiment = build_plan({"datasets": ["uci_sample"], "models": ["tgn"]}, tmp_path).cells[0]
    true, one, false, zero = (
        compute_architecture_key(experiment, {"bias": value}, "data", "cpu", False)
        for value in (True, 1, False, 0)
    )
    assert true == one != false == zero
