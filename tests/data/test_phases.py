"""`clock` and the seasonal phase, against pandas' time zones."""

import numpy as np
import pandas as pd
import pytest
from helpers import generated_files
from helpers.calendar_series import ZONE, write_series
from helpers.data_files import build_dataset_config, make_user_dataset, write_table
from numpy.testing import assert_allclose, assert_array_equal

from dygbench.config.catalog import list_raw_paths
from dygbench.data.phases import build_clock, build_phase_arrays
from dygbench.data.scored_items import list_scored_items
from dygbench.datasets.loading import prepare_dataset, read_dataset
from dygbench.models.baselines.seasonal_median import SeasonalMedian


def compute_seasonal_error(dataset, directory):
    data = prepare_dataset(dataset, directory / "prepared")
    prediction = SeasonalMedian().predict(data, "test")["prediction"]
    return np.abs(prediction - list_scored_items(data, "test")["target"]).max()


def encode_time_of_day(day_fractions):
    angles = 2 * np.pi * np.asarray(day_fractions)
    return np.c_[np.sin(angles), np.cos(angles)]


@pytest.mark.parametrize("start", ["2022-03-08", "2022-11-01"])
@pytest.mark.parametrize("every", [None, "1h"])
def test_seasonal_median_follows_local_time_across_daylight_saving(tmp_path, start, every):
    times = pd.date_range(start, periods=24 * 9, freq="h", tz=ZONE)
    clock = ["time_of_day", "day_of_week"]
    dataset = write_series(tmp_path, times, times.hour, period=24, clock=clock, every=every)
    assert compute_seasonal_error(dataset, tmp_path) == 0
    graph = read_dataset(dataset)[0]
    assert_array_equal(graph.times, times.as_unit("ns").asi8)
    features = build_clock(graph, dataset)
    assert_array_equal(features[:, :7].argmax(axis=1), (times.day_of_week - 3) % 7)
    assert_allclose(features[:, 7:], encode_time_of_day(times.hour / 24), atol=1e-6)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("frequency", "period"), [("h", 24), ("h", 12), ("D", 7), ("MS", 12)])
def test_seasonal_median_keeps_its_phase_when_steps_are_dropped(tmp_path, frequency, period, seed):
    times = pd.date_range("2001-01-01", periods=20 * period, freq=frequency)
    kept = np.flatnonzero(np.random.default_rng(seed).random(len(times)) > 0.3)
    dataset = write_series(tmp_path, times[kept], kept % period, period=period, drop_empty=True)
    assert compute_seasonal_error(dataset, tmp_path) == 0


@pytest.mark.parametrize("period", [5, 7])
def test_seasonal_median_follows_working_days_across_holidays(tmp_path, period):
    times = pd.bdate_range("2022-01-03", periods=60).delete([7, 31])
    dataset = write_series(tmp_path, times, times.day_of_week, period=period, drop_empty=True)
    assert compute_seasonal_error(dataset, tmp_path) == 0


def test_seasonal_median_keeps_its_phase_on_snapshots_with_dropped_steps(tmp_path):
    days = pd.date_range("2022-01-03", periods=50).delete([9, 20, 21])
    edges = write_table(
        tmp_path, "e.csv", [("source", "target", "time"), *((1, 2, d) for d in days)]
    )
    rows = [(node, day, day.day_of_week) for day in days for node in (1, 2)]
    nodes = write_table(tmp_path, "n.csv", [("node", "time", "label"), *rows])
    options = {"task": "node_regression", "every": "1D", "drop_empty": True, "period": 7}
    assert (
        compute_seasonal_error(
            make_user_dataset(edges, "snapshots", nodes=nodes, **options), tmp_path
        )
        == 0
    )


@pytest.mark.parametrize(
    ("times", "options"),
    [
        (pd.date_range("2022-01-01 05:00", periods=60, freq="h").delete(9), {"period": 24}),
        (pd.date_range("2022-01-01", periods=60, freq="h", tz="Asia/Tokyo"), {"period": 24}),
        (pd.date_range("2022-03-01", periods=60, tz=ZONE), {"period": 7}),
        (pd.date_range("2020-01-01", periods=60, freq="ME"), {"period": 12, "drop_empty": True}),
        (pd.bdate_range("2022-01-05", periods=60), {"period": 5, "drop_empty": True}),
        (
            pd.date_range("2022-01-01 07:00", periods=90, freq="h")[np.arange(90) % 24 < 11],
            {"period": 11, "drop_empty": True},
        ),
    ],
)
def test_build_phase_arrays_stores_nothing_if_the_step_index_is_right(tmp_path, times, options):
    dataset = write_series(tmp_path, times, range(len(times)), **options)
    graph = read_dataset(dataset)[0]
    assert build_phase_arrays(graph, dataset, len(graph.times)) == {}


def test_seasonal_median_follows_local_time_on_snapshots(tmp_path):
    times = pd.date_range("2022-03-08", periods=24 * 9, freq="h", tz=ZONE)
    edges = write_table(
        tmp_path, "e.csv", [("source", "target", "time"), *((1, 2, t) for t in times)]
    )
    rows = [(node, time, time.hour) for time in times for node in (1, 2)]
    nodes = write_table(tmp_path, "n.csv", [("node", "time", "label"), *rows])
    options = {"task": "node_regression", "every": "1h", "period": 24}
    assert (
        compute_seasonal_error(
            make_user_dataset(edges, "snapshots", nodes=nodes, **options), tmp_path
        )
        == 0
    )


def test_speed_archive_takes_the_phase_from_the_time_of_day_channel(tmp_path):
    dataset = build_dataset_config(tmp_path, {"name": "pems_bay"})
    values = np.delete(generated_files.generate_speeds(288 * 4, 2), np.arange(312, 324), axis=0)
    values[..., 0] = 1 + values[..., 1]
    generated_files.write_speed_archive(
        list_raw_paths(dataset)[0], values, np.ones((2, 2)), "pems_"
    )
    assert compute_seasonal_error(dataset, tmp_path) == 0


def test_build_clock_matches_the_real_pems_bay_time_of_day(real_data, tmp_path):
    entry = {"name": "pems_bay", "clock": "time_of_day"}
    dataset = build_dataset_config(tmp_path, entry, data_dir=str(real_data))
    graph = read_dataset(dataset)[0]
    day_fractions = graph.values[:, 0, 1]
    assert_array_equal(graph.times, np.arange(52_116))
    assert_allclose(build_clock(graph, dataset), encode_time_of_day(day_fractions), atol=1e-5)
    phases = build_phase_arrays(graph, dataset, len(graph.times))["phase"]
    assert_array_equal(phases, np.round(day_fractions * 288))
