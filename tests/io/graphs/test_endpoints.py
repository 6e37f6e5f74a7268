"""Which columns are an edge's endpoints, and whether they share one node set."""

import numpy as np
import pytest
from helpers.data_files import list_named_edges, read_graph, write_table
from helpers.sample_tables import NAMED_PAIRS, PAIRS, TIMES

from dygbench.errors import DataError


@pytest.mark.parametrize(
    ("header", "options", "nodes"),
    [
        ("source,target", {}, 2),
        ("source,target", {"bipartite": True}, 4),
        ("user_id,item_id", {}, 4),
        ("user_id,item_id", {"bipartite": False}, 2),
    ],
)
def test_infer_bipartite_follows_header_and_option(tmp_path, header, options, nodes):
    graph = read_graph(
        write_table(tmp_path, "e.csv", f"{header},time\n1,1,5\n2,1,6\n1,2,7\n"), **options
    )
    assert len(set(graph.node_ids)) == nodes
    assert graph.bipartite == (nodes == 4) == (graph.source.max() < graph.target.min())


@pytest.mark.parametrize(
    "times",
    [
        range(20, 3020, 20),
        np.arange(20.0, 3020, 20),
        range(1600000000, 1600000150),
        [m.isoformat() for m in TIMES],
        TIMES,
    ],
)
@pytest.mark.parametrize("suffix", ["", " red blue"])
def test_read_edges_finds_a_time_in_the_first_column(tmp_path, times, suffix):
    lines = [f"{time} {u} {v}{suffix}\n" for time, (u, v) in zip(times, PAIRS, strict=True)]
    assert (
        list_named_edges(read_graph(write_table(tmp_path, "e.dat", "".join(reversed(lines)))))
        == NAMED_PAIRS
    )


def test_read_edges_asks_where_the_first_column_may_be_a_time(tmp_path):
    path = write_table(
        tmp_path, "e.csv", [(100 + index, *pair) for index, pair in enumerate(PAIRS)]
    )
    with pytest.raises(DataError, match=r"`columns: \{source: 1, target: 2\}`"):
        read_graph(path)
    for columns in ({"time": 0}, {"source": 1, "target": 2}):
        assert list_named_edges(read_graph(path, columns=columns)) == NAMED_PAIRS


def test_read_edges_asks_for_endpoints_of_quadruples(tmp_path):
    path = write_table(tmp_path, "e.csv", [(u, t % 4, v, t) for t, (u, v) in enumerate(PAIRS)])
    with pytest.raises(DataError, match=r"`columns: \{source: 0, target: 2\}`"):
        read_graph(path, columns={"time": 3})
    assert (
        list_named_edges(read_graph(path, columns={"source": 0, "target": 2, "time": 3}))
        == NAMED_PAIRS
    )


def test_read_edges_keeps_disjoint_endpoints_whose_ids_resemble_times(tmp_path):
    path = write_table(
        tmp_path, "e.csv", [(u, 100 + v % 3, t // 6) for t, (u, v) in enumerate(PAIRS)]
    )
    graph = read_graph(path)
    assert (len(graph.node_ids), graph.times.max()) == (28, 24)


@pytest.mark.parametrize(("comment", "node_count"), [("bip positive", 4), ("asym positive", 2)])
def test_read_edges_follows_konects_first_line(tmp_path, comment, node_count):
    text = f"% {comment}\n% 3 2 2\n1 1 5 1500000000\n2 1 3 1500000001\n1 2 4 1500000002\n"
    assert len(read_graph(write_table(tmp_path, "out.data", text)).node_ids) == node_count


@pytest.mark.parametrize(
    ("names", "is_ambiguous"),
    [
        (("userId", "movieId"), True),
        (("customer", "product"), True),
        (("payer_id", "payee_id"), False),
        (("start station", "end station"), False),
        (("user_a", "user_b"), False),
        (("a", "b"), False),
    ],
)
def test_read_edges_asks_whether_different_entities_share_ids(tmp_path, names, is_ambiguous):
    path = write_table(tmp_path, "e.csv", [(*names, "time"), (1, 1, 5), (2, 1, 6), (1, 3, 7)])
    columns = {"source": names[0], "target": names[1]}
    if is_ambiguous:
        with pytest.raises(DataError, match=f"both '{names[0]}' and.*`bipartite: true`"):
            read_graph(path, columns=columns)
        assert len(read_graph(path, columns=columns, bipartite=True).node_ids) == 4
    else:
        assert len(read_graph(path, columns=columns).node_ids) == 3


def test_read_edges_asks_whether_two_unnamed_counters_share_ids(tmp_path):
    path = write_table(tmp_path, "u.data", [(1 + i % 21, 1 + i % 40, 9e8 + i) for i in range(80)])
    with pytest.raises(DataError, match="`bipartite: true`"):
        read_graph(path)
    assert len(read_graph(path, bipartite=True).node_ids) == 61
