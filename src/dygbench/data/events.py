"""Preparing an event stream: batches, negatives, scaled features and each node's events."""

import hashlib
from dataclasses import replace

import numpy as np

from dygbench.config.plan import DatasetConfig
from dygbench.config.protocol import ProtocolConfig
from dygbench.config.reader_options import SECOND
from dygbench.data.categories import build_category_details, restrict_categories
from dygbench.data.containers import Array, EventData, counts_to_ptr
from dygbench.data.held_out import find_withheld_events
from dygbench.data.prepared import DatasetMetadata, PreparedData
from dygbench.data.sampling import is_run_start, sort_unique
from dygbench.data.scaling import StandardScaler
from dygbench.data.split import SPLITS, split_events


def prepare_events(
    raw: EventData, dataset: DatasetConfig, reference: PreparedData | None = None
) -> tuple[DatasetMetadata, dict[str, Array]]:
    """The metadata and the arrays to store. See `prepare_graph`."""
    protocol = dataset.protocol
    raw = normalize_events(raw, protocol)
    num_events, num_nodes = len(raw.times), len(raw.node_ids)
    boundaries = [0, *split_events(raw.times, dataset, raw.dated, reference), num_events]
    num_training_events = boundaries[1]
    training_events: Array | slice = slice(num_training_events)
    if protocol.held_out_share and not dataset.task_spec.has_node_labels:
        is_withheld = _load_withheld_events(raw, num_training_events, dataset, reference)
        raw = replace(raw, is_withheld=is_withheld)
        training_events = np.flatnonzero(~is_withheld[:num_training_events])
    cuts = boundaries
    if raw.is_for_inference and not dataset.task_spec.has_node_labels:
        cuts = sorted({*boundaries, num_events - 1})  # the last event only holds the query's time
    offsets = _cut_batches(raw, cuts, protocol)
    batches = np.searchsorted(offsets, boundaries).tolist()
    splits = {split: (batches[i], batches[i + 1]) for i, split in enumerate(SPLITS)}
    targets = dataset.task_spec.load_definition().prepare_event_targets(
        raw, dataset, splits, offsets
    )
    arrays = targets.arrays | build_incidences(raw.source, raw.target, num_nodes)

    time_unit = SECOND if raw.dated else 1
    keys = filter_incidences(arrays["incidences"], raw.is_withheld)
    gaps = _compute_training_gaps(keys, raw.times, num_training_events) / time_unit
    log_gaps = protocol.time_gaps == "log"
    gap_scaler = StandardScaler.fit_or_load(
        "gap", (np.log1p(gaps) if log_gaps else gaps)[:, None], reference
    )
    arrays |= gap_scaler.to_arrays("gap")
    duration = float(raw.times[num_training_events - 1] - raw.times[0]) / time_unit
    training_facts = {"duration": duration, "events": num_training_events}

    is_training_node = np.zeros(num_nodes, bool)
    for endpoints in (raw.source, raw.target):
        is_training_node[endpoints[training_events]] = True
    training_rows = {"features": training_events, "node_features": is_training_node}
    raw = restrict_categories(raw, dataset.name, training_rows, reference)
    arrays |= _scale_features("event_features", raw.features, training_events, protocol, reference)
    node_features = raw.node_features
    if node_features is None:
        node_features = hash_node_features(raw.node_ids)
    arrays |= _scale_features("node_features", node_features, is_training_node, protocol, reference)

    metadata = DatasetMetadata(
        kind="events",
        task=dataset.task,
        nodes=num_nodes,
        dated=raw.dated,
        parts=splits,
        sizes={split: boundaries[i + 1] - boundaries[i] for i, split in enumerate(SPLITS)},
        statistics={
            "nodes": num_nodes,
            "edges": len(sort_unique(raw.source.astype(np.int64) * num_nodes + raw.target)),
            "events": num_events,
            "edge_features": raw.features.shape[1],
            **targets.statistics,
        },
        details={
            **targets.details,
            **build_category_details(raw),
            "time_unit": time_unit,
            "log_gaps": log_gaps,
            "training": training_facts
            if reference is None
            else reference.metadata.details["training"],
        },
    )
    return metadata, arrays


def compute_batch_offsets(times: Array, boundaries: list[int], protocol: ProtocolConfig) -> Array:
    """Where each batch begins, counted from the start of its split, and where the last one ends."""
    offsets = [0]
    for split_stop in boundaries[1:]:
        while offsets[-1] < split_stop:
            stop = min(offsets[-1] + protocol.batch_size, split_stop)
            if protocol.keep_equal_times:
                stop = min(int(times.searchsorted(times[stop - 1], side="right")), split_stop)
            offsets.append(stop)
    return np.array(offsets)


def build_incidences(source: Array, target: Array, num_nodes: int) -> dict[str, Array]:
    """Each node's events in time order, as ascending keys node * num_events + event.

    One search in it finds a node's latest neighbors before any time, for any neighbor count.
    """
    event = np.arange(len(source))
    is_not_loop = source != target  # a self-loop is listed once
    keys = np.concatenate([source, target[is_not_loop]]).astype(np.int64)
    counts = np.bincount(keys, minlength=num_nodes)
    keys *= len(source)
    keys += np.concatenate([event, event[is_not_loop]])
    keys.sort()
    return {"incidences": keys, "incidence_offsets": counts_to_ptr(counts)}


def filter_incidences(keys: Array, is_excluded: Array | None) -> Array:
    """The `keys` of `build_incidences`, without the events of the mask `is_excluded`."""
    return keys if is_excluded is None else keys[~is_excluded[keys % len(is_excluded)]]


def hash_node_features(node_ids: list[str]) -> Array:
    """One uniform feature per node, which depends on its id and on nothing else."""
    digests = b"".join(hashlib.blake2b(name.encode(), digest_size=4).digest() for name in node_ids)
    return (np.frombuffer(digests, "<u4") / 2**32).astype(np.float32)[:, None]


def _scale_features(
    name: str,
    values: Array,
    training_rows: Array | slice,
    protocol: ProtocolConfig,
    reference: PreparedData | None,
) -> dict[str, Array]:
    if protocol.scaling != "training" or not values.size:
        return {name: values}
    scaler = StandardScaler.fit_or_load(name, values[training_rows], reference)
    return {name: scaler.transform(values), **scaler.to_arrays(name)}


def _compute_training_gaps(keys: Array, times: Array, num_training_events: int) -> Array:
    """Per endpoint of a training event, the time since the node's last event or the start."""
    node, event = np.divmod(keys[keys % len(times) < num_training_events], len(times))
    elapsed = times[event] - times[0]
    return np.where(is_run_start(node), elapsed, np.diff(elapsed, prepend=0))


def normalize_events(raw: EventData, protocol: ProtocolConfig) -> EventData:
    """Drop undirected self-loops, and apply `event_order` and `truncate_times`."""
    if not raw.directed and (raw.source == raw.target).any():
        raw = raw.take_events(raw.source != raw.target)
    if protocol.event_order == "file" and raw.file_rows is not None:
        raw = raw.take_events(np.lexsort((raw.file_rows, raw.times)))
    if protocol.truncate_times and raw.times.dtype.kind == "f":
        raw = replace(raw, times=np.trunc(raw.times))
    return raw


def _load_withheld_events(
    raw: EventData, num_training_events: int, dataset: DatasetConfig, reference: PreparedData | None
) -> Array:
    """With `reference`, its mask applies: later events would change the draw of nodes."""
    if reference is None:
        return find_withheld_events(raw, num_training_events, dataset)
    is_withheld = np.zeros(len(raw.times), bool)
    is_withheld[:num_training_events] = reference["link_withheld"][:num_training_events]
    return is_withheld


def _cut_batches(raw: EventData, boundaries: list[int], protocol: ProtocolConfig) -> Array:
    """`compute_batch_offsets`, in which a withheld event does not count toward a batch's size."""
    if raw.is_withheld is None:
        return compute_batch_offsets(raw.times, boundaries, protocol)
    events = np.flatnonzero(~raw.is_withheld)
    starts = compute_batch_offsets(
        raw.times[events], events.searchsorted(boundaries).tolist(), protocol
    )
    return np.r_[0, events[starts[1:-1]], len(raw.times)]
