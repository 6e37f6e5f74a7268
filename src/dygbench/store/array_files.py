"""Safetensors files with JSON metadata and a checksum that is verified on every read."""

import hashlib
import json
import logging
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from dygbench.data.containers import Array
from dygbench.utils.files import write_atomically

_logger = logging.getLogger(__name__)
FORMAT = "1"
type Arrays = dict[str, Array]


def write_arrays(path: Path, arrays: Arrays, notes: Any = None) -> None:
    """`notes` is any JSON value."""
    arrays = {name: np.asarray(array, order="C") for name, array in arrays.items()}
    text = json.dumps(notes)
    metadata = {"format": FORMAT, "notes": text, "sha256": compute_checksum(arrays, text)}
    write_atomically(path, save(arrays, metadata))


def read_arrays(path: Path) -> tuple[Arrays, Any] | None:
    """The arrays and the notes, or None if the file is missing or damaged."""
    try:
        with safe_open(path, framework="numpy") as file:
            metadata = file.metadata() or {}
            arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except FileNotFoundError:
        return None
    except SafetensorError:
        metadata, arrays = {}, {}
    if metadata.get("sha256") != compute_checksum(arrays, metadata.get("notes", "")):
        _logger.info("%s is damaged and will be computed again", path.name)
        return None
    return arrays, json.loads(metadata["notes"])


def compute_checksum(arrays: Arrays, text: str) -> str:
    digest = hashlib.sha256(text.encode())
    for name, array in sorted(arrays.items()):
        digest.update(f"{name} {array.dtype} {array.shape}".encode())
        digest.update(array.reshape(-1).view(np.uint8).data)
    return digest.hexdigest()
