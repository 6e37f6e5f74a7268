"""Small tables that the tests of several readers share."""

from datetime import datetime, timedelta

import numpy as np
from helpers.data_files import make_user_dataset, write_table

from dygbench.datasets import loading

EDGE_HEADER = "source,target,time\n"
PAIRS = np.random.default_rng(0).integers(0, 25, (150, 2)).tolist()
NAMED_PAIRS = [(str(source), str(target)) for source, target in PAIRS]
TIMES = [datetime(2021, 3, 1) + timedelta(hours=6 * index) for index in range(150)]
WIDE_TEXT = "time,c,a,b\n0,3,1,2\n1,6,4,5\n"


def read_series(tmp_path, text, **options):
    return loading.read_dataset(
        make_user_dataset(write_table(tmp_path, "s.csv", text), "series", **options)
    )[0]
