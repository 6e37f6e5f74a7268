from pathlib import Path

import pytest
from helpers.event_data import SMALL_PAIR_MODELS
from helpers.model_cases import EXAMPLES, resolve_example

from dygbench.checks import baseline_checks, capture, model_checks, run_checks
from dygbench.checks.model_under_test import ModelUnderTest
from dygbench.cli.main import main
from dygbench.config.declaration import list_built_in_models
from dygbench.config.models import resolve_user_model
from dygbench.errors import ModelError

BROKEN_MODELS_PATH = Path(__file__).parents[1] / "helpers/broken_models.py"
MODELS = [*list_built_in_models().values(), *map(resolve_example, EXAMPLES)]
# Replaces the axes whose default values take seconds. Every layer type remains.
SMALL_GRIDS = {
    "agcrn": {"dim": [8], "units": [2, 3]},
    "caw": {"dim": [8], "walks": [4]},
    "ctan": {"dim": [16], "layers": [1, 2]},
    "dyngem": {"dim": [16]},
    "dyngraph2vec": {"dim": [16]},
    "graph_wavenet": {"dim": [4], "layers": [4]},
    "graphmixer": {"dim": [16], "neighbors": [4]},
    "lrgcn": {"dim": [8], "bases": [None, 2]},
    "mpnn_lstm": {"dim": [8]},
    "roland": {"dim": [8]},
    "stgcn": {"dim": [8]},
    "streamgnn": {"dim": [16], "neighbors": [4]},
    "tgat": {"dim": [16], "layers": [1, 2]},
    "tgn": {"dim": [16], "layers": [1, 2]},
    "tpnet": {"dim": [8], "neighbors": [3]},
} | {
    name: {axis: [value] for axis, value in model_config.items()}
    for name, model_config in SMALL_PAIR_MODELS.items()
}


def resolve_broken_model(name):
    return resolve_user_model("test", name, f"broken_models.py:{name}", BROKEN_MODELS_PATH.parent)


def collect_failures(model, kind):
    return {
        name: message for name, status, message in run_checks(model, kind) if status == "FAILED"
    }


@pytest.mark.parametrize("model", MODELS, ids=lambda model: model.name)
def test_run_checks_accepts_built_in_and_example_models(model, monkeypatch):
    if model.is_built_in:  # training/static/test_equivalence.py captures these
        monkeypatch.setattr(capture, "check_capture", lambda subject: None)
    model = model.model_copy(update={"grid": model.grid | SMALL_GRIDS.get(model.name, {})})
    for kind in model.kinds:
        assert collect_failures(model, kind) == {}


@pytest.mark.parametrize(
    ("name", "kind"),
    [("Recurrent", "snapshots"), ("Windowed", "snapshots"), ("SamplesInEvaluation", "events")],
)
def test_run_checks_accepts_correct_base_models(name, kind):
    assert collect_failures(resolve_broken_model(name), kind) == {}


@pytest.mark.parametrize(
    ("name", "kind", "check", "cause"),
    [
        ("Transposed", "series", model_checks.check_shapes, r"\(23, dim\), but gave \(8, 23\)"),
        (
            "ReturnsNoState",
            "series",
            model_checks.check_shapes,
            r"must return \(embeddings, state\)",
        ),
        ("MisnamesItsState", "series", model_checks.check_shapes, "asks for `hidden`"),
        ("NoModule", "series", model_checks.check_shapes, "subclass of torch.nn.Module"),
        ("OneLogitARow", "events", model_checks.check_shapes, "one logit per candidate"),
        ("DividesByDeviation", "series", model_checks.check_edge_cases, "constant feature"),
        (
            "UnusedLayer",
            "series",
            model_checks.check_gradients,
            "reaches `spare.weight`, `spare.bias`\\.",
        ),
        ("Detaches", "series", model_checks.check_gradients, "`linear.weight`.*detach"),
        ("LayersInAList", "series", model_checks.check_gradients, "`layers`.*ModuleList"),
        ("DrawsFromNumPy", "series", model_checks.check_reproducibility, "NumPy"),
        ("FixesTheSeed", "series", model_checks.check_reproducibility, "manual_seed"),
        ("HidesItsState", "series", model_checks.check_reproducibility, "belongs in the state"),
        ("LosesATensor", "series", model_checks.check_reproducibility, "register_buffer"),
        ("WritesItsState", "events", model_checks.check_reproducibility, "Only `update` may"),
        (
            "ViewsInsteadOfTransposing",
            "series",
            model_checks.check_permutation_equivariance,
            "transpose",
        ),
        (
            "ViewsInsteadOfTransposing",
            "snapshots",
            model_checks.check_permutation_equivariance,
            "transpose",
        ),
        (
            "ReadsNodeNumbers",
            "events",
            model_checks.check_permutation_equivariance,
            "node's number",
        ),
        ("IgnoresItsInput", "series", model_checks.check_fitting, "never reach the output"),
        ("GivesProbabilities", "events", model_checks.check_fitting, "should be a logit"),
        ("MixesSamples", "series", model_checks.check_causality, "first axis"),
        ("PadsBothSides", "snapshots", model_checks.check_causality, "padding"),
        ("MixesQueries", "events", model_checks.check_causality, "queries of different times"),
        ("FavorsTheFirstColumn", "events", model_checks.check_causality, "its column"),
        ("DropsItsState", "snapshots", model_checks.check_state_propagation, "state is dropped"),
        ("ReadsTheAnswer", "series", baseline_checks.check_causality, "reads beyond"),
        ("ReadsTheAnswer", "series", baseline_checks.check_shapes, "one for each"),
    ],
)
def test_check_detects_defect_and_names_cause(name, kind, check, cause):
    with pytest.raises(ModelError, match=cause):
        check(ModelUnderTest(resolve_broken_model(name), kind))


def test_run_checks_stops_after_crash_and_shows_model_frame():
    [result] = run_checks(resolve_broken_model("Crashes"), "series")
    assert "return super().forward(x[:, :1], state)" in result.message
    assert "RuntimeError" in result.message and "site-packages" not in result.message


def test_check_edge_cases_describes_data_after_crash():
    [(name, message)] = collect_failures(
        resolve_broken_model("StateWithoutNodeAxis"), "snapshots"
    ).items()
    assert name == "check_edge_cases" and "node_state = False" in message


def test_check_command_prints_all_results_and_exits_with_error(capsys):
    with pytest.raises(SystemExit, match="UnusedLayer failed 1 of the checks"):
        main(["check", f"{BROKEN_MODELS_PATH}:UnusedLayer", "--kind", "series"])
    output = capsys.readouterr().out
    assert (output.count("  ok  "), output.count("FAILED")) == (len(model_checks.CHECKS), 1)
