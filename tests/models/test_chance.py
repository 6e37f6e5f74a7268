"""Uniformly random links cannot be predicted, by a built-in model or from a node statistic."""

import numpy as np
import pytest
from helpers.event_data import (
    build_event_dataset,
    build_events,
    fit_and_predict,
    prepare_event_data,
)

from dygbench.config.declaration import list_built_in_models
from dygbench.data.containers import SnapshotData, counts_to_ptr
from dygbench.data.links import LinkDataset
from dygbench.data.scored_items import list_scored_items
from dygbench.evaluation.metrics import compute_auroc
from dygbench.models.blocks.row_autoencoder import MAX_NODES
from dygbench.models.blocks.stream import walk_counts

MODELS = list_built_in_models()
# About 7,000 test links give the AUROC a standard error of 0.005, a sixth of the tolerance.
LINK_COUNT, STEP_COUNT, SPLIT, TOLERANCE = 16_000, 40, (0.5, 0.55), 0.03
ID_COUNTS = {"few new nodes": 100, "many new nodes": 20_000}
SMALL_AXES = {"dim": 8, "walks": 4, "hops": 1, "layers": 1, "neighbors": 4, "refit_every": 0.5}


def create_random_graph(kind, id_count, form):
    """An undirected link lists its lower id first, as many files do."""
    ends = np.random.default_rng(0).integers(id_count, size=(2, LINK_COUNT))
    directed = form != "undirected"
    if form == "bipartite":
        ends[1] += id_count
    ids, (source, target) = np.unique(ends if directed else np.sort(ends, 0), return_inverse=True)
    times = np.arange(LINK_COUNT)
    if kind == "events":
        return build_events(source, target, times, directed=directed, bipartite=form == "bipartite")
    edges = np.column_stack([times * STEP_COUNT // LINK_COUNT, source, target]).astype(np.int32)
    edges = np.unique(edges if directed else np.r_[edges, edges[:, [0, 2, 1]]], axis=0)
    return SnapshotData(
        node_ids=[str(node) for node in ids],
        source=edges[:, 1].copy(),
        target=edges[:, 2].copy(),
        weight=np.ones(len(edges), np.float32),
        times=np.arange(STEP_COUNT),
        offsets=counts_to_ptr(np.bincount(edges[:, 0])),
        directed=directed,
    )


@pytest.fixture(scope="module")
def get_data(tmp_path_factory):
    directory, cache = tmp_path_factory.mktemp("chance"), {}

    def get_cached(kind, nodes, form="directed"):
        dataset = build_event_dataset(kind=kind, batch_size=256, window=4, hard_negatives=False)
        dataset = dataset.model_copy(update={"split": SPLIT})
        if (kind, nodes, form) not in cache:
            raw = create_random_graph(kind, ID_COUNTS[nodes], form)
            cache[kind, nodes, form] = prepare_event_data(directory, raw, dataset)
        return cache[kind, nodes, form], dataset

    return get_cached


@pytest.mark.parametrize("nodes", ID_COUNTS)
@pytest.mark.parametrize(
    ("kind", "model"),
    [
        (kind, model)
        for kind in ("events", "snapshots")
        for model, spec in MODELS.items()
        if kind in spec.kinds and "link" in spec.tasks
    ],
)
def test_predict_scores_at_chance_on_random_links(get_data, kind, model, nodes):
    (data, dataset), spec = get_data(kind, nodes), MODELS[model]
    axes = {axis: value for axis, value in SMALL_AXES.items() if axis in spec.grid}
    if model in ("dyngem", "dyngraph2vec") and data.metadata.nodes > MAX_NODES:
        pytest.skip("the model refuses that many nodes")
    if model == "pint" and data.metadata.nodes > walk_counts.MAX_NODES:
        pytest.skip("the model refuses that many nodes")
    predictions = fit_and_predict(data, spec, dataset, **axes)
    assert len(predictions["positive"]) > 6500
    score = compute_auroc(predictions["positive"], predictions["negative"])
    assert score == pytest.approx(0.5, abs=TOLERANCE)


def compute_cues(links, periods, sources, candidates):
    """Statistics of each candidate in the periods before its link's."""
    cues = {"index": candidates, "index above the source's": candidates > sources}
    link_periods = links.find_batch_index(np.arange(len(links.source)))
    span = len(links.offsets)
    for role, ends in (("source", links.source), ("destination", links.target)):
        keys = np.sort(ends.astype(np.int64) * span + link_periods)
        first, stop = (keys.searchsorted(candidates * span + bound) for bound in (0, periods))
        cues[f"count as {role}"] = stop - first
        cues[f"latest period as {role}"] = np.where(stop > first, keys[stop - 1] % span, -1)
    cues["is new"] = cues["count as source"] + cues["count as destination"] == 0
    cues["only a source"] = ~cues["is new"] & (cues["count as destination"] == 0)
    return cues


@pytest.mark.parametrize("nodes", ID_COUNTS)
@pytest.mark.parametrize("form", ["directed", "undirected", "bipartite"])
@pytest.mark.parametrize("kind", ["events", "snapshots"])
@pytest.mark.parametrize("part", ["train", "test"])
def test_items_give_targets_and_negatives_the_same_statistics(get_data, part, kind, form, nodes):
    data, _ = get_data(kind, nodes, form)
    links, scored = LinkDataset(data), list_scored_items(data, part)
    positive, negative = (
        compute_cues(links, scored["period"] + links.lag, scored["source"], scored[column])
        for column in ("target", "negative_target")
    )
    scores = {name: compute_auroc(positive[name] * 1.0, negative[name] * 1.0) for name in positive}
    assert scores == pytest.approx(dict.fromkeys(scores, 0.5), abs=TOLERANCE)
