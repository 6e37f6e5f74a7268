"""A snapshot of a run's progress, as a rich renderable or as one plain line."""

import time
from dataclasses import dataclass

from rich.console import Console, ConsoleOptions, RenderResult
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from dygbench.pipeline.job_progress import JobProgress, read_progress
from dygbench.pipeline.jobs import ExperimentJob, Job
from dygbench.pipeline.resources import is_training_job
from dygbench.pipeline.run_monitor import RunMonitor, StartedJob
from dygbench.pipeline.time_left import RunningTime, TimeEstimator
from dygbench.utils.terminal import format_count, format_duration, replace_control_characters

_MAX_ROWS = 20
_NUM_OTHER_LINES = 7
_MIN_WIDTH_FOR_ALL_COLUMNS = 72
_MAX_WIDTH = 100


@dataclass(frozen=True)
class JobRow:
    started: StartedJob
    seconds: float
    progress: JobProgress | None


@dataclass(frozen=True)
class ProgressView:
    study: str
    num_jobs: int
    num_finished: int
    num_failed: int
    seconds: float
    seconds_left: float | None
    rows: list[JobRow]

    def format_line(self) -> str:
        return f"[{format_duration(self.seconds)}] {self._format_counts()}, {self._format_time()}"

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        width = min(options.max_width, _MAX_WIDTH)
        status = f"{self._format_counts()}, {self._format_time()}"
        yield _make_text(f"{self.study}  {format_duration(self.seconds)}", "bold")
        yield ProgressBar(self.num_jobs, self.num_finished, width, complete_style="green")
        yield Text(f"\n{status}", "red" if self.num_failed else "")
        max_rows = max(1, min(_MAX_ROWS, options.size.height - _NUM_OTHER_LINES))
        if self.rows:
            yield _build_table(self.rows[:max_rows], width)
        if len(self.rows) > max_rows:
            yield Text(f"and {len(self.rows) - max_rows} more jobs", "dim")
        yield Text()  # the terminal echoes ^C here; after a full line it would shift the display

    def _format_counts(self) -> str:
        failed = f", {self.num_failed} failed" if self.num_failed else ""
        return f"{self.num_finished} of {format_count(self.num_jobs, 'job')} done{failed}"

    def _format_time(self) -> str:
        if self.seconds_left is None:
            return "time left unknown"
        return f"about {format_duration(self.seconds_left)} left"


def build_view(monitor: RunMonitor, estimator: TimeEstimator) -> ProgressView:
    """Reads the progress file of each running job that trains."""
    assert monitor.job_graph is not None and monitor.start_time is not None
    now, rows, running = time.monotonic(), [], dict[Job, RunningTime]()
    for started in monitor.running.copy().values():
        job, seconds = started.job, now - started.start_time
        progress = read_progress(job) if job and is_training_job(job) else None
        rows.append(JobRow(started, seconds, progress))
        if job:
            running[job] = RunningTime(seconds, progress.seconds_left if progress else None)
    failed = monitor.failed.copy().values()
    blocked = {each.job for each in failed if each.job}
    for job in monitor.job_graph if blocked else ():
        if not blocked.isdisjoint(job.dependencies):
            blocked.add(job)
    return ProgressView(
        study=monitor.job_graph.plan.name,
        num_jobs=monitor.num_jobs,
        num_finished=monitor.num_finished,
        num_failed=len(failed),
        seconds=now - monitor.start_time,
        seconds_left=estimator.estimate_seconds_left(
            monitor.durations.copy(), running, blocked, monitor.max_concurrency
        ),
        rows=sorted(rows, key=lambda row: row.progress is None),
    )


def _build_table(rows: list[JobRow], width: int) -> Table:
    """The column `Job` takes the width that the others leave."""
    headers = ["Job", "Trials", "Epoch", "Best validation", "Time"]
    shown = [0, 1, 2, 3, 4] if width >= _MIN_WIDTH_FOR_ALL_COLUMNS else [0, 2, 3]
    table = Table(box=None, pad_edge=False, header_style="dim", width=width)
    table.add_column(headers[0], ratio=1, no_wrap=True)
    for index in shown[1:]:
        table.add_column(headers[index], justify="right", no_wrap=True)
    for cells in map(_format_cells, rows):
        table.add_row(*(_make_text(cells[i], "cyan" if i == 3 else "") for i in shown))
    return table


def _format_cells(row: JobRow) -> list[str]:
    job, progress = row.started.job, row.progress
    trials = epoch = score = ""
    if progress and isinstance(job, ExperimentJob):
        trials = f"{progress.num_running}/{progress.num_trials}"
        epoch = f"{progress.epoch}/{job.dataset.training.max_epochs}"
        if progress.best_score is not None:
            score = f"{job.dataset.select_by} {progress.best_score:#.4g}"
    return [row.started.label, trials, epoch, score, format_duration(row.seconds)]


def _make_text(content: str, style: str) -> Text:
    """A `Text` is never parsed as markup."""
    return Text(replace_control_characters(content), style, no_wrap=True, overflow="ellipsis")
