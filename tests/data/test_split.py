"""The boundaries of the splits."""

from dataclasses import replace

import numpy as np
import pytest
from helpers import sequence_data
from hypothesis import given, settings
from hypothesis import strategies as st

from dygbench.data.prepare import prepare_graph
from dygbench.data.split import get_split_sizes, split_events, split_steps

seeded = settings(max_examples=40, derandomize=True, deadline=None)


def compute_split_sizes(num_steps, protocol):
    dataset = sequence_data.build_sequence_dataset(sequence_data.make_series(), protocol)
    return tuple(get_split_sizes(split_steps(np.arange(num_steps), dataset, dated=False)).values())


@pytest.mark.parametrize(
    "expected", [(538, 94, 111), (87, 15, 18), (1190, 210, 246), (530, 93, 109), (36, 6, 7)]
)
def test_split_steps_gives_the_papers_sizes_under_published(expected):
    assert compute_split_sizes(sum(expected), "published") == expected


@seeded
@given(st.integers(7, 5000))
def test_split_steps_has_no_rounding_error(num_steps):
    train, validation, _ = compute_split_sizes(num_steps, "standard")
    assert (train, train + validation) == (num_steps * 70 // 100, num_steps * 85 // 100)


@seeded
@given(st.integers(0, 1000))
def test_split_events_cuts_at_the_quantiles_with_ties_in_the_earlier_split(seed):
    times = np.sort(np.random.default_rng(seed).integers(50, size=200))
    expected = tuple((times <= quantile).sum() for quantile in np.quantile(times, [0.7, 0.85]))
    assert (
        split_events(
            times, sequence_data.build_sequence_dataset(sequence_data.make_series()), dated=False
        )
        == expected
    )


def test_split_steps_compares_dates_with_the_time_of_the_target(tmp_path):
    days = np.datetime64("2020-01-01", "ns") + np.arange(24).astype("timedelta64[D]")
    raw = replace(sequence_data.make_series(), times=days.astype(np.int64), dated=True)
    data = prepare_graph(
        raw, sequence_data.build_sequence_dataset(raw, split=("2020-01-11", "2020-01-21")), tmp_path
    )
    assert data.metadata.parts == {"train": (0, 9), "validation": (9, 19), "test": (19, 23)}
