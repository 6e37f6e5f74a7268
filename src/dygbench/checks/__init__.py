"""`dygbench check`: tests a model for common defects on tiny generated data."""

import traceback
from collections.abc import Iterator
from pathlib import Path
from typing import Literal, NamedTuple

from dygbench.checks import baseline_checks, capture, model_checks
from dygbench.checks.model_under_test import ModelUnderTest
from dygbench.config.declaration import ModelSpec
from dygbench.errors import ModelError, UserError
from dygbench.training.runtime import configure_runtime
from dygbench.types import Kind


class CheckResult(NamedTuple):
    """The name of a check, its status, and its description with the cause of a failure."""

    name: str
    status: Literal["ok", "FAILED", "skipped", "slow"]
    message: str


def run_checks(model: ModelSpec, kind: Kind) -> Iterator[CheckResult]:
    """Yield each check's result as it finishes. If the first fails, the others are not run."""
    subject = ModelUnderTest(model, kind)
    if not subject.tasks:
        raise ModelError(f"None of the tasks of {model.name} exists for {kind}.")
    checks = baseline_checks.CHECKS if model.rule else (*model_checks.CHECKS, capture.check_capture)
    for check in checks:
        name, description = check.__name__, check.__doc__ or check.__name__
        try:
            with configure_runtime():
                check(subject)
        except model_checks.CheckNotApplicable as reason:
            yield CheckResult(name, "skipped", f"{description}: {reason}")
        except capture.SlowOnGPU as reason:
            yield CheckResult(name, "slow", f"{description}\n{reason}")
        except Exception as error:
            yield CheckResult(name, "FAILED", f"{description}\n{format_error(error, model)}")
            if check is checks[0]:
                return
        else:
            yield CheckResult(name, "ok", description)


def format_error(error: Exception, model: ModelSpec) -> str:
    """The message of `error`. An unexpected one comes with its frames in the model's file."""
    if isinstance(error, UserError):
        return str(error)
    frames = traceback.extract_tb(error.__traceback__)
    model_frames = [frame for frame in frames if Path(frame.filename) == model.path] or frames[-1:]
    lines = traceback.format_list(model_frames) + traceback.format_exception_only(error)
    return "".join(lines).rstrip()
