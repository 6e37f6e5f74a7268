"""One epoch of each further model, compared with its version in a peer library.

    python benchmarks/more_models.py --data-dir data [--models stgcn] [--profile]

torch-geometric-temporal and tgm-lib are in envs/requirements-peer.txt. tsl is optional: see
tsl_peer.py. --profile adds the costliest operators to each row.
"""

import argparse
import importlib.util
import math
import os
import sys
import tempfile
from pathlib import Path

from harness import build_cohorts, measure_engine_seconds, prepare_experiments
from torch.profiler import profile

from dygbench.config.plan import SeedConfig

MIN_SPEEDUP = 2.0
PEERS = Path(__file__).with_name("more_models_peer.py").resolve()
TSL_PEERS = PEERS.with_name("tsl_peer.py") if importlib.util.find_spec("tsl") else None
TRAFFIC = {"name": "los_loop", "lags": 12, "horizon": 12}, "standard"
TRAFFIC_WITH_CLOCK = TRAFFIC[0] | {"clock": "time_of_day"}, "standard"
# 64 training and 16 validation steps, for the models whose full epoch takes about a minute.
ONE_TRAFFIC_BATCH = TRAFFIC_WITH_CLOCK[0] | {"split": [0.0318, 0.04]}, "standard"
TENNIS = {"name": "twitter_tennis"}, "published"
MESSAGES = {"name": "uci_messages"}, "standard"
# Each model's data, the overrides of its grid's first point, and the file with its peer.
CASES = {
    "stgcn": (TRAFFIC, {"k": 3}, PEERS),
    "astgcn": (TRAFFIC, {}, PEERS),
    "sgp": (TRAFFIC, {}, None),
    "graph_wavenet": (ONE_TRAFFIC_BATCH, {}, TSL_PEERS),
    "stid": (TRAFFIC_WITH_CLOCK, {}, TSL_PEERS),
    "agcrn": (ONE_TRAFFIC_BATCH, {"units": 10}, PEERS),
    "dygrae": (TENNIS, {"dim": 16, "layers": 2}, PEERS),
    "mpnn_lstm": (TENNIS, {"dim": 16}, PEERS),
    "roland": (TENNIS, {"dim": 16}, PEERS),
    "graphmixer": (MESSAGES, {}, PEERS),
    "tpnet": (MESSAGES, {}, PEERS),
    "caw": (MESSAGES, {}, None),
}


def measure_model(name, options):
    """Prints the model's row, and returns whether it reaches `MIN_SPEEDUP`."""
    (entry, protocol), overrides, peer_path = CASES[name]
    has_peer = peer_path is not None
    with tempfile.TemporaryDirectory() as directory:
        experiments, data = prepare_experiments(
            entry, [name], protocol, options.data_dir, directory
        )
        experiment = experiments[name]
        model_config = experiment.list_model_configs()[0] | overrides
        one_seed = experiment.model_copy(update={"seeds": SeedConfig(selection=1)})
        cohorts = build_cohorts(one_seed, model_config, data, [1])
        # If trials run sequentially, the time per trial is independent of their number.
        if cohorts[0].task.max_stack_size > 1:
            cohorts += build_cohorts(experiment, model_config, data, [None])
        if has_peer:
            peer_experiment = one_seed.model_copy(
                update={"model": experiment.model.model_copy(update={"path": peer_path})}
            )
            cohorts += build_cohorts(peer_experiment, model_config, data, [1])
        seconds = measure_engine_seconds(cohorts)
        peer = seconds.pop() if has_peer else math.inf
        single_seconds, trial_seconds = seconds[0], seconds[-1]
        ratios = "none | |"
        if has_peer:
            ratios = f"{peer:.3g} | {peer / trial_seconds:.1f}x | {peer / single_seconds:.1f}x"
        print(
            f"| {experiment.model.label} | {entry['name']} | {trial_seconds:.3g} | {ratios} |",
            flush=True,
        )
        if options.profile:
            print_profile(cohorts[0])
    return peer / trial_seconds >= MIN_SPEEDUP


def print_profile(cohort):
    with profile() as profiled:
        cohort.run_epoch()
    times = {event.key: event.self_cpu_time_total for event in profiled.key_averages()}
    costliest = sorted(times, key=times.get, reverse=True)[:8]
    print("   ", ", ".join(f"{key} {times[key] / sum(times.values()):.0%}" for key in costliest))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--data-dir", type=Path, default=os.environ.get("DYGBENCH_DATA", "data"))
    parser.add_argument("--models", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--profile", action="store_true")
    options = parser.parse_args()
    print("| Model | Data | dygbench (s) | Peer (s) | Ratio | 1 trial |\n" + "|---" * 6 + "|")
    slow = [name for name in options.models if not measure_model(name, options)]
    if slow:
        sys.exit(f"Less than {MIN_SPEEDUP}x as fast as the peer: {', '.join(slow)}")


if __name__ == "__main__":
    main()
