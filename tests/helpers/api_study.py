"""The tables of a small study with every task, and a runner that needs no Snakemake."""

from contextlib import chdir

import numpy as np
import pandas as pd
import pytest

from dygbench.config.planning import build_plan
from dygbench.pipeline import execution
from dygbench.pipeline.jobs import JobGraph
from dygbench.report import build

DAYS = pd.date_range("2024-01-01", periods=80, tz="UTC")
STUDY_DAY_COUNT = 60  # the remaining days extend the data
NODES = ["007", "7", "NA", "x", "y", "z", "zz", "zzz"]
NEW_NODE = "00"  # sorts before every id in NODES
LINKS, CLASSES, SERIES, STREAM = "=links", "classes", "007", "NA"
MODELS = {LINKS: "gclstm", CLASSES: "gclstm", SERIES: "tgcn", STREAM: "tgn"}


def make_tables():
    rng = np.random.default_rng(0)
    day = np.repeat(np.arange(len(DAYS)), 6)
    source = rng.integers(0, 8, len(day))
    target = (source + rng.integers(1, 4, len(day))) % 8
    links = pd.DataFrame({"source": np.take(NODES, source), "target": np.take(NODES, target)})
    links["time"] = DAYS[day] + pd.to_timedelta(np.arange(len(day)) % 6, "h")
    links.loc[(day >= STUDY_DAY_COUNT) & (source == 0), "source"] = NEW_NODE
    speeds = pd.DataFrame(rng.normal(50, 5, (len(DAYS), 8)).round(2), columns=NODES)
    speeds.loc[STUDY_DAY_COUNT:] *= 100
    speeds.insert(0, "time", DAYS)
    labels = pd.MultiIndex.from_product([DAYS, [*NODES, NEW_NODE]], names=["time", "node"])
    labels = labels.to_frame(index=False)
    labels = labels[(labels.node != NEW_NODE) | (labels.time >= DAYS[STUDY_DAY_COUNT])]
    labels = labels.assign(size=rng.normal(size=len(labels)).round(3))
    labels["label"] = np.where(labels["size"] > 0, "big", "small")
    return {"links": links, "speeds": speeds, "labels": labels}


def run_in_process(content, study_directory):
    """Run every job of a study, without figures."""
    with chdir(study_directory), pytest.MonkeyPatch.context() as patch:
        patch.setattr(build, "iter_figures", lambda *_: [])
        job_graph = JobGraph(build_plan(content, study_directory))
        execution.freeze_plan(job_graph)
        for job in job_graph:
            execution.run_job(job)
