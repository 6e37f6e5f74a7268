"""`list`, `inspect` and `check`: what dygbench knows, and what it makes of a user's files."""

import json
from pathlib import Path

from dygbench.config.catalog import load_catalog
from dygbench.config.declaration import list_built_in_models
from dygbench.config.models import resolve_model
from dygbench.config.reader_options import ReaderOptions
from dygbench.config.schema import ModelEntry, get_explicit_fields
from dygbench.config.validation import validate_settings
from dygbench.config.yaml_loader import read_overrides
from dygbench.errors import ModelError
from dygbench.types import Kind, TaskName

_TEXT_OPTIONS = ("date_format", "delimiter", "decimal", "target")


def list_all() -> None:
    from tabulate import tabulate

    print(list_datasets())
    for title, baseline in (("Model", False), ("Baseline", True)):
        rows = [
            (name, ", ".join(model.kinds), ", ".join(model.grid))
            for name, model in list_built_in_models().items()
            if model.baseline == baseline
        ]
        print("\n" + tabulate(rows, headers=(title, "Kinds", "Hyperparameters")))


def list_datasets() -> str:
    lines = [
        f"  {name:<19}{'*' if entry.benchmarked else ' '} {entry.kind:<10}{entry.task:<20}"
        f"{entry.about}{' (shipped)' if entry.shipped else ''}"
        for name, entry in sorted(load_catalog().items(), key=lambda item: (item[1].kind, item[0]))
    ]
    return "\n".join([*lines, "  * is benchmarked in the paper."])


def print_inspection(
    path: Path,
    kind: Kind,
    task: TaskName | None,
    options: list[str],
    as_json: bool,
    **flags: str | None,
) -> None:
    from dygbench.datasets.inspection import inspect_file

    options = [f"every={flags.pop('every') or ''}", *map(_quote_text_value, options)]
    written = read_overrides(options) | flags
    source = validate_settings(
        ReaderOptions, {key: value for key, value in written.items() if value is not None}
    )
    inspection = inspect_file(path, kind, task, **get_explicit_fields(source))
    print(inspection.to_json() if as_json else inspection.to_text())


def _quote_text_value(assignment: str) -> str:
    """Quote the value of a text option, which YAML would reject (%Y) or convert (2020)."""
    key, _, value = assignment.partition("=")
    if key in _TEXT_OPTIONS and value not in ("", "null") and not value.startswith(("'", '"')):
        return f"{key}={json.dumps(value, ensure_ascii=False)}"
    return assignment


def print_check_results(model: str, kind: Kind | None) -> None:
    from dygbench.checks import run_checks

    names = {"name": model.rpartition(":")[2], **({"class": model} if ".py" in model else {})}
    entry = validate_settings(ModelEntry, {**names, "kinds": [kind] if kind else []})
    spec, failure_count = resolve_model("model", entry, {}, Path.cwd()), 0
    for checked_kind in [kind] if kind else spec.kinds:
        print(f"{spec.name} on {checked_kind}", flush=True)
        for result in run_checks(spec, checked_kind):
            print(f"  {result.status:8}{result.message}".replace("\n", "\n" + " " * 10), flush=True)
            failure_count += result.status == "FAILED"
    if failure_count:
        raise ModelError(f"{spec.name} failed {failure_count} of the checks.")
