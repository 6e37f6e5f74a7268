"""What `dygbench run` prints, and how it ends."""

import io
import os
import pty
import re
import signal
import subprocess
import sys
from contextlib import suppress

import psutil
import pytest
from helpers.projects import DYGBENCH, STUDY, Project
from rich.cells import cell_len
from rich.console import Console

from dygbench.cli.progress_view import build_view
from dygbench.cli.project import TEMPLATE
from dygbench.config.plan import Trial
from dygbench.config.planning import load_plan
from dygbench.pipeline.failures import list_user_frames
from dygbench.pipeline.job_progress import ProgressWriter
from dygbench.pipeline.jobs import JobGraph
from dygbench.pipeline.run_monitor import RunMonitor
from dygbench.pipeline.time_left import RunningTime, TimeEstimator
from dygbench.report.console import LEGEND_START, rewrap_summary, wrap_paragraph
from dygbench.search.checkpoints import TrialHistory
from dygbench.utils.files import PACKAGE_DIRECTORY

TRAIN = ("train", "calls/net/dim-4")


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path).create_files()


def test_run_shows_progress_and_ends_its_jobs_on_sigterm(project):
    models = [STUDY["models"][0] | {"check_leaks": False}]
    project.edit_study(models=models, training={"max_epochs": 9999, "patience": 9999})
    controller, terminal = pty.openpty()
    with subprocess.Popen(
        [*DYGBENCH, "run", "study.yaml", "results/studies/tiny/train/calls/net/dim-4.json"],
        cwd=project.directory,
        env=os.environ | {"TERM": "xterm", "COLUMNS": "100", "NO_COLOR": "1"},
        stdout=terminal,
        stderr=terminal,
    ) as process:
        os.close(terminal)
        output, jobs = b"", []
        with (
            suppress(OSError),
            os.fdopen(controller, "rb", buffering=0) as screen,
        ):  # EIO at its end
            while chunk := screen.read(2**16):
                output += chunk
                if not jobs and re.search(rb"dim-4 +2/2 +\d+/9999 .*auroc 0\.\d+", output):
                    jobs = psutil.Process(process.pid).children(recursive=True)
                    process.terminate()
    assert process.returncode == 128 + signal.SIGTERM
    assert b"1 of 2 jobs done" in output and b"Traceback" not in output
    assert output.splitlines()[-1].endswith(b"run the same command to resume.")
    assert jobs and not [job for job in jobs if job.is_running() and job.status() != "zombie"]
    assert not list(project.directory.glob(".snakemake/locks/*"))


def test_run_prints_all_output_of_a_users_rule_and_reports_its_missing_file(project):
    project.edit_study(models=[])
    (project.directory / "Rules.smk").write_text(
        f"include: {str(TEMPLATE / 'Snakefile')!r}\n"
        "rule table:\n    output: 'table.txt'\n    shell: 'echo 7; echo; echo 7'\n"
    )
    result = project.run("table.txt", "-s", "Rules.smk", "--latency-wait", "0", check=False)
    assert result.returncode == 1 and "\n7\n\n7\n" in result.stdout
    assert "Failed: table: some output files are missing" in result.stdout


def test_interrupt_lets_the_cancel_command_finish_if_the_executor_is_unknown():
    """Under --quiet or --logger, the session does not update the monitor."""
    script = """
import signal, subprocess
from dygbench.cli import interrupts
interrupts._ESCALATION = ((0, signal.SIGKILL),)
with interrupts.InterruptHandler(interrupts.RunMonitor()):
    try:
        signal.raise_signal(signal.SIGTERM)
    finally:
        subprocess.run(["sleep", "0.3"], check=True)
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_status_accepts_a_non_ascii_name_under_an_ascii_locale(project):
    project.edit_study(name="étude", models=[])
    locale = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    result = project.run_command("status", "study.yaml", env=os.environ | locale)
    assert "?tude is not running" in result.stdout


@pytest.mark.parametrize("width", [50, 80, 200])
def test_view_shows_a_jobs_progress_file_and_keeps_names_as_text(project, width):
    project.edit_study(name="[red]a[/b] :smile:")
    monitor = RunMonitor(job_graph=JobGraph(load_plan(project.study), project.directory))
    monitor.start_run([("train", ["calls", "net", "dim-4"])], None)
    monitor.start_job(0, "train", ["calls", "net", "dim-4"], [])
    histories = {
        Trial(seed=0): TrialHistory([1, 1, 1], [0.6, 0.75, 0.7], best_epoch=2),
        Trial(seed=1): TrialHistory([1], [0.5], best_epoch=1, diverged=True),
    }
    writer = ProgressWriter(monitor.job_graph.jobs[TRAIN], [(0, t) for t in histories], 4, 0)
    writer.update_trials(0, histories)
    console = Console(file=io.StringIO(), width=width, height=24, force_terminal=False)
    console.print(build_view(monitor, TimeEstimator(monitor.scheduled_jobs)))
    text = console.file.getvalue()
    assert text.startswith("[red]a[/b] :smile:")
    assert re.search(r"train calls/net/dim-4 +(1/2 +)?3/4 +auroc 0.7500", text)
    assert max(map(cell_len, text.splitlines())) <= width


def test_time_left_scales_with_trials_and_concurrency(project):
    project.edit_study(seeds={"selection": 1, "assessment": 6})
    jobs = JobGraph(load_plan(project.study)).jobs
    train, assess = jobs[TRAIN], jobs["assess", "calls/net"]
    estimate = TimeEstimator([train, assess]).estimate_seconds_left
    assert estimate({}, {train: RunningTime(5, None)}, set(), 1) is None
    running = {train: RunningTime(5, 15)}  # two trials of 10 seconds
    assert estimate({}, running, set(), 1) == 15 + 60
    assert estimate({}, running, set(), 8) == 60
    assert estimate({}, running, {assess}, 1) == 15
    assert estimate({train: 8}, {assess: RunningTime(4, None)}, set(), 1) == 24 - 4


def test_list_user_frames_omits_libraries_and_earlier_tracebacks():
    paths = [PACKAGE_DIRECTORY / "a.py", "/home/net.py", "/lib/site-packages/torch/b.py"]
    frames = [f'  File "{path}", line 3, in forward\n    return x' for path in paths]
    header = "Traceback (most recent call last):"
    log = "\n".join([header, frames[1].replace("net", "old"), header, *frames, "ValueError: x"])
    assert list_user_frames(log) == [frames[1]]
    assert list_user_frames(log.replace(frames[1], "")) == [frames[2]]
    assert list_user_frames("Error: no traceback") == []


def test_rewrap_summary_fits_tables_and_paragraphs_to_the_width():
    table = (
        "calls\nModel  AUROC hist.  F1\n-----  -----------  ------------\nnet    1.0          2.0"
    )
    summary = f"{table}\n\n{wrap_paragraph(LEGEND_START + ' word' * 30)}\n"
    assert rewrap_summary(summary, 100) == summary
    narrow = rewrap_summary(summary, 24)
    assert max(map(len, narrow.splitlines())) <= 24
    assert "net    1.0\n\nModel  F1\n-----  ------------\nnet    2.0" in narrow
    assert narrow.count("word") == 30
