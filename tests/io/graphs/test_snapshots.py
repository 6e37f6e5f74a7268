import numpy as np
import pandas as pd
import pytest
from helpers.data_files import list_named_edges, make_user_dataset, read_graph, write_table

from dygbench.data.prepare import prepare_graph
from dygbench.datasets.loading import load_dataset
from dygbench.errors import DataError

STEP_TABLE = "source,target,step\nb,a,5\nc,a,6\nb,c,8\n"


def read_snapshots(tmp_path, edges, nodes=None, **options):
    if nodes:
        options["nodes"] = write_table(tmp_path, "n.csv", nodes)
    return read_graph(write_table(tmp_path, "e.csv", edges), "snapshots", **options)


def list_node_rows(graph, rows):
    steps = np.repeat(graph.times, np.diff(rows.offsets)).tolist()
    names = [graph.node_ids[node] for node in rows.node]
    return list(zip(steps, names, rows.values.tolist(), strict=True))


@pytest.mark.parametrize(
    ("every", "rule"), [("1D", "24h"), ("7D", "168h"), ("5h", "5h"), ("1mo", "MS")]
)
@pytest.mark.parametrize("drop_empty", [False, True])
def test_bin_timestamps_matches_pandas_periods(tmp_path, every, rule, drop_empty):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.integers(0, 3, (150, 2)), columns=["source", "target"])
    frame["time"] = pd.to_datetime(1_600_000_000 + rng.integers(0, 10**7, 150), unit="s")
    graph = read_snapshots(tmp_path, frame.to_csv(index=False), every=every, drop_empty=drop_empty)
    period = pd.Grouper(key="time", freq=rule)
    counts = frame.groupby([period, "source", "target"]).size()
    starts = np.repeat(pd.to_datetime(graph.times), np.diff(graph.offsets))
    assert list(zip(starts, graph.source, graph.target, strict=True)) == list(counts.index)
    assert graph.weight.tolist() == counts.tolist()
    sizes = frame.groupby(period).size()
    assert len(graph.times) == ((sizes > 0).sum() if drop_empty else len(sizes))


def test_bin_timestamps_keeps_start_and_empty_steps(tmp_path):
    graph = read_snapshots(tmp_path, STEP_TABLE)
    assert (graph.times.tolist(), graph.offsets.tolist()) == ([5, 6, 7, 8], [0, 1, 2, 2, 3])


def test_bin_timestamps_accepts_numeric_every(tmp_path):
    graph = read_snapshots(tmp_path, "source,target,time\na,b,0.1\na,b,0.3\na,b,0.35\n", every=0.1)
    assert (graph.offsets.tolist(), graph.weight.tolist()) == ([0, 1, 1, 2], [1, 2])


def test_build_snapshots_symmetrizes_undirected_edges(tmp_path):
    text = "source,target,step,weight\na,b,0,2\nb,a,0,1\na,a,0,5\nc,a,0,4\n"
    graph = read_snapshots(tmp_path, text, directed=False)
    assert dict(zip(map("".join, list_named_edges(graph)), graph.weight, strict=True)) == {
        "aa": 5, "ab": 3, "ba": 3, "ac": 4, "ca": 4,
    }  # fmt: skip


def test_build_snapshots_joins_labels_and_features_by_id(tmp_path):
    nodes = (
        "id,step,size,Class\nc,6,3,fraud\nb,5,2,ok\na,6,4,\na,5,1,Fraud\nc,8,6,unknown\nb,8,5,ok\n"
    )
    graph = read_snapshots(
        tmp_path, STEP_TABLE, nodes, task="node_classification", positive="fraud"
    )
    assert graph.classes == ["ok", "fraud"]
    assert list_node_rows(graph, graph.labels) == [
        (5, "a", 1),
        (5, "b", 0),
        (6, "c", 1),
        (8, "b", 0),
    ]
    assert graph.features.values.tolist() == [[1], [2], [4], [3], [5], [6]]


def test_build_snapshots_counts_static_label_once(tmp_path):
    nodes = "node,size,kind\nc,3,1\na,1,0\nb,2,1\nlonely,4,0\n"
    graph = read_snapshots(tmp_path, STEP_TABLE, nodes, task="node_classification", target="kind")
    assert list_node_rows(graph, graph.labels) == [(5, "a", 0), (5, "b", 1), (6, "c", 1)]
    assert graph.features.tolist() == [[1], [2], [3], [4]]


def test_read_nodes_merges_classes_that_differ_in_a_final_dot(tmp_path):
    nodes = "node,label\na,ok\nb,ok.\nc,n.a.\n"
    assert read_snapshots(tmp_path, STEP_TABLE, nodes, task="node_classification").classes == [
        "n.a.",
        "ok",
    ]


def test_read_nodes_allows_target_as_feature_only_for_regression(tmp_path):
    nodes = "node,step,cases\n" + "".join(f"{n},{t},{t}\n" for t in range(5, 9) for n in "abc")
    options = {"target": "cases", "columns": {"features": ["cases"]}}
    assert (
        read_snapshots(tmp_path, STEP_TABLE, nodes, task="node_regression", target="cases").features
        is None
    )
    graph = read_snapshots(tmp_path, STEP_TABLE, nodes, task="node_regression", **options)
    assert graph.features.values[:, 0].tolist() == graph.labels.values.tolist()
    with pytest.raises(DataError, match="cannot also be"):
        read_snapshots(tmp_path, STEP_TABLE, nodes, task="node_classification", **options)


@pytest.mark.parametrize(
    ("edges", "nodes", "options", "message"),
    [
        ("a,b,2010-01-01\na,b,2020-01-01\n", None, {"every": "1s"}, "315,532,801 steps; the limit"),
        ("a,b,2010-01-01\na,b,2020-01-01\n", None, {"every": "1ns"}, "the limit"),
        ("a,b,5\na,b,900\n", None, {"every": "1D"}, "`time_unit`"),
        ("a,b,2010-01-01\n", None, {"every": 7}, "needs a unit"),
        ("a,b,1600000000\na,b,1600000007\na,b,1600090000\n", None, {}, "Set `every`"),
        ("source,target,step,weight\na,b,0,-1\n", None, {}, "is negative"),
        (STEP_TABLE, None, {"task": "node_regression"}, "needs labels"),
        (STEP_TABLE, "node,step,size\na,5,1\n", {}, "'b' has an edge but no row at step 5"),
        (STEP_TABLE, "node,step,size\na,5,1\na,5,2\n", {}, "'a' has several rows"),
        (STEP_TABLE, "node,size\na,1\nb,1\n", {}, "'c' has edges but no row"),
        (STEP_TABLE, "node,size\na,1\nb,2\nc,4\nTotal,7\n", {}, "line 5.*sums the other rows"),
        (STEP_TABLE, "node,y\na,1.5\n", {"task": "node_regression"}, "need a time"),
    ],
)
def test_build_snapshots_refuses_invalid_input(tmp_path, edges, nodes, options, message):
    with pytest.raises(DataError, match=message):
        read_snapshots(tmp_path, edges, nodes, **options)


@pytest.mark.parametrize(
    ("steps", "kind", "has_labels", "message"),
    [
        (2, "events", False, "too short"),
        (3, "snapshots", False, "too short"),
        (40, "events", False, "negative"),
        (40, "snapshots", False, "negative"),
        (40, "snapshots", True, "class"),
    ],
)
def test_prepare_graph_refuses_degenerate_data(tmp_path, steps, kind, has_labels, message):
    path = write_table(tmp_path, "e.csv", [("a", "b", step) for step in range(steps)])
    options = {}
    if has_labels:
        rows = [("node", "step", "label"), *(("a", step, int(step < 9)) for step in range(steps))]
        options = {"task": "node_classification", "nodes": write_table(tmp_path, "n.csv", rows)}
    dataset = make_user_dataset(path, kind, **options)
    graph = load_dataset(dataset).graph
    with pytest.raises(DataError, match=message):
        prepare_graph(graph, dataset, tmp_path / "prepared")
