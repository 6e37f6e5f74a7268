"""Which columns are used, and the record of that."""

import pytest
from helpers.data_files import make_user_dataset, read_graph, write_table

from dygbench.datasets.inspection import inspect_file
from dygbench.datasets.loading import load_dataset, prepare_dataset
from dygbench.datasets.publishers.jodie import JODIE_HEADER
from dygbench.errors import DataError

NO_EDGE_FEATURES_REASON = "unused: not listed under `edge_features`"
IGNORED = "unused: listed under `ignore`"
JODIE = JODIE_HEADER.decode() + "\n0,0,1,0,0.5,2\n1,0,2,1,1.5,3\n"


def get_roles(path, kind="events", **options):
    return inspect_file(path, kind, **options).roles[path.name]


@pytest.mark.parametrize(
    ("name", "values", "expected"),
    [
        ("is_holiday", (0, 1), "features"),
        ("isWeekend", ("true", "false"), "features"),
        ("no_of_items", (2, 3), "features"),
        ("t_max", (21.5, 18), "features"),
        ("travel_time", (300, 420), "features"),
        ("heat_index", (30.5, 31), "features"),
        ("amount_paid", (30, 31), "features"),
        ("bid", (30, 31), "features"),
        ("label", (0, 1), "unused: named like an outcome"),
        ("isFraud", (0, 1), "unused: named like an outcome"),
        ("Is Laundering", (0, 1), "unused: named like an outcome"),
        ("is_train", (0, 1), "unused: named like a split"),
        ("next_speed", (3, 4), "unused: named like a later value"),
        ("bikeid", (14529, 14529), "unused: identifier"),
        ("JOBID", (7, 8), "unused: identifier"),
        ("invoice_no", (536365, 536366), "unused: identifier"),
        ("index", (0, 1), "unused: identifier"),
        ("closing_time", (1600000900, 1600000950), "unused: another time"),
        ("remark", ("a", "b"), "unused: not numeric"),
    ],
)
def test_take_features_records_choice_by_name_and_values(tmp_path, name, values, expected):
    rows = [("a", "b", 1600000000 + index, value) for index, value in enumerate(values)]
    path = write_table(tmp_path, "e.csv", [("source", "target", "time", name), *rows])
    assert get_roles(path)[name] == expected
    assert read_graph(path).features.shape[1] == (expected == "features")


def test_take_features_excludes_possible_time_beside_undated_times(tmp_path):
    path = write_table(tmp_path, "e.csv", "source,target,time,ban_time\na,b,1,7\n")
    assert get_roles(path)["ban_time"] == "unused: another time"


def test_prepare_dataset_records_every_column_outside_the_fingerprint(tmp_path):
    def prepare_table(header, suffix):
        rows = [f"n{i % 7},n{i * 3 % 11},{i // 5}{suffix}\n" for i in [*range(100), 0]]
        path = write_table(tmp_path, "e.csv", header + "\n" + "".join(rows))
        return prepare_dataset(make_user_dataset(path, "snapshots"), tmp_path / str(len(suffix)))

    prepared = prepare_table("from,to,step,amount,memo,memo", ",2.5,x,y")
    assert prepared.metadata.columns == {
        "e.csv": {
            "from": "source",
            "to": "target",
            "step": "step",
            "amount": NO_EDGE_FEATURES_REASON,
            "memo (#4)": "unused: not numeric",
            "memo (#5)": "unused: not numeric",
        }
    }
    assert prepared.metadata.notes == ["e.csv: merged 1 repeats of an edge within a step."]
    assert prepared.fingerprint == prepare_table("from,to,step", "").fingerprint


def test_load_dataset_bounds_record_of_wide_table(tmp_path):
    header = ["source", "target", "time", *(f"f{i}" for i in range(300)), "label"]
    comments = [[f"#c{i}"] for i in range(90)]
    rows = [["a", "b", *[time] * 302] for time in range(2)]
    path = write_table(tmp_path, "e.csv", [header, rows[0], *comments, *[rows[1]] * 20])
    loaded = load_dataset(make_user_dataset(path))
    assert list(loaded.columns["e.csv"])[3:] == [
        "f0", "f1", "f2", "f3", "f4", "f5 to f299 (295 columns)", "label",
    ]  # fmt: skip
    assert len(loaded.notes) == 21


def test_record_column_separates_files_of_same_name(tmp_path):
    (tmp_path / "nodes").mkdir()
    nodes = write_table(tmp_path / "nodes", "t.csv", "id,size\na,1\nb,2\n")
    path = write_table(tmp_path, "t.csv", "from,to,time,size\na,b,1,5\n")
    columns = load_dataset(make_user_dataset(path, nodes=nodes)).columns
    assert [roles["size"] for roles in columns.values()] == ["features", "node_features"]


def test_ignore_drops_a_name_from_every_table_and_a_position_from_the_main_one(tmp_path):
    path = write_table(tmp_path, "e.csv", "from,to,ts,time,size,cost,fee\na,b,9,1,5,6,7\n")
    nodes = write_table(tmp_path, "n.csv", "id,Size,age,rank\na,1,30,1\nb,2,40,2\n")
    options = {"nodes": str(nodes), "columns": {"ignore": ["size", 2, "rank", "fee"]}}
    graph = read_graph(path, **options)
    assert graph.times.tolist() == [1]
    assert (graph.features.tolist(), graph.node_features.tolist()) == ([[6]], [[30], [40]])
    assert get_roles(path, **options)["size"] == IGNORED


@pytest.mark.parametrize(
    ("text", "options", "shape"),
    [
        ("time,a,b,total\n0,1,2,3\n1,2,3,5\n", {}, (2, 2, 1)),
        ("time,node,v,total\n0,a,1,3\n0,b,2,3\n", {"target": "v"}, (1, 2, 1)),
    ],
)
def test_ignore_drops_a_column_of_a_series(tmp_path, text, options, shape):
    edges = write_table(tmp_path, "g.csv", "from,to\na,b\n")
    path = write_table(tmp_path, "s.csv", text)
    graph = read_graph(path, "series", edges=edges, columns={"ignore": "total"}, **options)
    assert graph.values.shape == shape


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"ignore": ["sise"]}, "`ignore` lists 'sise'"),
        ({"ignore": [9]}, "no column 9 for `ignore`"),
        ({"ignore": "size", "features": "size"}, "cannot also be"),
    ],
)
def test_ignore_refuses_absent_or_assigned_column(tmp_path, columns, message):
    with pytest.raises(DataError, match=message):
        read_graph(write_table(tmp_path, "e.csv", "from,to,time,size\na,b,1,5\n"), columns=columns)


@pytest.mark.parametrize(
    ("columns", "expected"),
    [
        ({}, [[0.5, 2], [1.5, 3]]),
        ({"features": []}, [[], []]),
        ({"ignore": "comma_separated_list_of_features"}, [[], []]),
        ({"features": ["state_label", 4]}, [[0, 0.5, 2], [1, 1.5, 3]]),
    ],
)
def test_read_jodie_edges_follows_columns_option(tmp_path, columns, expected):
    assert (
        read_graph(write_table(tmp_path, "e.csv", JODIE), columns=columns).features.tolist()
        == expected
    )


def test_read_jodie_edges_records_unused_columns(tmp_path):
    path = write_table(tmp_path, "e.csv", JODIE.replace("user_id,item_id", "source,destination"))
    assert get_roles(path)["state_label"] == "unused: named like an outcome"
    assert (
        get_roles(path, "snapshots")["comma_separated_list_of_features"] == NO_EDGE_FEATURES_REASON
    )
