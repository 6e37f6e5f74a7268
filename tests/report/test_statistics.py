import pandas as pd
import pytest
from helpers.generated_studies import generate_study, make_dataset_entry
from helpers.reports import (
    find_experiment,
    generate_link_study,
    read_findings,
    read_results,
    store_results,
)

from dygbench.config.planning import build_plan
from dygbench.datasets.loading import prepare_dataset
from dygbench.evaluation.records import AssessOutput, SelectedConfig
from dygbench.report.statistics import DatasetStatistics, write_statistics
from dygbench.store.paths import StudyPaths
from dygbench.training.trials import train_trials


def test_get_statistics_compares_nothing_in_a_short_test_period(tmp_path, build_report):
    content = {"datasets": [make_dataset_entry("weeks", "snapshots")], "models": []}
    directory = build_report(*generate_study(tmp_path, content, num_steps=40))
    table = (directory / "tables/scores_snapshots_link.tex").read_text()
    assert "too short" in table and "too short" in read_findings(directory)
    assert r"\underline" not in table
    assert pd.read_csv(directory / "differences.csv").empty


def test_get_statistics_skips_only_the_model_without_predictions(tmp_path, build_report):
    plan, paths = generate_link_study(tmp_path)
    next(paths.store.glob("calls-tgn/*.predictions.*")).unlink()
    directory = build_report(plan, paths)
    assert "missing or corrupt, so not compared: TGN" in read_findings(directory)
    assert "tgn" in set(pd.read_csv(directory / "results.csv").model)
    assert "jodie" in set(pd.read_csv(directory / "differences.csv").model)


def test_get_statistics_reuses_the_stored_record_without_predictions(tmp_path, build_report):
    plan, paths = generate_link_study(tmp_path)
    fresh = (build_report(plan, paths) / "differences.csv").read_text()
    write_statistics(plan, "calls", paths)
    for path in paths.store.rglob("*.predictions.*"):
        path.unlink()
    assert (build_report(plan, paths) / "differences.csv").read_text() == fresh


def test_statistics_records_identify_their_method(tmp_path, build_report):
    plan, paths = generate_link_study(tmp_path)
    assert read_results(plan, paths)[1].uses_current_method
    assert "with and without clipping" in (build_report(plan, paths) / "index.html").read_text()
    store_results(plan, paths, "auroc", {"jodie": (0.9, 1), "tgn": (0.8, 0.5)})
    stored = DatasetStatistics.model_validate_json(
        paths.get_statistics_path(plan.datasets[0]).read_bytes()
    )
    assert not stored.uses_current_method
    for path in paths.store.rglob("*.predictions.*"):
        path.unlink()
    assert "test the pooled difference" in (build_report(plan, paths) / "index.html").read_text()


@pytest.mark.parametrize("name", ["metr_la", "pems08"])
def test_statistics_separate_node_median_from_last_value_on_traffic(name, real_data, tmp_path):
    """METR-LA's test split has sensor outages, which `published` scores as zeros."""
    content = {"name": "traffic", "protocol": "published", "data_dir": str(real_data)}
    plan = build_plan({**content, "datasets": [name], "models": []}, tmp_path)
    [dataset], paths = plan.datasets, StudyPaths(plan.name, tmp_path)
    prepare_dataset(dataset, paths.get_data_directory(dataset))
    for model in ("last_value", "node_median"):
        experiment = find_experiment(plan, model)
        trials = experiment.list_assessment_trials(None, None)
        runs = train_trials(
            experiment, {}, trials, paths.get_data_directory(dataset), paths.store, assess=True
        )
        paths.get_assessment_path(experiment).parent.mkdir(parents=True, exist_ok=True)
        assessment = AssessOutput(selection=SelectedConfig(architecture={}), runs=runs)
        paths.get_assessment_path(experiment).write_text(assessment.model_dump_json())
    _, statistics = read_results(plan, paths)
    assert statistics.find_difference("mae", "last_value", "node_median").p_value < 0.001
