"""The files of one trial. `key` is their path in the store, without a suffix."""

import json
from pathlib import Path
from typing import Literal

from dygbench.evaluation.records import TrialRecord
from dygbench.store.array_files import Arrays, compute_checksum, read_arrays, write_arrays
from dygbench.utils.files import write_atomically

Artifact = Literal["weights", "predictions", "validation"]
# Only forecasts have "validation", their validation predictions, and not those of release 0.1.0.
REQUIRED_ARTIFACTS: tuple[Artifact, ...] = ("weights", "predictions")


def write_trial(
    store_directory: Path, record: TrialRecord, artifacts: dict[Artifact, Arrays]
) -> None:
    """The record is written last, so that it exists only for a complete trial."""
    for name, arrays in artifacts.items():
        write_arrays(get_artifact_path(store_directory, record.key, name), arrays)
    content = record.model_dump(mode="json")
    stored = {"sha256": compute_checksum({}, json.dumps(content)), "record": content}
    write_atomically(store_directory / f"{record.key}.json", json.dumps(stored))


def read_record(path: Path) -> TrialRecord | None:
    """None if the file is missing or damaged, or holds no trial."""
    try:
        stored = json.loads(path.read_bytes())
        if stored["sha256"] != compute_checksum({}, json.dumps(stored["record"])):
            return None
        return TrialRecord.model_validate(stored["record"])
    except FileNotFoundError, ValueError, KeyError, TypeError:
        return None


def read_artifact(store_directory: Path, key: str, name: Artifact) -> Arrays | None:
    stored = read_arrays(get_artifact_path(store_directory, key, name))
    return None if stored is None else stored[0]


def get_artifact_path(store_directory: Path, key: str, name: Artifact) -> Path:
    return store_directory / f"{key}.{name}.safetensors"
