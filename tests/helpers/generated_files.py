"""Files in the publishers' formats, with synthetic content, at any size."""

import io
import pickle
import zipfile

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import scipy.sparse
from scipy.sparse.csgraph import connected_components

JODIE_HEADER = b"user_id,item_id,timestamp,state_label,comma_separated_list_of_features\n"


def write_rows(stream, columns):
    table = pa.table({str(index): column for index, column in enumerate(columns)})
    options = pyarrow.csv.WriteOptions(include_header=False, quoting_style="none")
    pyarrow.csv.write_csv(table, stream, options)


def open_zip(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    return zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1)


def generate_stream(events, users, items, seed=0):
    """Users who mostly return to a few user-specific items."""
    rng = np.random.default_rng(seed)
    user = np.concatenate([np.arange(users), rng.integers(users, size=events - users)])
    item = (user * 7 + rng.geometric(0.3, events)) % items
    item[:items] = np.arange(items)
    return user, item, np.cumsum(rng.integers(0, 30, events))


def write_jodie(path, users, items, times, features):
    rng = np.random.default_rng(0)
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as file:
        file.write(JODIE_HEADER)
        for start in range(0, len(times), 20_000):
            keys = [column[start : start + 20_000] for column in (users, items, times)]
            keys[2] = np.char.add(keys[2].astype(str), ".0")
            noise = rng.standard_normal((features, len(keys[0])))
            write_rows(file, [*keys, np.zeros(len(keys[0]), int), *noise])


def write_elliptic_features(directory, features=165):
    """Matches the classes and edges in `directory`. The first feature determines the label."""
    classes = pd.read_csv(directory / "elliptic_txs_classes.csv.zip", dtype={"class": str})
    edges = pd.read_csv(directory / "elliptic_txs_edgelist.csv.zip")
    endpoints = [pd.Index(classes["txId"]).get_indexer(edges[column]) for column in edges]
    graph = scipy.sparse.coo_array((np.ones(len(edges)), endpoints), shape=(len(classes),) * 2)
    step = connected_components(graph, directed=False)[1] + 1  # each step is one component
    label_feature = classes["class"].map({"1": 2.0, "2": -2.0, "unknown": 0.0}).to_numpy()
    rng = np.random.default_rng(0)
    with (
        open_zip(directory / "elliptic_txs_features.csv.zip") as archive,
        archive.open("elliptic_txs_features.csv", "w") as file,
    ):
        for start in range(0, len(classes), 20_000):
            rows = slice(start, start + 20_000)
            noise = rng.standard_normal((features - 1, len(step[rows])))
            write_rows(
                file, [classes["txId"].to_numpy()[rows], step[rows], label_feature[rows], *noise]
            )


def generate_speeds(steps, nodes, missing=0.08):
    """(step, node, 2): a daily wave with zeros for missing readings, and the time of day."""
    rng = np.random.default_rng(0)
    time_of_day = np.broadcast_to(np.arange(steps)[:, None] % 288 / 288, (steps, nodes))
    speed = 55 + 8 * np.sin(2 * np.pi * time_of_day) + rng.standard_normal((steps, nodes))
    return np.stack([speed * (rng.random((steps, nodes)) >= missing), time_of_day], axis=2)


def write_speed_archive(path, values, matrix, prefix=""):
    with open_zip(path) as archive:
        for name, array in (("node_values", values), ("adj_mat", matrix)):
            stored = io.BytesIO()
            np.save(stored, array.astype(np.float32))
            archive.writestr(f"{prefix}{name}.npy", stored.getvalue())


def write_traffic(directory, values, matrix):
    matrices = [scipy.sparse.csr_matrix(matrix).copy() for _ in range(len(values) + 1)]
    for name, content in (("input_feature", values), ("adj_list", matrices)):
        with open_zip(directory / f"{name}.pkl.zip") as archive:
            archive.writestr(f"{name}.pkl", pickle.dumps(content, protocol=2))
