import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from helpers.generated_studies import generate_study, make_dataset_entry
from helpers.reports import GRID, read_latex_row
from sklearn.metrics import roc_auc_score

from dygbench.data.scored_items import list_scored_items
from dygbench.evaluation.records import AssessOutput
from dygbench.report.pooling import list_test_items, load_test_predictions
from dygbench.report.statistics import build_pooled_results, write_statistics
from dygbench.report.study_records import collect_records

TABLE = "scores_snapshots_node_classification"


def generate_fold_study(root):
    content = {
        "datasets": [make_dataset_entry("d", "snapshots", task="node_classification", folds=2)],
        "models": ["gclstm"],
        "grids": {"gclstm": GRID},
        "seeds": {"selection": 1, "assessment": 2},
    }
    return generate_study(root, content, noise={"gclstm": 0.5})


def read_pooled_results(plan, paths):
    return build_pooled_results(
        plan, plan.datasets[-1], collect_records(plan, paths).datasets, paths
    )


def test_report_pools_the_predictions_of_all_folds(tmp_path, build_report):
    plan, paths = generate_fold_study(tmp_path)
    write_statistics(plan, "d", paths)
    labels, scores = [], []
    for fold in read_pooled_results(plan, paths).folds:
        result = fold.find_result("gclstm")
        labels.append(list_scored_items(fold.open_data(), "test")["target"])
        scores.append([result.load_artifact(r, "predictions")["prediction"] for r in result.runs])
    shutil.rmtree(paths.store)  # the statistics hold the pooled scores
    directory = build_report(plan, paths)

    def read_column(name, column):
        frame = pd.read_csv(directory / f"{name}.csv")
        assert set(frame.dataset) == {"d"}
        return frame.query("model == 'gclstm' and metric == 'auroc'")[column].tolist()

    pooled = [roc_auc_score(np.concatenate(labels), run[:, 1]) for run in np.hstack(scores)]
    per_fold = [
        np.mean([roc_auc_score(fold_labels, run[:, 1]) for run in runs])
        for fold_labels, runs in zip(labels, scores, strict=True)
    ]
    assert read_column("runs", "value") == pytest.approx(pooled, abs=1e-12)
    assert read_column("results", "mean") == pytest.approx([np.mean(pooled)], abs=1e-12)
    assert read_column("folds", "mean") == pytest.approx(per_fold, abs=1e-12)
    assert set(read_column("differences", "verdict")) == {"significant"}
    assert set(pd.read_csv(directory / "trials.csv").fold) == {1, 2}
    assert [cell[:7] for cell in read_latex_row(directory, "GCLSTM", "folds_d")] == [r"\textbf"] * 3
    assert "Pooled over 2" in (directory / f"tables/{TABLE}.tex").read_text()
    selected = pd.read_csv(directory / "tables/selected_snapshots.csv")
    assert set(selected["Data set"]) == {"d, fold 1", "d, fold 2"}


def test_a_model_has_no_pooled_score_while_a_fold_is_missing(tmp_path, build_report):
    plan, paths = generate_fold_study(tmp_path)
    write_statistics(plan, "d", paths)
    directory = build_report(plan, paths, stale=[paths.get_assessment_path(plan.cells[0])])
    assert "gclstm" not in set(pd.read_csv(directory / "results.csv").model)
    first, second, pooled = read_latex_row(directory, "GCLSTM", "folds_d")
    assert (first, second[:7], pooled[:7]) == ("missing", r"\textbf", "missing")


def test_a_seed_that_diverged_in_one_fold_has_no_pooled_score(tmp_path):
    plan, paths = generate_fold_study(tmp_path)
    path = paths.get_assessment_path(plan.cells[0])
    assessment = AssessOutput.model_validate_json(path.read_bytes())
    assessment.runs[0] = assessment.runs[0].model_copy(update={"status": "diverged", "test": {}})
    path.write_text(assessment.model_dump_json())
    result = read_pooled_results(plan, paths).find_result("gclstm")
    assert ([run.trial.seed for run in result.scored], result.num_diverged) == ([1001], 1)


def test_pooling_matches_classes_by_name(tmp_path):
    first, last = read_pooled_results(*generate_fold_study(tmp_path)).folds
    details = first.metadata.details | {"classes": first.metadata.details["classes"][::-1]}
    swapped = replace(first, metadata=first.metadata.model_copy(update={"details": details}))
    labels = list_test_items([first])["target"]
    probabilities = load_test_predictions([first], "gclstm", 1000)["prediction"]
    pooled_labels = list_test_items([swapped, last])["target"]
    pooled_probabilities = load_test_predictions([swapped, last], "gclstm", 1000)["prediction"]
    np.testing.assert_array_equal(pooled_labels[: len(labels)], 1 - labels)
    np.testing.assert_array_equal(pooled_probabilities[: len(labels)], probabilities[:, ::-1])
