"""A prepared data set on disk or in memory: named arrays and their metadata."""

import hashlib
import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from types import SimpleNamespace
from typing import Any, Literal

import numpy as np

from dygbench.config.specs import SpecAccessMixin
from dygbench.data.containers import Array, NodeRows, SplitRanges
from dygbench.data.views import EventView, GraphView, LinkView, NodeFeatureView, NodeTargetView
from dygbench.types import FrozenModel, Kind, Split, TaskName
from dygbench.utils.files import compute_file_checksum, replace_atomically, write_atomically

DESCRIPTION = "description.json"
NODE_IDS = "node_ids.json"
_FINGERPRINT_FIELDS = {"kind", "task", "nodes", "dated", "parts", "sizes", "details", "arrays"}


class DatasetMetadata(FrozenModel, SpecAccessMixin):
    """Everything about prepared data except its arrays. It is stored as JSON."""

    format: Literal[1, 2] = 2
    kind: Kind
    task: TaskName
    nodes: int
    dated: bool
    # Each split's range: input steps for series and snapshots, batches for events.
    parts: SplitRanges
    sizes: dict[Split, int]  # steps or events
    # For the data set table: nodes, edges, steps or events, missing_share, historical_share, ...
    statistics: dict[str, int | float | str] = {}
    details: dict[str, Any] = {}  # the scalars of the typed views
    official: bool = False  # whether the raw files were the catalog's, byte for byte
    checksums: dict[str, str] = {}  # SHA-256 of each raw file
    columns: dict[str, dict[str, str]] = {}  # file name -> column -> its role, or why it is unused
    notes: list[str] = []  # what the readers skipped, merged or assumed
    arrays: dict[str, str] = {}  # SHA-256 of each stored array
    subdirectory: str = ""  # holds the arrays; in format 1 they are beside the metadata

    @property
    def fingerprint(self) -> str:
        """Covers what a trial can see, and not the format of the raw files."""
        visible = self.model_dump(include=_FINGERPRINT_FIELDS) | {"format": 1}
        return hashlib.sha256(json.dumps(visible, sort_keys=True).encode()).hexdigest()


@dataclass(frozen=True)
class PreparedTargets:
    """What a task adds to the arrays and to the `DatasetMetadata` fields of the same names."""

    arrays: dict[str, Array]
    details: dict[str, Any] = field(default_factory=dict)
    statistics: dict[str, int | float | str] = field(default_factory=dict)

    def __or__(self, other: PreparedTargets) -> PreparedTargets:
        return PreparedTargets(
            self.arrays | other.arrays,
            self.details | other.details,
            self.statistics | other.statistics,
        )


class PreparedData:
    """A split and scaled data set: memory-mapped from a directory, or in memory.

    Read it through the typed views `graph`, `node_features` and `node_targets` (series and
    snapshots), `events` (streams) and `links` (link prediction). A view that the data does not
    have raises `KeyError`. `data[name]` is the storage level.

    Args:
        directory: Where the data is stored.
        metadata: Selects a stored version. The default is the latest.

    Attributes:
        queried: In inference, the items of the test split, whether or not their targets are known:
            an (event,) mask, or (node,) each node's input step, which is -1 for no prediction.
    """

    queried: Array | None = None

    def __init__(self, directory: Path, metadata: DatasetMetadata | None = None) -> None:
        self.directory: Path | None = directory
        self.metadata = metadata or DatasetMetadata.model_validate_json(
            (directory / DESCRIPTION).read_bytes()
        )
        self._storage: _FileStorage | _MemoryStorage = _FileStorage(
            directory / self.metadata.subdirectory
        )

    @classmethod
    def write(
        cls,
        directory: Path,
        metadata: DatasetMetadata,
        arrays: Mapping[str, Array],
        node_ids: list[str],
    ) -> PreparedData:
        """Store the data in `directory`, and open it."""
        checksums = {}
        for name, array in arrays.items():
            path = directory / f"{name}.npy"
            with replace_atomically(path) as temporary_path, temporary_path.open("wb") as file:
                _save_array(file, array)
            checksums[name] = compute_file_checksum(path)
        write_atomically(directory / NODE_IDS, json.dumps(node_ids))
        metadata = metadata.model_copy(update={"arrays": checksums})
        write_atomically(directory / DESCRIPTION, metadata.model_dump_json(indent=1))
        return cls(directory)

    @classmethod
    def from_arrays(
        cls, metadata: DatasetMetadata, arrays: Mapping[str, Array], node_ids: list[str]
    ) -> PreparedData:
        """Keep the data in memory, with the fingerprint that `write` would give it."""
        checksums = {name: _compute_array_checksum(array) for name, array in arrays.items()}
        metadata = metadata.model_copy(update={"arrays": checksums})
        data = cls.__new__(cls)
        data.metadata = DatasetMetadata.model_validate_json(metadata.model_dump_json())
        data.directory = None
        data._storage = _MemoryStorage(arrays, node_ids)
        return data

    def __contains__(self, name: str) -> bool:
        return name in self.metadata.arrays

    def __getitem__(self, name: str) -> Array:
        if name not in self:
            raise KeyError(f"The prepared data has no array {name!r}.")
        return self._storage.load_array(name)

    def get(self, name: str) -> Array | None:
        return self[name] if name in self.metadata.arrays else None

    @property
    def node_ids(self) -> list[str]:
        return self._storage.load_node_ids()

    @property
    def fingerprint(self) -> str:
        return self.metadata.fingerprint

    @property
    def times(self) -> Array:
        """(step,) or (event,) ascending; nanoseconds since 1970 if `metadata.dated`."""
        return self["times" if "times" in self else "link_times"]

    @property
    def has_node_targets(self) -> bool:
        return "targets" in self

    @property
    def has_links(self) -> bool:
        return "link_source" in self

    @cached_property
    def graph(self) -> GraphView:
        return GraphView(
            offsets=self["edge_offsets"],
            source=self["edge_source"],
            target=self["edge_target"],
            weight=self["edge_weight"],
            features=self.get("edge_features"),
            is_symmetric=self.metadata.details["symmetric"],
            norm=self.metadata.details["graph_norm"],
            exists=self.get("exists"),
        )

    @cached_property
    def node_features(self) -> NodeFeatureView:
        rows = None
        if "row_inputs" in self:
            rows = NodeRows(
                offsets=self["row_offsets"], node=self["row_nodes"], values=self["row_inputs"]
            )
        return NodeFeatureView(
            dense=self.get("inputs"),
            rows=rows,
            clock=self.get("clock"),
            default=self.metadata.details.get("default_features"),
            known_columns=self.metadata.details.get("known_columns", []),
        )

    @cached_property
    def node_targets(self) -> NodeTargetView:
        details = self.metadata.details
        return NodeTargetView(
            values=self["targets"],
            horizon=self.horizon,
            channels=details.get("channels", []),
            classes=self.classes,
            has_class_weights=self.has_class_weights,
            period=details.get("period"),
            phases=self.get("phase"),
        )

    @property
    def classes(self) -> list[str]:
        """The name of each class. Empty unless the task is a classification."""
        return list(self.metadata.details.get("classes", []))

    @property
    def vocabularies(self) -> dict[str, dict[str, list[str]]]:
        """The training split's categories, by the raw graph's field and by column."""
        return dict(self.metadata.details.get("categories", {}))

    @property
    def has_class_weights(self) -> bool:
        """Whether classes are weighted by their inverse frequency in the training split."""
        return bool(self.metadata.details.get("class_weights", False))

    @property
    def horizon(self) -> int:
        """How many steps are predicted from one input step."""
        return int(self.metadata.details.get("horizon", 1))

    @cached_property
    def events(self) -> EventView:
        details = self.metadata.details
        return EventView(
            times=self.times,
            features=self["event_features"],
            node_features=self["node_features"],
            incidences=self["incidences"],
            incidence_offsets=self["incidence_offsets"],
            time_unit=details["time_unit"],
            log_gaps=details["log_gaps"],
            gap_mean=self["gap_mean"].item(),
            gap_deviation=self["gap_deviation"].item(),
            num_training_events=details["training"]["events"],
            training_duration=details["training"]["duration"],
        )

    @cached_property
    def links(self) -> LinkView:
        source, details = self["link_source"], self.metadata.details["links"]
        return LinkView(
            source=source,
            target=self["link_target"],
            offsets=self["link_offsets"],
            destinations=self["link_destinations"],
            directed=details["directed"],
            sampler_name=details["negatives"],
            ranked_splits=details.get("ranked", ["test"] if "link_historical" in self else []),
            averages_batches=details.get("batch_average", False),
            stops_jointly=details.get("joint_stopping", False),
            is_withheld=self.get("link_withheld"),
        )

    def list_files(self) -> list[Path]:
        """The files that the metadata refers to; none for data in memory."""
        return self._storage.list_files(self.metadata.arrays)

    def move_to(self, directory: Path) -> PreparedData:
        """Make stored data the latest version in `directory`, beside the earlier versions."""
        digest = hashlib.sha256(f"{self.fingerprint}{self.node_ids}".encode()).hexdigest()
        subdirectory = digest[:20]
        (directory / subdirectory).mkdir(parents=True, exist_ok=True)
        for file in self.list_files():
            file.replace(directory / subdirectory / file.name)
        metadata = self.metadata.model_copy(update={"subdirectory": subdirectory})
        write_atomically(directory / DESCRIPTION, metadata.model_dump_json(indent=1))
        return PreparedData(directory, metadata)


class _FileStorage:
    def __init__(self, directory: Path) -> None:
        self._directory = directory
        self._arrays: dict[str, Array] = {}

    def load_array(self, name: str) -> Array:
        if name not in self._arrays:
            # Copy-on-write, because torch wraps only writable arrays.
            self._arrays[name] = np.asarray(np.load(self._directory / f"{name}.npy", mmap_mode="c"))
        return self._arrays[name]

    def load_node_ids(self) -> list[str]:
        return list(json.loads((self._directory / NODE_IDS).read_bytes()))

    def list_files(self, names: Iterable[str]) -> list[Path]:
        return [self._directory / NODE_IDS, *(self._directory / f"{name}.npy" for name in names)]


class _MemoryStorage:
    def __init__(self, arrays: Mapping[str, Array], node_ids: list[str]) -> None:
        # Copies, so that a later change to the caller's arrays cannot invalidate the fingerprint.
        self._arrays = {name: np.array(array, order="C", ndmin=1) for name, array in arrays.items()}
        self._node_ids = list(node_ids)

    def load_array(self, name: str) -> Array:
        return self._arrays[name]

    def load_node_ids(self) -> list[str]:
        return list(self._node_ids)

    def list_files(self, names: Iterable[str]) -> list[Path]:
        return []


def _save_array(file: Any, array: Array) -> None:
    np.save(file, np.ascontiguousarray(array), allow_pickle=False)


def _compute_array_checksum(array: Array) -> str:
    """The SHA-256 of the file that `_save_array` would write."""
    digest = hashlib.sha256()
    _save_array(SimpleNamespace(write=digest.update), array)
    return digest.hexdigest()
