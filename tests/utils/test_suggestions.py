import random

import pytest

from dygbench.cli.main import main
from dygbench.config.declaration import list_built_in_models
from dygbench.config.schema import DatasetEntry
from dygbench.utils.suggestions import count_edits, find_close_name

NAMES = [*list_built_in_models(), *DatasetEntry.model_fields, "max_epochs", "lr", "When"]


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        *[(value, None) for value in ("xgboost", "quantiles", "arima", "prophet", "x", "", 7)],
        ("TGN", "tgn"),
        ("tng", "tgn"),
        ("tgnn", "tgn"),
        ("dcrn", "dcrnn"),
        ("GraphWaveNet", "graph_wavenet"),
        ("gcrn-gru", "gcrn_gru"),
        ("horizn", "horizon"),
        ("epochs", "max_epochs"),
        ("when", "When"),
    ],
)
def test_find_close_name_suggests_only_close_names(value, expected):
    assert find_close_name(value, NAMES) == expected


def test_find_close_name_corrects_every_transposition():
    for name in list_built_in_models():
        for i in range(len(name) - 1):
            assert find_close_name(name[:i] + name[i + 1] + name[i] + name[i + 2 :], NAMES) == name


def test_count_edits_equals_known_distances_and_is_symmetric():
    assert [count_edits("kitten", "sitting"), count_edits("ca", "abc")] == [3, 3]
    assert [count_edits("ab", "ba"), count_edits("", "abc")] == [1, 3]
    rng = random.Random(0)
    for _ in range(200):
        first, second = ("".join(rng.choices("abc", k=rng.randrange(6))) for _ in range(2))
        assert count_edits(first, second) == count_edits(second, first)


@pytest.mark.parametrize(("command", "is_suggested"), [("stauts", True), ("start", False)])
def test_main_suggests_only_a_close_command(command, is_suggested, capsys):
    with pytest.raises(SystemExit):
        main([command])
    assert ("Did you mean `status`" in capsys.readouterr().err) == is_suggested
