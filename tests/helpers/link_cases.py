"""Small link data allowed, and their allowed negatives as allowed built link by link."""

import numpy as np
from helpers.event_data import (
    build_event_dataset,
    build_events,
    build_link_snapshots,
    make_random_events,
    make_random_snapshots,
    prepare_event_data,
    prepare_link_data,
)

from dygbench.data.links import LinkDataset, concatenate_predictions
from dygbench.data.split import SPLITS

KINDS = ["events", "bipartite", "undirected events", "snapshots", "undirected snapshots"]


def prepare_case(directory, kind, seed=0, growing=False, protocol="standard", **overrides):
    """With `growing`, every split has new destinations."""
    directed = "undirected" not in kind
    if "snapshots" in kind:
        raw, linked = make_random_snapshots(seed, nodes=30 if growing else 14, directed=directed)
        if growing:
            active = np.arange(30) < 3 * np.arange(1, 11)[:, None]
            raw = build_link_snapshots(linked & active[:, None] & active[:, :, None], directed)
        return prepare_link_data(directory, raw, protocol, **overrides)
    node_count = 100 if growing else 30
    raw = make_random_events(
        seed, nodes=node_count, bipartite=kind == "bipartite", directed=directed
    )
    return prepare_event_data(directory, raw, build_event_dataset(protocol, **overrides))


def iter_allowed_targets(data):
    """For each link, its candidates and those among them that are historical."""
    links = LinkDataset(data)
    batch_index = links.find_batch_index(np.arange(len(links.source)))
    timestamp_group = data.times if data.metadata.kind == "events" else batch_index
    edges = list(zip(links.source, links.target, batch_index, timestamp_group, strict=True))
    directed_edges = edges if links.directed else edges + [(v, u, p, m) for u, v, p, m in edges]
    split_stops = [links.get_batch_range(split).stop for split in SPLITS]
    for source, target, batch, group in edges:
        known = {v for _, v, p, _ in directed_edges if p < batch}
        split_stop = min(end for end in split_stops if end > batch)
        new = {v for _, v, p, _ in directed_edges if p < split_stop} - known
        partners = {v for u, v, _, m in directed_edges if (u, m) == (source, group)}
        candidates = (known if target in known else new) - {source} - partners
        yield (
            candidates,
            candidates & {v for u, v, p, _ in directed_edges if u == source and p < batch},
        )


def score_test_split(data, score):
    links = LinkDataset(data)
    samples = links.get_samples("test")
    batches = links.get_batch_range("test")
    return concatenate_predictions(
        links.predict("test", links.select_batches(samples, p), score) for p in batches
    )


def create_stream_with_one_new_target(new_from, new_until):
    """Events among 10 nodes, except that those from `new_from` up to `new_until` go to node 10."""
    source, target = np.random.default_rng(0).integers(10, size=(2, 200))
    target[new_from:new_until] = 10
    return build_events(source, target, np.arange(200))
