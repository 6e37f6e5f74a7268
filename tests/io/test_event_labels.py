"""Reading the labels of events."""

import numpy as np
import pandas as pd
import pytest
import torch
from helpers.labeled_events import make_payments, plan_payments, prepare_payments
from torch_geometric.data import TemporalData

from dygbench.config.planning import build_plan
from dygbench.datasets.inspection import inspect_file
from dygbench.datasets.loading import load_dataset, read_dataset
from dygbench.datasets.publishers.jodie import JODIE_HEADER
from dygbench.errors import DataError, StudyError


def read_text(directory, text, **options):
    (directory / "payments.csv").write_text(text)
    [dataset] = plan_payments(directory, **options).datasets
    return read_dataset(dataset)[0]


def list_names(graph):
    return [graph.classes[label] if label >= 0 else None for label in graph.labels]


@pytest.mark.parametrize(
    ("header", "options"),
    [
        ("src,dst,time,churned,amount\n", {"target": "churned"}),
        ("src,dst,time,weight,amount\n", {"target": "weight"}),
        ("src,dst,time,target,amount\n", {"target": "target"}),
        ("src,dst,time,Label,amount\n", {"target": None}),
        ("", {"target": None, "columns": {"label": 3, "time": 2}}),
        (JODIE_HEADER.decode() + "\n", {"target": None}),
        (JODIE_HEADER.decode() + "\n", {"target": "state_label"}),
    ],
)
def test_labels_follow_their_events_and_are_no_feature(tmp_path, header, options):
    rows = "1,7,30,1.0,0.5\n2,8,10,0,1.5\n1,8,20,,2.5\n3,7,40,1,3.5\n"
    graph = read_text(tmp_path, header + rows, first=3, **options)
    assert list_names(graph) == ["0", None, "1"]
    assert graph.features.tolist() == [[1.5], [2.5], [0.5]]


def test_row_order_of_equal_events_does_not_matter(tmp_path):
    rows = ["a,b,1,Spam", "a,b,1,unknown", "a,b,1,ham", "a,c,0,spam"]
    for ordered in (rows, rows[::-1]):
        graph = read_text(tmp_path, "\n".join(["source,target,time,status", *ordered]))
        assert list_names(graph) == ["spam", "ham", "spam", None]


def test_temporal_data_gives_its_y(tmp_path):
    stream = TemporalData(
        *torch.tensor([[0, 1, 2], [5, 5, 6], [3, 2, 1]]), y=torch.tensor([4, -1, 2])
    )
    [dataset] = plan_payments(tmp_path, target=None).datasets
    assert list_names(read_dataset(dataset, {"path": stream})[0]) == ["2", None, "4"]


@pytest.mark.parametrize(
    ("names", "positive", "expected"),
    [
        (("fraud", "legit"), None, "fraud"),
        (("spam", "ham"), None, "spam"),
        (("fraud", "legit"), "Legit", "legit"),
        ((False, True), None, "true"),
        ((0, 1), 0, "0"),
        (("no", "yes"), False, "no"),
    ],
)
def test_positive_class_is_the_given_true_or_rare_one(tmp_path, names, positive, expected):
    table = make_payments().dropna()
    table["status"] = table.status.map(dict(zip(("fraud", "legit"), names, strict=True)))
    data = prepare_payments(table, tmp_path, positive=positive)
    assert data.classes[1] == data.metadata.statistics["positive_class"] == expected
    assert (data["event_labels"] == 1).tolist() == [
        str(x).lower() == expected for x in table.status
    ]


def test_undirected_events_keep_their_source_and_lose_the_labels_of_self_loops(tmp_path):
    table = make_payments().dropna()
    table.loc[::7, "target"] = table.source
    data = prepare_payments(table, tmp_path, directed=False)
    table = table[table.source != table.target]
    assert np.take(data.classes, data["event_labels"]).tolist() == table.status.tolist()
    assert np.take(data.node_ids, data.links.source).tolist() == table.source.tolist()


def test_inspection_counts_classes_and_positives(tmp_path):
    table = make_payments()
    table.to_csv(path := tmp_path / "payments.csv", index=False)
    result = inspect_file(path, "events", "event_classification", target="status")
    assert result.roles[path.name]["status"] == "label"
    assert result.summary["classes"] == table.status.value_counts().to_dict()
    assert result.summary["positive"] == "fraud"
    assert result.summary["positives"]["test"] == (table.status[-45:] == "fraud").sum()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"target": "statu"}, "no column 'statu' for `target`. Did you mean 'status'"),
        ({"target": None}, "no column is known to be the label.*Set `target`"),
        ({"columns": {"features": ["amount", "status"]}}, "'status' cannot also be the features"),
        ({"positive": "spam"}, "`positive` must be one of two classes"),
    ],
)
def test_invalid_options_are_refused(tmp_path, options, message):
    with pytest.raises(DataError, match=message):
        prepare_payments(make_payments(), tmp_path, **options)


@pytest.mark.parametrize(
    ("start", "label", "message"),
    [
        (250, "legit", "every label in the test split is 'legit'"),
        (250, None, "no event in the test split has a label"),
        (0, None, "every label is missing"),
    ],
)
def test_split_without_two_classes_is_refused(tmp_path, start, label, message):
    table = make_payments()
    table.loc[start:, "status"] = label
    with pytest.raises(DataError, match=message):
        prepare_payments(table, tmp_path)


def test_class_with_one_row_is_noted(tmp_path):
    table = make_payments()
    table.loc[7, "status"] = "lgeit"
    [dataset] = plan_payments(tmp_path).datasets
    assert "'lgeit' has only one row" in load_dataset(dataset, {"path": table}).notes[-1]


def test_target_needs_the_task(tmp_path):
    entry = {"name": "payments", "kind": "events", "path": "payments.csv", "target": "status"}
    with pytest.raises(StudyError, match="specify event_classification"):
        build_plan({"datasets": [entry], "models": []}, tmp_path)


def test_feature_that_determines_the_class_is_refused_unless_listed(tmp_path):
    table = make_payments()
    table["refund"] = (table.status == "fraud") * table.amount.abs()
    with pytest.raises(DataError, match=r"'refund' was chosen .* determines the class"):
        prepare_payments(table, tmp_path)
    data = prepare_payments(table, tmp_path, columns={"features": ["amount", "refund"]})
    assert data.events.features.shape[1] == 2


def test_feature_that_determines_a_very_rare_class_is_refused(tmp_path):
    index = np.arange(200_000)
    table = pd.DataFrame({"source": index, "target": 0, "time": index})
    table["status"] = index % 20_000 == 1
    table["refund"] = table.status * np.random.default_rng(0).uniform(1, 2, len(index))
    with pytest.raises(DataError, match="'refund' was chosen"):
        prepare_payments(table, tmp_path)


def test_node_table_cannot_leak_the_label(tmp_path):
    users = np.arange(200)
    events = pd.DataFrame({"source": users, "target": 0, "time": users, "status": users % 3 == 0})
    nodes = pd.DataFrame({"node": users, "age": users % 7, "status": (users % 3 == 0) * 1})
    [dataset] = plan_payments(tmp_path, nodes="nodes.csv").datasets
    graph = load_dataset(dataset, {"path": events, "nodes": nodes}).graph
    assert graph.node_features.tolist() == nodes[["age"]].to_numpy().tolist()
    with pytest.raises(DataError, match=r"'closed' was chosen .* determines the class"):
        load_dataset(dataset, {"path": events, "nodes": nodes.rename(columns={"status": "closed"})})
