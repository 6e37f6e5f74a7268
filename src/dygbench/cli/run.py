"""`run`: Snakemake, with a live display or a few plain lines in place of its log."""

import itertools
import os
import sys
import textwrap
import time
from pathlib import Path

from dygbench.cli.project import find_snakefile
from dygbench.config.yaml_loader import read_overrides, read_yaml_document
from dygbench.pipeline.failures import clear_killed_status, explain_failures, read_log_tail
from dygbench.pipeline.manifests import describe_failure, find_stale_jobs, read_manifest
from dygbench.pipeline.run_monitor import RunMonitor, StartedJob
from dygbench.report.console import print_summary
from dygbench.utils.terminal import format_count, format_duration, replace_control_characters

FLAGS_WITH_YAML_VALUE = ("--configfile", "--profile", "--workflow-profile")
PARALLELISM_FLAGS = ("-c", "-j", "--cores", "--jobs", "--profile")
_MAX_CAUSES = 10
_MAX_LOG_LINES = 10


def run_study(arguments: list[str]) -> None:
    arguments = _complete_arguments(arguments)
    if "--verbose" in arguments:
        arguments.remove("--verbose")  # a second one is Snakemake's own
        os.execv(sys.executable, [sys.executable, "-P", "-m", "snakemake", *arguments])
    if not sys.flags.safe_path:
        del sys.path[0]  # as -P does, so that the user's files cannot shadow a library
    from dygbench.cli.display import RunDisplay
    from dygbench.cli.interrupts import InterruptHandler

    monitor = RunMonitor()
    display, interrupts = RunDisplay(monitor), InterruptHandler(monitor)

    def start_run() -> None:
        interrupts.install_handlers()  # Snakemake's scheduler has replaced the handler of SIGTERM
        display.start_progress()

    monitor.on_start, is_successful = start_run, False
    with display, interrupts:
        from dygbench.pipeline.snakemake_adapter import run_snakemake

        is_successful = run_snakemake(arguments, monitor)
    if interrupts.signal_number:
        clear_killed_status(each.job for each in monitor.running.values() if each.job)
        _print_message("Interrupted. Finished work is kept: run the same command to resume.")
        sys.exit(128 + interrupts.signal_number)
    _print_outcome(monitor, is_successful)
    sys.stdout.flush()
    sys.exit(0 if is_successful else 1)


def _complete_arguments(arguments: list[str]) -> list[str]:
    """Snakemake's arguments, with the study, the Snakefile and the number of cores."""
    arguments, added = list(arguments), []
    # Snakemake parses these before the Snakefile can enforce the limits on a study's size.
    for name in _list_flag_values(arguments, ("--configfile", "--configfiles")):
        read_yaml_document(Path(name))
    for study in _list_study_arguments(arguments):
        arguments.remove(study)
        read_yaml_document(Path(study))  # Snakemake's own message would not name the fault
        added += ["--configfile", str(Path(study).absolute())]
    read_overrides(_list_flag_values(arguments, ("--config", "-C")))
    if not any(argument.startswith(("-s", "--snakefile")) for argument in arguments):
        added += ["--snakefile", str(find_snakefile())]
    if not any(argument.startswith(PARALLELISM_FLAGS) for argument in arguments):
        added += ["--cores", "all"]
    return arguments + added


def _list_flag_values(arguments: list[str], flags: tuple[str, ...]) -> list[str]:
    values, is_selected = [], False
    for argument in arguments:
        if argument.startswith("-"):
            flag, _, value = argument.partition("=")
            is_selected = argument in flags
            values += [value] if flag in flags and value else []
        elif is_selected:
            values.append(argument)
    return values


def _list_study_arguments(arguments: list[str]) -> list[str]:
    """Left among the flags, a study would be a target that Snakemake finds up to date."""
    return [
        argument
        for before, argument in itertools.pairwise(["", *arguments])
        if argument.lower().endswith((".yaml", ".yml"))
        and not (argument.startswith("-") or before.startswith(FLAGS_WITH_YAML_VALUE))
    ]


def _print_outcome(monitor: RunMonitor, is_successful: bool) -> None:
    job_graph = monitor.job_graph
    if job_graph is None:
        return
    if monitor.start_time is not None:
        duration = format_duration(time.monotonic() - monitor.start_time)
        jobs = format_count(monitor.num_jobs, "job")
        _print_message(f"Finished {monitor.num_finished} of {jobs} in {duration}.")
    if monitor.has_report or (monitor.is_up_to_date and not find_stale_jobs(job_graph)):
        print()
        print_summary(job_graph.paths)
    if is_successful or monitor.start_time is None:
        return
    causes = explain_failures(job_graph)
    causes += [_explain_by_log(each) for each in monitor.failed.values() if _lacks_manifest(each)]
    _print_message("\n".join(["", *causes[:_MAX_CAUSES]]))
    if len(causes) > _MAX_CAUSES:
        _print_message(f"There are {len(causes) - _MAX_CAUSES} more errors.")
    if monitor.log_file:
        _print_message(f"The full log is {monitor.log_file}")
    _print_message("Finished trials are kept: the same command continues the study.")


def _lacks_manifest(failed: StartedJob) -> bool:
    """As for a user's rule, or a job that could not be submitted or could not import dygbench."""
    return not (failed.job and describe_failure(failed.job, read_manifest(failed.job)))


def _explain_by_log(failed: StartedJob) -> str:
    lines = [f"Failed: {failed.label}: {failed.error or 'it exited with an error'}"]
    for log in failed.logs:
        tail = read_log_tail(log).splitlines()[-_MAX_LOG_LINES:]
        lines += [f"  (see {log})", *(textwrap.indent(line, "  ") for line in tail)]
    return "\n".join(lines)


def _print_message(text: str) -> None:
    print(replace_control_characters(text), file=sys.stderr)
