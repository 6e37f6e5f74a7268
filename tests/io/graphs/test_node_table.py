from helpers.data_files import read_graph, write_table
from helpers.sample_tables import EDGE_HEADER


def test_read_nodes_joins_event_node_features_by_id(tmp_path):
    nodes = write_table(tmp_path, "n.csv", "id,age,label\nb,2,1\nunused,9,0\na,1,0\n")
    graph = read_graph(write_table(tmp_path, "e.csv", EDGE_HEADER + "a,b,1\nb,a,2\n"), nodes=nodes)
    assert graph.node_features.tolist() == [[1], [2]]
