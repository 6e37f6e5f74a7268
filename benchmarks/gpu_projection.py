"""The hours of studies/paper.yaml on one GPU: `projection.py --device cuda`.

For each experiment, a few sampled architectures run at once, each with all its selection trials,
as in a job. Their time per architecture is multiplied by the grid's architectures, plus one for the
assessment. Each counts one set-up and `EPOCHS` epochs.

Only a leading part of each data set is timed, and the epochs are scaled up by its length. That
overestimates the costs that occur once per epoch, and underestimates graphs and neighborhoods that
grow later; --length shows the effect of both. The set-up is not scaled in "Total". The last column
scales it too, which bounds its eager epochs from above.

Left out: preparation, testing, process start-up, checkpoints, and the epochs for which a cohort's
last trials outlast the mean. A job runs up to eight architectures at once, which may be faster.
"""

import tempfile
from concurrent.futures import as_completed
from pathlib import Path

import numpy as np
from gpu_timing import measure_cohorts
from gpu_worker import DeviceWorker, start_process_pool
from harness import plan_study
from paper_study import EPOCHS, PAPER, is_trained_in_paper, sample_model_configs
from reading import populate_served_directory

from dygbench.data.prepare import prepare_graph
from dygbench.data.prepared import PreparedData
from dygbench.datasets.loading import load_dataset

AIM_HOURS = 24
MIN_SECONDS = 0.2  # of steady epochs, per experiment
TIMEOUT_SECONDS = 90  # per experiment, times --length
# The timed training and validation lengths, near the study's proportion of 70 to 15.
TIMED_WINDOWS = 5, 1
TIMED_BATCHES = 42, 9
COLUMNS = "Data", "Trials", "Epochs (h)", "Set-up (h)", "Total (h)", "With scaled set-up (h)"


def prepare_leading_part(name, options, output_directory):
    """The trained experiments, the timed data's directory, and the whole length over its length."""
    raw_directory = output_directory / "raw"
    (raw_directory / name).mkdir(parents=True)
    populate_served_directory(name, options.data_dir.resolve() / name, raw_directory / name)
    plan = plan_study(name, PAPER["models"], PAPER["protocol"], raw_directory)
    [dataset] = plan.datasets
    graph = load_dataset(dataset).graph
    data = prepare_graph(graph, dataset, output_directory / f"{name}-whole")
    sizes, protocol = data.metadata.sizes, dataset.protocol
    whole_length, total_length = sizes["train"] + sizes["validation"], sum(sizes.values())
    is_stream = dataset.kind_spec.is_stream
    unit, counts = (
        (protocol.batch_size, TIMED_BATCHES) if is_stream else (protocol.window, TIMED_WINDOWS)
    )
    boundaries = np.cumsum(counts) * unit * options.length
    if boundaries[1] < whole_length:
        # Fractions are rounded down to a step. No split may end with a short, padded batch.
        offset = -0.5 if is_stream else 0.5
        entry = {"name": name, "split": ((boundaries + offset) / total_length).tolist()}
        if not is_stream:
            entry["protocol"] = {"split_rule": "from_start"}
        plan = plan_study(entry, PAPER["models"], PAPER["protocol"], raw_directory)
        data = prepare_graph(graph, plan.datasets[0], output_directory / f"{name}-leading")
        sizes = data.metadata.sizes
    scale = whole_length / (sizes["train"] + sizes["validation"])
    return list(filter(is_trained_in_paper, plan.cells)), data.directory, scale


def measure_experiment(experiment, data_directory, options):
    model_configs = sample_model_configs(experiment, options.architectures)
    data = PreparedData(data_directory)
    return measure_cohorts(experiment, model_configs, data, options.device, MIN_SECONDS)[0]


def project_dataset(worker, name, experiments, data_directory, scale, options):
    """The numbers of a row of `COLUMNS` for each model, without the experiments that fail."""
    rows = {}
    for experiment in experiments:
        label = f"{name}, {experiment.model.name}"
        if times := worker.run_case(label, measure_experiment, experiment, data_directory, options):
            seeds = experiment.seeds
            num_trials = experiment.count_configs() * seeds.selection + seeds.assessment
            num_cohorts = len(experiment.list_model_configs()) + 1
            epoch_hours = num_cohorts * times.epoch * scale * EPOCHS / 3600
            setup_hours = num_cohorts * times.setup / 3600
            totals = epoch_hours + setup_hours, epoch_hours + setup_hours * scale
            rows[experiment.model.label] = np.array([num_trials, epoch_hours, setup_hours, *totals])
    return rows


def print_row(name, numbers, note):
    num_trials, *hours = numbers
    cells = [name, f"{num_trials:,.0f}", *(f"{value:,.2f}" for value in hours), note]
    print(f"| {' | '.join(cells)} |", flush=True)


def print_gpu_projection(options):
    """Time each data set as soon as it is prepared. Returns 1 if a case fails, and otherwise 0."""
    totals = np.zeros(len(COLUMNS) - 1)
    with (
        tempfile.TemporaryDirectory() as directory,
        DeviceWorker(options.device, TIMEOUT_SECONDS * options.length) as worker,
        start_process_pool(len(options.datasets)) as pool,
    ):
        names = {
            pool.submit(prepare_leading_part, name, options, Path(directory)): name
            for name in options.datasets
        }
        print(f"{worker.get_device_name()}, {options.architectures} architectures at once\n")
        print(f"| {' | '.join(COLUMNS)} | Total by model (h) |")
        print("|---" * (len(COLUMNS) + 1) + "|", flush=True)
        for future in as_completed(names):
            if error := future.exception():
                worker.report_failure(f"preparing {names[future]}", error)
            elif rows := project_dataset(worker, names[future], *future.result(), options):
                note = ", ".join(f"{label} {row[-2]:.2f}" for label, row in rows.items())
                print_row(names[future], sum(rows.values()), note)
                totals += sum(rows.values())
    failures = f"; incomplete, {worker.num_failures} failed" if worker.num_failures else ""
    print_row("**All**", totals, f"aim {AIM_HOURS} h for the whole study{failures}")
    return int(worker.num_failures > 0)
