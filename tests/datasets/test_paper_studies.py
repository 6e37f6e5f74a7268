from pathlib import Path

import pytest

from dygbench.config.catalog import load_catalog
from dygbench.config.planning import load_plan

STUDIES = Path(__file__).parents[2] / "studies"


def load_trained_experiments(name):
    experiments = load_plan(STUDIES / name).cells
    return {
        (experiment.dataset.name, experiment.model.name): experiment
        for experiment in experiments
        if not experiment.model.baseline and not experiment.model.rule
    }


@pytest.fixture(scope="module")
def full():
    return load_trained_experiments("paper.yaml")


def test_paper_study_covers_benchmarked_datasets_and_models(full):
    benchmarked = {name for name, entry in load_catalog().items() if entry.benchmarked}
    assert {dataset for dataset, _ in full} == benchmarked
    assert len(full) == 4 * 5 + 4 * 5 + 3 * 4
    assert {experiment.dataset.protocol.base for experiment in full.values()} == {"published"}


def test_paper_selected_study_uses_points_of_full_grid(full):
    selected = load_trained_experiments("paper_selected.yaml")
    assert selected.keys() == full.keys()
    assert not any(experiment.needs_selection() for experiment in selected.values())
    outside = [
        (*key, hyperparameter)
        for key, experiment in selected.items()
        for hyperparameter, (value,) in experiment.grid.items()
        if value not in full[key].grid[hyperparameter]
    ]
    assert outside == [("lastfm", "tgat", "dim")]


@pytest.mark.parametrize("name", ["metr_la", "pems_bay", "lastfm"])
def test_report_study_has_the_selected_configurations(name):
    selected = load_trained_experiments("paper_selected.yaml")
    actual = load_trained_experiments(f"../reports/{name}.yaml")
    assert actual.keys() == {key for key in selected if key[0] == name}
    budget = {"seeds": True, "dataset": {"training": {"max_epochs"}}}
    for key, experiment in actual.items():
        assert experiment.model_dump(exclude=budget) == selected[key].model_dump(exclude=budget)


def test_traffic_protocol_study_has_one_configuration_per_model():
    experiments = load_trained_experiments("traffic_protocol.yaml").values()
    assert len(experiments) == 4 * 3
    assert not any(experiment.needs_selection() for experiment in experiments)
    splits = {each.dataset.name: each.dataset.split for each in experiments}
    assert (splits["pems_bay"], splits["pems04"]) == ((0.7, 0.8), (0.6, 0.8))
