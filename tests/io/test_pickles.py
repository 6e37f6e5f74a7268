import os
import pickle

import numpy as np
import pytest

from dygbench.errors import DataError
from dygbench.io.pickles import load_restricted_pickle


def test_load_restricted_pickle_executes_no_code(tmp_path):
    class DirectoryMaker:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    for content in (DirectoryMaker(), np.array([None])):
        (tmp_path / "p.pkl").write_bytes(pickle.dumps(content, protocol=2))
        with pytest.raises(DataError, match="was refused"):
            load_restricted_pickle(tmp_path / "p.pkl")
    assert not (tmp_path / "made").exists()
