import os

import pytest
import torch
from helpers.data_files import list_named_edges, read_graph, write_table
from torch_geometric.data import Data, TemporalData

from dygbench.datasets.inspection import compute_graph_fingerprint
from dygbench.errors import DataError


def save_object(tmp_path, content):
    torch.save(content, tmp_path / "graph.pt")
    return tmp_path / "graph.pt"


def make_step(target, x, y=(0, 1, -1)):
    edge_index = torch.tensor([[0], [target]])
    return Data(edge_index=edge_index, x=torch.tensor(x)[:, None].float(), y=torch.tensor(y))


def test_read_pyg_reads_temporal_data_as_its_table(tmp_path):
    times = torch.tensor([1_600_000_001, 1_600_000_000])
    endpoints = {"src": torch.tensor([10, 2]), "dst": torch.tensor([2, 5])}
    stream = TemporalData(**endpoints, t=times, msg=torch.tensor([[0.5], [1.5]]), y=torch.ones(2))
    table = write_table(tmp_path, "e.csv", "src,dst,t,f\n10,2,1600000001,0.5\n2,5,1600000000,1.5\n")
    assert compute_graph_fingerprint(
        read_graph(save_object(tmp_path, stream))
    ) == compute_graph_fingerprint(read_graph(table))


def test_read_pyg_reads_list_as_snapshots(tmp_path):
    path = save_object(tmp_path, [make_step(1, [1, 2, 3]), make_step(2, [4, 5, 6], [1, -1, 0])])
    graph = read_graph(path, "snapshots", task="node_classification")
    assert list_named_edges(graph) == [("0", "1"), ("0", "2")]
    assert graph.features.values[:, 0].tolist() == [1, 2, 3, 4, 5, 6]
    assert (graph.labels.node.tolist(), graph.labels.values.tolist()) == (
        [0, 1, 0, 2],
        [0, 1, 1, 0],
    )
    with pytest.raises(DataError, match="graph changes"):
        read_graph(path, "series")


def test_read_pyg_reads_list_as_series(tmp_path):
    graph = read_graph(
        save_object(tmp_path, [make_step(1, [1, 2, 3]), make_step(1, [4, 5, 6])]), "series"
    )
    assert graph.values[..., 0].tolist() == [[1, 2, 3], [4, 5, 6]]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ({"a": 1}, "contains a dict"),
        ([make_step(7, [1, 2, 3])], "no row in `x`"),
        ([Data()], "edge_index"),
    ],
)
def test_read_pyg_refuses_other_content(tmp_path, content, message):
    with pytest.raises(DataError, match=message):
        read_graph(save_object(tmp_path, content), "snapshots")


def test_read_pyg_executes_no_code(tmp_path):
    class DirectoryMaker:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    with pytest.raises(DataError, match="could run code"):
        read_graph(save_object(tmp_path, [DirectoryMaker()]))
    assert not (tmp_path / "made").exists()
