"""Categorical features, and the edge features of snapshots."""

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import static_cases
from helpers.data_files import make_user_dataset, read_graph, write_table
from helpers.holiday_sales import make_sales, write_frame
from torch_geometric.data import Data

import dygbench
from dygbench.config.models import resolve_model_class
from dygbench.data.prepare import prepare_graph
from dygbench.datasets.loading import load_dataset, read_dataset
from dygbench.errors import DataError
from dygbench.training.runtime import emulate_gpu

ROW_COUNT = 120


def make_payments():
    generator = np.random.default_rng(0)
    channel = generator.choice(["atm", "web", ""], ROW_COUNT)
    channel[-5:] = "app"  # after the training split
    return pd.DataFrame(
        {
            "source": generator.integers(0, 8, ROW_COUNT),
            "target": generator.integers(8, 16, ROW_COUNT),
            "time": np.arange(ROW_COUNT),
            "channel": channel,
            "amount": generator.integers(1, 99, ROW_COUNT),
        }
    )


def encode_manually(frame):
    indicators = {name: (frame.channel == name).astype(int) for name in ("atm", "web")}
    return frame.drop(columns="channel").assign(**indicators)


def prepare_frames(kind, frames, directory, reference=None, **options):
    dataset = make_user_dataset(directory / "table.csv", kind, **options)
    graph, _ = read_dataset(dataset, frames, reference)
    return prepare_graph(graph, dataset, reference=reference)


PAYMENTS = make_payments()
ACCOUNTS = pd.DataFrame({"node": range(17), "channel": ["web", "atm"] * 8 + ["app"], "amount": 1})
LOADS = make_sales(40).assign(channel=PAYMENTS.channel).rename(columns={"is_holiday": "amount"})
SNAPSHOTS = {"every": 10}


@pytest.mark.parametrize(
    ("kind", "role", "table", "frames", "options"),
    [
        ("events", "features", "path", {"path": PAYMENTS}, {}),
        ("events", "node_features", "nodes", {"path": PAYMENTS, "nodes": ACCOUNTS}, {}),
        ("snapshots", "edge_features", "path", {"path": PAYMENTS}, SNAPSHOTS),
        ("snapshots", "node_features", "nodes", {"path": PAYMENTS, "nodes": ACCOUNTS}, SNAPSHOTS),
        ("series", "covariates", "path", {"path": LOADS}, {"target": "sales"}),
        ("series", "known_covariates", "path", {"path": LOADS}, {"horizon": 2}),
        (
            "series",
            "known_covariates",
            "covariates",
            {"path": LOADS[["date", "shop", "sales"]], "covariates": LOADS.drop(columns="sales")},
            {},
        ),
    ],
)
def test_categories_equal_indicators_of_the_training_vocabulary(
    tmp_path, kind, role, table, frames, options
):
    columns = {role: ["channel", "amount"]}
    actual = prepare_frames(kind, frames, tmp_path, columns=columns, **options)
    manual = frames | {table: encode_manually(frames[table])}
    manual_columns = {role: ["amount", "atm", "web"]}
    expected = prepare_frames(kind, manual, tmp_path, columns=manual_columns, **options)
    assert actual.metadata.arrays == expected.metadata.arrays
    assert list(actual.vocabularies.values()) == [{"channel": ["atm", "web"]}]

    # Later data lacks one trained category, and its new one looks like a number.
    later = frames | {table: frames[table].replace({"channel": {"atm": "7", "app": "7", "": "7"}})}
    actual = prepare_frames(kind, later, tmp_path, actual, columns=columns, **options)
    manual = later | {table: encode_manually(later[table])}
    expected = prepare_frames(kind, manual, tmp_path, expected, columns=manual_columns, **options)
    assert actual.metadata.arrays == expected.metadata.arrays


def test_text_is_a_feature_only_if_it_is_listed(tmp_path):
    path = write_frame(tmp_path, "payments.csv", PAYMENTS)
    assert read_graph(path).features.shape[1] == 1
    assert read_graph(path, columns={"categories": "channel"}).features.shape[1] == 4


def test_categories_ignore_case_and_spacing_and_may_be_numbers(tmp_path):
    text = (
        "source,target,time,kind,code\na,b,1,Debit  Card,7\na,b,2, debit card.,7.0\na,b,3,N/A,12\n"
    )
    graph = read_graph(
        write_table(tmp_path, "e.csv", text), columns={"categories": ["kind", "code"]}
    )
    assert graph.features.tolist() == [[1, 0, 1], [1, 0, 1], [0, 1, 0]]


@pytest.mark.parametrize(
    ("cells", "columns", "message"),
    [
        ([f"id{row}" for row in range(120)], {"categories": "x"}, "120 distinct .* limit .* 100"),
        ([f"id{row % 90}" for row in range(120)], {"features": "x"}, "identifier or free text"),
        (["12kg", "13kg"] * 60, {"features": "x"}, "'12kg' is not a number. If .* categories"),
        (["atm"] + ["3"] * 119, {"features": "x"}, "'atm' is not a number"),
        ([""] * 119 + ["atm"], {"features": "x"}, "'x' has no value in the training split"),
        (["atm"] * 120, {"categories": "z"}, "`categories` lists 'z', but no table"),
    ],
)
def test_invalid_categorical_column_is_refused(tmp_path, cells, columns, message):
    with pytest.raises(DataError, match=message):
        prepare_frames("events", {"path": PAYMENTS.assign(x=cells)}, tmp_path, columns=columns)


@pytest.mark.parametrize(("directed", "expected"), [(True, [2, 8, 5]), (False, [4, 4, 5, 5])])
def test_snapshots_average_the_features_of_repeated_edges(tmp_path, directed, expected):
    text = "source,target,step,amount\na,b,1,5\nb,a,0,8\na,b,0,1\na,b,0,3\n"
    options = {"directed": directed, "columns": {"edge_features": "amount"}}
    graph = read_graph(write_table(tmp_path, "e.csv", text), "snapshots", **options)
    assert graph.edge_features[:, 0].tolist() == expected


def test_pyg_snapshots_keep_a_listed_attribute(tmp_path):
    edge_index, edge_attr = torch.tensor([[1, 0], [0, 1]]), torch.tensor([[1.0, 2], [3, 4]])
    steps = [Data(edge_index=edge_index, edge_attr=edge_attr + step) for step in range(2)]
    columns = {"edge_features": "edge_attr"}
    dataset = make_user_dataset(tmp_path / "steps.pt", "snapshots", columns=columns)
    graph = load_dataset(dataset, {"path": steps}).graph
    assert graph.edge_features.tolist() == [[3, 4], [1, 2], [4, 5], [2, 3]]


class SummingModel(torch.nn.Module):
    grid = {"lr": [0.01]}

    def __init__(self, edge_features):
        super().__init__()
        self.linear = torch.nn.Linear(edge_features, 4)

    def forward(self, x, edge_index, edge_attr, state):
        return x.new_zeros(len(x), 4).index_add(0, edge_index[1], self.linear(edge_attr)), None


class RecordingModel(SummingModel):
    calls = []

    def forward(self, x, edge_index, edge_attr, state):
        self.calls.append((edge_index, edge_attr))
        return super().forward(x, edge_index, edge_attr, state)


def test_plain_module_receives_each_edges_features():
    frame = PAYMENTS.assign(start=PAYMENTS.source, stop=PAYMENTS.target)
    options = {"columns": {"edge_features": ["start", "stop"]}, "max_epochs": 1, **SNAPSHOTS}
    dygbench.fit(SummingModel, frame, kind="snapshots", **options)  # it passes the leak check
    dygbench.fit(RecordingModel, frame, kind="snapshots", check_leaks=False, **options)
    endpoints = torch.cat([edge_index for edge_index, _ in RecordingModel.calls], dim=1)
    features = torch.cat([edge_attr for _, edge_attr in RecordingModel.calls]).T
    for expected, actual in zip(endpoints, features, strict=True):
        assert np.corrcoef(expected, actual)[0, 1] == pytest.approx(1)


def test_edge_features_are_constants_of_a_captured_step(tmp_path, caplog):
    path = write_frame(tmp_path, "payments.csv", PAYMENTS)
    raw = read_graph(path, "snapshots", columns={"edge_features": "amount"}, **SNAPSHOTS)
    spec = resolve_model_class(SummingModel, ("snapshots",))
    case = static_cases.prepare_case(spec, "sparse_links", raw=raw, epochs=3)
    expected = static_cases.train_cohort(case)
    with emulate_gpu():
        actual = static_cases.train_cohort(case)
    assert not caplog.messages  # a fallback to eager steps is logged
    static_cases.assert_same_results(actual, expected)
