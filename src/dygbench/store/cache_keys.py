"""Keys of stored results. They change whenever the results could, and at no other time.

Settings at their default are left out, so that a new setting invalidates nothing.
"""

import hashlib
import json
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from dygbench.config.declaration import ModelSpec
from dygbench.config.numerics import get_versions, list_data_components, list_trial_components
from dygbench.config.plan import CodeSignature, DatasetConfig, Experiment
from dygbench.config.source_hash import hash_model
from dygbench.store.paths import relativize_path
from dygbench.types import ModelConfig
from dygbench.utils.files import PACKAGE_DIRECTORY

# These reach a trial only through the prepared data, or through its own key.
_EXCLUDED_SETTINGS: dict[str, Any] = {
    **dict.fromkeys(("name", "catalogue", "data_dir", "source", "training", "folds", "fold"), True),
    "protocol": {"base", "default_grids"},
}


def compute_architecture_key(
    experiment: Experiment,
    model_config: ModelConfig,
    data_fingerprint: str,
    device: str,
    assess: bool,
) -> str:
    """The directory of the store that holds an architecture's selection or assessment trials."""
    device = "cpu" if experiment.model.rule else device
    return compute_digest(
        compute_experiment_key(experiment),
        convert_booleans(model_config),
        data_fingerprint,
        device,
        assess,
    )


def compute_experiment_key(experiment: Experiment) -> str:
    """The settings and the code that all architectures of an experiment share."""
    model = experiment.model
    return compute_digest(
        dump_trial_settings(experiment.dataset),
        model.path.stem if model.is_built_in else _describe_user_model(model),
        model.rule,
        model.uses,
        get_versions(list_trial_components(experiment)),
    )


def compute_code_signature(experiment: Experiment) -> CodeSignature:
    """What a later run compares to tell why the experiment's results are out of date."""
    components = [*list_data_components(experiment.dataset), *list_trial_components(experiment)]
    source_hash = None if experiment.model.is_built_in else hash_model(experiment.model)
    return CodeSignature(versions=get_versions(components), source_hash=source_hash)


def dump_trial_settings(dataset: DatasetConfig) -> dict[str, Any]:
    """The settings of `dataset` that a trial can see and that differ from their defaults."""
    settings = dataset.model_dump(exclude=_EXCLUDED_SETTINGS, exclude_defaults=True)
    return {name: value for name, value in settings.items() if value != {}}


def convert_booleans(model_config: ModelConfig) -> ModelConfig:
    """Keys hold boolean hyperparameters as 0 and 1, the values that release 0.1.0 gave them."""
    return {
        name: int(value) if isinstance(value, bool) else value
        for name, value in model_config.items()
    }


def compute_digest(*values: Any) -> str:
    text = json.dumps(_to_json_value(values), sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()[:20]


def _describe_user_model(model: ModelSpec) -> list[str]:
    """Equal code in two files is one model, unless it can derive a path from its file's name."""
    file_name = [model.path.name] if b"__file__" in model.path.read_bytes() else []
    return [model.class_name, hash_model(model), *file_name]


def _to_json_value(value: Any) -> Any:
    """JSON values, in which 1.0 is 1."""
    match value:
        case float() if value.is_integer():
            return int(value)
        case dict():
            return {key: _to_json_value(item) for key, item in value.items()}
        case list() | tuple():
            return [_to_json_value(item) for item in value]
        case BaseModel():
            return _to_json_value(value.model_dump(exclude_defaults=True))
        case Path() if value.is_relative_to(PACKAGE_DIRECTORY):
            return str(value.relative_to(PACKAGE_DIRECTORY))
        case Path():
            return str(relativize_path(value))
    return value
