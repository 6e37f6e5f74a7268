"""The publishers' files, downloaded from loopback, against independently computed counts."""

import json
import lzma
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import generated_files
from helpers.data_files import build_dataset_config, read_graph

from dygbench.config.catalog import SAMPLES_DIRECTORY, list_raw_files, load_catalog
from dygbench.datasets.loading import load_dataset
from dygbench.io.archives import compute_content_checksum
from dygbench.io.download import download_raw_files
from dygbench.io.pickles import load_restricted_pickle
from dygbench.io.provenance import is_published

# Nodes, steps or events, edges (distinct pairs for events).
COUNTS = {
    "montevideo": (675, 744, 690),
    "los_loop": (207, 2016, 2833),
    "metr_la": (207, 34272, 1515 + 207),
    "pems_bay": (325, 52116, 2369 + 325),
    "sz_taxi": (156, 2976, 532),
    "pems08": (170, 17856, 277),  # 295 rows, of which 18 are duplicates
    "lastfm": (1980, 1293103, 154993),
    "mooc": (7144, 411749, 178443),
    "twitter_tennis": (1000, 120, 40839),
    "bitcoin_alpha": (3783, 1647, 24186),
    "as_733": (7716, 733, None),
    "bitcoin_otc": (5881, 35592, 35592),
    "uci_messages": (1899, 59835, 20296),
    "email_eu": (986, 332334, 24929),
    "enron": (151, 50572, 2235),
    "contact": (274, 28244, 2899),
    "hypertext09": (113, 20818, 2498),
    "fb_forum": (899, 33720, 7089),
    "fb_covid19": (151, 61, None),
    "fb_covid19_italy": (105, 79, None),
    "fb_covid19_france": (94, 64, None),
    "fb_covid19_spain": (52, 62, None),
}


def find_real_file(path):
    """`path`, its xz-compressed copy, or None."""
    return next(filter(Path.exists, [path, path.with_name(f"{path.name}.xz")]), None)


def load_catalog_graph(directory, name):
    return load_dataset(
        build_dataset_config(directory, {"name": name}, data_dir=str(directory))
    ).graph


@pytest.mark.parametrize("name", COUNTS)
def test_load_dataset_matches_published_counts(real_data, server, tmp_path, name):
    dataset = build_dataset_config(tmp_path, {"name": name, "url": server.url})
    for file in list_raw_files(dataset):
        original = find_real_file(real_data / file.path.relative_to(dataset.data_dir))
        body = original.read_bytes()
        server.responses[file.path.name] = [
            lzma.decompress(body) if original.suffix == ".xz" else body
        ]
    download_raw_files(dataset)
    loaded = load_dataset(dataset)
    graph, (nodes, length, edges) = loaded.graph, COUNTS[name]
    assert (len(graph.node_ids), len(graph.times)) == (nodes, length)
    assert len(loaded.columns) >= len(list_raw_files(dataset))
    assert loaded.official == all(file.sha256 for file in load_catalog()[name].files)
    if dataset.kind == "events":
        assert len(np.unique(graph.source * nodes + graph.target)) == edges
    elif name == "as_733":
        rows = np.diff(graph.offsets)
        assert (rows.min() // 2, rows.max() // 2) == (243, 13233)
    elif edges:
        assert len(graph.source) == edges


def test_read_twitter_tennis_aligns_features_and_labels_with_nodes(real_data):
    stored = json.loads((real_data / "twitter_tennis/twitter_tennis_rg17.json").read_bytes())
    graph = load_catalog_graph(real_data, "twitter_tennis")
    row = graph.node_ids.index("rolandgarros")
    assert stored["node_ids"]["rolandgarros"] == 0
    assert graph.labels.values[row] == pytest.approx(np.log1p(stored["0"]["y"][0]))
    assert graph.features.values[row].nonzero()[0].tolist() == [
        4,
        5,
    ]  # degree 29, transitivity 0.02


def test_read_elliptic_reads_real_graph_with_generated_features(real_data, tmp_path):
    (tmp_path / "elliptic").mkdir()
    for file in load_catalog()["elliptic"].files[1:]:
        shutil.copy(real_data / "elliptic" / file.name, tmp_path / "elliptic")
    generated_files.write_elliptic_features(tmp_path / "elliptic", features=2)
    graph = load_catalog_graph(tmp_path, "elliptic")
    assert (len(graph.node_ids), len(graph.source), len(graph.times)) == (203769, 234355, 49)
    assert np.bincount(graph.labels.values).tolist() == [42019, 4545]
    label_feature = pd.Series(graph.features.values[:, 0], graph.features.node)
    assert ((label_feature[graph.labels.node] > 0) == graph.labels.values).all()


def test_read_jodie_matches_table_reader_on_wikipedia(real_data, tmp_path):
    path = real_data / "wikipedia/wikipedia_no_features.csv.gz"
    graph, rows = read_graph(path), pd.read_csv(path)
    assert (len(graph.node_ids), graph.features.shape, graph.bipartite) == (9227, (157474, 0), True)
    columns = (rows["u"], rows["i"] - 8227, rows["ts"])
    generated_files.write_jodie(
        tmp_path / "wikipedia/wikipedia.csv", *map(np.array, columns), features=1
    )
    reloaded = load_catalog_graph(tmp_path, "wikipedia")
    for name in ("source", "target", "times"):
        np.testing.assert_array_equal(getattr(reloaded, name), getattr(graph, name))


def test_read_jodie_reads_reddit_events_with_generated_features(real_data, tmp_path):
    rows = pd.read_csv(real_data / "reddit/reddit_no_features.csv.xz")
    columns = (rows[name].to_numpy().astype(int) for name in ("user", "item", "time"))
    generated_files.write_jodie(tmp_path / "reddit/reddit.csv", *columns, features=1)
    graph = load_catalog_graph(tmp_path, "reddit")
    assert (len(graph.node_ids), len(graph.times)) == (10984, 672447)


@pytest.mark.parametrize(
    ("name", "nodes", "edges"),
    [
        ("pems03", 358, 547),
        ("pems04", 307, 340),
        ("pems07", 883, 866),
    ],
)
def test_read_pems_reads_real_graph_with_generated_values(real_data, tmp_path, name, nodes, edges):
    shutil.copytree(real_data / name, tmp_path / name)
    (tmp_path / name).chmod(0o755)
    path, values = (
        tmp_path / name / load_catalog()[name].files[0].name,
        generated_files.generate_speeds(5, nodes, 0),
    )
    np.savez(path, data=values)
    graph = load_catalog_graph(tmp_path, name)
    assert graph.values.shape[:2] == (5, nodes)
    rows = pd.read_csv(path.with_suffix(".csv"))
    assert len(rows) == edges
    assert len(graph.source) == len(rows.drop_duplicates(["from", "to"]))


def test_load_restricted_pickle_accepts_publishers_files(real_data):
    assert (
        load_restricted_pickle(real_data / "traffic/output.pkl.zip")["adjacent_matrix"]
        .to_scipy()
        .nnz
        == 8996
    )
    assert (
        np.count_nonzero(load_restricted_pickle(real_data / "metr_la/adj_mx.pkl")[2]) == 1515 + 207
    )


def test_catalog_checksums_match_unpacked_content(real_data):
    absent = []
    for name, entry in load_catalog().items():
        directory = (SAMPLES_DIRECTORY if entry.shipped else real_data) / (entry.folder or name)
        for file in filter(lambda file: file.sha256, entry.files):
            if path := find_real_file(directory / file.name):
                assert compute_content_checksum(path) == file.sha256, path
            else:
                absent.append(file.name)
    assert set(absent) <= {"elliptic_txs_features.csv.zip", "wikipedia.csv"}


def test_download_accepts_pemsd7_graph(real_data, server, tmp_path):
    server.responses["adj.npz"] = [(real_data / "pemsd7/adj.npz").read_bytes()]
    server.responses["vel.csv"] = [(b"50.5," * 227 + b"61.5\n") * 5]
    download_raw_files(
        dataset := build_dataset_config(tmp_path, {"name": "pemsd7", "url": server.url})
    )
    assert is_published(list_raw_files(dataset)[1])
    assert len(load_dataset(dataset).graph.source) == 19118
