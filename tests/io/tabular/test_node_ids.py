import pytest
from helpers.data_files import list_named_edges, read_graph, write_table
from helpers.sample_tables import EDGE_HEADER

from dygbench.errors import DataError


def test_read_ids_keeps_text_after_many_numeric_ids(tmp_path):
    rows = [(7, 8, t) for t in range(3000)] + [
        ("007", "NA", 3000),
        ("#tag", "s10", 3001),
        ("s2", 8, 3002),
    ]
    graph = read_graph(write_table(tmp_path, "e.csv", rows), bipartite=False)
    assert graph.node_ids == ["007", "7", "8", "#tag", "NA", "s2", "s10"]
    assert list_named_edges(graph)[-3:] == [("007", "NA"), ("#tag", "s10"), ("s2", "8")]


@pytest.mark.parametrize("variant", ["ANN", "ann.", "\uff41nn"])
@pytest.mark.parametrize(("row", "column"), [("{},b,2", "source"), ("b,{},2", "target")])
def test_read_ids_resolves_near_duplicates_by_ignore_case(tmp_path, variant, row, column):
    path = write_table(tmp_path, "e.csv", EDGE_HEADER + "ann,b,1\n" + row.format(variant))
    with pytest.raises(
        DataError, match=f"line 3, column '{column}': '{variant}' .*'ann'.*ignore_case"
    ):
        read_graph(path)
    assert sorted(read_graph(path, ignore_case=False).node_ids) == sorted(["ann", "b", variant])
    clean = write_table(tmp_path, "clean.csv", EDGE_HEADER + "ann,b,1\n" + row.format("ann"))
    assert list_named_edges(read_graph(path, ignore_case=True)) == list_named_edges(
        read_graph(clean)
    )


def test_read_ids_detects_near_duplicates_across_tables(tmp_path):
    path = write_table(tmp_path, "e.csv", EDGE_HEADER + "ann,bob,1\nbob,ann,2\n")
    nodes = write_table(tmp_path, "n.csv", "node,age\nAnn,30\nBob,40\n")
    with pytest.raises(DataError, match="ignore_case"):
        read_graph(path, nodes=nodes)
    assert read_graph(path, nodes=nodes, ignore_case=True).node_ids == ["ann", "bob"]
