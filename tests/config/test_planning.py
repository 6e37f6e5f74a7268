import pytest
import yaml

from dygbench.config.planning import build_plan, load_plan
from dygbench.config.protocol import ProtocolConfig
from dygbench.errors import StudyError

USER_EVENTS = {"name": "calls", "kind": "events", "path": "calls.csv"}
USER_MODEL = """
import a_library_that_is_not_installed

class Helper:
    grid = make_grid()

class Net:
    grid = {"dim": [4, 8], "pool": ["max", "mean"]}
"""


@pytest.fixture
def plan(tmp_path):
    (tmp_path / "net.py").write_text(USER_MODEL)

    def build_test_plan(**study):
        return build_plan({"datasets": ["montevideo"], "models": ["dcrnn"], **study}, tmp_path)

    return build_test_plan


def find_experiment(plan, model, dataset=None):
    [experiment] = [
        each
        for each in plan.cells
        if each.model.name == model and dataset in (None, each.dataset.name)
    ]
    return experiment


def list_trained_models(plan):
    return [(each.dataset.name, each.model.name) for each in plan.cells if not each.model.baseline]


def make_montevideo_study(**options):
    return {"datasets": [{"name": "montevideo", **options}]}


@pytest.mark.parametrize(
    ("study", "key", "hint"),
    [
        ({"dataset": []}, "dataset", "`datasets`"),
        ({"datasets": ["montevido"]}, "datasets[0]", "`montevideo`"),
        ({"datasets": [{"name": "a", "from": "uci_sampel"}]}, "datasets[0].from", "`uci_sample`"),
        ({"datasets": [{"name": "a", "path": "a.csv"}]}, "datasets[0].kind", "required"),
        ({"datasets": [{**USER_EVENTS, "kind": "event"}]}, "datasets[0].kind", "`events`"),
        ({"datasets": [{**USER_EVENTS, "colums": {}}]}, "datasets[0].colums", "`columns`"),
        ({"datasets": [{**USER_EVENTS, "lags": 3}]}, "datasets[0].lags", "no meaning"),
        ({"datasets": [{**USER_EVENTS, "every": "1D"}]}, "datasets[0].every", "no meaning"),
        ({"datasets": [{**USER_EVENTS, "period": 7}]}, "datasets[0].period", "no meaning"),
        ({"datasets": [{**USER_EVENTS, "task": "node_regression"}]}, "datasets[0].task", "link"),
        ({"datasets": [{**USER_EVENTS, "kind": "snapshots", "target": "y"}]}, "].task", "node_"),
        ({"datasets": ["bixi", {**USER_EVENTS, "name": "Bixi"}]}, "datasets", "twice"),
        ({"datasets": []}, "datasets", "at least 1"),
        (make_montevideo_study(select_by="auroc"), "datasets[0].select_by", "mae, mse, rmse"),
        (make_montevideo_study(split=[0.7, 0.15]), "datasets[0].split", "add up to 1"),
        (
            make_montevideo_study(split=["03/04/2020", "05/06/2020"]),
            "datasets[0].split",
            "2020-09-01",
        ),
        (make_montevideo_study(split=["70%", "85%"]), "datasets[0].split", "[0.7, 0.85]"),
        (make_montevideo_study(split=[0.7, 0.2, 0.2]), "datasets[0].split", "add up to 1"),
        (make_montevideo_study(clock=["time_of_days"]), "datasets[0].clock[0]", "`time_of_day`"),
        (make_montevideo_study(kind="events"), "datasets[0].kind", "series"),
        (make_montevideo_study(models=["tgn"]), "datasets[0].models", "events"),
        (make_montevideo_study(protocol={"batch_size": 9}), "protocol.batch_size", "no meaning"),
        (
            make_montevideo_study(training={"patiense": 1}),
            "datasets[0].training.patiense",
            "`patience`",
        ),
        ({"models": ["dcrn"]}, "models[0]", "`dcrnn`"),
        ({"models": None}, "models", "required"),
        ({"models": [{"name": "tgn", "kinds": ["series"]}]}, "models[0].kinds", "events"),
        ({"models": [{"name": "a", "class": "net.py:Nett"}]}, "models[0].class", "`Net`"),
        ({"models": [{"name": "a", "class": "nett.py:Net"}]}, "models[0].class", "no file"),
        ({"models": [{"name": "a", "class": "net.py"}]}, "models[0].class", "file.py:Class"),
        ({"models": [{"name": "a", "class": "net.py:Net"}]}, "models[0].kinds", "series"),
        ({"grids": {"dcrn": {}}}, "grids", "`dcrnn`"),
        ({"grids": {"dcrnn": {"dims": [1]}}}, "grids.dcrnn", "`dim`"),
        ({"grids": {"dcrnn": {"k": [7]}}}, "grids.dcrnn.k", "6"),
        ({"grids": {"dcrnn": {"k": [0]}}}, "grids.dcrnn.k", "1"),
        ({"grids": {"dcrnn": {"k": []}}}, "grids.dcrnn.k", "at least 1"),
        ({"grids": {"dcrnn": {"dim": [1.5]}}}, "grids.dcrnn.dim", "integer"),
        ({"grids": {"dcrnn": {"dim": [True]}}}, "grids.dcrnn.dim", "True"),
        ({"grids": {"dcrnn": {"lr": [0]}}}, "grids.dcrnn.lr", "greater than 0"),
        ({"grids": {"dcrnn": {"lr": ["fast"]}}}, "grids.dcrnn.lr", "number"),
        ({"grids": {"last_value": {"lr": [0.1]}}}, "grids.last_value", "unknown hyperparameter"),
        (
            {"models": ["gcrn_gru"], "grids": {"gcrn_gru": {"normalization": ["symm"]}}},
            "grids.gcrn_gru.normalization",
            "`sym`",
        ),
        ({"protocol": "publishd"}, "protocol.base", "`published`"),
        ({"protocol": {"batchsize": 1}}, "protocol.batchsize", "`batch_size`"),
        ({"seeds": {"selection": 0}}, "seeds.selection", "greater than 0"),
        ({"seeds": 5}, "seeds", "keys"),
        ({"search": "halfing"}, "search", "`halving`"),
        ({"device": "cude"}, "device", "`cuda`"),
    ],
)
def test_build_plan_error_names_key_and_fix(plan, study, key, hint):
    with pytest.raises(StudyError) as error:
        plan(**study)
    key_path, _, explanation = str(error.value).splitlines()[-1].partition(": ")
    assert key_path.endswith(key)
    assert hint in explanation


def test_build_plan_uses_paper_defaults(plan):
    dcrnn = find_experiment(plan(), "dcrnn")
    assert dcrnn.grid == {
        "dim": [1, 2, 4, 8],
        "k": [1, 2, 3],
        "lr": [1e-4, 1e-3, 1e-2],
        "weight_decay": [1e-4, 1e-3],
    }
    assert dict(dcrnn.dataset.training) == {"max_epochs": 1000, "patience": 50}
    assert dcrnn.dataset.protocol == ProtocolConfig()
    assert len(dcrnn.list_selection_trials()) == 30


def test_build_plan_prefers_dataset_settings_to_study_settings(plan):
    user_settings = {
        "grids": {"dcrnn": {"dim": 3}},
        "training": {"patience": 2},
        "protocol": {"window": 4},
    }
    study = plan(
        datasets=[
            {"name": "montevideo", **user_settings},
            "bixi",
            {"name": "los_loop", "models": ["tgcn"]},
        ],
        grids={"dcrnn": {"dim": [5], "k": [6]}},
        training={"max_epochs": 7},
        protocol="published",
    )
    assert list_trained_models(study) == [
        ("montevideo", "dcrnn"),
        ("bixi", "dcrnn"),
        ("los_loop", "tgcn"),
    ]
    changed, unchanged = (
        find_experiment(study, "dcrnn", "montevideo"),
        find_experiment(study, "dcrnn", "bixi"),
    )
    assert changed.list_model_configs() == [{"dim": 3, "k": 6}]
    assert unchanged.list_model_configs() == [{"dim": 5, "k": 6}]
    assert dict(changed.dataset.training) == {"max_epochs": 7, "patience": 2}
    assert changed.dataset.protocol == ProtocolConfig.from_base("published", window=4)
    assert unchanged.dataset.protocol == ProtocolConfig.from_base("published")


def test_build_plan_applies_protocol_settings_by_kind(plan):
    study = plan(datasets=["bixi", "uci_sample", "elliptic"], protocol={"batch_size": 200})
    overrides = [dataset.protocol.get_overrides() for dataset in study.datasets]
    assert overrides == [{}, {"batch_size": 200}, {"window": 8}]


def test_build_plan_notes_unused_settings(plan):
    notes = plan(models=["dcrnn", "tgn"], grids={"tgcn": {}}, protocol={"batch_size": 2}).notes
    assert len(notes) == 3
    assert all(any(word in note for note in notes) for word in ("tgn", "tgcn", "batch_size"))
    assert plan().notes == []


def test_build_plan_matches_models_to_declared_and_added_kinds(plan):
    study = plan(
        datasets=["bixi", "as_733", "uci_sample"],
        models=["tgn", "dcrnn", {"name": "gclstm", "kinds": ["series"]}],
    )
    expected = [("bixi", "dcrnn"), ("bixi", "gclstm"), ("as_733", "gclstm"), ("uci_sample", "tgn")]
    assert list_trained_models(study) == expected


def test_build_plan_selects_baselines_by_task_and_period(plan):
    series = {"kind": "series", "path": "a.csv"}
    study = plan(
        datasets=[{"name": "a", **series}, {"name": "b", **series, "period": 7}, "uci_sample"],
        models=["edgebank"],
    )
    without_period, with_period, links = (
        [each.model.name for each in study.list_experiments(d)] for d in study.datasets
    )
    assert "last_value" in without_period
    assert set(with_period) - set(without_period) == {"seasonal_median"}
    assert sorted(links) == [
        "edgebank",
        "edgebank_window",
        "gradient_boosting",
        "popularity",
        "recency",
    ]


@pytest.mark.parametrize("name", ["recency", "Recency", "tgn"])
def test_build_plan_prefers_a_users_model_to_the_built_in_model_of_its_name(plan, name):
    entry = {"name": name, "class": "net.py:Net", "kinds": ["events"]}
    study = plan(datasets=["uci_sample"], models=[entry], grids={name: {"pool": ["max"]}})
    [experiment] = [each for each in study.cells if each.model.name.casefold() == name.casefold()]
    assert (experiment.model.class_name, experiment.grid["pool"]) == ("Net", ["max"])


def test_build_plan_uses_published_grid_only_under_published_protocol(plan):
    assert find_experiment(plan(models=["a3tgcn"]), "a3tgcn").grid["periods"] == [4]
    assert find_experiment(plan(models=["a3tgcn"], protocol="published"), "a3tgcn").grid[
        "periods"
    ] == [1]


def test_list_model_configs_merges_equivalent_configs(plan):
    gru = find_experiment(
        plan(models=["gcrn_gru"], grids={"gcrn_gru": {"dim": [2, 2]}}), "gcrn_gru"
    )
    assert len(gru.list_model_configs()) == 1 + 2 * 3  # k = 1 uses no normalization


def test_build_plan_reads_user_model_without_executing_it(plan):
    entry = {"name": "mine", "class": "net.py:Net", "kinds": ["events"]}
    study = plan(datasets=["uci_sample"], models=[entry], grids={"mine": {"pool": ["sum"]}})
    assert find_experiment(study, "mine").grid == {
        "dim": [4, 8],
        "pool": ["sum"],
        "lr": [1e-4, 1e-3],
        "weight_decay": [1e-5, 1e-4],
    }


def test_build_plan_reads_catalog_entry_as_another_kind(plan):
    view = {"name": "weekly", "from": "uci_sample", "kind": "snapshots", "every": "7D"}
    [dataset] = plan(datasets=[view]).datasets
    assert (dataset.catalogue, dataset.kind, dataset.task) == ("uci_sample", "snapshots", "link")


def test_load_plan_accepts_informal_yaml(tmp_path):
    (tmp_path / "studies").mkdir()
    (study := tmp_path / "studies" / "mine.yaml").write_text(
        "\ufeffdatasets:\r\n"
        "  - {name: 2020, kind: series, path: a.csv, split: [2020-09-01, 2020-11-01 12:00]}\r\n"
        "  - {name: as_733, split: [0.6, 0.2, 0.2]}\r\n"
        "models: lrgcn\r\n"
        "training:\r\n"
        "grids: {lrgcn: {lr: [1e-3, 0.001, 1.0E-2], bases: [None, null, 10]}}\r\n"
    )
    plan = load_plan(study, {"grids": {"lrgcn": {"dim": [2]}}})
    user_dataset, catalog_dataset = plan.datasets
    assert (plan.name, user_dataset.name, user_dataset.source.path) == (
        "mine",
        "2020",
        study.with_name("a.csv"),
    )
    assert (user_dataset.split, catalog_dataset.split) == (
        ("2020-09-01", "2020-11-01 12:00"),
        (0.6, 0.8),
    )
    grid = find_experiment(plan, "lrgcn").grid
    assert (grid["lr"], grid["bases"], grid["dim"]) == ([0.001, 0.01], [None, 10], [2])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("datasets: [bixi]\nmodels: []\nmodels: [tgcn]", "`models` is given twice"),
        ("datasets: [bixi\n", "line 1"),
        ("", "`datasets`"),
        (yaml.safe_dump(["bixi"]), "`datasets`"),
    ],
)
def test_load_plan_names_invalid_file(tmp_path, text, message):
    (tmp_path / "broken.yaml").write_text(text)
    with pytest.raises(StudyError, match=r"broken\.yaml") as error:
        load_plan(tmp_path / "broken.yaml")
    assert message in str(error.value)
