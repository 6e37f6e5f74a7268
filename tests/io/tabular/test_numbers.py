import pytest
from helpers.data_files import read_graph, write_table


@pytest.mark.parametrize(
    ("cells", "options", "expected"),
    [
        (["1.234,5", "2"], {}, [1234.5, 2]),
        (["1,234.5", "2"], {}, [1234.5, 2]),
        (["1 234,5", "\u22122"], {}, [1234.5, -2]),
        (["1,250", "2"], {"decimal": ","}, [1.25, 2]),
        (["1,250", "2"], {"decimal": "."}, [1250, 2]),
    ],
)
def test_parse_numbers_removes_thousands_separators(tmp_path, cells, options, expected):
    text = "source;target;time;weight\n" + "".join(f"a;b;{t};{c}\n" for t, c in enumerate(cells))
    assert (
        read_graph(write_table(tmp_path, "e.csv", text), **options).features[:, 0].tolist()
        == expected
    )
