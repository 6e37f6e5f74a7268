"""A study past a limit is refused with one short line, whichever way it is given."""

import numpy as np
import pytest

from dygbench.api.study_writer import write_study
from dygbench.config.planning import build_plan, load_plan
from dygbench.config.yaml_loader import read_overrides, read_yaml_document
from dygbench.errors import StudyError

STUDY = {"datasets": ["bixi"], "models": ["tgcn"]}
TOO_LARGE, TOO_DEEP = "limit of 100,000 values", "more than 32 levels"


def make_alias_chain(first, template, length):
    """A YAML list in which each item refers to the one before it, at each `@` of `template`."""
    items = (f"&a{n + 1} {template.replace('@', f'*a{n}')}" for n in range(length))
    return f"[&a0 {first}, {', '.join(items)}]"


def make_folds(num_datasets):
    return [{"name": f"d{n}", "from": "bixi", "folds": 100} for n in range(num_datasets)]


def assert_refused(message, function, *arguments):
    with pytest.raises(StudyError, match=message) as error:
        function(*arguments)
    assert len(str(error.value)) < 400 and "\n" not in str(error.value)


@pytest.mark.parametrize(
    ("value", "message"),
    [
        pytest.param(make_alias_chain("[1]", "[@, @, @]", 25), TOO_LARGE, id="lists"),
        pytest.param(make_alias_chain("{x: 1}", "{<<: [@, @, @]}", 25), TOO_LARGE, id="merges"),
        pytest.param(make_alias_chain("x" * 9000, "[@, @]", 8), TOO_LARGE, id="strings"),
        pytest.param(make_alias_chain("[1]", "[@]", 600), TOO_DEEP, id="alias-depth"),
        pytest.param("[" * 34 + "]" * 34, TOO_DEEP, id="shallow"),
        pytest.param("{a: " * 600 + "}" * 600, TOO_DEEP, id="depth"),
        pytest.param("&a [*a]", TOO_DEEP, id="cycle"),
        pytest.param("1" + ":1" * 5000, "10,001 characters", id="sexagesimal"),
        pytest.param("0x" + "f" * 5000, "more than 40 digits", id="integer"),
    ],
)
def test_yaml_past_a_limit_is_refused(tmp_path, value, message):
    (path := tmp_path / "study.yaml").write_text(f"grids: {value}")
    assert_refused(message, load_plan, path)
    assert_refused(message, read_overrides, [f"grids={value}"])


def test_large_file_is_refused(tmp_path):
    (path := tmp_path / "study.yaml").write_text("#" * 1_000_001)
    assert_refused("at most 1,000,000 bytes", read_yaml_document, path)


def test_mapping_past_a_limit_is_refused_before_it_is_written(tmp_path):
    shared, cyclic = [1], []
    cyclic.append(cyclic)
    for _ in range(20):
        shared = [shared] * 9
    for key, value, message in [
        ("name", shared, TOO_LARGE),
        ("grids", cyclic, TOO_DEEP),
        ("grids", {"tgcn": {"dim": range(10**20)}}, TOO_LARGE),
        ("grids", {"tgcn": {"dim": np.broadcast_to(1, 10**12)}}, TOO_LARGE),
    ]:
        assert_refused(message, write_study, STUDY | {key: value}, tmp_path)
    assert not list(tmp_path.iterdir())


def test_anchors_and_merge_keys_are_expanded(tmp_path):
    (path := tmp_path / "study.yaml").write_text(
        "datasets: [bixi]\nmodels: [tgcn, a3tgcn]\ngrids:\n"
        "  tgcn: &small {dim: &dims [2, 4], lr: 0.5}\n"
        "  a3tgcn: {<<: *small, lr: 0.25, periods: *dims}\n"
    )
    grid = load_plan(path).cells[1].grid
    assert (grid["dim"], grid["lr"], grid["periods"]) == ([2, 4], [0.25], [2, 4])


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"seeds": {"assessment": 10**8}}, "100,000,000 seeds exceed the limit of 1,000"),
        ({"seeds": {"selection": 10**8}}, "less than or equal to 1000"),
        *(
            ({"datasets": {"name": "bixi", key: 10**30}}, f"{key}: should be less than or equal")
            for key in ("lags", "period", "skip_rows")
        ),
        ({"datasets": make_folds(11)}, "1,100 data sets and folds"),
        (
            {"grids": {"tgcn": {key: list(range(1, 1001)) for key in ("dim", "grad_clip")}}},
            "model tgcn: 1,000,000 architectures",
        ),
        (
            {"grids": {"tgcn": {key: list(range(1, 101)) for key in ("lr", "weight_decay")}}},
            "50,000 trials per architecture",
        ),
        (
            {"grids": {"tgcn": {"dim": list(range(1, 501))}}, "seeds": {"selection": 1000}},
            "3,000,005 trials in the study",
        ),
        (
            {"datasets": make_folds(1), "grids": {"tgcn": {"dim": list(range(1, 5001))}}},
            "architectures in the study exceed the limit of 50,000",
        ),
        (
            {
                "datasets": make_folds(1),
                "models": [{"name": f"m{n}", "class": "tgcn"} for n in range(101)],
            },
            "experiments in the study",
        ),
    ],
)
def test_plan_past_a_limit_is_refused(tmp_path, settings, message):
    assert_refused(message, build_plan, STUDY | settings, tmp_path)


def test_many_invalid_values_give_a_short_message(tmp_path):
    with pytest.raises(StudyError, match="Only the first 20 errors") as error:
        build_plan(STUDY | {"name": [1] * 5000, "datasets": [1] * 5000}, tmp_path)
    assert len(str(error.value)) < 2000
