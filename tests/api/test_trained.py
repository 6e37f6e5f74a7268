"""`TrainedModel.predict`, on a small study that trains."""

import numpy as np
import pandas as pd
import pytest
from helpers.api_study import (
    CLASSES,
    DAYS,
    LINKS,
    MODELS,
    NEW_NODE,
    SERIES,
    STREAM,
    STUDY_DAY_COUNT,
    make_tables,
)

from dygbench.config import numerics
from dygbench.errors import DataError, ModelError


@pytest.mark.parametrize(
    ("dataset", "file", "column"),
    [
        (SERIES, "speeds", "prediction"),
        (LINKS, "links", "score"),
        (STREAM, "links", "score"),
        (CLASSES, "links", "p_big"),
    ],
)
def test_predict_keeps_earlier_predictions_after_a_new_node_or_scale(
    study_directory, results, dataset, file, column
):
    model = results.trained(dataset, MODELS[dataset])
    nodes = study_directory / "extended_labels.csv" if dataset == CLASSES else None
    before, after = (
        model.test_predictions(),
        model.predict(study_directory / f"extended_{file}.csv", nodes=nodes),
    )
    keys = [key for key in ("time", "node", "source", "target") if key in before]
    pd.testing.assert_frame_equal(after[keys][: len(before)], before[keys])
    assert list(after[column][: len(before)]) == pytest.approx(list(before[column]), abs=1e-4)
    assert after.time.max() >= DAYS[-1]
    assert dataset == SERIES or NEW_NODE in set(after[keys[1]])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda table: table[STUDY_DAY_COUNT:], "other times"),
        (lambda table: table.assign(x=table.x * 1.6), "other values"),
        (lambda table: table.rename(columns={"x": "w"}), "'[wx]'"),
    ],
)
def test_predict_rejects_data_with_a_different_prefix(results, tmp_path, change, message):
    change(make_tables()["speeds"]).to_csv(tmp_path / "other.csv", index=False)
    with pytest.raises(DataError, match=message):
        results.trained(SERIES, "tgcn").predict(tmp_path / "other.csv")


def test_predict_names_the_code_change_if_weights_do_not_fit(study_directory, results, monkeypatch):
    model = results.trained(SERIES, "tgcn")
    weights = {
        name: np.zeros(array.size + 1, array.dtype) for name, array in model.weights().items()
    }
    monkeypatch.setattr(model, "weights", lambda: weights)
    monkeypatch.setitem(numerics.CHANGES, "model/tgcn", ("its layers have changed",))
    with pytest.warns(match="have changed"), pytest.raises(ModelError, match="no longer fit"):
        model.predict(study_directory / "extended_speeds.csv")


@pytest.mark.parametrize(("dataset", "table"), [(SERIES, "speeds"), (CLASSES, "links")])
def test_predict_reads_data_frames_like_files(study_directory, results, dataset, table):
    model, tables = results.trained(dataset, MODELS[dataset]), make_tables()
    has_nodes = dataset == CLASSES
    expected = model.predict(
        study_directory / f"extended_{table}.csv",
        nodes=study_directory / "extended_labels.csv" if has_nodes else None,
    )
    actual = model.predict(tables[table], nodes=tables["labels"] if has_nodes else None)
    pd.testing.assert_frame_equal(actual, expected)
