import uuid
from datetime import datetime, timedelta, timezone

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import torch
from helpers.data_files import build_dataset_config, make_user_dataset
from torch_geometric import EdgeIndex
from torch_geometric.data import Data, TemporalData

from dygbench.datasets.inspection import compute_graph_fingerprint
from dygbench.datasets.loading import load_dataset, read_dataset
from dygbench.errors import DataError
from dygbench.io.objects import write_input_file

RING = np.roll(np.eye(4), 1, axis=1) * [0.1, 0.2, 0.3, 0.4]


def make_events():
    rng = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "time": pd.date_range("2021-03-20", periods=60, freq="7h"),
            "source": rng.integers(8, size=60),
            "target": rng.integers(8, size=60),
            "amount": rng.random(60),
        }
    )


def make_speeds(zone=None):
    index = pd.date_range("2021-03-10", periods=30, freq="D", tz=zone)
    return pd.DataFrame(np.random.default_rng(0).random((30, 4)), index, [701, 702, 703, 704])


def assert_equivalent(directory, kind, objects, files, **options):
    """The objects, the files that `write_input_file` makes of them, and `files` give one graph."""
    existing_paths = set(directory.iterdir())
    loaded = load_dataset(make_user_dataset(directory / "label.json", kind, **options), objects)
    assert set(directory.iterdir()) == existing_paths
    written = {role: write_input_file(obj, directory / "inputs") for role, obj in objects.items()}
    for paths in (files, written):
        from_files = load_dataset(make_user_dataset(kind=kind, **paths, **options))
        expected = compute_graph_fingerprint(from_files.graph)
        assert compute_graph_fingerprint(loaded.graph) == expected
    assert set(loaded.checksums.values()) == set(from_files.checksums.values())
    return loaded


def write_csv(frame, path, index=False):
    frame.to_csv(path, index=index)
    return path


@pytest.mark.parametrize(("kind", "options"), [("events", {}), ("snapshots", {"every": "2D"})])
@pytest.mark.parametrize(
    "transform",
    [
        lambda frame: frame.sample(frac=1, random_state=0),
        lambda frame: frame.set_index("time"),
        lambda frame: frame.set_index("time", drop=False),
        lambda frame: frame.set_index("time").rename_axis(None),
        lambda frame: frame.set_index(["source", "target"]),
        lambda frame: frame.astype({"source": "category", "time": "category", "target": "Int64"}),
        lambda frame: frame.astype({"source": str, "amount": "Sparse"}).astype(
            {"source": "category"}
        ),
        lambda frame: frame.assign(source=[*frame.source[:30], *frame.source[30:].astype(str)]),
        lambda frame: frame.assign(time=frame.time.dt.tz_localize("UTC")),
        lambda frame: frame.assign(time=frame.time.dt.to_period("h")),
        lambda frame: frame.assign(tags=[[1]] * 60, key=uuid.UUID(int=1), other=object()),
    ],
)
def test_load_dataset_reads_edge_frame_as_its_csv(tmp_path, kind, options, transform):
    files = {"path": write_csv(make_events(), tmp_path / "events.csv")}
    assert_equivalent(tmp_path, kind, {"path": transform(make_events())}, files, **options)


def test_load_dataset_reads_frame_without_column_names(tmp_path):
    frame = pd.DataFrame([[5, 6, 10], [6, 7, 20], [7, 5, 30]])
    named = frame.set_axis(["source", "target", "time"], axis=1)
    files = {"path": write_csv(named, tmp_path / "events.csv")}
    assert_equivalent(tmp_path, "events", {"path": frame}, files)


def test_load_dataset_reads_node_frame_with_unnamed_text_index(tmp_path):
    events = make_events().replace({"source": dict(enumerate("abcdefgh"))}).assign(target="a")
    nodes = pd.DataFrame({"age": np.arange(8.0) + 0.5}, list("hgfedcba"))
    files = {
        "path": write_csv(events, tmp_path / "events.csv"),
        "nodes": write_csv(nodes.rename_axis("node"), tmp_path / "nodes.csv", index=True),
    }
    loaded = assert_equivalent(tmp_path, "events", {"path": events, "nodes": nodes}, files)
    assert loaded.graph.node_features[0].tolist() == [7.5]


@pytest.mark.parametrize(
    "edges",
    [
        RING,
        np.asfortranarray(RING),
        scipy.sparse.coo_matrix(RING),
        scipy.sparse.lil_array(RING),
        pd.DataFrame(RING, range(701, 705), range(701, 705)),
        pd.DataFrame(RING, range(701, 705), range(701, 705)).iloc[::-1],
    ],
)
def test_load_dataset_reads_wide_frame_and_matrix_as_their_csv(tmp_path, edges):
    speeds = make_speeds("Europe/Berlin")
    np.savetxt(tmp_path / "ring.csv", RING, delimiter=",")
    files = {
        "path": write_csv(speeds, tmp_path / "speeds.csv", index=True),
        "edges": tmp_path / "ring.csv",
    }
    graph = assert_equivalent(tmp_path, "series", {"path": speeds, "edges": edges}, files).graph
    assert graph.node_ids == ["701", "702", "703", "704"]
    assert (np.diff(graph.local_times) == 86_400 * 10**9).all()
    assert len(set(np.diff(graph.times))) == 2  # daylight saving time begins


def test_read_dataset_keeps_utc_offset_of_each_datetime_object(tmp_path):
    zones = [timezone(timedelta(hours=1 if day < 10 else 2)) for day in range(20)]
    times = [datetime(2021, 3, day + 1, tzinfo=zone) for day, zone in enumerate(zones)]
    frame = pd.DataFrame({"time": times, "a": np.arange(20.0), "b": 0.5})
    graph, _ = read_dataset(make_user_dataset(tmp_path / "label", "series"), {"path": frame})
    assert (np.diff(graph.local_times) == 86_400 * 10**9).all()


def test_read_dataset_reads_dates_as_column_labels(tmp_path):
    dataset = make_user_dataset(tmp_path / "label", "series")
    frames = make_speeds(), make_speeds().T.rename_axis("sensor")
    graphs = [read_dataset(dataset, {"path": frame})[0] for frame in frames]
    assert compute_graph_fingerprint(graphs[0]) == compute_graph_fingerprint(graphs[1])


def test_load_dataset_accepts_one_frame_as_path_and_edges(tmp_path):
    frame = make_speeds().rename_axis("time").melt(var_name="sensor", ignore_index=False)
    frame = frame.assign(lat=frame.sensor / 100, lon=frame.sensor**2 % 7)
    path = write_csv(frame, tmp_path / "rows.csv", index=True)
    objects, files = {"path": frame, "edges": frame}, {"path": path, "edges": path}
    assert assert_equivalent(tmp_path, "series", objects, files).graph.channels == ["value"]


def test_load_dataset_combines_file_and_object(tmp_path):
    path = write_csv(make_speeds(), tmp_path / "speeds.csv", index=True)
    loaded = load_dataset(make_user_dataset(path, "series"), {"edges": RING})
    assert loaded.graph.weight.tolist() == pytest.approx([0.2, 0.3, 0.4, 0.1])
    assert set(loaded.checksums) == {"speeds.csv", "<edges>"}


def test_load_dataset_reads_temporal_data_as_its_file(tmp_path):
    endpoints = torch.tensor([[0, 1, 2], [1, 2, 0]])
    stream = TemporalData(src=endpoints[0], dst=endpoints[1], t=torch.arange(3), msg=torch.eye(3))
    torch.save(stream, tmp_path / "stream.pt")
    stream.extra = np.zeros(3)
    loaded = assert_equivalent(
        tmp_path, "events", {"path": stream}, {"path": tmp_path / "stream.pt"}
    )
    assert loaded.columns["label.json"]["extra"].startswith("unused")


@pytest.mark.parametrize("kind", ["snapshots", "series"])
def test_load_dataset_reads_list_of_data_as_its_file(tmp_path, kind):
    endpoints = torch.tensor([[0, 1, 2], [1, 2, 0]])
    values = torch.rand(6, 3, 1, generator=torch.Generator().manual_seed(0))
    torch.save([Data(x, endpoints) for x in values], tmp_path / "steps.pt")
    steps = [Data(x, EdgeIndex(endpoints), num_nodes=3) for x in values.requires_grad_()]
    assert_equivalent(tmp_path, kind, {"path": steps}, {"path": tmp_path / "steps.pt"})


def test_load_dataset_checks_frame_as_a_file(tmp_path):
    frame = make_events().astype({"target": "category"})
    frame.loc[4, "target"] = None
    with pytest.raises(DataError, match=r"my frame, row 5, column 'target'.*skip_incomplete"):
        load_dataset(make_user_dataset(tmp_path / "my frame"), {"path": frame})
    with pytest.raises(DataError, match="no rows of data"):
        load_dataset(make_user_dataset(tmp_path / "my frame"), {"path": frame[:0]})


@pytest.mark.parametrize(
    ("objects", "message"),
    [
        ({"path": RING}, "`path` must be a pandas data frame.* ndarray"),
        ({"path": []}, "`path` must be a pandas data frame.* list"),
        ({"path": make_speeds(), "edges": [Data()]}, "`edges` must be"),
        ({"path": make_speeds(), "edges": RING.astype(object)}, "dtype object"),
        ({"path": make_speeds(), "edges": RING[:3]}, r"shape \(3, 4\)"),
        ({"path": make_speeds(), "graph": RING}, "'graph' is not an input"),
    ],
)
def test_load_dataset_refuses_unsupported_objects(tmp_path, objects, message):
    with pytest.raises(DataError, match=message):
        load_dataset(make_user_dataset(tmp_path / "label", "series"), objects)


def test_load_dataset_refuses_objects_for_publisher_format(tmp_path):
    with pytest.raises(DataError, match="not from objects"):
        load_dataset(build_dataset_config(tmp_path, {"name": "as_733"}), {"path": make_events()})


@pytest.mark.parametrize(
    "make_object",
    [
        lambda value: make_events().assign(amount=value),
        lambda value: RING * value,
        lambda value: scipy.sparse.csr_array(RING * value),
        lambda value: [Data(torch.cat([torch.full((2,), value), torch.rand(2)])[:2])],
    ],
)
def test_write_input_file_names_file_by_content(tmp_path, make_object):
    path = write_input_file(make_object(1.0), tmp_path)
    inode = path.stat().st_ino
    assert write_input_file(make_object(1.0), tmp_path) == path
    assert path.stat().st_ino == inode
    assert write_input_file(make_object(2.0), tmp_path) != path
