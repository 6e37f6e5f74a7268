import numpy as np
import pytest
from helpers.data_files import list_named_edges, read_graph, write_table
from helpers.sample_tables import EDGE_HEADER

from dygbench.errors import DataError


def test_assemble_graph_sorts_by_time_endpoints_and_features(tmp_path):
    rows = np.random.default_rng(0).integers(0, 4, (300, 5)).tolist()
    path = write_table(tmp_path, "e.csv", [["time", "source", "target", "f2", "f10"], *rows])
    for first in (300, 70):
        graph = read_graph(path, first=first)
        actual = np.c_[graph.times, graph.source, graph.target, graph.features]
        assert actual.tolist() == sorted(rows)[:first]


def test_assemble_graph_drops_nodes_after_first_events(tmp_path):
    graph = read_graph(
        write_table(tmp_path, "e.csv", EDGE_HEADER + "z,a,9\na,b,1\nb,a,2\n"), first=2
    )
    assert graph.node_ids == ["a", "b"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            EDGE_HEADER + "a,b,03/04/2020\n",
            r"e\.csv, line 2, column 'time': '03/04/2020'.*`day_first",
        ),
        (EDGE_HEADER + "a,b,13/04/2020\na,b,14/04/2020\na,b,04/15/2020\n", "line 4.*'04/15/2020'"),
        (EDGE_HEADER + "a,b,2020-04-13 10:00+02:00\na,b,2020-04-13 11:00\n", "no time zone"),
        (EDGE_HEADER + "a,b,2020-02-30\n", "'2020-02-30' does not match the inferred date format"),
        (
            EDGE_HEADER + "a,b,1\n" * 100 + "\na,2\n" + "a,b,3\n" * 100,
            "line 103: 'a,2' has 2 cells",
        ),
        (EDGE_HEADER + "a,b,1\n" * 100 + "a,b,2,9\n", "line 102.*4 cells"),
        ("1,2\n" + "1,2,3\n" * 5, "line 1: '1,2' has 2 cells"),
        ("a,b,1,9\n" + "a,b,3\n" * 5, "line 1.*4 cells"),
        (EDGE_HEADER + "a,b,1\n\n# c\n,b,2\n", "line 5, column 'source'.*empty id"),
        (EDGE_HEADER + "a,b,1\na,b,\n", "line 3.*an empty time"),
        (EDGE_HEADER + "1,2,1\n2,3,1\n#3,1,2\n4,1,3\n", "'#3' may be an id or a comment"),
        (EDGE_HEADER + "1.23E+11,b,1\n", "spreadsheet has rounded"),
        ('source,target,time,note\na,b,1,\na,b,2,"open\na,b,3,\na,b,4,\n', "never closed"),
        ("source;target;time;weight\na;b;1;1.234\n", "'1.234' may have decimals or thousands"),
        ("source,target,time,size\na,b,1,2\na,b,2,3\na,b,3,oops\n", "'oops' is not a number"),
        ("source,target,time,size\na,b,1,1e99\n", "too large"),
        ("source,target,time,size\na,b,1,5\na,b,1,\n", "line 3.*is missing"),
        ("1,2,5,10\n2,3,7,20\n3,1,6,30\n", r"columns: \{time"),
        ("0,1,2\n5,6,1000\n6,7,1001\n7,5,1002\n", "`header: true`"),
        ("who,whom,when\na,b,1\n", r"'who', 'whom', 'when'.*columns: \{source"),
        ("from,to,ts,timestamp\na,b,1,2\n", "may be 'ts' or 'timestamp'"),
        ("u,i,ts\n1,2,1\n2,1,2\n", "`bipartite: true`"),
        (EDGE_HEADER, "no rows"),
        ("", "is empty"),
        ("\0\1\2", "neither text nor Parquet"),
    ],
)
def test_read_edges_refuses_invalid_or_ambiguous_file(tmp_path, text, message):
    with pytest.raises(DataError, match=message):
        read_graph(write_table(tmp_path, "e.csv", text))


def test_read_edges_follows_columns_option(tmp_path):
    path = write_table(tmp_path, "e.csv", "Report\nWho,Whom,When\na,b,1\n")
    columns = {"source": "whom", "target": 0, "time": "When"}
    assert list_named_edges(read_graph(path, columns=columns)) == [("b", "a")]
    with pytest.raises(DataError, match="Did you mean 'When'"):
        read_graph(path, columns={**columns, "time": "Whenn"})
    with pytest.raises(DataError, match="`columns` has no 'latitude'"):
        read_graph(path, columns={**columns, "latitude": 1})
