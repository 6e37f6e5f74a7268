"""A plan as JSON. Paths are stored relative to the run's directory, which can then move."""

import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from pydantic_core import to_json

from dygbench.config.plan import StudyPlan
from dygbench.store.paths import STUDIES
from dygbench.utils.files import PACKAGE_DIRECTORY, resolve_relative_path

_PACKAGE_PREFIX = "dygbench:"
_FORMAT_1_MODEL = re.compile(r"/dygbench/(models/(series|snapshots|events|baselines)/\w+\.py)$")


def serialize_plan(plan: StudyPlan, root: Path) -> bytes:
    """`root` is the directory that holds `results/`."""
    root, external_paths = root.resolve(), []

    def make_relative(path: Path) -> str:
        if path.is_relative_to(PACKAGE_DIRECTORY):
            return f"{_PACKAGE_PREFIX}{path.relative_to(PACKAGE_DIRECTORY)}"
        if not path.is_relative_to(root):
            external_paths.append(path)
        return os.path.relpath(path, root)

    content = _map_paths(plan.model_dump(), make_relative)
    return to_json(content | {"origin": str(root) if external_paths else None}, indent=1)


def parse_plan(content: bytes, root: Path) -> StudyPlan:
    """A stored plan of any format, with the paths that its files have under `root` today."""
    stored, root = StudyPlan.model_validate_json(content), root.resolve()

    def resolve_path(path: Path) -> Path:
        if str(path).startswith(_PACKAGE_PREFIX):
            return PACKAGE_DIRECTORY / str(path).removeprefix(_PACKAGE_PREFIX)
        if path.is_absolute():
            return _relocate_absolute_path(path, root)
        return resolve_relative_path(path, root, stored.origin)

    content_now = _map_paths(stored.model_dump(exclude={"format", "origin"}), resolve_path)
    return StudyPlan.model_validate(content_now)


def read_plan(path: Path) -> StudyPlan:
    """The plan in `<root>/results/studies/<name>/plan.json`."""
    return parse_plan(path.read_bytes(), path.absolute().parents[len(STUDIES.parts) + 1])


def _relocate_absolute_path(path: Path, root: Path) -> Path:
    """Format 1 holds absolute paths, and does not say which directory they were under."""
    if match := _FORMAT_1_MODEL.search(path.as_posix()):
        return PACKAGE_DIRECTORY / match[1]
    candidates = (root.joinpath(*path.parts[start:]) for start in range(1, len(path.parts)))
    if path.exists():
        # The run's directory may have been copied, with its original still in place.
        origins = (parent for parent in path.parents if (parent / STUDIES).is_dir())
        candidates = (root / path.relative_to(origin) for origin in origins)
    return next(filter(os.path.exists, candidates), path)


def _map_paths(value: Any, function: Callable[[Path], Any]) -> Any:
    match value:
        case Path():
            return function(value)
        case dict():
            return {key: _map_paths(item, function) for key, item in value.items()}
        case list():
            return [_map_paths(item, function) for item in value]
    return value
