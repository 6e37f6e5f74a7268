"""Writing small tables and reading them as a study would."""

from dygbench.config.planning import build_plan
from dygbench.datasets.loading import load_dataset


def write_table(directory, name, rows):
    path = directory / name
    text = (
        rows if isinstance(rows, str) else "".join(",".join(map(str, row)) + "\n" for row in rows)
    )
    path.write_text(text, encoding="utf-8")
    return path


def build_dataset_config(directory, entry, **study):
    entry = {key: str(value) if hasattr(value, "exists") else value for key, value in entry.items()}
    return build_plan(
        {"name": "test", "datasets": [entry], "models": [], **study}, directory
    ).datasets[0]


def make_user_dataset(path, kind="events", **options):
    return build_dataset_config(path.parent, {"name": "own", "kind": kind, "path": path, **options})


def read_graph(path, kind="events", **options):
    return load_dataset(make_user_dataset(path, kind, **options)).graph


def list_named_edges(graph):
    return [
        (graph.node_ids[source], graph.node_ids[target])
        for source, target in zip(graph.source, graph.target, strict=True)
    ]
