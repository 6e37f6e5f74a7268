"""Wall-clock seconds per trial and epoch on a GPU, beside the peer on the same card.

    python benchmarks/gpu.py --data-dir data [--datasets los_loop] [--models dcrnn] [--profile]
    python benchmarks/gpu.py --data-dir data --further

The first command times the paper's models at the selected architectures. The second times the
other built-in models and the examples, each at the first architecture of its grid, with one seed.

An epoch is training, the memory replay and validation. Ours is that of a job's whole cohort in the
steady state, divided by its trials. "Set-up" is the time to build the cohort plus the excess of its
first two epochs, which run eagerly and capture the CUDA graphs. "MB" is the peak of reserved GPU
memory.

The peer trains one trial, without deterministic algorithms. Its whole epochs would take many
minutes, so after a warm-up it is timed on a part of each phase, which is scaled up: three evenly
spaced windows, or three evenly spaced runs of four batches; with --further, the leading batches.

The exit status is 1 if a case fails.
"""

import argparse
import os
import statistics
import sys
import tempfile
from collections import defaultdict
from functools import partial
from pathlib import Path

import torch
from event_data import build_stream_entry
from gpu_cases import list_further_cases, list_paper_cases
from gpu_timing import measure_cohorts, measure_wall_seconds
from gpu_worker import DeviceWorker, start_process_pool
from harness import plan_study, prepare_experiments
from task_peer import TaskPeer, has_task_peer
from torch.profiler import ProfilerActivity, profile

from dygbench.config.plan import SeedConfig
from dygbench.data.prepared import PreparedData
from dygbench.training.runtime import configure_runtime

AIMS = {"series": 300, "snapshots": 100, "events": 50}
COLUMNS = "Data", "Model", "Trials", "Peer (s)", "dygbench (s)", "Ratio", "Set-up (s)", "MB"
PEER_WINDOWS = 3
PROFILED_KERNELS = 10


def prepare_dataset(entry, options, output_directory):
    """The entry to plan with, and the directory of its prepared data."""
    if entry["name"] == "wikipedia":
        entry = build_stream_entry("wikipedia", options.data_dir, output_directory)
    _, data = prepare_experiments(entry, [], options.protocol, options.data_dir, output_directory)
    return entry, data.directory


def load_case(case, entry, data_directory, options):
    """The experiment, its model configuration and its data."""
    plan = plan_study(entry, [case.model], options.protocol, options.data_dir)
    [experiment] = [each for each in plan.cells if each.model.name == case.model["name"]]
    experiment = experiment.model_copy(update={"seeds": SeedConfig(selection=options.seeds)})
    model_config = case.model_config or experiment.list_model_configs()[0]
    return experiment, model_config, PreparedData(data_directory)


def measure_engine(case, entry, data_directory, options):
    """The model's label, its trial count, its `CohortTimes`, the peak MB and the profile."""
    experiment, model_config, data = load_case(case, entry, data_directory, options)
    is_cuda = options.device == "cuda"
    if is_cuda:
        torch.cuda.reset_peak_memory_stats()
    times, [cohort] = measure_cohorts(
        experiment, [model_config], data, options.device, options.seconds
    )
    megabytes = torch.cuda.max_memory_reserved() / 1e6 if is_cuda else 0
    kernels = profile_epoch(cohort, options.device) if options.profile else []
    return experiment.model.label, len(cohort.members), times, megabytes, kernels


def profile_epoch(cohort, device):
    """Lines on the kernels of one epoch; on a CPU, on its operators."""
    is_cuda = device == "cuda"
    activity = ProfilerActivity.CUDA if is_cuda else ProfilerActivity.CPU
    with configure_runtime(device), profile(activities=[activity]) as profiler:
        measure_wall_seconds(device, cohort.run_epoch)
    milliseconds = defaultdict(list)
    # `key_averages` builds a tree of Python objects, which takes minutes for a million kernels.
    for event in profiler.profiler.kineto_results.events():
        if event.device_type().name.lower() == device:
            milliseconds[event.name()].append(event.duration_ns() / 1e6)
    totals = {name: sum(values) for name, values in milliseconds.items()}
    lines = [f"{sum(map(len, milliseconds.values())):,} kernels, {sum(totals.values()):,.1f} ms"]
    for name in sorted(totals, key=totals.get, reverse=True)[:PROFILED_KERNELS]:
        short_name = name
        for prefix in ("void ", "at::native::", "(anonymous namespace)::", "at::", "std::"):
            short_name = short_name.replace(prefix, "")
        lines.append(f"{totals[name]:8.1f} ms {len(milliseconds[name]):>7,}x {short_name[:130]}")
    return lines


def measure_peer(case, entry, data_directory, options):
    """The peer's seconds per epoch; None if the model has no peer."""
    experiment, model_config, data = load_case(case, entry, data_directory, options)
    name, device, protocol = experiment.model.name, options.device, experiment.dataset.protocol
    if options.further:
        if not has_task_peer(experiment.model):
            return None
        peer = TaskPeer(data, experiment, model_config, device)
    elif case.kind == "events":
        from events_peer import Peer

        peer = Peer(name, data, **model_config, device=device, protocol=protocol)
    else:
        from sequence_peer import PeerTrainer

        peer = PeerTrainer(data, name, model_config, device, PEER_WINDOWS, protocol)
    with configure_runtime("cpu"):  # one thread, and no deterministic algorithms on CUDA
        return peer.estimate_epoch_seconds(partial(measure_wall_seconds, device))


def print_row(worker, case, prepared, options):
    """Measure `case`, and return the peer's time divided by ours, or None."""
    dataset = case.dataset["name"]
    label, arguments = f"{dataset}, {case.model['name']}", (case, *prepared, options)
    if (result := worker.run_case(label, measure_engine, *arguments)) is None:
        return None
    model_label, num_trials, times, megabytes, kernels = result
    peer_seconds = None
    if not options.no_peer:
        peer_seconds = worker.run_case(f"{label}, peer", measure_peer, *arguments)
    trial_seconds = times.epoch / num_trials
    ratio = peer_seconds and peer_seconds / trial_seconds
    cells = [
        dataset,
        model_label,
        f"{num_trials} ({times.num_diverged} diverged)" if times.num_diverged else num_trials,
        f"{peer_seconds:.3g}" if peer_seconds else "none",
        f"{trial_seconds:.3g}",
        f"{ratio:.1f}x" if ratio else "",
        f"{times.setup:.1f}",
        f"{megabytes:,.0f}",
    ]
    print(f"| {' | '.join(map(str, cells))} |", *kernels, sep="\n    ", flush=True)
    return ratio


def parse_options():
    """The options, and the cases that they select."""
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--data-dir", type=Path, default=os.environ.get("DYGBENCH_DATA", "data"))
    parser.add_argument("--further", action="store_true", help="the other models and the examples")
    parser.add_argument("--datasets", nargs="+")
    parser.add_argument("--models", nargs="+")
    parser.add_argument(
        "--protocol",
        choices=["published", "standard"],
        help="default: published, or standard with --further",
    )
    parser.add_argument("--seeds", type=int, help="per cohort (default: 5, or 1 with --further)")
    parser.add_argument("--seconds", type=float, default=0.3, help="minimum time of steady epochs")
    parser.add_argument("--timeout", type=float, default=60, help="seconds for one side of a case")
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda")
    parser.add_argument("--no-peer", action="store_true")
    parser.add_argument("--profile", action="store_true", help="list an epoch's costliest kernels")
    options = parser.parse_args()
    options.protocol = options.protocol or ("standard" if options.further else "published")
    options.seeds = options.seeds or (1 if options.further else SeedConfig().selection)
    cases = list_further_cases() if options.further else list_paper_cases()
    for field, names in (("dataset", options.datasets), ("model", options.models)):
        available = sorted({getattr(case, field)["name"] for case in cases})
        if unknown := set(names or ()).difference(available):
            parser.error(f"--{field}s: {', '.join(unknown)} is not among {', '.join(available)}")
        cases = [case for case in cases if not names or getattr(case, field)["name"] in names]
    return options, cases


def main():
    options, cases = parse_options()
    entries = {case.dataset["name"]: case.dataset for case in cases}
    ratios = defaultdict(list)
    with (
        tempfile.TemporaryDirectory() as directory,
        DeviceWorker(options.device, options.timeout) as worker,
    ):
        with start_process_pool(len(entries)) as pool:
            futures = {
                name: pool.submit(prepare_dataset, entry, options, Path(directory))
                for name, entry in entries.items()
            }
            print(f"{worker.get_device_name()}, torch {torch.__version__}, {options.protocol}\n")
        for name, future in futures.items():
            if error := future.exception():
                worker.report_failure(f"preparing {name}", error)
        print(f"| {' | '.join(COLUMNS)} |\n{'|---' * len(COLUMNS)}|", flush=True)
        for case in cases:
            future = futures[case.dataset["name"]]
            if not future.exception() and (
                ratio := print_row(worker, case, future.result(), options)
            ):
                ratios[case.kind].append(ratio)
    print()
    for kind, values in ratios.items():
        aim = "" if options.further else f" (aim {AIMS[kind]}x)"
        print(
            f"{kind}: geometric mean {statistics.geometric_mean(values):.1f}x{aim} "
            f"over {len(values)} rows, lowest {min(values):.1f}x"
        )
    return int(worker.num_failures > 0)


if __name__ == "__main__":
    sys.exit(main())
