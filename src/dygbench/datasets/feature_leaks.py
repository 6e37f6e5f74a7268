"""Refuses an automatic feature or a known covariate that determines the training targets."""

import json
from collections.abc import Iterator
from itertools import product

import numpy as np

from dygbench.config.plan import DatasetConfig
from dygbench.config.reader_options import Role
from dygbench.data.categories import drop_indicators
from dygbench.data.containers import (
    UNLABELED,
    Array,
    EventData,
    LabeledEventData,
    NodeRows,
    SeriesData,
    SnapshotData,
    TemporalGraph,
    ptr_to_group_index,
)
from dygbench.data.split import split_events, split_steps
from dygbench.datasets.determination import (
    MAX_CLASS_ROWS,
    MAX_VALUE_ROWS,
    NodeValueLookup,
    determines_class,
    find_monotone_features,
    sample_label_runs,
)
from dygbench.errors import DataError
from dygbench.io.context import AutomaticFeatures
from dygbench.io.graphs.series_checks import find_target_copies
from dygbench.types import Kind

type LeakFindings = Iterator[tuple[Array, str]]  # a mask over the features, and what they determine

_FEATURE_ROLES: dict[Kind, Role] = {
    "events": "features",
    "snapshots": "node_features",
    "series": "covariates",
}
_MAX_NAMED_COLUMNS = 12
_MIN_CLASS_ROWS = 100


def refuse_leaking_features(
    graph: TemporalGraph, dataset: DatasetConfig, automatic_features: dict[Role, AutomaticFeatures]
) -> None:
    """Raise `DataError` if one of `automatic_features` or a known covariate is such a feature."""
    graph = drop_indicators(graph)
    if isinstance(graph, SeriesData) and graph.known:
        _check_known_covariates(graph, dataset)
    roles = [_FEATURE_ROLES[dataset.kind]]
    if isinstance(graph, LabeledEventData):
        roles.append("node_features")
    for role in roles:
        if (features := automatic_features.get(role)) and features.names:
            _check_features(graph, dataset, role, features)


def _check_features(
    graph: TemporalGraph, dataset: DatasetConfig, role: Role, features: AutomaticFeatures
) -> None:
    try:
        training_size = _count_training_inputs(graph, dataset)
    except DataError:
        return  # `prepare` reports an invalid split
    rng = np.random.default_rng(0)
    if isinstance(graph, SeriesData):
        findings = _check_series(graph, features.names, training_size, dataset.horizon, rng)
    elif isinstance(graph, SnapshotData):
        findings = _check_snapshots(graph, dataset, training_size, rng)
    elif isinstance(graph, LabeledEventData):
        findings = _check_labeled_events(graph, role, len(features.names), training_size, rng)
    else:
        assert isinstance(graph, EventData)
        findings = _check_events(graph, len(features.names), training_size, rng)
    for is_leaking, target in findings:
        if is_leaking.any():
            names = [features.names[index] for index in np.flatnonzero(is_leaking)]
            raise DataError(_format_message(features, names, role, target))


def _count_training_inputs(graph: TemporalGraph, dataset: DatasetConfig) -> int:
    """The number of training events, or of training steps that are inputs."""
    if isinstance(graph, EventData):
        return split_events(graph.times, dataset, graph.dated)[0]
    lead = dataset.task_spec.lead
    return split_steps(graph.times[lead:], dataset, graph.dated)["train"][1]


def _check_series(
    graph: SeriesData, names: list[str], step_count: int, horizon: int, rng: np.random.Generator
) -> LeakFindings:
    values, node_count = graph.values[: step_count + 1], len(graph.node_ids)
    channel_indices = {name: index for index, name in enumerate(graph.channels)}
    get_features = _build_channel_lookup(values, [channel_indices[name] for name in names])
    steps, nodes = np.divmod(_sample_indices(step_count * node_count, rng), node_count)
    for channel in graph.measured:
        get_target = _build_channel_lookup(values, [channel])
        for lead in range(1, min(horizon, step_count) + 1):
            mask = find_monotone_features(get_features, get_target, steps, nodes, lead, rng)
            yield mask, f"the value of {graph.channels[channel]!r} at step t + {lead}"


def _check_known_covariates(graph: SeriesData, dataset: DatasetConfig) -> None:
    """A forecast reads these at all its target times, so none may reveal any of its targets."""
    try:
        step_count = _count_training_inputs(graph, dataset)
    except DataError:
        return  # `prepare` reports an invalid split
    values, known, rng = graph.values[: step_count + 1], list(graph.known), np.random.default_rng(0)
    node_count, leads = len(graph.node_ids), range(1, min(dataset.horizon, step_count) + 1)
    steps, nodes = np.divmod(_sample_indices(step_count * node_count, rng), node_count)
    # One pair for each distance between a covariate's time and a target's.
    pairs = [(1, lead) for lead in leads] + [(shift, 1) for shift in leads[1:]]
    for target, (shift, lead) in product(graph.measured, pairs):
        get_features = _build_channel_lookup(values, known, shift)
        get_target = _build_channel_lookup(values, [target])
        mask = find_monotone_features(get_features, get_target, steps, nodes, lead, rng)
        mask |= np.isin(known, find_target_copies(values, target, lead, shift))
        if mask.any():
            raise DataError(
                f"{dataset.name}: the known covariate {graph.channels[known[mask.argmax()]]!r} at "
                f"step t + {shift} determines the value of {graph.channels[target]!r} at step "
                f"t + {lead} in the training data, so it cannot be known at step t. Move it from "
                "`known_covariates` to `covariates`, which are read only up to step t."
            )


def _build_channel_lookup(values: Array, channels: list[int], shift: int = 0) -> NodeValueLookup:
    """A lookup of `values` (step, node, channel), `shift` steps after the requested ones."""

    def get_values(steps: Array, nodes: Array) -> Array:
        steps = steps + shift
        is_inside = (steps >= 0) & (steps < len(values))
        rows = values[np.where(is_inside, steps, 0), nodes]
        return np.where(is_inside[:, None], rows[:, channels], np.nan)

    return get_values


def _check_snapshots(
    graph: SnapshotData, dataset: DatasetConfig, step_count: int, rng: np.random.Generator
) -> LeakFindings:
    features, node_count = graph.features, len(graph.node_ids)
    if features is None:
        return

    def get_fixed_features(steps: Array, nodes: Array) -> Array:
        assert isinstance(features, np.ndarray)
        return np.asarray(features[nodes])

    get_features: NodeValueLookup = get_fixed_features
    if isinstance(features, NodeRows):
        get_features = _build_row_lookup(features, step_count, node_count)
    if not dataset.task_spec.has_node_labels:
        if isinstance(features, NodeRows):
            steps, nodes = _list_rows(features, step_count)
            rows = _sample_indices(len(steps), rng)
            for get_target, target in _iter_degree_lookups(graph, step_count + 1):
                pairs = steps[rows], nodes[rows]
                yield find_monotone_features(get_features, get_target, *pairs, 1, rng), target
    elif graph.labels is not None and dataset.task_spec.has_classes:
        steps, nodes = _list_rows(graph.labels, step_count)
        labels = graph.labels.values[: len(steps)]
        if (np.diff(labels)[np.diff(steps) == 0] == 0).all():
            # All nodes share each step's label, so a step is a single observation.
            rows = np.flatnonzero(np.diff(steps, prepend=-1))
        else:
            rows = sample_label_runs(nodes, labels, rng)
        for lead, target in enumerate(("the class", "the class at the next step")):
            if lead == 0 or isinstance(features, NodeRows):
                columns = get_features(steps[rows] - lead, nodes[rows]).T
                yield np.array([determines_class(x, labels[rows]) for x in columns]), target
    elif graph.labels is not None:
        steps, nodes = _list_rows(graph.labels, step_count + 1)
        rows = _sample_indices(len(steps), rng)
        get_target = _build_row_lookup(graph.labels, step_count + 1, node_count)
        mask = find_monotone_features(
            get_features, get_target, steps[rows] - 1, nodes[rows], 1, rng
        )
        yield mask, "the label at the next step"


def _check_events(
    graph: EventData, feature_count: int, event_count: int, rng: np.random.Generator
) -> LeakFindings:
    """A model sees an event's features only afterwards, so they can leak only a later event."""
    start = max(0, event_count - MAX_CLASS_ROWS)
    order = start + np.argsort(graph.source[start:event_count], kind="stable")
    current, following = order[:-1], order[1:]
    is_informative = (
        (graph.source[current] == graph.source[following])
        & (graph.target[current] != graph.target[following])
        & (graph.times[current] < graph.times[following])
    )
    current, labels = current[is_informative], graph.target[following[is_informative]]
    rows = sample_label_runs(graph.source[current], labels, rng)
    current, labels = current[rows], labels[rows]
    columns = graph.features[current, -feature_count:].T  # a weight precedes them
    mask = np.array([determines_class(column, labels) for column in columns])
    # On fixed routes the event itself determines the next one, as any attribute of it then does.
    pairs = graph.source[current].astype(np.int64) * len(graph.node_ids) + graph.target[current]
    endpoints = pairs, graph.target[current]
    if mask.any() and not any(determines_class(values, labels) for values in endpoints):
        yield mask, "the target of the source's next event"


def _check_labeled_events(
    graph: LabeledEventData,
    role: Role,
    feature_count: int,
    event_count: int,
    rng: np.random.Generator,
) -> LeakFindings:
    """The head reads an event's own features, and its endpoints' through their embeddings."""
    events = np.flatnonzero(graph.labels[:event_count] != UNLABELED)
    if role == "features":
        rows = _sample_labeled_events(events, graph.source, graph.labels, rng)
        samples = [(rows, graph.features[rows, -feature_count:])]  # a weight precedes them
    else:
        assert graph.node_features is not None
        samples = []
        for nodes in (graph.source, graph.target):
            rows = _sample_labeled_events(events, nodes, graph.labels, rng)
            samples.append((rows, graph.node_features[nodes[rows]]))
    for rows, features in samples:
        yield np.array([determines_class(x, graph.labels[rows]) for x in features.T]), "the class"


def _sample_labeled_events(
    events: Array, nodes: Array, labels: Array, rng: np.random.Generator
) -> Array:
    """`sample_label_runs` among `events`. Classes that it nearly misses are sampled again."""
    samples = [events[sample_label_runs(nodes[events], labels[events], rng)]]
    if len(samples[0]) == MAX_CLASS_ROWS:
        counts = np.bincount(labels[samples[0]], minlength=labels[events].max() + 1)
        rare_events = events[counts[labels[events]] < _MIN_CLASS_ROWS]
        samples.append(rare_events[sample_label_runs(nodes[rare_events], labels[rare_events], rng)])
    return rng.permutation(np.unique(np.concatenate(samples)))


def _iter_degree_lookups(
    graph: SnapshotData, step_count: int
) -> Iterator[tuple[NodeValueLookup, str]]:
    node_count, edges = len(graph.node_ids), slice(graph.offsets[step_count])
    offsets = ptr_to_group_index(graph.offsets[: step_count + 1]) * node_count
    outgoing, incoming = offsets + graph.source[edges], np.sort(offsets + graph.target[edges])
    for name, sides in (
        ("out-degree", [outgoing]),
        ("in-degree", [incoming]),
        ("degree", [outgoing, incoming]),
    ):

        def get_degree(steps: Array, nodes: Array, sides: list[Array] = sides) -> Array:
            keys = steps * node_count + nodes
            degree = sum(side.searchsorted(keys + 1) - side.searchsorted(keys) for side in sides)
            return np.where(steps >= 0, degree, np.nan).astype(np.float32)[:, None]

        def has_edges(
            steps: Array, nodes: Array, get_degree: NodeValueLookup = get_degree
        ) -> Array:
            return np.asarray(np.sign(get_degree(steps, nodes)))

        yield get_degree, f"the node's {name} at the next step"
        yield has_edges, f"whether the node's {name} is 0 at the next step"


def _list_rows(rows: NodeRows, step_count: int) -> tuple[Array, Array]:
    """The step and the node of each row in the first `step_count` steps."""
    return ptr_to_group_index(rows.offsets[: step_count + 1]), rows.node[: rows.offsets[step_count]]


def _build_row_lookup(rows: NodeRows, step_count: int, node_count: int) -> NodeValueLookup:
    """A lookup that sees only the first `step_count` steps."""
    row_steps, row_nodes = _list_rows(rows, step_count)
    row_keys = np.append(row_steps * node_count + row_nodes, np.iinfo(np.int64).max)
    values = rows.values if rows.values.ndim == 2 else rows.values[:, None]

    def get_values(steps: Array, nodes: Array) -> Array:
        keys = steps * node_count + nodes
        indices = row_keys.searchsorted(keys)
        is_present = row_keys[indices] == keys
        result = np.full((len(keys), values.shape[1]), np.nan, np.float32)
        result[is_present] = values[indices[is_present]]
        return result

    return get_values


def _sample_indices(count: int, rng: np.random.Generator) -> Array:
    return rng.choice(count, min(count, MAX_VALUE_ROWS), replace=False)


def _format_message(features: AutomaticFeatures, names: list[str], role: Role, target: str) -> str:
    def format_list(names: list[str]) -> str:
        items = [
            name[1:]
            if name[0] == "#" and name[1:].isdecimal()
            else json.dumps(name, ensure_ascii=False)
            for name in names[:_MAX_NAMED_COLUMNS]
        ]
        return f"[{', '.join(items + ['...'] * (len(names) > len(items)))}]"

    removal = f"`columns: {{ignore: {format_list(names)}}}`"
    if role == "node_features" and names[0].startswith("#"):  # `ignore` counts positions in `path`
        others = [name for name in features.names if name not in names]
        removal = f"`columns: {{{role}: {format_list(others)}}}`"
    path = features.other_paths.get(names[0], features.path)
    return (
        f"{path}: column {names[0]!r} was chosen as a feature automatically, and it "
        f"determines {target} in the training data. If it leaks the target, set {removal}. If it "
        f"is known at prediction time, set `columns: {{{role}: {format_list(features.names)}}}`."
    )
