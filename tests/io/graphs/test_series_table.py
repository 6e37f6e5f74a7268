import numpy as np
import pytest
from helpers.data_files import read_graph, write_table
from helpers.sample_tables import WIDE_TEXT, read_series
from numpy.testing import assert_array_equal

from dygbench.data import observations
from dygbench.errors import DataError

NAN = np.nan


@pytest.mark.parametrize(
    ("text", "ids"),
    [
        (WIDE_TEXT, "a b c"),
        ("c,a,b\n3,1,2\n6,4,5\n", "a b c"),
        ("time,c,a,b,remarks\n1,6,4,5,fine\n0,3,1,2,\n", "a b c"),
        ("773,771,772\n3,1,2\n6,4,5\n", "771 772 773"),
        (",2,0,1\n0,3,1,2\n1,6,4,5\n", "0 1 2"),
        ("date,2,0,1\n2020-01-01,3,1,2\n2020-01-02,6,4,5\n", "0 1 2"),
        ("1.0,2.0,3.0\n4.0,5.0,6.0\n", "0 1 2"),
        ("station,2020-01,2020-02\n9,3,6\n7,1,4\n8,2,5\n", "7 8 9"),
        ("t,sensor,value\n0,7,1\n0,8,2\n0,9,3\n1,9,6\n1,8,5\n1,7,4\n", "7 8 9"),
    ],
)
def test_read_series_detects_layout(tmp_path, text, ids):
    graph = read_series(tmp_path, text)
    assert graph.node_ids == ids.split()
    assert graph.values[..., 0].tolist() == [[1, 2, 3], [4, 5, 6]]


def test_read_series_reads_column_per_year(tmp_path):
    graph = read_series(tmp_path, "country,1990,1991,1992,1993\nPeru,4,1,2,2\nChad,5,6,9,8\n")
    assert (graph.node_ids, graph.times.tolist()) == (["Chad", "Peru"], [1990, 1991, 1992, 1993])


def test_assemble_series_marks_gaps_and_sentinels_as_missing(tmp_path):
    text = "date,a,b\n2020-01-31,1,NA\n2020-02-29,-1,2\n2020-04-30,,3\n2020-05-31,4,0\n"
    expected = [[1, NAN], [NAN, 2], [NAN, NAN], [NAN, 3], [4, 0]]
    assert_array_equal(read_series(tmp_path, text, missing=-1).values[..., 0], expected)
    assert len(read_series(tmp_path, text, drop_empty=True).times) == 4


def test_assemble_series_averages_observed_values_per_period(tmp_path):
    text = "time,a,b\n0,1,0\n1,2,4\n2,,0\n"
    graph = read_series(tmp_path, text, every=2, missing=0)
    assert_array_equal(graph.values[..., 0], [[1.5, 4], [NAN, NAN]])


def test_assemble_series_applies_sentinel_only_to_targets(tmp_path):
    text = "time,node,rain,speed,next_speed\n0,a,0,0,1\n0,b,1,5,1\n"
    graph = read_series(tmp_path, text, target="speed", missing=0)
    assert (graph.channels, graph.measured) == (["speed", "rain"], (0,))
    assert_array_equal(graph.values[0], [[NAN, 0], [5, 1]])


@pytest.mark.parametrize(
    ("text", "edges", "message"),
    [
        ("4,1,3\n2,7,5\n6,1,1\n", "0,1\n", "`header: true`"),
        ("time,a,a\n0,1,2\n", "a,a\n", "'a' names more than one node"),
        ("time,a,b\n0,1,2\n0,3,4\n", "a,b\n", "2 readings at time 0"),
        ("time,a,b\n0,1,2\n10,1,2\n25,1,2\n", "a,b\n", "not evenly spaced"),
        ("time,node,p,q\n0,a,1,2\n0,b,1,2\n", "a,b\n", "set `target`"),
        ("date,a,b\n", "a,b\n", "no rows"),
        (WIDE_TEXT, "source,target\na,z\n", "'z' is not a node"),
        (WIDE_TEXT, "y,z\na,b\nb,c\n", "source"),
        (WIDE_TEXT, "a,b,-1\n", "negative"),
        (WIDE_TEXT, "id,x,y\na,0,0\nb,1,1\n", "'c' has no coordinates"),
        (WIDE_TEXT, "0,0,0,0,1\n" * 5, "matrix of 5 rows"),
        (WIDE_TEXT, "source,target,weight\na,b,0\nb,c,0\n", "has no graph"),
    ],
)
def test_read_series_refuses_invalid_input(tmp_path, text, edges, message):
    options = {"edges": write_table(tmp_path, "g.csv", edges)} if edges else {}
    with pytest.raises(DataError, match=message):
        read_graph(write_table(tmp_path, "s.csv", text), "series", **options)


def test_assemble_series_refuses_size_above_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(observations, "MAX_OBSERVATIONS", 5)
    with pytest.raises(DataError, match="exceed the limit"):
        read_series(tmp_path, WIDE_TEXT)
