import pytest
from helpers.data_files import read_graph, write_table
from helpers.sample_tables import EDGE_HEADER

from dygbench.errors import DataError
from dygbench.io import limits


def test_read_unpacked_refuses_content_above_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_UNPACKED_BYTES", 100)
    with pytest.raises(DataError, match="more than the limit"):
        read_graph(write_table(tmp_path, "e.csv", EDGE_HEADER + "a,b,1\n" * 100))
