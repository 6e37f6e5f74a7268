"""Caches the embeddings of a model without trainable parameters, once per seed."""

import hashlib
import tempfile
from dataclasses import dataclass, field

import torch
from torch import Tensor

from dygbench.loaders.windows import WindowBatch
from dygbench.models.sequence_network import SequenceNetwork

_MAX_RESIDENT_BYTES = 1 << 18  # larger embeddings are memory-mapped from a temporary file


@dataclass
class ReservoirRun:
    """One reservoir's embeddings by window. Windows must first be requested in time order."""

    state: object = None
    embeddings: dict[range, list[Tensor | None]] = field(default_factory=dict)

    def embed_window(self, network: SequenceNetwork, window: WindowBatch) -> list[Tensor | None]:
        if window.steps not in self.embeddings:
            with torch.no_grad():
                outputs, self.state = network(window, self.state)
            self.embeddings[window.steps] = [
                None if output is None else spill_to_file(output) for output in outputs
            ]
        return self.embeddings[window.steps]


class ReservoirCache:
    """Networks whose models have equal weights share a run."""

    def __init__(self) -> None:
        self._runs: dict[bytes, ReservoirRun] = {}

    def get_run(self, network: SequenceNetwork) -> ReservoirRun:
        weights = (tensor.cpu().numpy().tobytes() for tensor in network.model.state_dict().values())
        return self._runs.setdefault(hashlib.sha256(b"".join(weights)).digest(), ReservoirRun())


def spill_to_file(embeddings: Tensor) -> Tensor:
    if embeddings.is_cuda or embeddings.nbytes <= _MAX_RESIDENT_BYTES:
        return embeddings
    # The mapping stays valid after the file is unlinked, so a killed job leaves no file.
    with tempfile.NamedTemporaryFile() as file:
        embeddings.contiguous().numpy().tofile(file.name)
        mapped = torch.from_file(file.name, False, embeddings.numel(), dtype=embeddings.dtype)
    return mapped.view(embeddings.shape)
