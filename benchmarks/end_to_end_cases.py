"""Small and large data of every task and protocol, to none of which the engine was tuned."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd


@dataclass(frozen=True)
class Case:
    """`entry` is a study's data set, or a function that writes its files and returns it."""

    entry: dict | Callable
    protocol: str = "standard"
    models: tuple[str, ...] | None = None  # by default, all that apply


def write_series(directory, num_nodes, num_steps):
    """Noisy waves at random coordinates."""
    rng = np.random.default_rng(0)
    names = [f"s{node}" for node in range(num_nodes)]
    waves = np.sin(np.arange(num_steps)[:, None] / 46 + rng.random(num_nodes))
    readings = pd.DataFrame(5 + waves + rng.normal(0, 0.1, waves.shape), columns=names)
    readings.insert(0, "time", pd.date_range("2024-01-01", periods=num_steps, freq="5min"))
    readings.to_parquet(directory / "readings.parquet")
    x, y = rng.random((2, num_nodes))
    pd.DataFrame({"node": names, "x": x, "y": y}).to_csv(directory / "coordinates.csv", index=False)
    paths = {"path": directory / "readings.parquet", "edges": directory / "coordinates.csv"}
    return {"kind": "series", **{key: str(path) for key, path in paths.items()}}


def write_snapshots(directory, num_nodes, task):
    """60 snapshots with skewed degrees, 16 features per node, and a noisy label."""
    rng, num_steps, num_edges = np.random.default_rng(0), 60, 40 * num_nodes
    source, target = (rng.random((2, num_edges)) ** 3 * num_nodes).astype(int)
    step = np.arange(num_edges) % num_steps
    edges = pd.DataFrame({"source": source, "target": target, "step": step})
    edges.to_parquet(directory / "edges.parquet")
    features = rng.standard_normal((num_steps * num_nodes, 16), np.float32)
    nodes = pd.DataFrame(features).add_prefix("f")
    columns = {"node_features": list(nodes.columns)}
    nodes["step"], nodes["node"] = np.divmod(nodes.index, num_nodes)
    label = nodes["f0"] + rng.standard_normal(len(nodes))
    nodes["label"] = (label > 1).astype(int) if task == "node_classification" else label
    nodes.to_parquet(directory / "nodes.parquet")
    paths = {"path": str(directory / "edges.parquet"), "nodes": str(directory / "nodes.parquet")}
    return {"kind": "snapshots", "task": task, "columns": columns, **paths}


def list_cases(data_directory):
    small_series = partial(write_series, num_nodes=30, num_steps=1000)
    small_events = {"name": "hypertext09", "first": 5000}
    large_events = {"name": "email_eu", "first": 100_000}
    mooc = {
        "kind": "events",
        "task": "event_classification",
        "path": str(data_directory / "mooc" / "mooc.csv.xz"),
        "bipartite": True,
    }
    taxi = {
        "kind": "series",
        "path": str(data_directory / "sz_taxi" / "sz_speed.csv.xz"),
        "edges": str(data_directory / "sz_taxi" / "sz_adj.csv"),
        "period": 96,
    }
    regression, classes = (
        partial(write_snapshots, task=task) for task in ("node_regression", "node_classification")
    )
    # The cost of the other series models is quadratic or cubic in the nodes.
    sparse_models = ("a3tgcn", "dcrnn", "gcrn_gru", "gcrn_lstm", "tgcn", "sgp", "stgcn", "stid")
    event_models = ("jodie", "tgn", "graphmixer")
    return {
        "series_small": Case(small_series),
        "series_large": Case(
            partial(write_series, num_nodes=1000, num_steps=2000), models=sparse_models
        ),
        "traffic_small": Case(small_series, "traffic"),
        "traffic_large": Case(taxi, "traffic", ("dcrnn", "stid")),
        "regression_small": Case({"name": "fb_covid19"}),
        "regression_large": Case(partial(regression, num_nodes=10_000)),
        "classes_small": Case(partial(classes, num_nodes=200)),
        "classes_large": Case(partial(classes, num_nodes=10_000)),
        "snapshot_links_small": Case({"name": "hypertext09", "kind": "snapshots", "every": 3600}),
        "snapshot_links_large": Case({"name": "bitcoin_otc", "kind": "snapshots", "every": "1mo"}),
        "events_small": Case(small_events),
        "events_large": Case(large_events),
        "event_classes_small": Case(mooc | {"first": 10_000}),
        "event_classes_large": Case(mooc | {"first": 100_000}),
        "published_small": Case(small_events, "published"),
        "published_large": Case(large_events, "published", event_models),
        "dyglib_small": Case(small_events, "dyglib"),
        "dyglib_large": Case(large_events, "dyglib", event_models),
        "tgb_small": Case(small_events, "tgb"),
        "tgb_large": Case(large_events, "tgb", event_models),
    }
