"""Every negative sampler against allowed that are built link by link."""

from collections import Counter

import numpy as np
import pytest
from helpers.event_data import (
    build_event_dataset,
    build_events,
    build_link_snapshots,
    make_random_events,
    make_random_snapshots,
    prepare_event_data,
    prepare_link_data,
)
from helpers.link_cases import (
    KINDS,
    iter_allowed_targets,
    prepare_case,
    score_test_split,
)
from scipy.stats import chisquare

from dygbench.data.links import LinkDataset, list_link_items
from dygbench.errors import DataError


@pytest.mark.parametrize("growing", [False, True])
@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("kind", KINDS)
def test_candidate_sampler_draws_candidates_and_ranking_scores_each_once(
    tmp_path, kind, seed, growing
):
    # With seed 2, equal times straddle the boundaries of batches.
    data = prepare_case(tmp_path, kind, seed, growing, keep_equal_times=seed != 2)
    links, allowed = LinkDataset(data), list(iter_allowed_targets(data))
    for split in ("train", "validation", "test"):
        samples, span = links.get_samples(split), links.get_split_span(split)
        assert list(samples.link) == [i for i in range(span.start, span.stop) if allowed[i][0]]
        assert (samples.negative_source == samples.source).all()
        assert all(
            v in allowed[i][0] for i, v in zip(samples.link, samples.negative_target, strict=True)
        )
    historical = list_link_items(data, "test")["historical_target"]
    assert all(
        v in (allowed[i][1] or allowed[i][0]) for i, v in zip(samples.link, historical, strict=True)
    )
    share = np.mean([bool(allowed[i][1]) for i in samples.link])
    assert data.metadata.statistics["historical_share"] == pytest.approx(share)
    assert data.metadata.statistics["unscored_links"] == span.stop - span.start - len(samples)

    # With fewer than 100 candidates, a score that is the node's number gives a known rank.
    ranks = score_test_split(data, lambda sources, candidates, link: candidates.astype(float))[
        "rank"
    ]
    num_higher = [sum(v > links.target[i] for v in allowed[i][0]) for i in samples.link]
    assert list(ranks) == [1 + count for count in num_higher]


def test_candidate_sampler_redraws_per_epoch_and_reaches_every_candidate(tmp_path):
    data = prepare_case(tmp_path, "events")
    links, allowed = LinkDataset(data), list(iter_allowed_targets(data))
    sampled = np.array([links.get_samples("train", epoch).negative_target for epoch in range(600)])
    assert (sampled[5] == links.get_samples("train", 5).negative_target).all()
    for column, link in enumerate(links.get_samples("train").link):
        assert set(sampled[:, column]) == allowed[link][0]
    assert chisquare(list(Counter(sampled[:, -1]).values())).pvalue > 0.001
    assert (
        links.get_samples("test", 1).negative_target == links.get_samples("test").negative_target
    ).all()


def test_never_linked_sampler_excludes_all_partners_up_to_the_end_of_the_split(tmp_path):
    raw = make_random_events()
    links = LinkDataset(prepare_event_data(tmp_path, raw, build_event_dataset("published")))
    for split in ("train", "validation", "test"):
        end, samples = links.get_split_span(split).stop, links.get_samples(split)
        linked = set(zip(raw.source[:end], raw.target[:end], strict=True))
        assert len(samples) == links.data.metadata.sizes[split]
        assert not linked & set(zip(samples.source, samples.negative_target, strict=True))
        assert set(samples.negative_target) <= set(raw.target[:end])
    assert set(score_test_split(links.data, lambda s, c, _: c * 1.0)) == {"positive", "negative"}


@pytest.mark.parametrize("directed", [True, False])
def test_uniform_sampler_draws_unlinked_pairs_once(tmp_path, directed):
    raw, linked = make_random_snapshots(steps=40, directed=directed)
    data = prepare_link_data(tmp_path, raw, "published")
    for split in ("test", "validation", "train"):
        items = list_link_items(data, split)
        source, target = items["negative_source"], items["negative_target"]
        assert not linked[items["period"] + 1, source, target].any()
        assert (source != target).all()
    assert set(source) == set(target) == set(range(14))
    assert (LinkDataset(data).get_samples("train", 7).negative_target == target).all()
    test = list_link_items(data, "test")
    negative = score_test_split(
        data, lambda sources, candidates, _: sources[:, None] * 100.0 + candidates
    )
    assert (negative["negative"] == test["negative_source"] * 100 + test["negative_target"]).all()


def test_prepare_negatives_refuses_a_source_linked_to_every_destination(tmp_path):
    stream = build_events(np.zeros(90, int), 1 + np.arange(90) % 3, np.arange(90), bipartite=True)
    with pytest.raises(DataError, match="Node '0'"):
        prepare_event_data(tmp_path, stream, build_event_dataset("published"))
    complete = build_link_snapshots(np.ones((8, 4, 4), bool))
    for protocol in ("standard", "published"):
        with pytest.raises(DataError, match="no negative can be drawn"):
            prepare_link_data(tmp_path, complete, protocol)
