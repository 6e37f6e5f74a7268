"""The readers of DyGLib's and TGB's archives."""

import io
import pickle
import zipfile

import numpy as np
import pandas as pd
import pytest
from helpers.data_files import build_dataset_config, list_named_edges, write_table
from numpy.testing import assert_allclose, assert_array_equal

from dygbench.config.catalog import list_raw_paths, load_catalog
from dygbench.datasets.loading import load_dataset
from dygbench.errors import DataError
from dygbench.io.download import download_raw_files

DYGLIB_TABLE = ",u,i,ts,label,idx\n0,1,3,0.0,0,1\n1,2,10,5.0,1,2\n2,1,1,9.0,0,3\n"
DYGLIB_FEATURES = np.array([[0, 0, 0], [1, 0, 4], [2, 0, 5], [3, 0, 6.0]])


def create_archive(members):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for name, member in members.items():
            if isinstance(member, np.ndarray):
                np.save(stored := io.BytesIO(), member)
                member = stored.getvalue()
            archive.writestr(name, member)
    return content.getvalue()


def load_archive(directory, name, members, **options):
    dataset = build_dataset_config(directory, {"name": name, **options})
    [path] = list_raw_paths(dataset)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(create_archive(members))
    return load_dataset(dataset).graph


def load_tgb_table(directory, name, table, negatives=({}, {}), **options):
    version = "_v2" if name in ("wiki", "review", "coin", "flight") else ""
    members = {f"tgbl-{name}_edgelist{version}.csv": table}
    for split, lists in zip(("val", "test"), negatives, strict=True):
        members[f"tgbl-{name}_{split}_ns{version}.pkl"] = pickle.dumps(lists)
    return load_archive(directory, f"tgbl_{name}", members, **options)


def test_catalog_has_both_collections():
    prefixes = [name.partition("_")[0] for name in load_catalog()]
    assert (prefixes.count("dyglib"), prefixes.count("tgbl")) == (13, 9)


def test_read_dyglib_reads_a_downloaded_archive(server, tmp_path):
    members = {"CanParl/ml_CanParl.csv": DYGLIB_TABLE, "CanParl/ml_CanParl.npy": DYGLIB_FEATURES}
    server.responses["CanParl.zip"] = [create_archive(members | {"CanParl/CanParl.csv": "a\n"})]
    dataset = build_dataset_config(tmp_path, {"name": "dyglib_canparl", "url": server.url})
    download_raw_files(dataset)
    graph = load_dataset(dataset).graph
    assert graph.node_ids == ["1", "2", "3", "10"]
    assert list_named_edges(graph) == [("1", "3"), ("2", "10"), ("1", "1")]
    assert_array_equal(graph.times, [0, 5, 9])
    assert_array_equal(graph.features, [[1, 4], [2, 5], [3, 6]])


def test_read_dyglib_reads_the_labels_for_event_classification(tmp_path):
    members = {"ml_mooc.csv": DYGLIB_TABLE, "ml_mooc.npy": DYGLIB_FEATURES * 0}
    graph = load_archive(tmp_path, "dyglib_mooc", members, task="event_classification")
    assert (graph.labels.tolist(), graph.classes) == ([0, 1, 0], ["0", "1"])


def test_read_dyglib_notes_that_a_bare_table_has_no_features(tmp_path):
    path = write_table(tmp_path, "ml_uci.csv", DYGLIB_TABLE)
    loaded = load_dataset(build_dataset_config(tmp_path, {"name": "dyglib_uci", "path": path}))
    assert loaded.graph.features.shape == (3, 0)
    assert "no ml_uci.npy" in loaded.notes[0]
    assert not loaded.official


@pytest.mark.parametrize(
    ("table", "features", "message"),
    [
        (DYGLIB_TABLE.replace("u,i", "i,u"), DYGLIB_FEATURES, "the header is"),
        (DYGLIB_TABLE[:-8], DYGLIB_FEATURES, "truncated or malformed"),
        (DYGLIB_TABLE, DYGLIB_FEATURES[:3], "`idx` must name its rows"),
        (DYGLIB_TABLE, DYGLIB_FEATURES * np.nan, "not finite"),
        (DYGLIB_TABLE, np.array([{}] * 4), "allow_pickle"),
    ],
)
def test_read_dyglib_rejects_malformed_members(tmp_path, table, features, message):
    with pytest.raises(DataError, match=message):
        load_archive(tmp_path, "dyglib_uci", {"ml_uci.csv": table, "ml_uci.npy": features})


def test_read_dyglib_names_deflate64(tmp_path):
    content = bytearray(create_archive({"ml_uci.csv": DYGLIB_TABLE}))
    content[content.index(b"PK\x01\x02") + 10] = 9  # the directory entry's compression method
    (path := tmp_path / "uci.zip").write_bytes(content)
    with pytest.raises(DataError, match="Deflate64"):
        load_dataset(build_dataset_config(tmp_path, {"name": "dyglib_uci", "path": path}))


def test_read_tgb_attaches_the_negatives_of_the_whole_stream_only(tmp_path):
    table = "ts,src,dst,w\n7,z,b,1\n8,a,b,1\n9,z,c,1\n"
    negatives = [{tuple(np.int64(key)): np.array([2.0])} for key in ([2, 1, 8], [0, 3, 9])]
    graph = load_tgb_table(tmp_path, "review", table, negatives)
    events = list(zip(graph.source, graph.target, graph.times, strict=True))
    assert [graph.negative_lists[event].tolist() for event in events[1:]] == [[2], [2]]
    assert load_tgb_table(tmp_path, "review", table, negatives, first=2).negative_lists is None


def test_read_tgb_offsets_destinations_and_keeps_unused_ids(tmp_path):
    graph = load_tgb_table(tmp_path, "wiki", "u,i,t,y,f\n1,0,0.0,0,1,2\n3,2,4.0,0,3,4\n")
    assert (graph.source.tolist(), graph.target.tolist()) == ([1, 3], [4, 6])
    assert graph.node_ids == list("0123456")
    assert_array_equal(graph.features, [[1, 2], [3, 4]])


@pytest.mark.parametrize(
    ("name", "header", "values", "expected"),
    [
        ("review", "w", ["8", "0", "0.5"], [[3], [0], [-1]]),
        ("comment", "words,score", ["50,1", "5,-2", "0,3"], [[0.01, 1], [0.001, -2], [0, 3]]),
        ("flight", "callsign,typecode", ["AB1,B738", ",", "X,"], np.empty((3, 0))),
    ],
)
def test_read_tgb_numbers_nodes_by_first_appearance(tmp_path, name, header, values, expected):
    keys = ["1600000000,z,b", "1600000001, a, b", "1600000002,z,c"]
    rows = [f"ts,src,dst,{header}", *map(",".join, zip(keys, values, strict=True))]
    graph = load_tgb_table(tmp_path, name, "\n".join(rows))
    assert (graph.source.tolist(), graph.target.tolist()) == ([0, 2, 0], [1, 1, 3])
    assert (graph.times[0], graph.dated) == (1600000000, False)
    assert_allclose(graph.features, expected, rtol=1e-6)


@pytest.mark.parametrize(
    ("name", "table", "message"),
    [
        ("uci", "u,i,t,y\n1,99999999999,0,0\n", "node ids span"),
        ("coin", "t,u,i,w\n1,a,b,-1\n", "negative"),
        ("coin", "t,u,i,w\n1,,b,1\n", "is empty"),
        ("uci", "u,i,t,y\n", "no rows"),
        ("coin", "t,u,i\n1,a,b\n", "3 columns, not 4"),
    ],
)
def test_read_tgb_rejects_malformed_tables(tmp_path, name, table, message):
    with pytest.raises(DataError, match=message):
        load_tgb_table(tmp_path, name, table)


@pytest.mark.parametrize(
    ("name", "file", "expected"),
    [
        ("dyglib_uci", "dyglib_uci/ml_uci.csv.xz", (1899, 59835, 0)),
        ("dyglib_enron", "dyglib_enron/ml_enron.csv.xz", (184, 125235, 0)),
        ("dyglib_mooc", "mooc/mooc.zip", (7144, 411749, 4)),
    ],
)
def test_read_dyglib_matches_published_counts(real_data, tmp_path, name, file, expected):
    entry = {"name": name, "path": real_data / file}
    graph = load_dataset(build_dataset_config(tmp_path, entry)).graph
    assert (len(graph.node_ids), *graph.features.shape) == expected
    assert graph.node_ids == [str(index + 1) for index in range(expected[0])]


def test_read_tgb_matches_the_real_uci_table(real_data, tmp_path):
    path = real_data / "dyglib_uci/ml_uci.csv.xz"
    graph = load_dataset(build_dataset_config(tmp_path, {"name": "tgbl_uci", "path": path})).graph
    rows, order = pd.read_csv(path), np.argsort(graph.features[:, 0])
    assert_array_equal(graph.source[order], rows["u"])
    assert_array_equal(graph.target[order], rows["i"] + rows["u"].max() + 1)
