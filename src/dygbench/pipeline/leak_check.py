"""The cached step that stops a leaking model before it trains or reuses stored trials."""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from pathlib import Path

from pydantic import ValidationError

from dygbench.config.plan import Experiment
from dygbench.data.input_sizes import get_input_sizes
from dygbench.data.prepared import PreparedData
from dygbench.errors import LeakError
from dygbench.evaluation.records import VersionedRecord
from dygbench.store.cache_keys import compute_digest, compute_experiment_key
from dygbench.store.generations import Generation, open_generation
from dygbench.types import ModelConfig
from dygbench.utils.files import write_atomically

LEAK_CHECKS = "leak_checks"  # in the store
# Raise this when the check finds more, so that accepted models are checked again.
VERSION = 2


class LeakCheckRecord(VersionedRecord):
    cause: str | None  # None if the model passed


def check_for_leaks(
    experiment: Experiment,
    model_config: ModelConfig,
    data: PreparedData,
    store_directory: Path,
    force: str | None,
) -> Generation:
    """Check a user's model, unless the store holds the verdict for its present files.

    Args:
        force: The id of a run that must not reuse an earlier run's verdict.

    Returns:
        The generation that lists the model's files.

    Raises:
        LeakError: The model leaks.
    """
    sizes = get_input_sizes(data)
    key = compute_digest(VERSION, compute_experiment_key(experiment), model_config, sizes)
    with open_generation(
        store_directory / LEAK_CHECKS / key, experiment.model, force
    ) as generation:
        path, record = generation.directory / "verdict.json", None
        with suppress(FileNotFoundError, ValidationError):
            record = LeakCheckRecord.model_validate_json(path.read_bytes())
        if record is None:
            cause, files = _run_in_child_process(experiment, model_config, sizes)
            generation.add_dependencies(files)
            record = LeakCheckRecord(cause=cause)
            write_atomically(path, record.model_dump_json())
    if record.cause is None:
        return generation
    assignments = ", ".join(f"{name} = {value}" for name, value in model_config.items())
    subject = (
        f"{experiment.model.name} with {assignments}" if assignments else experiment.model.name
    )
    raise LeakError(f"{subject} fails the leak check. {record.cause}")


def _run_in_child_process(
    experiment: Experiment, model_config: ModelConfig, sizes: dict[str, int]
) -> tuple[str | None, list[Path]]:
    """What the model's module keeps of the generated data must not reach its training."""
    from dygbench.checks.leaks import find_leak

    # Forked after that import, so that a job loads torch once.
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
        return pool.submit(find_leak, experiment, model_config, sizes).result()
