"""Trials are reused until a numerics version changes, so numbers may change only with one."""

import pytest
from golden import cases

from dygbench.config import numerics
from dygbench.config.declaration import list_built_in_models

RECORDED = cases.read_recorded_cases()
UPDATE = "run `PYTHONPATH=tests python -m golden.cases`"


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("golden")
    cases.write_data_files(directory)
    return directory


@pytest.fixture(scope="module")
def experiments(directory):
    return cases.build_experiments(directory)


def test_golden_values_cover_every_model_and_every_versioned_component(experiments):
    assert experiments.keys() == RECORDED.keys(), UPDATE
    assert {
        experiment.model.name for experiment in experiments.values()
    } >= list_built_in_models().keys()
    covered = {name for entry in RECORDED.values() for name in entry["versions"]}
    assert covered == numerics.CHANGES.keys()


@pytest.mark.parametrize("case", RECORDED)
def test_train_gives_the_golden_values_of_its_numerics_version(case, experiments, directory):
    expected, code = RECORDED[case], cases.describe_code(experiments[case])
    assert code["versions"] == expected["versions"], UPDATE
    assert code["key"] == expected["key"], "every user's stored trials would be retrained"
    assert cases.run_case(experiments[case], directory) == pytest.approx(
        expected["values"], rel=5e-4, abs=5e-5
    ), f"undo the change, or add an entry to `numerics.CHANGES` and {UPDATE}"
