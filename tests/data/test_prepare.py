"""Data that cannot be benchmarked."""

import numpy as np
import pytest
from helpers import sequence_data

from dygbench.data.prepare import prepare_graph
from dygbench.errors import DataError


def make_unobserved_validation():
    raw = sequence_data.make_series()
    raw.values[17:20] = np.nan
    return raw


def make_single_class_validation():
    raw = sequence_data.make_labeled_snapshots(classes=2)
    raw.labels.values[raw.labels.offsets[16] : raw.labels.offsets[20]] = 1
    return raw


@pytest.mark.parametrize(
    ("make", "options", "cause"),
    [
        (lambda: sequence_data.make_series(steps=4), {}, "too short to split"),
        (sequence_data.make_series, {"horizon": 4}, "`horizon` is 4"),
        (sequence_data.make_series, {"clock": ("time_of_day",)}, "`clock` needs dates"),
        (sequence_data.make_series, {"split": ("2020-01-01", "2020-02-01")}, "plain numbers"),
        (make_unobserved_validation, {}, "validation split has no observed target"),
        (make_single_class_validation, {}, "validation split is 'class 1'"),
    ],
)
def test_prepare_graph_refuses_unusable_data_and_names_the_cause(make, options, cause, tmp_path):
    raw = make()
    with pytest.raises(DataError, match=cause):
        prepare_graph(raw, sequence_data.build_sequence_dataset(raw, **options), tmp_path)
