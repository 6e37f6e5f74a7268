"""Calendar steps and time zones, against pandas."""

import numpy as np
import pandas as pd
import pytest
from helpers.calendar_series import ZONE, write_series
from helpers.data_files import make_user_dataset
from numpy.testing import assert_array_equal

from dygbench.datasets.loading import read_dataset
from dygbench.errors import DataError


@pytest.mark.parametrize("zone", [ZONE, "Europe/London", "Australia/Sydney"])
@pytest.mark.parametrize("every", ["1D", "6h", "1mo"])
def test_cut_into_steps_follows_the_local_calendar(tmp_path, zone, every):
    times = pd.date_range("2022-01-01", "2022-12-31 18:00", freq="6h").tz_localize(zone)
    values = pd.Series(np.arange(len(times)), times.tz_localize(None))
    graph = read_dataset(write_series(tmp_path, times, values, every=every))[0]
    expected = values.resample(every.replace("mo", "MS")).mean()
    assert_array_equal(graph.values[:, 0, 0], expected)
    assert_array_equal(graph.times, expected.index.tz_localize(zone).as_unit("ns").asi8)


def test_cut_into_steps_uses_utc_days_for_mixed_zones(tmp_path):
    times = ["2022-01-01T23:00-05:00", "2022-01-02T14:00+09:00", "2022-01-03T01:00+01:00"]
    graph = read_dataset(write_series(tmp_path, times, [1, 3, 8], every="1D"))[0]
    assert (graph.values[:, 0, 0].tolist(), graph.local_times) == ([2, 8], None)


def test_read_times_reads_the_zone_of_a_parquet_column(tmp_path):
    times = pd.date_range("2022-03-10", periods=8, tz=ZONE)
    pd.DataFrame({"time": times, "a": range(8)}).to_parquet(tmp_path / "s.parquet")
    graph = read_dataset(make_user_dataset(tmp_path / "s.parquet", "series", every="1D"))[0]
    assert_array_equal(graph.local_times, times.tz_localize(None).as_unit("ns").asi8)


@pytest.mark.parametrize("pattern", ["%Y%m", "%Y%m.0"])
def test_read_times_reads_compact_months(tmp_path, pattern):
    months = pd.date_range("2015-11-01", periods=5, freq="MS")
    graph = read_dataset(write_series(tmp_path, months.strftime(pattern), range(5)))[0]
    assert_array_equal(graph.times, months.as_unit("ns").asi8)


@pytest.mark.parametrize("codes", [(201551, 201552, 201601, 201602), (20153, 20154, 20161, 20162)])
def test_cut_into_steps_asks_about_week_and_quarter_codes(tmp_path, codes):
    with pytest.raises(DataError, match="`drop_empty: true` to make each distinct time a step, or"):
        read_dataset(write_series(tmp_path, codes, range(4)))
    assert len(read_dataset(write_series(tmp_path, codes, range(4), drop_empty=True))[0].times) == 4
