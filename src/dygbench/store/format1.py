"""Finding the trials that release 0.1.0 stored.

Its keys held a hash of the syntax trees of the engine's and the model's files. `format1.json` has
those hashes and the imports between the files, so the keys can be computed without that code.
"""

import hashlib
import json
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

from dygbench.config.declaration import ModelSpec
from dygbench.config.numerics import get_versions, list_trial_components
from dygbench.config.plan import Experiment, TrainingConfig, Trial
from dygbench.config.source_hash import (
    hash_syntax_tree,
    iter_imported_names,
    parse_without_declarations,
)
from dygbench.store.cache_keys import (
    compute_architecture_key,
    compute_digest,
    convert_booleans,
    dump_trial_settings,
)
from dygbench.store.generations import find_generation, open_generation
from dygbench.types import ModelConfig
from dygbench.utils.files import PACKAGE_DIRECTORY, write_atomically

FORMAT1_KEYS = "format1_keys"  # in the store
_KEY_FILE = "key"


def find_format1_directory(
    store_directory: Path,
    experiment: Experiment,
    model_config: ModelConfig,
    fingerprint: str,
    device: str,
) -> Path | None:
    """The directory of an architecture's trials, if it exists and its numbers still hold.

    For a user's model, the matched key is written to the store (see `find_format1_key`).
    """
    if get_versions(list_trial_components(experiment)):
        return None
    key = find_format1_key(store_directory, experiment, model_config, fingerprint, device)
    if not (store_directory / key).is_dir():
        return None
    if not experiment.model.is_built_in:
        alias = _get_alias_directory(store_directory, experiment, model_config, fingerprint, device)
        with open_generation(alias, experiment.model) as generation:
            generation.add_dependencies(list_format1_user_files(experiment.model))
            if not (generation.directory / _KEY_FILE).exists():
                write_atomically(generation.directory / _KEY_FILE, key)
    return store_directory / key


def find_format1_key(
    store_directory: Path,
    experiment: Experiment,
    model_config: ModelConfig,
    fingerprint: str,
    device: str,
) -> str:
    """The key under which the model's present code was stored.

    A format 1 key covers the model's whole file. Once it has been matched it is kept under today's
    key, so that it outlives an edit that the model's class cannot reach.
    """
    alias = _get_alias_directory(store_directory, experiment, model_config, fingerprint, device)
    generation = find_generation(alias, experiment.model)
    if generation and (generation.directory / _KEY_FILE).exists():
        return (generation.directory / _KEY_FILE).read_text()
    return compute_format1_key(experiment, model_config, fingerprint, device)


def _get_alias_directory(
    store_directory: Path,
    experiment: Experiment,
    model_config: ModelConfig,
    fingerprint: str,
    device: str,
) -> Path:
    key = compute_architecture_key(experiment, model_config, fingerprint, device, assess=False)
    return store_directory / FORMAT1_KEYS / key


def compute_format1_key(
    experiment: Experiment, model_config: ModelConfig, fingerprint: str, device: str
) -> str:
    release, model = _load_release(), experiment.model
    settings, changed = dict(release["defaults"]), dump_trial_settings(experiment.dataset)
    for name, value in changed.items():
        settings[name] = settings.get(name, {}) | value if isinstance(value, dict) else value
    package_files, user_files = _collect_source_files(model)
    package_files |= set(release["engine"][experiment.dataset.kind])
    hashes = [release["files"][name]["hash"] for name in package_files]
    hashes += [
        hash_syntax_tree(parse_without_declarations(path, model.class_name)) for path in user_files
    ]
    experiment_key = compute_digest(
        settings,
        {"class_name": model.class_name, "rule": model.rule, "uses": model.uses},
        hashlib.sha256("".join(sorted(hashes)).encode()).hexdigest(),
    )
    return compute_digest(
        experiment_key, convert_booleans(model_config), fingerprint, "cpu" if model.rule else device
    )


def compute_format1_trial_name(trial: Trial, training: TrainingConfig) -> str:
    trial_values = {"lr": None, "weight_decay": None} | trial.model_dump(exclude_defaults=True)
    limits = {"max_epochs": 1000, "patience": 50} | training.model_dump(exclude_defaults=True)
    return compute_digest(trial_values, limits)


def list_format1_user_files(model: ModelSpec) -> set[Path]:
    """The user's files that a key covered: the model's own, and those it imports from beside it."""
    return _collect_source_files(model)[1]


@cache
def _load_release() -> dict[str, Any]:
    return dict(json.loads(Path(__file__).with_suffix(".json").read_bytes()))


def _collect_source_files(model: ModelSpec) -> tuple[set[str], set[Path]]:
    """The files of the release and of the user that the model's file imports, itself included."""
    release_files = _load_release()["files"]
    package_names, user_files = [], set()
    pending = [] if model.is_built_in else [model.path]
    if model.is_built_in:
        package_names.append(model.path.relative_to(PACKAGE_DIRECTORY).as_posix())
    while pending:
        user_files.add(path := pending.pop())
        for level, name in iter_imported_names(parse_without_declarations(path, "")):
            package, _, module = name.partition(".")
            if package == "dygbench" and not level:
                package_names += map(Path.as_posix, _iter_module_paths(Path(), module))
            else:
                base = path.parents[level - 1] if level else model.path.parent
                imported = filter(Path.is_file, _iter_module_paths(base, name))
                pending += set(imported) - user_files
    package_files: set[str] = set()
    while package_names:
        name = package_names.pop()
        if name in release_files and name not in package_files:
            package_files.add(name)
            package_names += release_files[name]["imports"]
    return package_files, user_files


def _iter_module_paths(directory: Path, dotted_name: str) -> Iterator[Path]:
    """The files that importing a name may run: its packages' and its own."""
    for part in filter(None, dotted_name.split(".")):
        yield directory / f"{part}.py"
        yield directory / part / "__init__.py"
        directory /= part
