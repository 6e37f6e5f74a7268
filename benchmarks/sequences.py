"""One epoch of the series or the snapshot models, compared with torch-geometric-temporal.

python benchmarks/sequences.py series --data-dir data
python benchmarks/sequences.py snapshots --data-dir data

Any other catalog entry under --datasets gets the architectures of Los-loop or Twitter tennis.
"""

import sys
import tempfile

from harness import prepare_experiments
from ratio_table import RatioTable, parse_options
from selected import SELECTED
from sequence_peer import PeerTrainer

# Both sides are timed on this many evenly spaced windows per split. A window of AS-733 takes a
# search job up to 20 seconds.
TIMED_WINDOWS = {"as_733": 1}
DEFAULT_TIMED_WINDOWS = 3
DEFAULT_ROWS = {"series": "los_loop", "snapshots": "twitter_tennis"}


def main():
    if len(sys.argv) < 2 or sys.argv[1] not in ("series", "snapshots"):
        sys.exit(__doc__)
    kind = sys.argv.pop(1)
    selected = SELECTED[kind]
    default_row = selected[DEFAULT_ROWS[kind]]
    options = parse_options(__doc__, selected, default_row)
    table = RatioTable(options.seconds)
    for dataset in options.datasets:
        max_windows = TIMED_WINDOWS.get(dataset, DEFAULT_TIMED_WINDOWS)
        with tempfile.TemporaryDirectory() as directory:
            experiments, data = prepare_experiments(
                dataset, options.models, options.protocol, options.data_dir, directory
            )
            for model in options.models:
                experiment = experiments[model]
                model_config = selected.get(dataset, default_row)[model]
                protocol = experiment.dataset.protocol
                peer = PeerTrainer(data, model, model_config, "cpu", max_windows, protocol)
                table.measure_case(experiment, model_config, data, peer, dataset, max_windows)
    table.print_geometric_means()


if __name__ == "__main__":
    main()
