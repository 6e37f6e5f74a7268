"""Which columns of a series are nodes, times and inputs, and what its graph's values mean."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from helpers.data_files import make_user_dataset, write_table
from numpy.testing import assert_allclose, assert_array_equal

from dygbench.datasets import loading
from dygbench.errors import DataError

VALUES = np.random.default_rng(0).uniform(10, 70, (48, 4)).round(1).astype(np.float32)
TIMES = pd.date_range("2022-03-01", periods=48, freq="h")
IDS = ["11", "12", "13", "14"]
POSITIONS = np.array([0.0, 300, 1000, 5000])
DISTANCES = np.abs(POSITIONS[:, None] - POSITIONS)
WIDE = pd.DataFrame(VALUES, columns=IDS).assign(time=TIMES)
LONG = WIDE.melt("time", var_name="detector", value_name="speed")
CHAIN = "source,target\n11,12\n12,13\n13,14\n"


def read_frame(directory, frame, **options):
    frame.to_csv(directory / "s.csv", index=False)
    return loading.read_dataset(make_user_dataset(directory / "s.csv", "series", **options))


def build_weight_matrix(graph):
    shape = (len(graph.node_ids),) * 2
    return scipy.sparse.coo_array((graph.weight, (graph.source, graph.target)), shape).toarray()


def write_distances(directory, form, distances):
    if form == "npy":
        np.save(directory / "g.npy", distances)
        return directory / "g.npy"
    rows = {
        "list": [(u, v, distances[i, j]) for i, u in enumerate(IDS) for j, v in enumerate(IDS)],
        "matrix": distances,
        "labelled": [["", *IDS], *([u, *row] for u, row in zip(IDS, distances, strict=True))],
    }
    return write_table(directory, "g.csv", rows[form])


@pytest.mark.parametrize("form", ["list", "matrix", "labelled", "npy"])
@pytest.mark.parametrize("scale", [1, 1e-4])
def test_read_adjacency_asks_whether_values_are_distances(tmp_path, form, scale):
    edges = write_distances(tmp_path, form, DISTANCES * scale)
    with pytest.raises(DataError, match="`edge_values: distances`"):
        read_frame(tmp_path, WIDE, edges=edges)
    graph, _ = read_frame(tmp_path, WIDE, edges=edges, edge_values="distances")
    expected = np.maximum(np.exp(-((DISTANCES / DISTANCES.mean()) ** 2)), 1e-6)
    assert_allclose(build_weight_matrix(graph), expected, rtol=1e-5)
    graph, _ = read_frame(tmp_path, WIDE, edges=edges, edge_values="weights")
    assert_allclose(build_weight_matrix(graph), DISTANCES * scale, rtol=1e-6)


def test_read_adjacency_takes_zeros_of_a_sparse_distance_matrix_as_no_edge(tmp_path):
    distances = np.diag([100.0, 200, 300], 1)
    edges = write_distances(tmp_path, "matrix", distances)
    graph, _ = read_frame(tmp_path, WIDE, edges=edges, edge_values="distances")
    assert_allclose(build_weight_matrix(graph), np.diag(np.exp([-0.25, -1, -2.25]), 1), rtol=1e-6)


@pytest.mark.parametrize(
    "edges",
    [
        CHAIN,
        "id,x,y\n11,0,0\n12,0,1\n13,0,3\n14,0,7\n",
        ",11,12,13,14\n11,0,1,0,0\n12,0,0,1,0\n13,0,0,0,1\n14,0,0,0,0\n",
    ],
)
def test_read_series_asks_about_columns_that_the_graph_lacks(tmp_path, edges):
    frame, edges = WIDE.assign(rain=np.arange(48.0)), write_table(tmp_path, "g.csv", edges)
    expected, _ = read_frame(tmp_path, WIDE, edges=edges)
    with pytest.raises(DataError, match=r"'rain'.*`extra_columns`"):
        read_frame(tmp_path, frame, edges=edges)
    graph, _ = read_frame(tmp_path, frame, edges=edges, extra_columns="nodes")
    assert graph.node_ids == [*IDS, "rain"]
    graph, _ = read_frame(tmp_path, frame, edges=edges, extra_columns="drop")
    assert_array_equal(graph.values, expected.values)
    for options in ({"extra_columns": "covariates"}, {"columns": {"covariates": "rain"}}):
        graph, context = read_frame(tmp_path, frame, edges=edges, missing=0, **options)
        assert (graph.channels, context.roles["s.csv"]["rain"]) == (["value", "rain"], "covariates")
        assert_array_equal(graph.values[..., 0], VALUES)
        assert_array_equal(graph.values[..., 1].T, [np.arange(48)] * 4)
        assert_array_equal(build_weight_matrix(graph), build_weight_matrix(expected))


@pytest.mark.parametrize("layout", ["wide", "long", "per_date"])
def test_read_series_asks_about_a_total(tmp_path, layout):
    frame = WIDE.assign(All=VALUES.sum(axis=1).round())
    if layout == "long":
        frame = frame.melt("time", var_name="site")
    elif layout == "per_date":
        frame = frame.set_index("time").T.reset_index(names="site")
    with pytest.raises(DataError, match=r"`drop_nodes: \['All'\]`"):
        read_frame(tmp_path, frame)
    assert_array_equal(read_frame(tmp_path, frame, drop_nodes=["All"])[0].values[..., 0], VALUES)
    assert len(read_frame(tmp_path, frame, drop_nodes=[])[0].node_ids) == 5


@pytest.mark.parametrize(
    "options",
    [{"columns": {"value": IDS[1:]}}, {"columns": {"ignore": "11"}}, {"drop_nodes": [11]}],
)
@pytest.mark.parametrize("edges", [CHAIN, np.eye(4, k=1), np.eye(3, k=1)])
def test_read_series_restricts_the_graph_to_the_selected_nodes(tmp_path, options, edges):
    graph, _ = read_frame(tmp_path, WIDE, edges=write_table(tmp_path, "g.csv", edges), **options)
    assert_array_equal(graph.values[..., 0], VALUES[:, 1:])
    assert_array_equal(build_weight_matrix(graph), np.eye(3, k=1))


@pytest.mark.parametrize(
    "frame",
    [
        LONG,
        LONG.assign(type="state", id=range(len(LONG))),
        LONG.assign(quality=np.where(LONG.index % 5, "good", "fair")),
        LONG.assign(hour=LONG.time.dt.hour, time=LONG.time.dt.date),
        LONG.drop(columns="time").assign(
            **{part: getattr(LONG.time.dt, part) * 1.0 for part in ("hour", "day", "month", "year")}
        ),
    ],
)
@pytest.mark.parametrize("options", [{}, {"every": "1h"}])
def test_read_series_finds_numeric_ids_and_split_dates(tmp_path, frame, options):
    graph, _ = read_frame(tmp_path, frame.sample(frac=1, random_state=0), target="speed", **options)
    assert (graph.node_ids, graph.channels) == (IDS, ["speed"])
    assert_array_equal(graph.values[..., 0], VALUES)
    assert_array_equal(graph.times, TIMES.as_unit("ns").asi8)


def test_read_series_detects_a_long_table_without_target(tmp_path):
    assert read_frame(tmp_path, LONG, every="2h")[0].node_ids == IDS


@pytest.mark.parametrize("layout", ["long", "per_date"])
def test_read_series_joins_an_id_of_two_columns(tmp_path, layout):
    parts = {"state": ["", "x", "y", ""], "country": ["A", "B", "B", "C"]}
    frame = pd.concat([pd.DataFrame(parts), pd.DataFrame(VALUES.T, columns=TIMES)], axis=1)
    if layout == "long":
        frame = frame.melt(list(parts), var_name="time")
    with pytest.raises(DataError, match=r"`columns: \{node: \['state', 'country'\]\}`"):
        read_frame(tmp_path, frame)
    graph, _ = read_frame(tmp_path, frame, columns={"node": list(parts)})
    assert graph.node_ids == ["A", "C", "x/B", "y/B"]
    assert_array_equal(graph.values[..., 0], VALUES[:, [0, 3, 1, 2]])


def test_read_series_links_coordinates_that_its_rows_repeat(tmp_path):
    frame = LONG.assign(lat=np.repeat(POSITIONS / 1e4, 48), lon=3.5)
    graph, context = read_frame(tmp_path, frame, edges="s.csv", nearest=1)
    assert_array_equal(build_weight_matrix(graph) > 0, np.eye(4, k=1) + np.eye(4, k=-1))
    assert graph.channels == ["speed"]
    assert list(map(context.roles["s.csv"].get, ("speed", "lat"))) == ["value", "latitude"]
    frame.loc[5, "lon"] = 4
    with pytest.raises(DataError, match=r"line 7.*other coordinates"):
        read_frame(tmp_path, frame, edges="s.csv")


@pytest.mark.parametrize("lead", [1, 3])
def test_read_series_refuses_an_input_that_holds_a_later_target(tmp_path, lead):
    options = {"target": "speed", "columns": {"covariates": "other"}}
    speeds = LONG.groupby("detector").speed
    with pytest.raises(DataError, match=rf"'other'.*'speed' at step t \+ {lead}"):
        read_frame(tmp_path, LONG.assign(other=speeds.shift(-lead)), **options)
    graph, _ = read_frame(tmp_path, LONG.assign(other=speeds.shift(lead)), **options)
    assert graph.channels == ["speed", "other"]


def test_read_series_accepts_inputs_that_match_a_persistent_target(tmp_path):
    state = np.cumsum(np.random.default_rng(0).random(len(LONG)) < 0.2) % 2
    frame = LONG.assign(speed=state, copy=state, complement=1 - state)
    columns = {"node": "detector", "covariates": ["copy", "complement"]}
    assert len(read_frame(tmp_path, frame, target="speed", columns=columns)[0].channels) == 3


@pytest.mark.parametrize(
    ("frame", "options", "message"),
    [
        (WIDE, {"edge_values": "distances"}, "`edge_values` cannot apply"),
        (WIDE, {"nearest": 2}, "`nearest` cannot apply"),
        (WIDE, {"skip_incomplete": True}, "`skip_incomplete`"),
        (WIDE, {"drop_nodes": ["15"]}, "'15', which is not a node"),
        (LONG, {"extra_columns": "drop"}, "`extra_columns` cannot apply"),
    ],
)
def test_read_series_refuses_options_that_cannot_apply(tmp_path, frame, options, message):
    with pytest.raises(DataError, match=message):
        read_frame(tmp_path, frame, edges=write_table(tmp_path, "g.csv", CHAIN), **options)


def test_read_series_skips_incomplete_rows_of_a_long_table(tmp_path):
    frame = LONG.copy()
    frame.loc[3, "detector"], frame.loc[50, "time"] = None, None
    with pytest.raises(DataError, match="`skip_incomplete: true`"):
        read_frame(tmp_path, frame)
    graph, context = read_frame(tmp_path, frame, skip_incomplete=True)
    assert np.argwhere(graph.values[..., 0] != VALUES).tolist() == [[2, 1], [3, 0]]
    assert any("skipped 2 of 192 rows" in note for note in context.notes)


def test_read_series_names_the_line_of_a_missing_date_part(tmp_path):
    path = write_table(tmp_path, "s.csv", "year,month,day,a\n2022,3,1,5\n2022,NA,2,6\n2022,3,3,7\n")
    with pytest.raises(DataError, match="line 3"):
        loading.read_dataset(make_user_dataset(path, "series"))
