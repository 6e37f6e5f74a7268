"""Which links `prepare_links` scores, and which data it refuses."""

import pytest
from helpers import data_files
from helpers.event_data import (
    build_event_dataset,
    build_link_snapshots,
    make_random_snapshots,
    prepare_event_data,
    prepare_link_data,
)
from helpers.link_cases import create_stream_with_one_new_target

from dygbench.data.links import list_link_items
from dygbench.datasets.loading import load_dataset
from dygbench.errors import DataError


@pytest.mark.parametrize(("split", "first"), [("train", 0), ("validation", 140), ("test", 170)])
def test_prepare_links_refuses_a_split_without_a_scored_link(tmp_path, split, first):
    raw = create_stream_with_one_new_target(first, 200)
    with pytest.raises(DataError, match=f"links of the {split} split, so none can be scored"):
        prepare_event_data(tmp_path, raw, build_event_dataset(batch_size=256))


def test_prepare_links_refuses_a_split_without_links(tmp_path):
    _, linked = make_random_snapshots()
    linked[8:] = False
    with pytest.raises(DataError, match="test split has no links"):
        prepare_link_data(tmp_path, build_link_snapshots(linked))


@pytest.mark.parametrize("name", ["bitcoin_otc", "uci_messages"])
def test_prepare_links_scores_every_test_link_of_real_streams(real_data, tmp_path, name):
    dataset = data_files.build_dataset_config(tmp_path, {"name": name}, data_dir=str(real_data))
    data = prepare_event_data(tmp_path, load_dataset(dataset).graph, dataset)
    assert data.metadata.statistics["unscored_links"] == 0
    assert len(list_link_items(data, "test")["target"]) == data.metadata.sizes["test"]
