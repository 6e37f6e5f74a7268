import numpy as np
import pytest
import scipy.sparse
from helpers.data_files import list_named_edges, write_table
from helpers.sample_tables import WIDE_TEXT, read_series
from sklearn.metrics.pairwise import haversine_distances


def get_edge_weights(graph):
    return dict(zip(map("".join, list_named_edges(graph)), graph.weight.tolist(), strict=True))


@pytest.mark.parametrize(
    "text",
    [
        "from,to,weight\nc,a,2\na,b,0.5\n",
        "C A 2\nA B 0.5\nb c 0\n",
        "0,2,0\n0,0,0.5\n0,0,0\n",
        "b,c,a\n0,0,0\n0,0,2\n0.5,0,0\n",
        ",a,b,c\nb,0,0,0\nc,2,0,0\na,,0.5,\n",
        "A,B,C,id\n0,0,0,b\n2,0,0,c\n0,0.5,0,a\n",
    ],
)
def test_read_adjacency_reads_each_form_of_one_graph(tmp_path, text):
    graph = read_series(tmp_path, WIDE_TEXT, edges=write_table(tmp_path, "g.csv", text))
    assert get_edge_weights(graph) == {"ab": 0.5, "ca": 2}


def test_read_adjacency_orders_stored_matrix_by_columns(tmp_path):
    matrix = np.array([[0, 2, 0], [0, 0, 0], [0, 0, 0]])
    np.save(tmp_path / "g.npy", matrix)
    scipy.sparse.save_npz(tmp_path / "g.npz", scipy.sparse.csc_matrix(matrix))
    assert get_edge_weights(read_series(tmp_path, WIDE_TEXT, edges="g.npy")) == {"ca": 2}
    assert get_edge_weights(read_series(tmp_path, WIDE_TEXT, edges="g.npz", directed=False)) == {
        "ac": 2,
        "ca": 2,
    }


def test_read_adjacency_converts_distances_to_weights(tmp_path):
    graph = read_series(
        tmp_path, WIDE_TEXT, edges=write_table(tmp_path, "g.csv", "from,to,cost\na,b,1\nb,c,3\n")
    )
    assert get_edge_weights(graph) == pytest.approx({"ab": np.exp(-0.25), "bc": np.exp(-2.25)})


def test_read_adjacency_links_nearest_neighbors_on_sphere(tmp_path):
    coordinates = np.random.default_rng(0).uniform([60, -180], [85, 180], (30, 2))
    rows = [("lat", "lon", "name"), *((*point, f"n{i}") for i, point in enumerate(coordinates))]
    readings = [[f"n{i}" for i in range(30)], [1.5] * 30]
    graph = read_series(tmp_path, readings, edges=write_table(tmp_path, "g.csv", rows), nearest=3)
    nearest = haversine_distances(np.radians(coordinates)).argsort(axis=1)[:, 1:4]
    expected = {pair for u in range(30) for v in nearest[u] for pair in ((u, v), (v, u))}
    assert set(zip(graph.source, graph.target, strict=True)) == expected
