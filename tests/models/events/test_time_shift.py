"""Test events come after gaps that are longer than any in training."""

from pathlib import Path

import numpy as np
import pytest
from helpers.event_data import (
    MODELS,
    build_event_dataset,
    build_event_task,
    fit_and_predict,
    make_random_events,
    prepare_event_data,
)
from sklearn.metrics import roc_auc_score

from dygbench.config.planning import build_plan
from dygbench.data.prepare import prepare_graph
from dygbench.datasets.loading import load_dataset


def test_tgn_keeps_its_auroc_in_the_sparse_test_split_of_uci_messages(real_data, tmp_path):
    """Training covers 44 of the 194 days. A time code that wraps around scores 0.84."""
    study = {"name": "shift", "datasets": ["uci_messages"], "models": ["tgn"]}
    [dataset] = build_plan(study | {"data_dir": str(real_data)}, Path.cwd()).datasets
    data = prepare_graph(load_dataset(dataset).graph, dataset, tmp_path / "data")
    logits = fit_and_predict(data, MODELS["tgn"], dataset, epochs=2, dim=32, layers=1)
    truth = np.repeat([1, 0], len(logits["positive"]))
    assert roc_auc_score(truth, np.concatenate([logits["positive"], logits["negative"]])) > 0.9


@pytest.mark.parametrize("name", ["jodie", "dyrep", "tgat", "tgn", "caw", "tpnet"])
@pytest.mark.parametrize(("protocol", "max_frequency"), [("standard", 1), ("published", 4)])
def test_time_code_has_low_frequencies_only_for_log_gaps(tmp_path, name, protocol, max_frequency):
    """Linear gaps concentrate near zero, so only high frequencies separate them."""
    dataset = build_event_dataset(protocol)
    network = build_event_task(
        prepare_event_data(tmp_path, make_random_events(), dataset), MODELS[name], dataset
    ).build_model()
    codes = [
        parameter for key, parameter in network.named_parameters() if key.endswith("frequency")
    ]
    assert {code.max().item() for code in codes} == {max_frequency}
