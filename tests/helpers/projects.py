"""A study that takes seconds, and the ways in which a user would run it."""

import csv
import json
import multiprocessing
import os
import random
import shutil
import subprocess
import sys
from collections import Counter
from contextlib import chdir, contextmanager
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path
from threading import Thread

import yaml

import dygbench.checks.leaks  # noqa: F401 (loaded once, for every forked process)
from dygbench.config.planning import load_plan
from dygbench.config.source_hash import clear_source_cache
from dygbench.errors import UserError
from dygbench.pipeline import execution
from dygbench.pipeline.jobs import JobGraph
from dygbench.pipeline.manifests import find_stale_jobs
from dygbench.pipeline.process_setup import configure_logging
from dygbench.pipeline.publishing import update_report
from dygbench.report import build

DYGBENCH = [sys.executable, "-m", "dygbench"]
KILL_SESSION = "os.killpg(os.getsid(0), 9); os.kill(os.getpid(), 9)"
MODEL = '''
import os

import torch

from dygbench.training import trainer

# Tests make things happen in the middle of training through the environment.
ACTION = os.environ.get("TINY_ACTION", "")
if ACTION:
    trainer.CHECKPOINT_SECONDS = 0
BATCHES = iter(range(10**9))  # the leak check counts in a process of its own


class Net(torch.nn.Module):
    """Scores a pair by its two ends' embeddings."""

    kinds = ("events",)
    grid = {"dim": [4], "lr": [0.1, 0.00001], "weight_decay": [0.0]}

    def __init__(self, stream, dim):
        super().__init__()
        self.embedding = torch.nn.Embedding(stream.nodes, dim)
        self.dropout = torch.nn.Dropout(0.1)

    def forward(self, state, past, queries):
        if self.training and next(BATCHES) == 40:  # in the third epoch of two trials
            exec(ACTION)
        sources = self.dropout(self.embedding(queries.sources))
        return (sources[:, None] * self.embedding(queries.candidates)).sum(-1)
'''
CRASHING_MODEL = MODEL.replace("return (sources", "return 1 / 0 + (sources")
BASELINES = {"edgebank", "edgebank_window", "gradient_boosting", "popularity", "recency"}
STUDY = {
    "name": "tiny",
    "datasets": [{"name": "calls", "kind": "events", "path": "calls.csv"}],
    "models": [{"name": "net", "class": "net.py:Net"}],
    "grids": {"edgebank_window": {"window": [0.2]}, "popularity": {"decay": [0.9]}},
    "seeds": {"selection": 1, "assessment": 2},
    "training": {"max_epochs": 4, "patience": 50},
    "protocol": {"batch_size": 50},
}


class Project:
    """A directory with a study, its data and its model."""

    def __init__(self, directory, name="tiny", study_file="study.yaml"):
        self.directory = Path(directory)
        self.study = self.directory / study_file
        self.results = self.directory / "results/studies" / name
        self.report = self.directory / "reports" / name

    def create_files(self):
        self.directory.mkdir(parents=True, exist_ok=True)
        self.study.write_text(yaml.safe_dump(STUDY))
        (self.directory / "net.py").write_text(MODEL)
        self.write_events("calls.csv", seed=0)
        return self

    def write_events(self, name, seed):
        """Calls mostly stay within one of four groups."""
        randrange = random.Random(seed).randrange
        pairs = [
            (u, (u + 4 * randrange(1, 8) + (randrange(10) == 0)) % 32)
            for u in map(randrange, [32] * 600)
        ]
        rows = [f"{u},{v},{time}" for time, (u, v) in enumerate(pairs)]
        (self.directory / name).write_text("\n".join(["source,target,time", *rows, ""]))

    @contextmanager
    def serve_data(self):
        """Moves the data to a server on loopback, and yields the paths that it is asked for."""
        served, requested = self.directory / "server", []
        served.mkdir()
        (self.directory / "calls.csv").rename(served / "calls.csv")

        class Handler(SimpleHTTPRequestHandler):
            def log_request(self, *_):
                requested.append(self.path)

        with HTTPServer(("127.0.0.1", 0), partial(Handler, directory=served)) as server:
            Thread(target=server.serve_forever).start()
            try:
                url = f"http://127.0.0.1:{server.server_port}/calls.csv"
                self.edit_study(datasets=[{"name": "calls", "kind": "events", "url": url}])
                yield requested
            finally:
                server.shutdown()

    def edit_study(self, **changes):
        self.study.write_text(yaml.safe_dump(yaml.safe_load(self.study.read_text()) | changes))

    def run_command(self, *arguments, check=True, **options):
        return run_process([*DYGBENCH, *arguments], self.directory, check, **options)

    def run(self, *arguments, action="", **options):
        """`dygbench run` in a session of its own. The model executes `action` in epoch 3."""
        options |= {"env": os.environ | {"TINY_ACTION": action}, "start_new_session": True}
        return self.run_command("run", self.study.name, *arguments, **options)

    def build_job_graph(self):
        clear_source_cache()
        return JobGraph(load_plan(self.study))

    def list_pending_jobs(self):
        """The jobs that a run would start."""
        with chdir(self.directory):
            return {f"{job.step} {job.name}" for job in find_stale_jobs(self.build_job_graph())}

    def run_pending_jobs(self, report=False):
        """Run the pending jobs without Snakemake, up to the report. Counts the trials finished.

        They run in a forked process, so that the model's modules are imported afresh. As with
        --keep-going, a failed job stops only those that need it.
        """
        before = self.list_stored_trials()
        process = multiprocessing.get_context("fork").Process(target=self._run_jobs, args=[report])
        process.start()
        process.join()
        assert process.exitcode == 0
        after = self.list_stored_trials()
        assert before.keys() <= after.keys(), "a finished trial was deleted"
        new = (file for file in after if after[file] != before.get(file))
        return Counter("assessed" if b'"seed": 100' in f.read_bytes() else "selection" for f in new)

    def run_baseline_jobs(self):
        """Prepare the data and assess the baselines, so that a run starts fewer processes."""
        study_text = self.study.read_text()
        self.edit_study(models=[], grids=STUDY["grids"])
        self.run_pending_jobs()
        self.study.write_text(study_text)

    def _run_jobs(self, report):
        os.chdir(self.directory)
        build.iter_figures = lambda field, statistics: []  # they take most of a report's time
        configure_logging()
        job_graph, failed = self.build_job_graph(), set()
        stale_jobs = find_stale_jobs(job_graph)
        execution.freeze_plan(job_graph)
        for job in job_graph:
            if not failed.isdisjoint(job.dependencies):
                failed.add(job)
            elif job in stale_jobs and (report or job.step not in ("statistics", "tables")):
                try:
                    execution.run_job(job)
                except UserError as error:
                    print(error, file=sys.stderr)
                    failed.add(job)
        if failed and report:
            update_report(job_graph.paths, job_graph.plan)

    def list_stored_trials(self):
        files = self.directory.glob("results/store/*/*/*-*.json")
        return {file: file.stat().st_ino for file in files}

    def read_scores(self):
        return (self.report / "results.csv").read_text()

    def read_summary(self):
        """summary.txt with its line breaks undone."""
        return " ".join((self.report / "summary.txt").read_text().split())

    def list_scored_models(self, subdirectory=""):
        lines = (self.report / subdirectory / "results.csv").read_text().splitlines()
        return {row["model"] for row in csv.DictReader(lines)}

    def read_numbers(self):
        """Every trial's learning curves and scores, in full precision."""
        fields = ("status", "train_loss", "validation_curve", "validation", "test")
        records = (json.loads(file.read_bytes())["record"] for file in self.list_stored_trials())
        return {record["key"]: [record[name] for name in fields] for record in records}

    def copy_to(self, directory):
        return Project(shutil.copytree(self.directory, directory, dirs_exist_ok=True))


def run_process(command, directory, check=True, **options):
    """The finished process, with all that it printed as `stdout`."""
    streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    result = subprocess.run(command, cwd=directory, text=True, **streams, **options)
    assert not check or result.returncode == 0, result.stdout[-5000:]
    return result
