"""What a job asks a scheduler for, from the size of its data and of its model.

The figures err on the high side. Each retry doubles them.
"""

import json
import math
from contextlib import suppress
from dataclasses import dataclass

from dygbench.config.catalog import list_raw_paths
from dygbench.data.prepared import PreparedData
from dygbench.pipeline.jobs import (
    AssessJob,
    DatasetJob,
    ExperimentJob,
    Job,
    PrepareJob,
    StatisticsJob,
    TrainJob,
)
from dygbench.training.scheduler import MAX_CONCURRENCY
from dygbench.types import ModelConfig

MEGABYTE = 2**20
BASE_MEGABYTES, TORCH_MEGABYTES = 400, 800
CUDA_MEGABYTES = 3000  # host memory of the driver, the kernel libraries and the compiler
SNAKEMAKE_MEGABYTES = 230  # a cluster job runs under two Snakemake processes
RANKING_MEGABYTES = 800  # TGB's candidates: calls of `MAX_RANKED_PAIRS` fragment the heap
# Per event in one call of a model: walks or neighbor sequences, with the heap's fragmentation.
SCORED_EVENT_MEGABYTES = 1.5
SCORED_ITEM_BYTES = 100  # an item's indices, target, prediction and errors
CLASS_PROBABILITY_BYTES = 32  # an item's probability of one class, with its copies while scoring
MIN_MINUTES = 10
CAPTURE_MINUTES = 2  # to compile and capture the steps of one architecture
# A longer first request waits in the queue or is refused; a retry goes on from the checkpoint.
MAX_MINUTES = 12 * 60
COMPRESSED_SUFFIXES = (".gz", ".zip", ".parquet", ".npz")


@dataclass(frozen=True)
class ResourceEstimate:
    megabytes: float
    minutes: float


def memory_megabytes(job: Job, attempt: int) -> int:
    return estimate_process_megabytes(job, attempt) + SNAKEMAKE_MEGABYTES * 2 ** (attempt - 1)


def estimate_process_megabytes(job: Job, attempt: int) -> int:
    megabytes = _estimate_resources(job).megabytes + _get_declared_megabytes(job)
    return math.ceil(megabytes) * 2 ** (attempt - 1)


def runtime_minutes(job: Job, attempt: int) -> int:
    minutes = min(MIN_MINUTES + math.ceil(_estimate_resources(job).minutes), MAX_MINUTES)
    return minutes * 2 ** (attempt - 1)


def is_training_job(job: Job) -> bool:
    return isinstance(job, TrainJob | AssessJob) and not job.experiment.model.rule


def uses_gpu(job: Job) -> bool:
    return job.plan.device == "cuda" and is_training_job(job)


def _get_declared_megabytes(job: Job) -> float:
    if not isinstance(job, TrainJob | AssessJob) or not job.experiment.model.extra_bytes:
        return 0
    num_nodes, coefficients = _read_data_sizes(job)[0], job.experiment.model.extra_bytes
    return sum(value * num_nodes**power for power, value in enumerate(coefficients)) / MEGABYTE


def _estimate_resources(job: Job) -> ResourceEstimate:
    if isinstance(job, PrepareJob):
        files = (file for file in list_raw_paths(job.dataset) if file.is_file())
        text = (
            sum(f.stat().st_size * (6 if f.suffix in COMPRESSED_SUFFIXES else 1) for f in files)
            / MEGABYTE
        )
        return ResourceEstimate(BASE_MEGABYTES + 12 * text, text / 20)
    if isinstance(job, ExperimentJob) and is_training_job(job):
        return _estimate_training_resources(job)
    if isinstance(job, TrainJob | AssessJob | StatisticsJob):
        data = _get_prepared_megabytes(job)
        megabytes = BASE_MEGABYTES + (12 if isinstance(job, StatisticsJob) else 6) * data
        return ResourceEstimate(
            megabytes + _estimate_prediction_megabytes(job), data * job.dataset.horizon / 2
        )
    return ResourceEstimate(
        BASE_MEGABYTES + 50 * len(job.dependencies) ** 0.5, len(job.dependencies) / 100
    )


def _estimate_training_resources(job: ExperimentJob) -> ResourceEstimate:
    experiment, (nodes, split_sizes) = job.experiment, _read_data_sizes(job)
    length = sum(split_sizes.values())
    if not length:  # Snakemake asks again once the data is prepared
        return ResourceEstimate(TORCH_MEGABYTES, 0)
    if isinstance(job, TrainJob):
        model_configs, trials = job.model_configs, len(experiment.list_selection_trials())
    else:
        model_configs, trials = (
            [max(experiment.list_model_configs(), key=_estimate_width)],
            experiment.seeds.assessment,
        )
    width = max(map(_estimate_width, model_configs))
    protocol, data = job.dataset.protocol, _get_prepared_megabytes(job)
    # Numbers kept for the backward pass, and multiplications in an epoch, for one trial.
    if job.dataset.kind_spec.is_stream:
        # A link's two ends and each of its negatives are embedded.
        embedding_factor = (2 + (_find_largest_option(job, "num_negatives") or 1)) / 3
        batch_size = _find_largest_batch(job)
        # A larger batch is scored in chunks, but updates the model's state at once.
        scored_events = min(batch_size, protocol.chunk_size) * embedding_factor
        call_megabytes = SCORED_EVENT_MEGABYTES * scored_events
        saved_values, multiplications = (
            width * (4 * nodes + 50 * batch_size + 600 * scored_events),
            300 * length * width**2 * embedding_factor,
        )
    else:
        call_megabytes = 0
        batch_size = max(protocol.window, _find_largest_option(job, "batch_size"))
        steps = min(length, batch_size) * (job.dataset.lags or 1)
        nodes_per_step = (
            min(nodes, data * MEGABYTE / length) if job.dataset.kind_spec.has_snapshots else nodes
        )
        saved_values, multiplications = (
            12 * steps * nodes_per_step * width,
            30 * length * nodes_per_step * width * (8 + width),
        )
    activation_megabytes = call_megabytes + min(
        4 * saved_values * trials / MEGABYTE, max(1000, 4 * saved_values / MEGABYTE)
    )
    epochs = min(job.dataset.training.max_epochs, 6 * job.dataset.training.patience)
    # Halving takes about a fifth of the time.
    cohorts = math.ceil(len(model_configs) / (5 if experiment.uses_halving() else 1))
    seconds = cohorts * trials * epochs * (0.05 + multiplications / 2e10)
    base_megabytes = TORCH_MEGABYTES + _estimate_prediction_megabytes(job)
    if protocol.event_negatives == "tgb" and protocol.hard_negatives:
        base_megabytes += RANKING_MEGABYTES
    if uses_gpu(job):
        # Activations and reservoir states are in GPU memory. The time is that of one CPU core.
        num_workers = min(len(model_configs), MAX_CONCURRENCY)
        return ResourceEstimate(
            base_megabytes + CUDA_MEGABYTES + 3 * data * num_workers,
            seconds / 60 + CAPTURE_MINUTES * len(model_configs),
        )
    num_seeds = experiment.seeds.selection if isinstance(job, TrainJob) else trials
    candidates = model_configs if isinstance(job, TrainJob) else experiment.list_model_configs()
    reservoir_width = max(map(_estimate_reservoir_width, candidates))
    reservoir_megabytes = 4 * num_seeds * length * nodes * reservoir_width / MEGABYTE
    return ResourceEstimate(
        base_megabytes + 3 * data + activation_megabytes + reservoir_megabytes, seconds / 60
    )


def _find_largest_batch(job: DatasetJob) -> int:
    """The number of events in a stream's largest batch, which equal times may enlarge."""
    protocol = job.dataset.protocol
    if protocol.keep_equal_times:
        with suppress(FileNotFoundError, ValueError):  # not prepared yet, or damaged
            offsets = PreparedData(job.paths.get_data_directory(job.dataset))["link_offsets"]
            return int((offsets[1:] - offsets[:-1]).max())
    return protocol.batch_size


def _find_largest_option(job: ExperimentJob, name: str) -> int:
    """The largest value of a training option, as a setting or as a grid axis; 0 if it is unset."""
    is_axis = job.experiment.model.is_training_option(name)
    axis_values = job.experiment.grid.get(name, []) if is_axis else []
    values = [getattr(job.dataset.training_options, name), *axis_values]
    return max((value for value in values if isinstance(value, int)), default=0)


def _estimate_prediction_megabytes(job: DatasetJob) -> float:
    """What the size of the prepared data does not reflect: classes of events, or steps ahead."""
    if not job.dataset.has_event_labels:
        return _estimate_horizon_megabytes(job)
    try:
        data = PreparedData(job.paths.get_data_directory(job.dataset))
    except FileNotFoundError, ValueError:  # not prepared yet, or damaged
        return 0
    num_events = max(data.metadata.sizes["validation"], data.metadata.sizes["test"])
    return CLASS_PROBABILITY_BYTES * num_events * len(data.classes) / MEGABYTE


def _estimate_horizon_megabytes(job: DatasetJob) -> float:
    """The items of the steps after the first, in the larger of the two scored splits."""
    if job.dataset.horizon == 1:
        return 0
    _, split_sizes = _read_data_sizes(job)
    if not split_sizes:
        return 0
    num_folds = (job.dataset.folds or 1) if isinstance(job, StatisticsJob) else 1
    fraction = max(split_sizes["validation"], num_folds * split_sizes["test"]) / sum(
        split_sizes.values()
    )
    # Each observation is stored as an input and as a target, in float32.
    bytes_per_data_byte = SCORED_ITEM_BYTES * (job.dataset.horizon - 1) * fraction / 8
    return bytes_per_data_byte * _get_prepared_megabytes(job)


def _estimate_reservoir_width(model_config: ModelConfig) -> int:
    """Numbers per node and step that are cached for a seed. A `leakage` indicates a reservoir."""
    if "leakage" not in model_config:
        return 0
    sizes = {name: value for name, value in model_config.items() if isinstance(value, int)}
    # The states are propagated by `k` powers of the graph, in both directions.
    num_terms = 2 * sizes["k"] if "k" in sizes else 1
    return sizes.get("units", sizes.get("dim", 32)) * sizes.get("layers", 1) * num_terms


def _estimate_width(model_config: ModelConfig) -> float:
    """Numbers per node that a step computes, by the hyperparameters whose meaning is known."""
    dim, *depths = (model_config.get(name) for name in ("dim", "k", "layers"))
    depth = math.prod(value for value in depths if isinstance(value, int))
    return (dim if isinstance(dim, int) else 32) * math.sqrt(max(depth, 1))


def _read_data_sizes(job: DatasetJob) -> tuple[int, dict[str, int]]:
    """The number of nodes, and each split's steps or events. Empty unless the data is prepared."""
    try:
        metadata = json.loads(job.paths.get_metadata_path(job.dataset).read_bytes())
        return metadata["nodes"], metadata["sizes"]
    except FileNotFoundError, ValueError, KeyError:
        return 0, {}


def _get_prepared_megabytes(job: DatasetJob) -> float:
    try:
        files = PreparedData(job.paths.get_data_directory(job.dataset)).list_files()
        return sum(file.stat().st_size for file in files) / MEGABYTE
    except FileNotFoundError, ValueError:  # not prepared yet, or damaged
        return 0
