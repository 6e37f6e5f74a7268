"""Small runs of every built-in component, whose numbers values.json records.

    PYTHONPATH=tests python -m golden.cases

writes the values of new cases, and of those whose numerics version was raised. It never replaces
the values of a version that is already recorded.
"""

import json
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from dygbench.config.declaration import list_built_in_models
from dygbench.config.plan import Trial
from dygbench.config.planning import build_plan
from dygbench.datasets.loading import prepare_dataset
from dygbench.store.cache_keys import compute_code_signature, compute_experiment_key
from dygbench.store.trial_files import read_artifact
from dygbench.training.trials import train_trials

VALUES = Path(__file__).with_name("values.json")
EXAMPLES = Path(__file__).parents[2] / "examples"
NUM_STEPS, NUM_NODES, LINKS_PER_STEP = 40, 12, 8

SERIES = {"kind": "series", "path": "speeds.csv", "edges": "roads.csv", "period": 4}
SNAPSHOTS = {"kind": "snapshots", "path": "links.csv", "every": "1D"}
EVENTS = {"kind": "events", "path": "links.csv"}
LABELED = {**SNAPSHOTS, "nodes": "nodes.csv", "columns": {"node_features": ["a", "b"]}}
CLASSES = {**LABELED, "task": "node_classification", "target": "group"}
EVENT_CLASSES = {"path": "payments.csv", "task": "event_classification", "target": "status"}
WINDOWS, BATCHES = {"window": 8}, {"batch_size": 40}
PUBLISHED = {"base": "published"}
DATASETS = {
    "series": {**SERIES, "protocol": WINDOWS, "horizon": 2, "clock": ["day_of_week"]},
    "series_published": {**SERIES, "protocol": WINDOWS | PUBLISHED},
    "links": {**SNAPSHOTS, "protocol": WINDOWS},
    "links_published": {**SNAPSHOTS, "protocol": WINDOWS | PUBLISHED, "directed": False},
    "values": {**LABELED, "protocol": WINDOWS, "task": "node_regression", "target": "size"},
    "classes": {**CLASSES, "protocol": WINDOWS, "nodes": "active_nodes.csv"},
    "events": {**EVENTS, "protocol": BATCHES},
    "events_published": {**EVENTS, "protocol": BATCHES | PUBLISHED},
    "event_classes": {**EVENTS, "protocol": BATCHES, **EVENT_CLASSES},
}
USER_MODELS = {
    "series_example": "series_model.py:WindowNet",
    "snapshot_example": "snapshot_model.py:SageGRU",
    "event_example": "event_model.py:RecentNet",
}
# Their training amplifies rounding errors, which differ between processors, in proportion to `lr`.
ROUNDING_SENSITIVE_MODELS = {"graphmixer", "mpnn_lstm", "neurtw", "tpnet"}
SMALL_AXES = {"dim": 4, "units": 4, "k": 2, "layers": 2, "walks": 4, "neighbors": 3}
SMALL_AXES |= {"refit_every": 0.4, "first_epochs": 5}


def write_data_files(directory):
    # The legacy generator's streams are frozen across NumPy's versions.
    generator = np.random.RandomState(0)
    days = pd.date_range("2024-01-01", periods=NUM_STEPS, tz="UTC")
    ids = np.array([f"n{index:02}" for index in range(NUM_NODES)])

    speeds = pd.DataFrame(generator.normal(50, 5, (NUM_STEPS, NUM_NODES)).round(1), days, ids)
    speeds = speeds.mask(generator.random_sample(speeds.shape) < 0.05)
    speeds.to_csv(directory / "speeds.csv", index_label="time")
    roads = pd.DataFrame({"source": np.tile(ids, 2), "weight": np.linspace(0.2, 1, 2 * NUM_NODES)})
    roads["target"] = np.concatenate([np.roll(ids, 1), np.roll(ids, 3)])
    roads.round(2).to_csv(directory / "roads.csv", index=False)

    step, slot = np.divmod(np.arange(NUM_STEPS * LINKS_PER_STEP), LINKS_PER_STEP)
    source = generator.randint(0, NUM_NODES, len(step))
    target = (source + generator.randint(1, 5, len(step))) % NUM_NODES
    links = pd.DataFrame({"source": ids[source], "target": ids[target]})
    links["time"] = days[step] + pd.to_timedelta(slot // 2 * 5, "h")
    links["weight"] = generator.randint(1, 4, len(step))
    links.to_csv(directory / "links.csv", index=False)

    nodes = pd.MultiIndex.from_product([days, ids], names=["time", "node"]).to_frame(index=False)
    nodes[["a", "b", "size"]] = generator.normal(0, 1, (len(nodes), 3)).round(2)
    nodes["group"] = np.where(nodes.a + generator.normal(0, 1, len(nodes)) > 0, "high", "low")
    nodes.to_csv(directory / "nodes.csv", index=False)
    is_active = np.zeros((NUM_STEPS, NUM_NODES), bool)
    is_active[step, source] = is_active[step, target] = True
    nodes[is_active.ravel()].to_csv(directory / "active_nodes.csv", index=False)

    is_fraud = links.weight + generator.normal(0, 1, len(links)) > 3
    links["status"] = np.where(is_fraud, "fraud", "legit")
    links.loc[generator.random_sample(len(links)) < 0.2, "status"] = None
    links.to_csv(directory / "payments.csv", index=False)


def build_experiments(directory):
    """Every built-in model and example on each data set of its kind, by the case's name."""
    models = [
        *(name for name in list_built_in_models() if name != "sgp"),
        {"name": "sgp", "kinds": ["snapshots"]},
        *({"name": name, "class": str(EXAMPLES / file)} for name, file in USER_MODELS.items()),
    ]
    datasets = [{"name": name, **entry} for name, entry in DATASETS.items()]
    study = {"datasets": datasets, "models": models, "training": {"max_epochs": 2}}
    experiments = build_plan(study, directory).cells
    return {
        f"{experiment.dataset.name}/{experiment.model.name}": experiment
        for experiment in experiments
    }


def run_case(experiment, directory):
    """Train two trials together. `directory` holds the data files."""
    data_directory, store = directory / "prepared" / experiment.dataset.name, directory / "store"
    if not data_directory.exists():
        prepare_dataset(experiment.dataset, data_directory)
    architecture = {
        axis: SMALL_AXES.get(axis, value)
        for axis, value in experiment.list_model_configs()[-1].items()
    }
    scale = 0.01 if experiment.model.name in ROUNDING_SENSITIVE_MODELS else 1
    trials = [
        Trial(seed=0, lr=0.01 * scale, weight_decay=0.01),
        Trial(seed=1, lr=0.003 * scale, weight_decay=0),
    ]
    trials = [Trial(seed=0)] if experiment.model.rule else trials
    values = []
    for record in train_trials(
        experiment, architecture, trials, data_directory, store, assess=True
    ):
        predictions = read_artifact(store, record.key, "predictions")
        # Rounding can swap two of a trained model's scores, and so move a rank or a rank metric.
        for name, scores in sorted(predictions.items()):
            if experiment.model.rule or name != "rank":
                ramp = np.linspace(0, 2, scores.size)
                values += [np.mean(scores.ravel() * ramp), np.std(scores)]
        values += (
            [record.validation, *record.test.values()]
            if experiment.model.rule
            else record.train_loss
        )
    return [float(f"{value:.6g}") for value in values]


def describe_code(experiment):
    """What the stored results of a case are looked up by."""
    return {
        "versions": compute_code_signature(experiment).versions,
        "key": compute_experiment_key(experiment),
    }


def read_recorded_cases():
    return json.loads(VALUES.read_text()) if VALUES.exists() else {}


if __name__ == "__main__":
    recorded, lines = read_recorded_cases(), []
    with tempfile.TemporaryDirectory() as name:
        write_data_files(Path(name))
        for case, experiment in sorted(build_experiments(Path(name)).items()):
            code, entry = describe_code(experiment), recorded.get(case)
            if entry is None or entry["versions"] != code["versions"]:
                entry = {**code, "values": run_case(experiment, Path(name))}
            lines.append(f"{json.dumps(case)}: {json.dumps(entry)}")
    VALUES.write_text("{\n" + ",\n".join(lines) + "\n}\n")
