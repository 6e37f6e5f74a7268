"""Each publisher's format, on small generated files."""

import gzip
import pickle
import tarfile

import numpy as np
import pytest
import scipy.sparse
from helpers import generated_files
from helpers.data_files import build_dataset_config, list_named_edges, read_graph, write_table
from numpy.testing import assert_array_equal

from dygbench.cli.describe import list_datasets
from dygbench.config.catalog import load_catalog
from dygbench.datasets.inspection import compute_graph_fingerprint
from dygbench.datasets.loading import READERS, load_dataset
from dygbench.errors import DataError

MATRIX = np.array([[1, 0.5, 0], [0, 0, 0], [0, 2, 0]])


@pytest.fixture
def make_entry(tmp_path):
    """The paths of an entry's files, and a function that loads them."""

    def create_entry(name):
        directory = tmp_path / "data" / name
        directory.mkdir(parents=True)
        paths = [directory / file.name for file in load_catalog()[name].files]
        return (
            *paths,
            lambda **options: (
                load_dataset(build_dataset_config(tmp_path, {"name": name, **options})).graph
            ),
        )

    return create_entry


def to_dense_matrix(graph):
    return scipy.sparse.coo_array((graph.weight, (graph.source, graph.target)), (3, 3)).toarray()


def load_columns(directory, name, **options):
    return load_dataset(build_dataset_config(directory, {"name": name, **options})).columns


def test_read_as_733_records_columns(make_entry, tmp_path):
    path, _ = make_entry("as_733")
    with tarfile.open(path, "w:gz") as archive:
        archive.add(
            write_table(tmp_path, "a.txt", "# FromNodeId\tToNodeId\n1\t2\n"), "as19971108.txt"
        )
    assert load_columns(tmp_path, "as_733")[path.name] == {
        "FromNodeId": "source", "ToNodeId": "target", "date in the file name": "time",
    }  # fmt: skip


def test_read_covid_records_columns(make_entry, tmp_path):
    path, _ = make_entry("fb_covid19")
    with generated_files.open_zip(path) as archive:
        for day in ("2020-03-13", "2020-03-14"):
            archive.writestr(f"data/England/graphs/EN_{day}.csv", "a,b,5\nb,a,7\n")
        archive.writestr(
            "data/England/england_labels.csv",
            "name,2020-03-12,2020-03-13,2020-03-14,remark\na,1,2,3,x\nb,4,5,6,y\n",
        )
    assert load_columns(tmp_path, "fb_covid19") == {
        "England graphs": {"#0": "source", "#1": "target", "#2": "weight"},
        "england_labels.csv": {
            "name": "node",
            "2020-03-13": "node_features, label",
            "2020-03-14": "node_features, label",
            "2020-03-12": "unused: no graph on this date",
            "remark": "unused: not numeric",
        },
    }
    roles = load_columns(tmp_path, "fb_covid19", kind="events")["england_labels.csv"]
    assert roles["2020-03-13"].startswith("unused")


def test_catalog_entries_are_complete():
    assert sum(entry.benchmarked for entry in load_catalog().values()) == 11
    for name, entry in load_catalog().items():
        assert entry.reader in READERS
        assert name in list_datasets()
        assert not entry.source.list_inapplicable(entry.kind)
        assert entry.shipped or all(file.urls[0].startswith("https://") for file in entry.files)


def test_load_dataset_reads_shipped_samples(tmp_path):
    bixi, uci = (
        load_dataset(build_dataset_config(tmp_path, {"name": name}))
        for name in ("bixi", "uci_sample")
    )
    assert bixi.official and uci.official
    assert bixi.graph.values.shape == (196, 587, 1)
    assert np.isnan(bixi.graph.values).mean() == pytest.approx(0.13, abs=0.005)
    assert (len(uci.graph.node_ids), len(uci.graph.times)) == (1899, 59835)
    assert uci.graph.times[0] == np.datetime64("2004-04-15T14:56", "ns").astype(int)
    view = {"name": "weekly", "from": "uci_sample", "kind": "snapshots", "every": "7D"}
    weekly = load_dataset(build_dataset_config(tmp_path, view)).graph
    assert (len(weekly.times), weekly.weight.sum()) == (28, 59835)


@pytest.mark.parametrize(("name", "prefix"), [("metr_la", ""), ("pems_bay", "pems_")])
def test_read_speed_archive_reads_values_and_matrix(make_entry, name, prefix):
    path, load_graph = make_entry(name)
    values = generated_files.generate_speeds(50, 3).astype(np.float32)
    generated_files.write_speed_archive(path, values, MATRIX, prefix)
    graph = load_graph()
    assert_array_equal(np.isnan(graph.values), (values == 0) & [True, False])
    assert_array_equal(np.nan_to_num(graph.values), values)
    assert_array_equal(to_dense_matrix(graph), MATRIX)


def test_read_traffic_reads_values_and_matrix(make_entry):
    path, _, load_graph = make_entry("traffic")
    values = generated_files.generate_speeds(5, 3)
    generated_files.write_traffic(path.parent, values, MATRIX)
    graph = load_graph()
    assert_array_equal(graph.values, np.where(values == 0, np.nan, values).astype(np.float32))
    assert_array_equal(to_dense_matrix(graph), MATRIX)


@pytest.mark.parametrize("name", ["wikipedia", "reddit", "lastfm", "mooc"])
def test_read_jodie_reads_features_and_refuses_truncated_row(make_entry, name):
    path, load_graph = make_entry(name)
    path.write_bytes(generated_files.JODIE_HEADER + b"0,0,0.0,1,0.5,2\n1,0,36.5,0,-1,3\n")
    graph = load_graph()
    assert list_named_edges(graph) == [("source:0", "target:0"), ("source:1", "target:0")]
    assert (graph.times.tolist(), graph.features.tolist()) == ([0, 36.5], [[0.5, 2], [-1, 3]])
    assert compute_graph_fingerprint(read_graph(path)) == compute_graph_fingerprint(graph)
    path.write_bytes(path.read_bytes() + b"1,0,40.0,0,1")
    for reader in (load_graph, lambda: read_graph(path)):
        with pytest.raises(DataError, match="Expected 6 columns"):
            reader()


def test_read_elliptic_joins_by_id(make_entry, tmp_path):
    features, edges, classes, load_graph = make_entry("elliptic")
    features.write_text("90,1,0.5\n7,1,1.5\n30,2,2.5\n4,2,3.5\n")
    edges.write_text("txId1,txId2\n4,30\n90,7\n")
    classes.write_text("txId,class\n7,2\n4,unknown\n90,1\n30,1\n")
    graph = load_graph()
    assert (list_named_edges(graph), graph.offsets.tolist()) == (
        [("90", "7"), ("4", "30")],
        [0, 1, 2],
    )
    labels = zip(graph.labels.node, graph.labels.values, strict=True)
    named = {graph.node_ids[node]: graph.classes[label] for node, label in labels}
    assert named == {"7": "licit", "90": "illicit", "30": "illicit"}
    assert graph.classes[1] == "illicit"
    assert graph.features.values[:, 0].tolist() == [1.5, 0.5, 3.5, 2.5]
    assert load_columns(tmp_path, "elliptic") == {
        features.name: {"#0": "node", "#1": "step", "#2": "node_features"},
        edges.name: {"txId1": "source", "txId2": "target"},
        classes.name: {"txId": "node", "class": "label"},
    }
    roles = load_columns(tmp_path, "elliptic", task="link")[classes.name]
    assert roles["class"] == "unused: the task has no labels"


def test_read_pems_uses_station_ids(make_entry):
    readings, distances, ids, load_graph = make_entry("pems03")
    np.savez(readings, data=np.arange(6).reshape(2, 3, 1))
    distances.write_bytes(b"from,to,distance\r\r\n30,10,0.8\r\r\n")
    ids.write_text("30\n10\n20\n")
    graph = load_graph()
    assert (list_named_edges(graph), graph.values[0, :, 0].tolist()) == ([("30", "10")], [1, 2, 0])


def test_read_hep_th_takes_months_from_ids(make_entry, tmp_path):
    path, load_graph = make_entry("hep_th")
    path.write_bytes(gzip.compress(b"# From\tTo\n1001\t9911002\n9911002\t9203201\n"))
    graph = load_graph()
    assert graph.offsets.tolist() == [0, 1, 1, 2]
    assert graph.times[0] == np.datetime64("1999-11", "ns").astype(int)
    roles = load_columns(tmp_path, "hep_th")[path.name]
    assert roles == {"FromNodeId": "source, time", "ToNodeId": "target"}


def test_read_hyperlinks_merges_both_files(make_entry):
    body, title, load_graph = make_entry("reddit_hyperlinks")
    header = "SOURCE_SUBREDDIT\tTARGET_SUBREDDIT\tPOST_ID\tTIMESTAMP\tLINK_SENTIMENT\tPROPERTIES\n"
    body.write_text(header + "a\tb\t1u4nrps\t2014-01-02 16:39:58\t1\t345.0,298.0,0.75\n")
    title.write_text(header + "b\ta\t1u4qkd\t2013-12-31 18:18:37\t-1\t101.0,98.0,0.74\n")
    graph = load_graph()
    assert (list_named_edges(graph), graph.features.tolist()) == (
        [("b", "a"), ("a", "b")],
        [[-1], [1]],
    )


def test_load_dataset_reads_sbm_archive(make_entry, tmp_path):
    path, load_graph = make_entry("sbm")
    with tarfile.open(path, "w:gz") as archive:
        archive.add(
            write_table(tmp_path, "a.csv", "source,target,weight,time\n0,2,1,0\n2,1,1,1\n"), "a.csv"
        )
    assert list_named_edges(load_graph()) == [("0", "2"), ("2", "1")]


@pytest.mark.parametrize(("name", "features"), [("radoslaw", [[], []]), ("wiki_elec", [[1], [-1]])])
def test_load_dataset_reads_network_repository_files(make_entry, name, features):
    path, load_graph = make_entry(name)
    path.write_text("% asym\n% 2 2 2\n1 2  1 1262454010\n2 1  -1 1262454011\n")
    assert load_graph().features.tolist() == features


def test_read_github_drops_events_of_unlisted_users(make_entry):
    path, load_graph = make_entry("github")
    events = {
        "ann": [{"created_at": 1357000002.0, "owner": "bo"}, {"created_at": 1.4e9, "owner": "x"}],
        "bo": [{"created_at": 1357000001.0, "login": "ann"}],
    }
    path.write_bytes(pickle.dumps((events, {})))
    assert list_named_edges(load_graph()) == [("bo", "ann"), ("ann", "bo")]


def test_load_dataset_names_absent_or_malformed_file(make_entry):
    path, load_graph = make_entry("montevideo")
    with pytest.raises(DataError, match=r"does not exist\. It comes from https"):
        load_graph()
    path.write_text('{"values": [1, 2]}')
    with pytest.raises(DataError, match="not in the format of montevideo"):
        load_graph()


def test_read_hyperlinks_splits_both_files_at_tabs(make_entry):
    *paths, load_graph = make_entry("reddit_hyperlinks")
    header = "SOURCE_SUBREDDIT\tTARGET_SUBREDDIT\tPOST_ID\tTIMESTAMP\tLINK_SENTIMENT\tPROPERTIES\n"
    vectors = np.random.default_rng(0).random((60, 8)).round(4)
    edges = [(f"sub{index % 7}", f"sub{index % 5 + 7}") for index in range(60)]
    rows = [
        f"{source}\t{target}\tp{index}\t2014-01-02 16:{index:02}:00\t{index % 2 * 2 - 1}\t"
        f"{','.join(map(str, vectors[index]))}\n"
        for index, (source, target) in enumerate(edges)
    ]
    for parity, path in enumerate(paths):
        path.write_text(header + "".join(rows[parity::2]))
    graph = load_graph()
    assert (list_named_edges(graph), graph.features.tolist()) == (edges, [[-1], [1]] * 30)
