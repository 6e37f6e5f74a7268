"""`Results`, on a small study that trains."""

import numpy as np
import pytest
from helpers.api_study import (
    CLASSES,
    DAYS,
    LINKS,
    MODELS,
    SERIES,
    STREAM,
    STUDY_DAY_COUNT,
    make_tables,
)
from sklearn.metrics import balanced_accuracy_score, roc_auc_score

from dygbench.api import Results
from dygbench.errors import UserError


def get_score(results, dataset, metric, seed):
    runs = results.runs().set_index(["dataset", "model", "metric", "seed"])
    return runs.value[dataset, MODELS[dataset], metric, seed]


def test_results_tables_keep_names_as_strings(results):
    assert set(results.scores().dataset) == set(MODELS)
    assert set(results.trials().query("model == 'tgcn'").dim) == {2, 4}


def test_predictions_of_series_have_original_ids_and_times(results):
    frame = results.predictions(SERIES, "tgcn", seed=1001)
    speeds = make_tables()["speeds"].set_index("time").stack()
    assert frame.time.max() == DAYS[STUDY_DAY_COUNT - 1]
    assert list(frame.actual) == pytest.approx(
        list(speeds[zip(frame.time, frame.node, strict=True)])
    )
    error = (frame.prediction - frame.actual).abs().mean()
    assert error == pytest.approx(get_score(results, SERIES, "mae", 1001))


def test_predictions_of_classes_have_class_names(results):
    frame = results.predictions(CLASSES, "gclstm")
    labeled = frame.merge(make_tables()["labels"], on=["time", "node"])
    assert list(labeled.label) == list(frame.actual)
    assert list(frame.prediction == "big") == list(frame.p_big > 0.5)
    expected = get_score(results, CLASSES, "balanced_accuracy", 1000)
    assert balanced_accuracy_score(frame.actual, frame.prediction) == pytest.approx(expected)


@pytest.mark.parametrize("dataset", [LINKS, STREAM])
def test_predictions_of_links_match_the_input_rows(results, dataset):
    frame, links = results.predictions(dataset, MODELS[dataset]), make_tables()["links"]
    if dataset == LINKS:
        links = links.assign(time=links.time.dt.floor("D")).drop_duplicates()
    assert len(frame.merge(links, on=["time", "source", "target"])) == len(frame)
    scores = np.concatenate([frame.score, frame.negative_score])
    auroc = roc_auc_score(np.repeat([1, 0], len(frame)), scores)
    assert auroc == pytest.approx(get_score(results, dataset, "auroc", 1000))


def test_results_lists_valid_names_for_an_unknown_one(study_directory, results):
    with pytest.raises(UserError, match="Studies there: mine"):
        Results("min", study_directory)
    with pytest.raises(UserError, match="Did you mean `tgcn`"):
        results.trained(SERIES, "tgnc")
    with pytest.raises(UserError, match=r"seeds \[1000, 1001\], not 0"):
        results.predictions(SERIES, "tgcn", seed=0)
