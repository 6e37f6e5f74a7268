"""Every use of Snakemake's internals: its workflow object, logger and `.snakemake` files."""

import io
import logging
import re
import shutil
import sys
from collections.abc import Callable, Iterable
from contextlib import redirect_stderr
from pathlib import Path
from types import ModuleType
from typing import Any

from snakemake.common import NOTHING_TO_BE_DONE_MSG
from snakemake.logging import logger
from snakemake.resources import Resource
from snakemake.settings.types import DeploymentMethod
from snakemake_interface_common.exceptions import WorkflowError
from snakemake_interface_logger_plugins.base import LogHandlerBase
from snakemake_interface_logger_plugins.common import LogEvent, logger_plugin_module_prefix
from snakemake_interface_logger_plugins.registry import LoggerPluginRegistry

from dygbench.pipeline.run_monitor import RunMonitor

__all__ = ["SnakemakeAdapter", "WorkflowError", "logger", "remove_leftovers", "run_snakemake"]

_LOCK_DIRECTORY = Path(".snakemake/locks")
_BACKUP_DIRECTORY = Path(".snakemake/backups")
_LOGGER_PLUGIN = "dygbench"
# With one of these options, the user has asked for Snakemake's own output.
_LOG_OPTIONS = ("dryrun", "touch", "logger", "verbose", "debug", "debug_dag", "immediate_submit")
# The beginnings of messages that each run logs, or each run with a failed job.
_ROUTINE_MESSAGES = (
    "host: ",
    "Assuming unrestricted shared filesystem",
    "Building DAG of jobs",
    "Using shell: ",
    "Group jobs: inactive",
    "Conda environments: ignored",
    "Singularity containers: ignored",
    "Exiting because a job execution failed",
    "RuleException:\nCalledProcessError",
    "WorkflowError:\nAt least one job did not complete",
)
# Snakemake logs no `JOB_ERROR` event for this failure.
_MISSING_OUTPUT = re.compile(r"^Job (\d+) +completed successfully, but some output", re.MULTILINE)

# Takes the names of a resource and a rule, and a job's wildcards.
type ResourceFilter = Callable[[str, str, Iterable[str]], bool]


class SnakemakeAdapter:
    """Wraps the `workflow` object that a Snakefile sees."""

    def __init__(self, workflow: Any) -> None:
        self._workflow = workflow

    @property
    def monitor(self) -> RunMonitor | None:
        """The monitor that `run_snakemake` was given, if it replaces Snakemake's log."""
        handlers = self._workflow.logger_manager.get_log_handlers()
        return next((each.monitor for each in handlers if isinstance(each, _MonitorHandler)), None)

    @property
    def log_file(self) -> Path | None:
        return next(map(Path, self._workflow.logger_manager.get_logfile()), None)

    @property
    def is_main_process(self) -> bool:
        """False in the Snakemake process that a cluster job starts."""
        return bool(self._workflow.is_main_process)

    @property
    def is_dry_run(self) -> bool:
        return bool(self._workflow.output_settings.dryrun)

    @property
    def is_local(self) -> bool:
        """Whether jobs run on this machine."""
        return not self._workflow.non_local_exec

    @property
    def uses_conda(self) -> bool:
        return DeploymentMethod.CONDA in self._workflow.deployment_settings.deployment_method

    @property
    def snakefile(self) -> Path:
        return Path(self._workflow.main_snakefile)

    def list_scheduled_jobs(self) -> list[tuple[str, list[str]]]:
        """The rule name and the wildcards of each job that the DAG has to run."""
        jobs = self._workflow.dag.needrun_jobs()
        return [(job.rule.name, list(job.wildcards)) for job in jobs]

    def list_config_files(self) -> list[Path]:
        """The arguments of --configfile."""
        return list(map(Path, self._workflow.overwrite_configfiles))

    def list_config_arguments(self) -> list[str]:
        """The KEY=VALUE arguments of --config."""
        return list(self._workflow.config_settings.config_args or ())

    def set_job_config_file(self, path: Path) -> None:
        """Give cluster jobs `path` in place of the user's --configfile and --config."""
        self._workflow.config_settings.configfiles = [path.absolute()]
        self._workflow.config_settings.config_args = []

    def is_forced(self, rule_name: str, output: Path) -> bool:
        """Whether --forceall, --forcerun or --force names this rule or this output file.

        Snakemake has these settings only after it has read the Snakefile.
        """
        settings = self._workflow.dag_settings
        names = {*settings.forcerun, *(settings.targets if settings.forcetargets else ())}
        is_named = rule_name in names or any(Path(n).resolve() == output.resolve() for n in names)
        return bool(settings.forceall or is_named)

    def force_output(self, output: Path) -> None:
        """Rerun the job that writes `output`. It has an effect only while the DAG is built."""
        self._workflow.dag.forcefiles.add(str(output))

    def set_resource_limit(self, name: str, limit: int) -> None:
        """Limit the total over running jobs, whatever --resources or a profile gives for `name`."""
        self._workflow.register_resource(name, limit)

    def get_resource_setting(self, rule_name: str, name: str) -> str:
        """The unevaluated text from --set-resources or else --default-resources; "" if unset."""
        settings = self._workflow.resource_settings
        overwritten = settings._parsed_overwrite_resources.get(rule_name, {})
        source = overwritten if name in overwritten else settings._parsed_default_resources
        return str(source.get(name).raw or "")

    def restrict_default_resources(self, names: Iterable[str], is_excluded: ResourceFilter) -> None:
        """Unset these --default-resources for excluded jobs, in rules that are defined later."""
        defaults = self._workflow.resource_settings._parsed_default_resources
        for name in set(names) & set(defaults):
            defaults[name] = _restrict_resource(defaults[name], Resource(name, None), is_excluded)

    def restrict_rule_resources(
        self, rule_name: str, names: Iterable[str], is_excluded: ResourceFilter
    ) -> None:
        """Replace these --set-resources by their defaults for the rule's excluded jobs.

        The rule must be defined later.
        """
        settings = self._workflow.resource_settings
        overwritten = settings._parsed_overwrite_resources.get(rule_name, {})
        for name in set(names) & set(overwritten):
            default = settings._parsed_default_resources.get(name)
            if name == "gpu":  # a generic profile's submit command needs a number
                default = Resource(name, 0)
            overwritten[name] = _restrict_resource(overwritten[name], default, is_excluded)


def run_snakemake(arguments: list[str], monitor: RunMonitor) -> bool:
    """Run Snakemake's command line in this process, with `monitor` in place of its console log.

    Returns:
        Whether it succeeded.
    """
    from snakemake.cli import args_to_api, parse_args
    from snakemake.exceptions import print_exception

    parser_output, is_monitored = io.StringIO(), False  # a usage error, or the profiles' names
    try:
        try:
            with redirect_stderr(parser_output):
                parser, options = parse_args(arguments)
            has_log_option = any(getattr(options, name) for name in _LOG_OPTIONS)
            is_monitored = options.quiet is None and not has_log_option
        finally:
            sys.stderr.write("" if is_monitored else parser_output.getvalue())
        if is_monitored:
            plugin = ModuleType(f"{logger_plugin_module_prefix}{_LOGGER_PLUGIN}")
            vars(plugin)["LogHandler"] = type(
                "LogHandler", (_MonitorHandler,), {"monitor": monitor}
            )
            LoggerPluginRegistry().register_plugin(plugin.__name__, plugin)
            options.logger = [_LOGGER_PLUGIN]
        return bool(args_to_api(options, parser))
    except Exception as error:
        print_exception(error)
        return False


class _MonitorHandler(LogHandlerBase):
    """A logger plugin. Snakemake still writes its full log to a file."""

    monitor: RunMonitor
    writes_to_stream = has_filter = has_formatter = True
    writes_to_file = needs_rulegraph = False

    def emit(self, record: logging.LogRecord) -> None:
        monitor, fields, message = self.monitor, vars(record), record.getMessage()
        match fields.get("event"):
            case LogEvent.JOB_INFO:
                wildcards, logs = list(fields["wildcards"].values()), list(map(Path, fields["log"]))
                monitor.start_job(fields["jobid"], fields["rule_name"], wildcards, logs)
            case LogEvent.JOB_FINISHED:
                monitor.finish_job(fields["job_id"])
            case LogEvent.JOB_ERROR:
                monitor.fail_job(fields["jobid"], fields["rule_msg"] or "")
            case LogEvent.GROUP_ERROR:
                for job in fields["job_error_info"]:
                    monitor.fail_job(job["jobid"], message)
            case LogEvent.SHELLCMD if self.common_settings.printshellcmds:
                monitor.messages.append(fields.get("cmd") or "")
            case None | LogEvent.ERROR if not message.startswith(_ROUTINE_MESSAGES):
                if missing_output := _MISSING_OUTPUT.search(message):
                    monitor.fail_job(int(missing_output[1]), "some output files are missing")
                monitor.is_up_to_date |= message == NOTHING_TO_BE_DONE_MSG
                # Before the first job, these tell of conda environments, --unlock and the like.
                is_preparing = monitor.start_time is None and not monitor.is_up_to_date
                if record.levelno >= logging.WARNING or is_preparing:
                    monitor.messages.append(message)
                elif message == NOTHING_TO_BE_DONE_MSG:
                    monitor.messages.append("Nothing to be done: all results are up to date.")


def _restrict_resource(resource: Any, fallback: Any, is_excluded: ResourceFilter) -> Any:
    """`raw` is kept, since Snakemake passes it to the process that a cluster job starts."""

    def evaluate_resource(wildcards: Iterable[str], **arguments: Any) -> Any:
        is_replaced = is_excluded(resource.name, arguments["rulename"], wildcards)
        return (fallback if is_replaced else resource).evaluate(wildcards, **arguments).value

    return Resource(resource.name, evaluate_resource, raw=resource.raw)


def remove_leftovers(output_directories: Iterable[Path]) -> bool:
    """Remove the locks and backups that a killed run has left for these relative directories.

    Returns:
        Whether there was a lock.
    """
    prefixes = []
    for directory in output_directories:
        prefixes.append(f"{directory}/")
        # An output marked `update` is copied there before its job, which fails on a leftover.
        shutil.rmtree(_BACKUP_DIRECTORY / directory, ignore_errors=True)
    locks = _LOCK_DIRECTORY.glob("*.lock")
    stale_locks = [lock for lock in locks if any(map(lock.read_text().__contains__, prefixes))]
    for lock in stale_locks:
        lock.unlink()
    return bool(stale_locks)
