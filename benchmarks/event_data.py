"""The streams of the event benchmarks, as entries of a study."""

import sys

import numpy as np
import pandas as pd

FEATURES = 172


def read_wikipedia_events(data_dir):
    """(user, page, time) from JODIE's file, or from a copy with the columns `u,i,ts`."""
    for name in ("wikipedia.csv", "wikipedia_no_features.csv.gz"):
        if (path := data_dir / "wikipedia" / name).exists():
            return pd.read_csv(path, skiprows=1, header=None, usecols=[0, 1, 2])
    sys.exit(f"{data_dir / 'wikipedia'} holds no wikipedia.csv.")


def write_wikipedia_dataset(data_dir, output_directory, features):
    """Write Wikipedia's events with `features` random features, and return their study entry."""
    table = read_wikipedia_events(data_dir).set_axis(["source", "target", "time"], axis=1)
    names = [f"feature_{index}" for index in range(features)]
    values = np.random.default_rng(0).standard_normal((len(table), features), np.float32)
    path = output_directory / f"wikipedia_{features}.parquet"
    pd.concat([table, pd.DataFrame(values, columns=names)], axis=1).to_parquet(path)
    return {
        "name": "wikipedia_events",
        "kind": "events",
        "path": str(path),
        "columns": {"features": names},
        "bipartite": True,
    }


def build_stream_entry(dataset, data_dir, output_directory, features=FEATURES):
    return (
        write_wikipedia_dataset(data_dir, output_directory, features)
        if dataset == "wikipedia"
        else {"name": dataset}
    )
