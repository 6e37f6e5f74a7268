"""Time and peak memory from raw files to a trained epoch, each data set in a fresh process.

`large` prepares a generated CSV of ten million events. Any catalogue name is downloaded from a
server on loopback, prepared, and trained for one epoch. Files that --data-dir lacks are generated
at full size in the publisher's format, over the real graph.
"""

import argparse
import functools
import multiprocessing
import os
import resource
import sys
import tempfile
import threading
import time
from concurrent.futures import ProcessPoolExecutor
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path

import numpy as np

from dygbench.config.catalog import load_catalog
from dygbench.config.planning import build_plan
from dygbench.data.prepare import prepare_graph
from dygbench.datasets.loading import load_dataset
from dygbench.io.archives import compute_content_checksum
from dygbench.io.download import download_raw_files
from dygbench.io.pickles import load_restricted_pickle

sys.path.append(str(Path(__file__).parents[1] / "tests"))

REAL_DATASETS = (
    "montevideo los_loop twitter_tennis bitcoin_alpha as_733 fb_covid19 bitcoin_otc uci_messages "
    "email_eu enron contact hypertext09 fb_forum"
)
STREAMS = {"reddit": (672_447, 10_000, 1_000, 172), "lastfm": (1_293_103, 980, 1_000, 2)}
SPEEDS = {"metr_la": (34_272, "adj_mx.pkl", ""), "pems_bay": (52_116, "adj_mx_bay.pkl", "pems_")}
GENERATED = ("elliptic", "traffic", "wikipedia", *SPEEDS, *STREAMS)
MODELS = {"series": "tgcn", "snapshots": "gclstm", "events": "jodie"}
LARGE_EVENTS = 10_000_000


def write_large_csv(path):
    """Named users, ISO dates and a weight, in no order."""
    from helpers import generated_files

    rng = np.random.default_rng(0)
    with path.open("wb") as file:
        file.write(b"source,target,time,weight\n")
        for _ in range(10):
            rows = LARGE_EVENTS // 10
            endpoints = np.char.add("user", rng.integers(200_000, size=(2, rows)).astype(str))
            times = np.datetime64("2020-01-01T00:00:00") + rng.integers(10**8, size=rows)
            generated_files.write_rows(
                file, [*endpoints, times.astype(str), rng.random(rows).round(3)]
            )


def populate_served_directory(name, real_directory, directory):
    """Put an entry's files into the served directory."""
    import pandas as pd
    from helpers import generated_files

    paths = [directory / file.name for file in load_catalog()[name].files]
    for path in paths:
        if (real_directory / path.name).exists():
            path.symlink_to(real_directory / path.name)
    if all(path.exists() for path in paths):
        return
    if name == "elliptic":
        generated_files.write_elliptic_features(directory)
    elif name == "traffic":
        matrix = load_restricted_pickle(real_directory / "output.pkl.zip")[
            "adjacent_matrix"
        ].to_scipy()
        generated_files.write_traffic(
            directory, generated_files.generate_speeds(2160, matrix.shape[0]), matrix
        )
    elif name == "wikipedia":
        rows = pd.read_csv(real_directory / "wikipedia_no_features.csv.gz")
        columns = rows["u"], rows["i"] - rows["i"].min(), rows["ts"]
        generated_files.write_jodie(paths[0], *map(np.array, columns), features=172)
    elif name in SPEEDS:
        steps, graph, prefix = SPEEDS[name]
        matrix = load_restricted_pickle(real_directory / graph)[2]
        generated_files.write_speed_archive(
            paths[0], generated_files.generate_speeds(steps, len(matrix)), matrix, prefix
        )
    else:
        *sizes, features = STREAMS[name]
        generated_files.write_jodie(paths[0], *generated_files.generate_stream(*sizes), features)


def measure_dataset(entry, model, directory):
    models, grids = ([model], {model: {"dim": 8}}) if model else ([], {})
    study = {"datasets": [entry], "models": models, "grids": grids, "training": {"max_epochs": 1}}
    plan = build_plan(study, directory)
    [dataset] = plan.datasets
    download_raw_files(dataset)
    started = time.process_time()
    data = prepare_graph(load_dataset(dataset).graph, dataset, directory / "prepared")
    seconds, peak = (
        time.process_time() - started,
        resource.getrusage(resource.RUSAGE_SELF).ru_maxrss,
    )
    length = sum(data.metadata.sizes.values())
    line = f"{dataset.name:<15}{data.metadata.nodes:>8,} nodes{length:>11,} long"
    line += f"  prepared in {seconds:5.1f} CPU s, {peak / 2**20:.2f} GiB"
    if model:
        from dygbench.training.trials import train_trials

        [experiment] = [experiment for experiment in plan.cells if experiment.model.name == model]
        trial, model_config = (
            experiment.list_selection_trials()[0],
            experiment.list_model_configs()[0],
        )
        [record] = train_trials(
            experiment, model_config, [trial], data.directory, directory / "store"
        )
        line += f"  {model}, one epoch: {dataset.select_by} {record.validation:.3f}"
    return line


def run_in_fresh_process(function, *arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def run_benchmark(name, data_dir, directory):
    if name == "large":
        run_in_fresh_process(write_large_csv, directory / "large.csv")
        entry = {"name": name, "kind": "events", "path": "large.csv"}
        return run_in_fresh_process(measure_dataset, entry, None, directory)
    served_directory = directory / "served"
    served_directory.mkdir()
    run_in_fresh_process(populate_served_directory, name, data_dir / name, served_directory)
    checksums = {
        path.name: compute_content_checksum(path)
        for path in served_directory.iterdir()
        if not path.is_symlink()
    }
    handler = functools.partial(SimpleHTTPRequestHandler, directory=served_directory)
    with HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        entry = {
            "name": name,
            "url": f"http://127.0.0.1:{server.server_port}/",
            "sha256": checksums,
        }
        line = run_in_fresh_process(
            measure_dataset, entry, MODELS[load_catalog()[name].kind], directory
        )
        server.shutdown()
    return line


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data-dir", type=Path, default=os.environ.get("DYGBENCH_DATA", "data"))
    parser.add_argument(
        "--datasets", nargs="+", default=["large", *REAL_DATASETS.split(), *GENERATED]
    )
    arguments = parser.parse_args()
    for name in arguments.datasets:
        with tempfile.TemporaryDirectory() as directory:
            print(run_benchmark(name, arguments.data_dir.resolve(), Path(directory)), flush=True)


if __name__ == "__main__":
    main()
