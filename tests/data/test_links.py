"""The scored links, and their ranks."""

import numpy as np
import pytest
from helpers.event_data import (
    MODELS,
    build_event_dataset,
    build_link_snapshots,
    fit_and_predict,
    make_random_events,
    make_random_snapshots,
    prepare_event_data,
    prepare_link_data,
)
from helpers.link_cases import create_stream_with_one_new_target, score_test_split

from dygbench.data.links import list_link_items


@pytest.mark.parametrize("directed", [True, False])
def test_list_link_items_gives_the_edges_of_the_next_snapshot(tmp_path, directed):
    raw, linked = make_random_snapshots(directed=directed)
    items = list_link_items(prepare_link_data(tmp_path, raw), "test")
    counts = np.zeros(linked.shape, int)
    np.add.at(counts, (items["period"] + 1, items["source"], items["target"]), 1)
    if not directed:
        counts, linked = counts + counts.transpose(0, 2, 1), linked & ~np.eye(14, dtype=bool)
    assert (counts[8:] == linked[8:]).all()
    assert (items["time"] == raw.times[items["period"] + 1]).all()


def test_predict_gives_a_constant_scorer_the_middle_rank(tmp_path):
    data = prepare_event_data(tmp_path, make_random_events(events=1500, nodes=120))
    seen = []

    def score_constant(sources, candidates, link):
        seen.extend(candidates[:, 3:])
        return np.zeros(candidates.shape)

    assert set(score_test_split(data, score_constant)["rank"]) == {1 + 100 / 2}
    assert {len(set(row)) for row in seen} == {100}
    assert np.isnan(score_test_split(data, lambda s, c, _: np.full(c.shape, np.nan))["rank"]).all()


@pytest.mark.parametrize("model", ["edgebank", "tgn"])
def test_predict_observes_a_batch_without_candidates_but_does_not_score_it(tmp_path, model):
    raw = create_stream_with_one_new_target(170, 190)  # the test split's first batch is 170 to 185
    data = prepare_event_data(tmp_path, raw)
    items, predictions = list_link_items(data, "test"), fit_and_predict(data, MODELS[model])
    assert data.metadata.statistics["unscored_links"] == 16
    assert list(items["time"]) == list(range(186, 200))
    assert {len(values) for values in (items | predictions).values()} == {14}
    if model == "edgebank":
        repeated = np.isin(raw.source[186:190], raw.source[170:186])
        assert repeated.any() and list(predictions["positive"][:4] > 0) == list(repeated)


@pytest.mark.parametrize("kind", ["events", "snapshots"])
def test_list_link_items_keeps_published_negatives_when_ranking_drops_links(tmp_path, kind):
    if kind == "events":
        raw = create_stream_with_one_new_target(180, 183)
    else:
        linked = make_random_snapshots()[1]
        linked[:8, :, 13], linked[8, 0, 13] = False, True
        raw = build_link_snapshots(linked)

    def get_rows(hard_negatives):
        dataset = build_event_dataset("published", kind, hard_negatives=hard_negatives)
        data = prepare_event_data(tmp_path, raw, dataset.model_copy(update={"split": (0.5, 0.7)}))
        items = list_link_items(data, "test")
        columns = ("time", "source", "target", "negative_source", "negative_target")
        rows = set(zip(*(items[column] for column in columns), strict=True))
        return rows, data.metadata.statistics["unscored_links"]

    (all_rows, _), (ranked_rows, num_unscored) = get_rows(False), get_rows(True)
    assert ranked_rows < all_rows and len(all_rows - ranked_rows) == num_unscored
