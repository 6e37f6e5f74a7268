"""What the speed benchmarks share: preparing data and timing an epoch.

All times are CPU seconds on one thread. The peer runs in the same process as the engine, so it
gets the same allocator settings and flushed denormals.
"""

import statistics
import time
from functools import partial
from pathlib import Path

from dygbench.config.planning import build_plan
from dygbench.data.prepare import prepare_graph
from dygbench.datasets.loading import load_dataset
from dygbench.training.cohort import TrialCohort
from dygbench.training.runtime import configure_runtime
from dygbench.training.trial_state import TrialState
from dygbench.training.trials import make_task
from dygbench.utils.allocator import configure_allocator

MIN_SECONDS = 5.0


def plan_study(entry, models, protocol, data_directory):
    """The plan of a study on one data set, with the default grids of `protocol`."""
    study = {"name": "benchmark", "protocol": protocol, "datasets": [entry], "models": models}
    return build_plan({**study, "data_dir": str(data_directory.resolve())}, Path.cwd())


def prepare_experiments(entry, models, protocol, data_directory, temporary_directory):
    """A data set's experiments by model, with the paper's grids, and its prepared data."""
    plan = plan_study(entry, models, protocol, data_directory)
    [dataset] = plan.datasets
    data = prepare_graph(
        load_dataset(dataset).graph,
        dataset,
        Path(temporary_directory) / f"{dataset.name}-{protocol}",
    )
    return {experiment.model.name: experiment for experiment in plan.cells}, data


def measure_alternately(measurements, clock, at_least, device="cpu"):
    """The mean result of each function, which is called until it has taken `at_least` seconds.

    They alternate, so that a change in the machine's load affects all.
    """
    results, durations = [[] for _ in measurements], [0.0] * len(measurements)

    def record_result(index):
        start_time = clock()
        results[index].append(measurements[index]())
        durations[index] += clock() - start_time

    configure_allocator()
    with configure_runtime(device):
        for index in range(len(measurements)):
            record_result(index)
            if durations[index] < at_least:  # a short first call mostly measures page faults
                results[index], durations[index] = [], 0.0
        while min(durations) < at_least:
            record_result(durations.index(min(durations)))
    return [statistics.mean(samples) for samples in results]


def measure_mean_seconds(runs, clock, at_least, device="cpu"):
    """Each run's mean time, from `measure_alternately`."""

    def time_run(run):
        start_time = clock()
        run()
        return clock() - start_time

    return measure_alternately([partial(time_run, run) for run in runs], clock, at_least, device)


def measure_engine_seconds(cohorts, clock=time.process_time, beside=(), at_least=MIN_SECONDS):
    """One epoch's time per trial in each cohort, and then the time of each call `beside` them."""
    runs = [*(cohort.run_epoch for cohort in cohorts), *beside]
    seconds = measure_mean_seconds(runs, clock, at_least, cohorts[0].task.device.type)
    for index, cohort in enumerate(cohorts):
        assert len(cohort.list_running()) == len(cohort.members), "a trial diverged and left early"
        seconds[index] /= len(cohort.members)
    return seconds


def disable_stopping(experiment):
    training = experiment.dataset.training.model_copy(
        update={"patience": 10**6, "max_epochs": 10**6}
    )
    return experiment.model_copy(
        update={"dataset": experiment.dataset.model_copy(update={"training": training})}
    )


def build_cohorts(experiment, model_config, data, sizes, device="cpu"):
    """Cohorts of these sizes, which never stop; None is the whole grid's."""
    experiment = disable_stopping(experiment)
    configure_allocator()
    task = make_task(data, experiment, model_config, device)
    grid = experiment.list_selection_trials()
    one_per_seed = grid[:: len(experiment.list_optimizer_configs())]

    def build_cohort(trials):
        return TrialCohort(task, [TrialState(task, trial) for trial in trials])

    with configure_runtime(device):
        # What a job computes once (operators, a reservoir's states) is not part of an epoch.
        build_cohort(one_per_seed[: 1 if task.mixes_seeds else None]).run_epoch()
        return [build_cohort(grid if size is None else one_per_seed[:size]) for size in sizes]
