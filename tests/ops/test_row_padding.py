"""The row padding that oneDNN needs never reaches a model and changes no score."""

import numpy as np
import pytest
import torch
from helpers.event_data import (
    MODELS,
    build_event_dataset,
    build_event_task,
    make_random_events,
    predict_event_split,
    prepare_event_data,
    train_event_trial,
)

from dygbench.ops import row_padding
from dygbench.ops.dispatch import disable_fused_kernels
from dygbench.ops.row_padding import apply_rowwise

pytestmark = [
    pytest.mark.usefixtures("route"),
    pytest.mark.parametrize("route", ["oneDNN"], indirect=True),
]


def test_apply_rowwise_pads_only_on_the_fused_path_and_drops_the_padding():
    x, row_counts = torch.arange(10.0).view(5, 2), []

    def add_rows(left, right):
        row_counts.append(len(left))
        return left + right

    assert apply_rowwise(add_rows, x, x).equal(2 * x)
    with disable_fused_kernels():
        assert apply_rowwise(add_rows, x, x).equal(2 * x)
    assert row_counts == [32, 5]


@pytest.mark.parametrize("name", ["graphmixer", "tpnet"])
def test_apply_rowwise_changes_no_score_after_training(tmp_path, monkeypatch, name):
    dataset = build_event_dataset(batch_size=40)
    data = prepare_event_data(tmp_path, make_random_events(events=160, nodes=60), dataset)

    def train_and_predict():
        task = build_event_task(data, MODELS[name], dataset, dtype=torch.float64)
        return predict_event_split(task, train_event_trial(task), "validation")

    actual = train_and_predict()
    monkeypatch.setattr(row_padding, "pad_rows", lambda x, axis: x)
    for key, values in train_and_predict().items():
        np.testing.assert_allclose(actual[key], values, rtol=1e-7, atol=1e-9)
