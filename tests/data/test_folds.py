from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from helpers.generated_studies import NUM_NODES, generate_graph, make_dataset_entry

from dygbench.config.planning import build_plan
from dygbench.data.containers import LabeledEventData, SeriesData
from dygbench.data.prepare import prepare_graph
from dygbench.data.scored_items import list_scored_items
from dygbench.data.split import find_event_boundaries
from dygbench.errors import DataError, StudyError
from dygbench.pipeline.jobs import JobGraph

NUM_STEPS = 90
CASES = {
    "series": ("series", {}),
    "whole_series_scaling": ("series", {"protocol": "published"}),
    "windows": ("series", {"protocol": "traffic", "lags": 3, "horizon": 2}),
    "dates": ("series", {"split": ["2020-03-14", "2020-03-15"]}),
    "snapshot_links": ("snapshots", {}),
    "uniform_negatives": ("snapshots", {"protocol": "published"}),
    "snapshot_values": ("snapshots", {"task": "node_regression"}),
    "snapshot_classes": ("snapshots", {"task": "node_classification"}),
    "event_links": ("events", {}),
    "never_linked_negatives": ("events", {"protocol": "published"}),
    "event_classes": ("events", {"task": "event_classification"}),
}


def plan_study(kind, **settings):
    return build_plan(
        {"datasets": [make_dataset_entry("d", kind, **settings)], "models": []}, Path()
    )


def generate_raw(dataset):
    rng = np.random.default_rng(0)
    raw = generate_graph(dataset, NUM_STEPS, rng)
    if dataset.has_event_labels:
        labels = rng.integers(-1, 2, len(raw.times)).astype(np.int32)
        return LabeledEventData(**vars(raw), labels=labels, classes=["a", "b"])
    return raw


def change_future(raw, last_time):
    """Other values after `last_time`, with a new node and a new class that precede the others."""
    is_later = raw.times > last_time
    if isinstance(raw, SeriesData):
        return replace(raw, values=np.where(is_later[:, None, None], 1000, raw.values))
    is_later_edge = is_later.repeat(np.diff(raw.offsets)) if hasattr(raw, "offsets") else is_later
    changes = {
        "node_ids": ["a_new_node", *raw.node_ids],
        "source": np.where(is_later_edge, 0, raw.source + 1),
        "target": raw.target + 1,
    }
    if getattr(raw, "classes", None):
        changes["classes"] = ["a_new_class", *raw.classes]
    if isinstance(raw, LabeledEventData):
        changes["labels"] = np.where(is_later, 0, raw.labels + (raw.labels >= 0))
    elif labels := getattr(raw, "labels", None):
        values = np.where(is_later.repeat(NUM_NODES), 0, labels.values + bool(raw.classes))
        changes["labels"] = replace(labels, node=labels.node + 1, values=values)
    return replace(raw, **changes)


@pytest.mark.parametrize(("kind", "settings"), CASES.values(), ids=CASES)
def test_folds_partition_the_test_split_and_keep_the_validation_size(kind, settings):
    [unfolded] = plan_study(kind, **settings).datasets
    raw = generate_raw(unfolded)
    expected = prepare_graph(raw, unfolded)
    folds = [prepare_graph(raw, each) for each in plan_study(kind, folds=3, **settings).datasets]
    np.testing.assert_array_equal(
        np.concatenate([list_scored_items(data, "test")["time"] for data in folds]),
        list_scored_items(expected, "test")["time"],
    )
    sizes = [data.metadata.sizes for data in folds]
    assert {each["validation"] for each in sizes} == {expected.metadata.sizes["validation"]}
    assert np.ptp([each["test"] for each in sizes]) <= 1
    assert np.diff([each["train"] for each in sizes]).tolist() == [s["test"] for s in sizes[:-1]]


@pytest.mark.parametrize(("kind", "settings"), CASES.values(), ids=CASES)
def test_data_after_a_fold_cannot_change_it(kind, settings):
    for dataset in plan_study(kind, folds=3, **settings).datasets[:-1]:
        raw = generate_raw(dataset)
        expected = prepare_graph(raw, dataset)
        last_time = list_scored_items(expected, "test")["time"].max()
        actual = prepare_graph(change_future(raw, last_time), dataset)
        assert (actual.fingerprint, actual.node_ids) == (expected.fingerprint, expected.node_ids)
        control = prepare_graph(change_future(raw, last_time - 1), dataset)
        is_unlabeled = dataset.has_event_labels and raw.labels[raw.times == last_time][0] < 0
        assert is_unlabeled or control.fingerprint != expected.fingerprint


@pytest.mark.parametrize("seed", range(5))
def test_event_folds_keep_equal_times_together(seed):
    times = np.sort(np.random.default_rng(seed).integers(0, 80, 500))
    datasets = plan_study("events", folds=4).datasets
    boundaries = np.array([find_event_boundaries(times, each, False) for each in datasets])
    assert (np.diff(boundaries) > 0).all()
    assert boundaries[:, 2].tolist() == [*boundaries[1:, 1], len(times)]
    assert (times[boundaries[:, :2] - 1] < times[boundaries[:, :2]]).all()


@pytest.mark.parametrize(
    ("settings", "minimum"), [({"folds": 15}, 1), ({"folds": 5, "horizon": 3}, 3)]
)
def test_every_fold_refuses_a_test_split_that_is_too_short(settings, minimum):
    for dataset in plan_study("series", **settings).datasets:
        with pytest.raises(DataError, match=f"^d: `folds` is .* 14 steps .* at least {minimum}"):
            prepare_graph(generate_raw(dataset), dataset)


@pytest.mark.parametrize("folds", [0, -2, 101, 10**30, 2.5, True, "three", [2]])
def test_plan_refuses_an_invalid_fold_count(folds):
    with pytest.raises(StudyError, match=r"datasets\[0\].folds: .*from 1 to 100"):
        plan_study("series", folds=folds)


@pytest.mark.parametrize("protocol", ["dyglib", "tgb"])
def test_plan_refuses_folds_with_the_negatives_of_a_fixed_split(protocol):
    with pytest.raises(StudyError, match="one fixed split"):
        plan_study("events", folds=2, protocol=protocol)


def test_plan_refuses_a_dataset_with_the_name_of_a_fold():
    entries = [make_dataset_entry("d", "series", folds=2), make_dataset_entry("d.fold1", "series")]
    with pytest.raises(StudyError, match=r"`d\.fold1` is listed twice"):
        build_plan({"datasets": entries, "models": []}, Path())


def test_one_fold_changes_no_job_key_and_is_not_serialized():
    plans = plan_study("series"), plan_study("series", folds=1)
    expected, actual = ([job.key for job in JobGraph(plan)] for plan in plans)
    assert actual == expected
    assert not {"folds", "fold", "boundaries"} & plans[1].datasets[0].model_dump().keys()
