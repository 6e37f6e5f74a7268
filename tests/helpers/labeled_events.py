"""Generated payments with a label per event."""

import numpy as np
import pandas as pd

from dygbench.config.planning import build_plan
from dygbench.data.prepare import prepare_graph
from dygbench.datasets.loading import load_dataset

OPTIONS = {"task": "event_classification", "target": "status", "protocol": {"batch_size": 20}}


def make_payments(num_events=300, seed=0):
    """Payments with a high `amount` are mostly fraud. A fifth of them have no label."""
    rng = np.random.default_rng(seed)
    amount = rng.normal(size=num_events).round(2)
    status = np.where(amount + rng.normal(0, 0.5, num_events) > 0.8, "fraud", "legit")
    return pd.DataFrame(
        {
            "source": [f"u{index:02}" for index in rng.integers(20, size=num_events)],
            "target": [f"m{index}" for index in rng.integers(6, size=num_events)],
            "time": np.arange(num_events) * 3,
            "amount": amount,
            "status": pd.Series(status).mask(rng.random(num_events) < 0.2),
        }
    )


def plan_payments(directory, models=(), **options):
    entry = {"name": "payments", "kind": "events", "path": "payments.csv", **OPTIONS, **options}
    return build_plan({"datasets": [entry], "models": list(models)}, directory)


def prepare_payments(table, directory, **options):
    [dataset] = plan_payments(directory, **options).datasets
    return prepare_graph(load_dataset(dataset, {"path": table}).graph, dataset)
