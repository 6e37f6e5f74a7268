import pytest
from helpers.data_files import list_named_edges, read_graph, write_table
from helpers.sample_tables import EDGE_HEADER, NAMED_PAIRS, PAIRS


@pytest.mark.parametrize(
    "text",
    [
        "1 2 10\n2 3 20\n3 1 30",
        "% sym\n% 3 3 3\n1  2   10 \n  2 3 20\n# half way\n3\t1 30\n",
        "# FromNodeId\tToNodeId\tTime\n1\t2\t10\n2\t3\t20\n3\t1\t30\n",
        "# time target source\n10 2 1\n20 3 2\n30 1 3\n",
        "#source,target,time\n1,2,10\n2,3,20\n3,1,30\n",
        "My event list\nsource target time\n1 2 10\n2 3 20\n3 1 30\n",
        "sep=;\nFrom;To;Time (s)\n1;2;10\n2;3;20\n3;1;30\n",
        "Exported,2024-01-05,\nsrc,dst,t\n1,2,10\n2,3,20\n3,1,30\n",
        'source, target, time\n"1", "2", 10\n2, 3, 20\n3, 1, 30\n',
        "source,target,time\n1,2,10,\n2,3,20,\n3,1,30,\n",
        "source,target,time\n1,2,10\nsource,target,time\n2,3,20\n3,1,30\n",
        "source,target,time\n1.0,2.0,10.0\n2.0,3.0,20.0\n3.0,1.0,30.0\n",
        "t i j\n10 1 2\n20 2 3\n30 3 1\n",
        'source,target,time,note\n1,2,10,"two\nlines"\n2,3,20,\n3,1,30,x\n',
    ],
)
def test_read_table_reads_each_form_of_one_edge_list(tmp_path, text):
    graph = read_graph(write_table(tmp_path, "e.txt", text))
    assert list_named_edges(graph) == [("1", "2"), ("2", "3"), ("3", "1")]
    assert graph.times.tolist() == [10, 20, 30]
    assert graph.features.shape == (3, 0)


def test_read_table_accepts_spaces_and_tabs_in_one_row(tmp_path):
    graph = read_graph(write_table(tmp_path, "e", "1 2\t1 21574\n1 3\t1 21578\n2 3\t1 21590\n"))
    assert graph.times.tolist() == [21574, 21578, 21590]


def test_read_table_detects_cp1252_from_one_late_character(tmp_path):
    (tmp_path / "e.csv").write_bytes(
        (EDGE_HEADER + "a,b,1\n" * 20_000 + "é,b,2\n").encode("cp1252")
    )
    assert "é" in read_graph(tmp_path / "e.csv").node_ids


def test_read_table_options_override_detection(tmp_path):
    path = write_table(tmp_path, "e.csv", "9|9|9\n0|1|2\na,a|b,b|5\n")
    graph = read_graph(path, skip_rows=1, header=True, delimiter="|", time_unit="min")
    assert (list_named_edges(graph), graph.times.tolist()) == ([("a,a", "b,b")], [300 * 10**9])


@pytest.mark.parametrize("first", ["10.0.10.1", "10-2", "admin", "1.5"])
@pytest.mark.parametrize("others", ["10.0.0.1", "192.168.1.10", "12"])
def test_read_table_does_not_take_unusual_first_id_for_header(tmp_path, first, others):
    path = write_table(
        tmp_path, "e.csv", [(first, "b", 1), *((others, "b", t) for t in range(2, 9))]
    )
    assert read_graph(path).times.tolist() == list(range(1, 9))


@pytest.mark.parametrize(
    ("delimiter", "header"), [("\t", True), ("\t", False), (";", True), ("|", True), (" ", True)]
)
def test_read_table_keeps_a_vector_in_one_cell(tmp_path, delimiter, header):
    vector = ",".join(["0.25"] * 12)
    rows = [("source", "target", "time", "vector")] * header
    rows += [(u, v, time, vector) for time, (u, v) in enumerate(PAIRS)]
    text = "".join(delimiter.join(map(str, row)) + "\n" for row in rows)
    graph = read_graph(write_table(tmp_path, "e.txt", text))
    assert (list_named_edges(graph), graph.features.shape[1]) == (NAMED_PAIRS, 0)
