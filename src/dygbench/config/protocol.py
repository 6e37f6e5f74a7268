"""The evaluation protocols: named sets of settings, each of which a study can override."""

from typing import Any, Literal

from pydantic import Field, PositiveInt

from dygbench.config.specs import TASK_SPECS
from dygbench.types import FrozenModel, Kind, TaskName

ProtocolName = Literal["standard", "published", "traffic", "dyglib", "tgb"]
MIN_CHUNK_SIZE = 512  # events


class ProtocolConfig(FrozenModel):
    """The defaults are those of `standard`. Code reads the settings, never `base`."""

    base: ProtocolName = "standard"
    split_rule: Literal["from_start", "from_end", "windows"] = "from_start"
    scaling: Literal["training", "whole_series"] = "training"
    error_units: Literal["original", "scaled"] = "original"
    missing_readings: Literal["masked", "zero", "zero_unscored"] = "masked"
    covariates: bool = True
    shuffle_windows: bool = False
    class_weights: bool = True
    targets: Literal["measured", "published"] = "measured"
    carry_state: bool = True
    default_features: Literal["degree", "constant"] = "degree"
    edge_weights: bool = True
    encoder: Literal["mlp", "none"] = "mlp"
    readout: Literal["mlp", "linear"] = "mlp"
    link_score: Literal["mlp", "linear"] = "mlp"
    snapshot_negatives: Literal["candidates", "uniform"] = "candidates"
    event_negatives: Literal["candidates", "never_linked", "dyglib", "tgb"] = "candidates"
    hard_negatives: bool = True
    time_gaps: Literal["log", "linear"] = "log"
    batch_size: PositiveInt = 256
    keep_equal_times: bool = True
    event_optimizer: Literal["adamw", "adam"] = "adamw"
    event_order: Literal["sorted", "file"] = "sorted"  # of events with equal times
    truncate_times: bool = False
    held_out_share: float = Field(default=0.0, ge=0, lt=1)  # of the nodes
    history: Literal["batch", "query"] = "batch"
    replay_memory: bool = True
    batch_average: bool = False
    joint_stopping: bool = False
    window: PositiveInt = 32
    default_grids: Literal["full", "published"] = "full"

    @classmethod
    def from_base(cls, base: ProtocolName = "standard", **overrides: Any) -> ProtocolConfig:
        return cls(base=base, **{**_BASE_OVERRIDES[base], **overrides})

    @property
    def chunk_size(self) -> int:
        """Equal times can enlarge a batch. Up to this many events, any model scores it whole."""
        return max(2 * self.batch_size, MIN_CHUNK_SIZE)

    def get_overrides(self) -> dict[str, Any]:
        """The settings that differ from the named protocol; captions list them."""
        base_protocol = ProtocolConfig.from_base(self.base)
        return {name: value for name, value in self if value != getattr(base_protocol, name)}


_FIXED_BATCHES = {
    "batch_size": 200,
    "keep_equal_times": False,
    "event_order": "file",
    "event_optimizer": "adam",
}
_BASE_OVERRIDES: dict[ProtocolName, dict[str, Any]] = {
    "standard": {},
    "published": {
        "split_rule": "from_end",
        "scaling": "whole_series",
        "error_units": "scaled",
        "missing_readings": "zero",
        "class_weights": False,
        "targets": "published",
        "carry_state": False,
        "default_features": "constant",
        "edge_weights": False,
        "encoder": "none",
        "readout": "linear",
        "link_score": "linear",
        "snapshot_negatives": "uniform",
        "event_negatives": "never_linked",
        "hard_negatives": False,
        "time_gaps": "linear",
        "keep_equal_times": False,
        "event_optimizer": "adam",
        "default_grids": "published",
    },
    "traffic": {
        "split_rule": "windows",
        "missing_readings": "zero_unscored",
        "covariates": False,
        "shuffle_windows": True,
        "window": 64,
    },
    "dyglib": {
        **_FIXED_BATCHES,
        "event_negatives": "dyglib",
        "held_out_share": 0.1,
        "history": "query",
        "replay_memory": False,
        "batch_average": True,
        "joint_stopping": True,
    },
    "tgb": {**_FIXED_BATCHES, "event_negatives": "tgb", "truncate_times": True},
}

_SETTINGS_BY_KINDS: dict[tuple[Kind, ...], tuple[str, ...]] = {
    ("series", "snapshots"): (
        "split_rule",
        "error_units",
        "missing_readings",
        "targets",
        "carry_state",
        "edge_weights",
        "encoder",
        "readout",
        "window",
    ),
    ("series",): ("covariates", "shuffle_windows"),
    ("snapshots",): ("class_weights", "default_features", "link_score", "snapshot_negatives"),
    ("snapshots", "events"): ("hard_negatives",),
    ("events",): (
        "event_negatives",
        "time_gaps",
        "batch_size",
        "keep_equal_times",
        "event_optimizer",
        "event_order",
        "truncate_times",
        "held_out_share",
        "history",
        "replay_memory",
        "batch_average",
        "joint_stopping",
    ),
}


def list_protocol_settings(kind: Kind, task: TaskName | None = None) -> set[str]:
    """The settings that apply to `kind`, and those that `task` adds."""
    inapplicable = (
        name for kinds, names in _SETTINGS_BY_KINDS.items() if kind not in kinds for name in names
    )
    task_settings = {"class_weights"} if task and TASK_SPECS[task].has_classes else set()
    return set(ProtocolConfig.model_fields).difference(inapplicable) | task_settings
