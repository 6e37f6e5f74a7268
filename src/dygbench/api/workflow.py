"""`dygbench.run`: a study's workflow, in a subprocess."""

import logging
import os
import signal
import subprocess
import sys
from collections import deque
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from dygbench.api.results import Results
from dygbench.api.study_writer import write_study
from dygbench.config.planning import load_plan
from dygbench.errors import UserError
from dygbench.pipeline.failures import explain_failures
from dygbench.pipeline.jobs import JobGraph
from dygbench.pipeline.latest_run import read_latest_plan
from dygbench.store.paths import StudyPaths

_logger = logging.getLogger(__name__)
_MAX_ERROR_LINES = 20


def run(
    study: Path | str | Mapping[str, Any], cores: int | None = None, directory: Path | str = "."
) -> Results:
    """Run a study as `dygbench run` does. Finished trials are reused.

    It prints nothing. The lines that the command prints without a terminal go to the logger
    `dygbench`: notes as warnings, and the progress and the summary at level INFO.

    Args:
        study: A study file, or its content. In a mapping, data may be data frames or PyG objects,
            models may be classes, and relative paths start at the working directory.
        cores: The number of jobs that run in parallel. The default is one per core.
        directory: Where `results/` and `reports/` are written.

    Raises:
        UserError: The study is not valid, or a job has failed. The message lists the causes.
    """
    root = Path(directory).expanduser().resolve()
    if root.is_file():
        raise UserError(f"`directory` is {root}, which is a file.")
    study_file = write_study(study, root) if isinstance(study, Mapping) else Path(study).absolute()
    paths = StudyPaths(load_plan(study_file).name, root)
    root.mkdir(parents=True, exist_ok=True)
    previous_plan = read_latest_plan(paths)
    arguments = ["--configfile", str(study_file), "--cores", str("all" if cores is None else cores)]
    exit_status, output = _run_command(arguments, root)
    if exit_status == 0:
        return Results(paths.study, root)
    plan = read_latest_plan(paths)
    # If the workflow did not start, the manifests are those of an earlier run.
    jobs = JobGraph(plan, root) if plan and plan != previous_plan else ()
    causes = explain_failures(jobs)
    raise UserError("\n".join([f"The study {paths.study!r} has failed.", *(causes or output)]))


def _run_command(arguments: list[str], root: Path) -> tuple[int, list[str]]:
    """Log the output of `dygbench run`, and return its exit status and its last lines."""
    last_lines: deque[str] = deque(maxlen=_MAX_ERROR_LINES)
    with subprocess.Popen(
        [sys.executable, "-P", "-m", "dygbench", "run", *arguments],
        cwd=root,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        errors="replace",
        start_new_session=True,
    ) as process:
        assert process.stdout is not None
        try:
            for line in map(str.rstrip, process.stdout):
                last_lines.append(line)
                level = logging.WARNING if line.startswith("Note:") else logging.INFO
                _logger.log(level, "%s", line)
        except BaseException:
            # As Ctrl-C does in a terminal, so that Snakemake stops its jobs and drops its lock.
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGINT)
            process.communicate()
            raise
    return process.returncode, list(last_lines)
