"""Series from NumPy, JSON, HDF5 and tensor files."""

import json
import pickle

import h5py
import numpy as np
import pandas as pd
import pytest
import torch
from helpers.data_files import list_named_edges, make_user_dataset, read_graph
from numpy.testing import assert_array_equal
from torch_geometric.data import Data

from dygbench.datasets import loading
from dygbench.errors import DataError
from dygbench.io.column_usage import is_unused

VALUES = np.random.default_rng(0).normal(size=(40, 3, 2)).astype(np.float32)
NOISE = VALUES[..., 0]
EDGES = [[0, 1], [2, 0]]


def write_json(directory, content):
    (directory / "s.json").write_text(json.dumps(content))
    return directory / "s.json"


def write_steps(directory, inputs, targets=None, **attributes):
    attributes["edge_index"] = torch.tensor(EDGES).T
    steps = [Data(x=torch.tensor(x), **attributes) for x in inputs]
    for step, y in zip(steps, [] if targets is None else targets, strict=False):
        step.y = torch.tensor(y)
    torch.save(steps, directory / "s.pt")
    return directory / "s.pt"


def write_frame(directory, times, unit="ns"):
    """pandas' fixed format, with the float and the integer columns in separate blocks."""
    with h5py.File(directory / "s.h5", "w") as file:
        frame = file.create_group("speed")
        frame.attrs.update(pandas_type=np.bytes_("frame"), nblocks=2)
        frame["axis0"], frame["axis1"] = np.array([b"c", b"a", b"b"]), times.as_unit(unit).asi8
        frame["axis1"].attrs["kind"] = np.bytes_(f"datetime64[{unit}]".removesuffix("[ns]"))
        if times.tz:
            frame["axis1"].attrs["tz"] = np.bytes_(str(times.tz))
        frame["block0_items"], frame["block0_values"] = np.array([b"c", b"b"]), NOISE[:, :2]
        frame["block1_items"], frame["block1_values"] = np.array([b"a"]), np.arange(40)[:, None]
    return directory / "s.h5"


def test_read_numpy_series_predicts_the_target_channel(tmp_path):
    np.savez(tmp_path / "s.npz", data=VALUES, mean=np.ones((3, 2)))
    graph, context = loading.read_dataset(
        make_user_dataset(tmp_path / "s.npz", "series", target="x1")
    )
    assert_array_equal(graph.values, VALUES[..., ::-1])
    assert is_unused(context.roles["s.npz"]["mean"])
    np.save(tmp_path / "s.npy", NOISE)
    assert_array_equal(
        loading.read_dataset(make_user_dataset(tmp_path / "s.npy", "series"))[0].values[..., 0],
        NOISE,
    )


@pytest.mark.parametrize(
    "observations",
    [
        {"FX": NOISE.tolist()},
        {"block": NOISE.tolist()},
        {"time_periods": 40} | {step: {"y": row} for step, row in enumerate(NOISE.tolist())},
    ],
)
def test_read_json_series_follows_node_ids(tmp_path, observations):
    content = {"edges": EDGES, "weights": [5, 7], "node_ids": {"a": 2, "b": 1, "c": 0}}
    graph = read_graph(write_json(tmp_path, content | observations), "series")
    assert_array_equal(graph.values[..., 0], NOISE[:, ::-1])
    assert (list_named_edges(graph), graph.weight.tolist()) == ([("a", "c"), ("c", "b")], [7, 5])


@pytest.mark.parametrize(
    ("content", "message"),
    [([1], "contains a list"), ({}, "none of the keys"), ({"X": [[1]], "edges": EDGES}, "below 1")],
)
def test_read_json_series_refuses_other_content(tmp_path, content, message):
    with pytest.raises(DataError, match=message):
        read_graph(write_json(tmp_path, content), "series")


@pytest.mark.parametrize(("zone", "unit", "protocol"), [(None, "ns", 2), ("Europe/Rome", "us", 5)])
def test_read_hdf5_frame_matches_pickled_graph_by_id(tmp_path, zone, unit, protocol):
    times = pd.date_range("2022-03-01", periods=40, tz=zone)
    stored = [["b", "a", "c"], {"b": 0, "a": 1, "c": 2}, np.eye(3, k=1)]
    (tmp_path / "g.pkl").write_bytes(pickle.dumps(stored, protocol))
    graph = read_graph(write_frame(tmp_path, times, unit), "series", edges="g.pkl", every="1D")
    assert_array_equal(graph.values[..., 0].T, [np.arange(40), NOISE[:, 1], NOISE[:, 0]])
    assert_array_equal(graph.times, times.as_unit("ns").asi8)
    assert list_named_edges(graph) == [("a", "c"), ("b", "a")]


def test_read_hdf5_frame_reads_real_metr_la(real_data):
    directory = real_data / "metr_la"
    graph = read_graph(
        directory / "metr-la.h5.xz", "series", edges=directory / "adj_mx.pkl", missing=0
    )
    assert (graph.values.shape, len(graph.source)) == ((34_272, 207, 1), 1515 + 207)
    assert np.isnan(graph.values).mean() == pytest.approx(0.0811, abs=5e-5)


@pytest.mark.parametrize("horizon", [1, 3])
def test_read_pyg_predicts_y_from_lagged_inputs(tmp_path, horizon):
    windows = np.lib.stride_tricks.sliding_window_view(NOISE, 4 + horizon, axis=0)
    graph = read_graph(write_steps(tmp_path, windows[..., :4], windows[..., 4:]), "series")
    assert graph.measured == (0,)
    assert_array_equal(graph.values[1:, :, 0], windows[:-1, :, 4])
    assert_array_equal(graph.values[..., 1:], windows[..., :3])


def test_read_pyg_refuses_lagged_inputs_without_y(tmp_path):
    path = write_steps(tmp_path, np.lib.stride_tricks.sliding_window_view(NOISE, 4, axis=0))
    with pytest.raises(DataError, match=r"'x1'.*'x0' at step t \+ 1"):
        read_graph(path, "series")
    assert_array_equal(read_graph(path, "series", target="x3").values[..., 0], NOISE[3:])


def test_read_pyg_asks_about_y_that_is_not_a_column_of_x(tmp_path):
    path = write_steps(tmp_path, VALUES[..., :1], VALUES[..., 1])
    with pytest.raises(DataError, match="`target: y`"):
        read_graph(path, "series")
    assert_array_equal(read_graph(path, "series", target="x0").values, VALUES[..., :1])
    values = read_graph(path, "series", target="y").values
    assert_array_equal(np.stack([values[:-1, :, 1], values[1:, :, 0]], axis=2), VALUES)


def test_read_pyg_reports_unused_attributes(tmp_path):
    path = write_steps(tmp_path, VALUES, edge_attr=torch.ones(2, 3))
    roles = loading.read_dataset(make_user_dataset(path, "snapshots"))[1].roles["s.pt"]
    assert [name for name, role in roles.items() if is_unused(role)] == ["edge_attr"]


@pytest.mark.parametrize(
    "options",
    [{"header": True}, {"date_format": "%Y"}, {"columns": {"weight": 1}}, {"target": "speed"}],
)
def test_refuse_table_options_applies_to_every_array_format(tmp_path, options):
    np.save(tmp_path / "s.npy", VALUES)
    json_path, tensor_path = write_json(tmp_path, {"X": [[1]]}), write_steps(tmp_path, VALUES)
    for path in (tmp_path / "s.npy", json_path, tensor_path):
        with pytest.raises(DataError, match=f"`{next(iter(options))}"):
            read_graph(path, "series", **options)
