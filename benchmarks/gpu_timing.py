"""Wall-clock timing of cohorts, alone or several at once as in a job."""

import math
import time
from dataclasses import dataclass
from functools import partial

import torch
from harness import disable_stopping

from dygbench.training.cohort import TrialCohort
from dygbench.training.runtime import configure_runtime
from dygbench.training.scheduler import run_concurrently
from dygbench.training.trial_state import TrialState
from dygbench.training.trials import make_task

SETUP_EPOCHS = 2  # these run eagerly and capture the CUDA graphs


@dataclass(frozen=True)
class CohortTimes:
    """Wall-clock seconds, divided by the number of cohorts that ran at once."""

    setup: float  # building the task and the trials, and the excess of the first `SETUP_EPOCHS`
    epoch: float  # in the steady state, for all trials
    num_diverged: int


def measure_wall_seconds(device, function, *arguments):
    """The time of a call, including the kernels that it leaves in the device's queue."""
    synchronize = torch.cuda.synchronize if device == "cuda" else torch.cpu.synchronize
    synchronize()
    start_time = time.perf_counter()
    function(*arguments)
    synchronize()
    return time.perf_counter() - start_time


def measure_cohorts(experiment, model_configs, data, device, min_seconds):
    """Run a cohort of all selection trials per model configuration, concurrently.

    Returns:
        Their `CohortTimes`, from at least `min_seconds` of steady epochs, and the cohorts.
    """
    experiment, cohorts = disable_stopping(experiment), {}

    def start_cohort(index):
        task = make_task(data, experiment, model_configs[index], device)
        members = [TrialState(task, trial) for trial in experiment.list_selection_trials()]
        cohorts[index] = TrialCohort(task, members)
        run_epochs(index, SETUP_EPOCHS)

    def run_epochs(index, num_epochs):
        for _ in range(num_epochs):
            if not cohorts[index].list_running():
                raise RuntimeError(f"Every trial of {model_configs[index]} has diverged.")
            cohorts[index].run_epoch()

    def measure_calls(function, *arguments):
        calls = [partial(function, index, *arguments) for index in range(len(model_configs))]
        return measure_wall_seconds(device, run_concurrently, calls, device)

    with configure_runtime(device):
        start_seconds = measure_calls(start_cohort)
        epoch_seconds = measure_calls(run_epochs, 1)
        if epoch_seconds < min_seconds:
            num_epochs = math.ceil(min_seconds / epoch_seconds)
            epoch_seconds = measure_calls(run_epochs, num_epochs) / num_epochs
    times = CohortTimes(
        setup=max(0.0, start_seconds - SETUP_EPOCHS * epoch_seconds) / len(cohorts),
        epoch=epoch_seconds / len(cohorts),
        num_diverged=sum(len(each.members) - len(each.list_running()) for each in cohorts.values()),
    )
    return times, list(cohorts.values())
