"""The command line. Each subcommand parses its arguments and calls one function."""

import argparse
import errno
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from dygbench import __version__
from dygbench.config.specs import KIND_SPECS, TASK_SPECS
from dygbench.errors import UserError
from dygbench.pipeline.process_setup import configure_logging
from dygbench.utils.suggestions import find_close_name
from dygbench.utils.terminal import (
    describe_encoding_error,
    replace_unencodable_output,
    restart_in_utf8_mode_if_ascii,
)

STEPS = ("download", "prepare", "train", "select", "assess", "statistics", "tables")


class _ArgumentParser(argparse.ArgumentParser):
    def _check_value(self, action: argparse.Action, value: Any) -> None:
        """`suggest_on_error` would also suggest choices that are not close."""
        if action.choices is not None and value not in action.choices:
            names = [name for name in action.choices if name not in STEPS]
            hint = f" Did you mean `{name}`?" if (name := find_close_name(value, names)) else ""
            raise argparse.ArgumentError(
                action, f"invalid choice `{value}`.{hint} Valid: {', '.join(names)}."
            )


def main(arguments: Sequence[str] | None = None) -> None:
    if arguments is None:
        restart_in_utf8_mode_if_ascii()
    arguments = list(sys.argv[1:] if arguments is None else arguments)
    # Snakemake's flags pass through as they are, which argparse cannot do.
    is_passthrough = arguments[:1] == ["run"] and arguments[1:] not in (["-h"], ["--help"])
    options = vars(
        build_parser().parse_args(["run", "--", *arguments[1:]] if is_passthrough else arguments)
    )
    function, is_step = options.pop("function"), "step" in options
    replace_unencodable_output()
    configure_logging()
    try:
        resolve_name(f"dygbench.{function}")(**options)
        sys.stdout.flush()
    except UserError as error:
        sys.exit(f"Error: {error}")
    except UnicodeEncodeError as error:
        if is_step:
            raise
        sys.exit(f"Error: {describe_encoding_error(error)}")
    except BrokenPipeError:  # as under `| head`; a normal exit would flush again
        os._exit(141)
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT):
            raise
        sys.exit(
            f"Error: {error.strerror}. Free some space, then give the same command to continue."
        )
    except KeyboardInterrupt:
        sys.exit(130)
    if is_step:
        # Everything is written, and tearing torch down takes as long as a short job.
        sys.stderr.flush()
        os._exit(0)


def build_parser() -> argparse.ArgumentParser:
    main_parser = _ArgumentParser(
        prog="dygbench",
        description="Benchmarks of deep models for dynamic graphs.",
        epilog=f"The workflow's rules call these: {', '.join(STEPS)}.",
    )
    main_parser.add_argument("--version", action="version", version=f"dygbench {__version__}")
    commands = main_parser.add_subparsers(required=True, metavar="COMMAND")

    def add_command(name: str, function: str, summary: str) -> Any:
        subparser = commands.add_parser(name, help=summary, description=summary)
        subparser.set_defaults(function=function)
        return subparser

    init = add_command("init", "cli.project:init_project", "make a directory to run studies in")
    init.add_argument("directory", type=Path, metavar="DIR")

    run = add_command("run", "cli.run:run_study", "run a study (default: config.yaml)")
    run.add_argument("arguments", nargs="*", metavar="[STUDY.yaml] [snakemake's flags]")
    run.epilog = "--verbose prints Snakemake's log instead of the progress. -n is a dry run."

    add_command("list", "cli.describe:list_all", "show the data sets and the models")

    inspect = add_command(
        "inspect", "cli.describe:print_inspection", "show how a data file is read"
    )
    inspect.add_argument("path", type=Path, metavar="FILE")
    inspect.add_argument("--kind", choices=KIND_SPECS, required=True)
    inspect.add_argument("--task", choices=TASK_SPECS)
    inspect.add_argument("--edges", metavar="FILE", help="a series' graph")
    inspect.add_argument("--nodes", metavar="FILE", help="a table of features and labels")
    inspect.add_argument("--covariates", metavar="FILE", help="a series' covariates file")
    inspect.add_argument("--every", metavar="PERIOD", help="the length of a step, such as 1D")
    _add_assignment_argument(inspect, "--set", "any other reading option of a data set's entry")
    inspect.add_argument("--json", action="store_true", dest="as_json")

    check = add_command(
        "check", "cli.describe:print_check_results", "test a model for the usual faults"
    )
    check.add_argument("model", metavar="MODEL", help="a built-in name, or file.py:Class")
    check.add_argument("--kind", choices=KIND_SPECS)

    debug = add_command("debug", "cli.debug:debug_trial", "run one trial in the foreground")
    _add_study_arguments(debug)
    debug.add_argument("--dataset", required=True)
    debug.add_argument("--model", required=True)
    debug.add_argument("--seed", type=int, default=0)
    debug.add_argument("--epochs", type=int, help="instead of the study's max_epochs")
    debug.add_argument("--assess", action="store_true", help="score the test data too")
    _add_assignment_argument(
        debug, "--set", "a hyperparameter; the others take their first value", "assignments"
    )

    _add_study_arguments(
        add_command("status", "cli.status:print_status", "show a study's progress")
    )
    _add_study_arguments(
        add_command("report", "cli.project:rebuild_report", "report what is finished so far")
    )

    _add_predict_arguments(
        add_command(
            "predict",
            "cli.predict:write_predictions",
            "forecast, classify or rank links with a finished study's model",
        )
    )

    clean = add_command("clean", "cli.clean:clean_results", "remove what no named study uses")
    clean.add_argument("studies", nargs="+", type=Path, metavar="STUDY.yaml")
    clean.add_argument("--yes", action="store_true", help="do not ask")
    _add_directory_argument(clean)

    for name in STEPS:
        step = commands.add_parser(name, description=f"Run one {name} job of a started study.")
        step.set_defaults(function="pipeline.execution:execute_job_command", step=name)
        step.add_argument("plan", type=Path, help="results/studies/<study>/plan.json")
        step.add_argument("name", help="such as montevideo/dcrnn")
    return main_parser


def _add_predict_arguments(command: argparse.ArgumentParser) -> None:
    _add_study_arguments(command)
    command.add_argument("--dataset", help="optional if the study has only one")
    command.add_argument("--model", help="default: the one with the best validation score")
    command.add_argument("--seed", type=int, help="default: the mean of all assessed seeds")
    command.add_argument("--output", "-o", type=Path, required=True, metavar="FILE.csv")
    command.add_argument("--force", action="store_true", help="replace an existing output file")
    for flag, summary in (
        ("--data", "all of the data, or its recent part (default: the study's)"),
        ("--edges", "replaces a series' graph"),
        ("--nodes", "replaces the table of features and labels"),
        ("--covariates", "replaces a series' covariates file"),
        ("--sources", "links: the ids whose destinations are ranked (default: all)"),
        ("--pairs", "links: the pairs to score instead"),
    ):
        command.add_argument(flag, type=Path, metavar="FILE", help=summary)
    command.add_argument(
        "--top-k", type=int, metavar="K", help="links: destinations per source (default: 10)"
    )
    command.add_argument("--time", help="links of events: when they would occur")
    command.add_argument("--level", type=float, help="forecasts: interval coverage (default: 0.9)")
    _add_assignment_argument(command, "--set", "a reading option for --data")


def _add_study_arguments(command: argparse.ArgumentParser) -> None:
    command.add_argument("study", nargs="?", type=Path, metavar="STUDY.yaml")
    _add_directory_argument(command)
    _add_assignment_argument(command, "--config", "a setting that the run was given", "config")


def _add_directory_argument(command: argparse.ArgumentParser) -> None:
    command.add_argument(
        "--directory",
        "-d",
        type=Path,
        default=Path(),
        metavar="DIR",
        help="the directory that holds results/",
    )


def _add_assignment_argument(
    command: argparse.ArgumentParser, flag: str, summary: str, dest: str = "options"
) -> None:
    command.add_argument(
        flag, action="extend", nargs="+", default=[], dest=dest, metavar="KEY=VALUE", help=summary
    )
