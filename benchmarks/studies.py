"""Running a study as a user does, and reading what its jobs cost."""

import json
import os
import subprocess
import sys

import pandas as pd
import yaml


def measure_total_cpu_seconds(function, *arguments):
    """The CPU time of a call, with that of the child processes that end during it."""
    start_time = sum(os.times()[:4])
    function(*arguments)
    return sum(os.times()[:4]) - start_time


def run_study(study, directory, cores):
    """The report's directory."""
    (directory / "study.yaml").write_text(yaml.safe_dump(study))
    command = [sys.executable, "-m", "dygbench", "run", "study.yaml", "--cores", str(cores)]
    result = subprocess.run(command, cwd=directory, capture_output=True, text=True)
    if result.returncode:
        sys.exit(result.stdout + result.stderr)
    return directory / "reports" / study["name"]


def read_job_manifests(study, directory):
    """Each job's `step`, `job`, `seconds` and `peak_megabytes`."""
    root = directory / "results" / "studies" / study["name"] / "receipts"
    rows = []
    for file in sorted(root.rglob("*.json")):
        step, *job = file.relative_to(root).with_suffix("").parts
        rows.append({"step": step, "job": "/".join(job), **json.loads(file.read_bytes())})
    return pd.DataFrame(rows)[["step", "job", "seconds", "peak_megabytes"]]
