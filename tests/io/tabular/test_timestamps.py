import time

import numpy as np
import pytest
from helpers.data_files import read_graph, write_table
from helpers.sample_tables import EDGE_HEADER

from dygbench.errors import DataError

NOON = np.datetime64("2020-04-13T12:00", "ns").astype(int)


def read_times(tmp_path, cells, **options):
    rows = "".join(f'a,b,"{cell}"\n' for cell in cells)
    return read_graph(write_table(tmp_path, "e.csv", EDGE_HEADER + rows), **options).times.tolist()


@pytest.mark.parametrize(
    ("cells", "gap"),
    [
        ([1586779200, 1586779201], 10**9),
        ([1586779200000, 1586779200001], 10**6),
        ([1586779200000000000, 1586779200000000001], 1),
        (["1586779200.0", "1586779200.000000001"], 1),
        (["1.5867792e9", "1586779200,25"], None),
        (["2020-04-13 12:00:00", "2020-04-13 12:00:00.000000001"], 1),
        (["2020-04-13T14:00+02:00", "2020-04-13T08:00:01-04:00"], 10**9),
        (["13/4/2020 17:30 +05:30", "13/4/2020 12:00:00.5 UTC"], 5 * 10**8),
        (["4/13/20 12:00 PM", "4/14/20 12:00 AM"], 12 * 3600 * 10**9),
        (["13th April 2020 12:00", "14 APR 2020"], 12 * 3600 * 10**9),
        ([202004131200, 202004131201], 60 * 10**9),
    ],
)
def test_read_times_keeps_precision_in_any_time_zone(tmp_path, monkeypatch, cells, gap):
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "Pacific/Auckland")
        time.tzset()
        try:
            if gap is None:
                with pytest.raises(DataError, match="`decimal`"):
                    read_times(tmp_path, cells)
            else:
                assert read_times(tmp_path, cells) == [NOON, NOON + gap]
        finally:
            patch.undo()
            time.tzset()


def test_read_times_joins_date_and_time_of_day(tmp_path):
    path = write_table(tmp_path, "e.csv", "from,to,date,time\na,b,2020-04-13,12:00\n")
    assert read_graph(path).times.tolist() == [NOON]
    assert read_graph(write_table(tmp_path, "e.txt", "a b 2020-04-13 12:00\n")).times.tolist() == [
        NOON
    ]


@pytest.mark.parametrize(
    ("options", "day"),
    [
        ({"day_first": True}, "2020-04-03"),
        ({"day_first": False}, "2020-03-04"),
        ({"date_format": "%d/%m/%Y"}, "2020-04-03"),
    ],
)
def test_read_dates_resolves_ambiguity_by_option(tmp_path, options, day):
    assert read_times(tmp_path, ["03/04/2020"], **options) == [np.datetime64(day, "ns").astype(int)]


def test_read_times_converts_spreadsheet_day_numbers(tmp_path):
    assert read_graph(
        write_table(tmp_path, "e.csv", "from,to,date\na,b,43934.5\n")
    ).times.tolist() == [NOON]
    assert read_times(tmp_path, [43934.5], time_unit="spreadsheet") == [NOON]
    assert read_times(tmp_path, [43934.5]) == [43934.5]
