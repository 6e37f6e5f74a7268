import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from helpers.data_files import list_named_edges, make_user_dataset, read_graph, write_table

from dygbench.datasets.loading import load_dataset
from dygbench.datasets.publishers.jodie import JODIE_HEADER
from dygbench.errors import DataError


@pytest.mark.parametrize("header", ["from,to,time,label,size", JODIE_HEADER.decode()])
def test_drop_incomplete_rows_counts_rows_without_id(tmp_path, header):
    path = write_table(tmp_path, "e.csv", header + "\na,x,1,0,5\nb,,2,0,6\n,y,3,0,7\nNA,y,4,0,8\n")
    with pytest.raises(DataError, match=r"line 4.*empty id.*`skip_incomplete: true`"):
        read_graph(path)
    loaded = load_dataset(make_user_dataset(path, skip_incomplete=True))
    assert list_named_edges(loaded.graph) == [("a", "x"), ("NA", "y")]
    assert loaded.graph.features.tolist() == [[5], [8]]
    assert loaded.notes == ["e.csv: skipped 2 of 4 rows for an empty id or time."]


def test_drop_incomplete_rows_covers_times_typed_columns_and_node_tables(tmp_path):
    columns = {"from": [1.0, 2.0, np.nan, 2.0], "to": [2, None, 1, 1], "time": [1, 2, 3, None]}
    pq.write_table(pa.table(columns), path := tmp_path / "e.parquet")
    nodes = write_table(tmp_path, "n.csv", "id,age\n1,30\n,35\n2,40\n")
    graph = read_graph(path, nodes=nodes, skip_incomplete=True)
    assert (list_named_edges(graph), graph.node_features.tolist()) == ([("1", "2")], [[30], [40]])
    text = write_table(tmp_path, "e.csv", "a,b,\nb,a,2020-01-02\na,c,NA\na,c,2020-01-03\n")
    assert list_named_edges(read_graph(text, skip_incomplete=True)) == [("b", "a"), ("a", "c")]
    with pytest.raises(DataError, match="every row"):
        read_graph(write_table(tmp_path, "e.csv", "from,to,time\na,,1\n"), skip_incomplete=True)
