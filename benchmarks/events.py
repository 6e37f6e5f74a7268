"""One epoch of the stream models, beside a plain loop over PyG's parts.

python benchmarks/events.py --data-dir data
"""

import tempfile
from pathlib import Path

from event_data import build_stream_entry
from events_peer import Peer
from harness import prepare_experiments
from ratio_table import RatioTable, parse_options
from selected import EVENT_ROW, SELECTED


def main():
    options = parse_options(__doc__, SELECTED["events"], EVENT_ROW)
    table = RatioTable(options.seconds)
    for dataset in options.datasets:
        with tempfile.TemporaryDirectory() as directory:
            stream = build_stream_entry(dataset, options.data_dir, Path(directory))
            experiments, data = prepare_experiments(
                stream, options.models, options.protocol, options.data_dir, directory
            )
            for model in options.models:
                experiment, model_config = experiments[model], EVENT_ROW[model]
                peer = Peer(model, data, **model_config, protocol=experiment.dataset.protocol)
                table.measure_case(experiment, model_config, data, peer, dataset)
    table.print_geometric_means()


if __name__ == "__main__":
    main()
