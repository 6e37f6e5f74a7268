"""Writes a study that was given as a mapping, with its in-memory data and classes, to files.

results/inputs/<study>/study.yaml
results/inputs/<study>/data/<hash>.<suffix>
results/inputs/<study>/models/<class>_<hash>.py
"""

import hashlib
import os
import sys
from collections.abc import Callable, Iterable, Mapping
from datetime import date
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from dygbench.api.module_generator import find_import_path, generate_module
from dygbench.config.catalog import FILE_ROLES
from dygbench.config.declaration import list_built_in_models
from dygbench.config.limits import check_document_size, iter_children
from dygbench.config.schema import StudyFile
from dygbench.errors import StudyError
from dygbench.io.objects import write_input_file
from dygbench.store.paths import INPUTS, slugify_name
from dygbench.utils.files import write_atomically


def write_study(content: Mapping[str, Any], root: Path) -> Path:
    """Write the study file and its inputs under `root`, and return the study file's path.

    The path depends only on the study's `name`. A file whose content is unchanged keeps its
    modification time, so that no job runs again.
    """
    study = {"name": StudyFile.model_fields["name"].default, "data_dir": root / "data"}
    study |= {key: value for key, value in content.items() if value is not None}
    check_document_size("study", study, _iter_settings)
    writer = _InputWriter(root, root / INPUTS / slugify_name(str(study["name"])))
    study["data_dir"] = writer.format_path(study["data_dir"])
    _convert_entries(study, "datasets", writer.convert_dataset)
    _convert_entries(study, "models", writer.convert_model)
    path = writer.output_directory / "study.yaml"
    _write_if_changed(path, yaml.safe_dump(to_plain_value(study, "study"), sort_keys=False))
    return path


def to_plain_value(value: Any, location: str) -> Any:
    """Convert tuples, ranges, paths and NumPy values to the types that YAML has.

    Args:
        location: The key path of `value`, for the error message.
    """
    check_document_size(location, value, _iter_array_children)
    return _convert_value(value, location)


def _iter_array_children(value: Any) -> Iterable[Any]:
    return value.flat if isinstance(value, np.ndarray) else iter_children(value)


def _iter_settings(value: Any) -> Iterable[Any]:
    """Without in-memory data, such as a list of snapshots, which may have any size."""
    if isinstance(value, Mapping):
        value = {key: item for key, item in value.items() if key not in FILE_ROLES}
    return iter_children(value)


def _convert_value(value: Any, location: str) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {key: _convert_value(item, f"{location}.{key}") for key, item in value.items()}
    if isinstance(value, list | tuple | range):
        return [_convert_value(item, f"{location}[{index}]") for index, item in enumerate(value)]
    if isinstance(value, Path | date):
        return str(value)
    if value is None or type(value) in (bool, int, float, str):
        return value
    raise StudyError(
        f"{location}: expected a number, a string, a list or a mapping, not an object of type "
        f"{type(value).__name__}."
    )


class _InputWriter:
    def __init__(self, root: Path, output_directory: Path) -> None:
        self.root, self.output_directory = root, output_directory

    def format_path(self, path: Path | str) -> str:
        """Relative to the study file if `path` is inside the root, so that the root can move."""
        path = Path(path).expanduser().resolve()
        is_inside = path.is_relative_to(self.root)
        return os.path.relpath(path, self.output_directory) if is_inside else str(path)

    def convert_dataset(self, entry: Any) -> Any:
        if not isinstance(entry, Mapping):
            return entry
        entry = dict(entry)
        for role in FILE_ROLES:
            source = entry.get(role)
            if isinstance(source, str | os.PathLike):
                entry[role] = self.format_path(os.fspath(source))
            elif source is not None:
                path = write_input_file(source, self.output_directory / "data", role)
                entry[role] = self.format_path(path)
        _convert_entries(entry, "models", self.convert_model)
        return entry

    def convert_model(self, entry: Any) -> Any:
        if isinstance(entry, type):
            for name, spec in list_built_in_models().items():
                if (spec.path, spec.class_name) == (_find_module_file(entry), entry.__name__):
                    return name
            entry = {"class": entry}
        if not isinstance(entry, Mapping):
            return entry
        model_class = entry.get("class")
        if isinstance(model_class, type):
            path = _find_module_file(model_class) or self._write_module(model_class)
            name = model_class.__name__
            return {"name": name, **entry, "class": f"{self.format_path(path)}:{name}"}
        if isinstance(model_class, str) and ":" in model_class:
            file_name, _, name = model_class.rpartition(":")
            return {**entry, "class": f"{self.format_path(file_name)}:{name}"}
        return entry

    def _write_module(self, model_class: type) -> Path:
        """Each version of a class has its own file, so earlier reports keep their models' code."""
        models_directory = self.output_directory / "models"
        source = generate_module(model_class, models_directory)
        digest = hashlib.sha256(source.encode()).hexdigest()[:8]
        path = models_directory / f"{model_class.__name__}_{digest}.py"
        _write_if_changed(path, source)
        return path


def _convert_entries(settings: dict[str, Any], key: str, convert: Callable[[Any], Any]) -> None:
    """Apply `convert` to each entry under `key`. A single entry stands for a list of one."""
    if (entries := settings.get(key)) is not None:
        entries = entries if isinstance(entries, list | tuple) else [entries]
        settings[key] = [convert(entry) for entry in entries]


def _find_module_file(model_class: type) -> Path | None:
    """Return the file of the imported module that defines `model_class` at its top level."""
    file_name = getattr(sys.modules.get(model_class.__module__), "__file__", None)
    return Path(file_name).resolve() if file_name and find_import_path(model_class) else None


def _write_if_changed(path: Path, text: str) -> None:
    if not path.is_file() or path.read_bytes() != text.encode():
        write_atomically(path, text)
