"""The entry points of training. No other module of `training` uses the store."""

import logging
import math
import time
from collections.abc import Collection
from pathlib import Path

from dygbench.config.plan import Experiment, Trial
from dygbench.data.prepared import PreparedData
from dygbench.evaluation.records import TrialRecord
from dygbench.models.file_access import trace_file_access
from dygbench.store.cache_keys import compute_architecture_key
from dygbench.store.format1 import find_format1_directory, list_format1_user_files
from dygbench.store.generations import open_generation
from dygbench.store.trials import TrialStore
from dygbench.training.fitting import fit_trials, make_task, predict_with_weights, run_trials
from dygbench.training.recorder import TrialRecorder
from dygbench.training.scheduler import release_host
from dygbench.training.storage import EpochObserver
from dygbench.types import ModelConfig

__all__ = ["fit_trials", "make_task", "predict_with_weights", "train_trials"]

_logger = logging.getLogger(__name__)


def train_trials(
    experiment: Experiment,
    model_config: ModelConfig,
    trials: list[Trial],
    data_directory: Path,
    store_directory: Path,
    device: str = "cpu",
    assess: bool = False,
    until: float = math.inf,
    forced_by: str | None = None,
    model_files: Collection[Path] | None = None,
    observer: EpochObserver | None = None,
) -> list[TrialRecord]:
    """The trials' records, from the store or newly trained.

    Only with `assess` is test data scored. Trials that are still running after epoch `until` count
    as dropped; a later call continues them. `forced_by` is the id of a run that must not reuse
    earlier runs' trials. `model_files` are the files that a user's model is known to read.
    """
    data, model = PreparedData(data_directory), experiment.model
    key = compute_architecture_key(experiment, model_config, data.fingerprint, device, assess)
    with (
        open_generation(store_directory / key, model, forced_by, _sleep_without_host) as generation,
        trace_file_access(model, ignored=[data_directory, store_directory]) as list_accessed_files,
    ):
        generation.add_dependencies(model_files or ())
        format1_directory = None
        if generation.manifest.forced_by is None:
            format1_directory = _find_verified_format1_directory(
                store_directory, experiment, model_config, data.fingerprint, device, model_files
            )
        store = TrialStore(generation, experiment, assess, format1_directory, list_accessed_files)
        recorder = TrialRecorder(experiment, model_config, data, store, assess)
        return run_trials(recorder, trials, device, until, observer)


def _sleep_without_host(seconds: float) -> None:
    """Two jobs deadlock if each blocks its workers while it waits for a lock of the other's."""
    with release_host():
        time.sleep(seconds)


def _find_verified_format1_directory(
    store_directory: Path,
    experiment: Experiment,
    model_config: ModelConfig,
    fingerprint: str,
    device: str,
    model_files: Collection[Path] | None,
) -> Path | None:
    """Format 1 trials are reused only if their key covers every file that the model reads."""
    directory = find_format1_directory(
        store_directory, experiment, model_config, fingerprint, device
    )
    if directory is None or experiment.model.is_built_in:
        return directory
    covered = list_format1_user_files(experiment.model)
    if model_files is not None and covered.issuperset(model_files):
        return directory
    _logger.warning(
        "Note: %s on %s is retrained. Its stored trials do not record %s, which may have changed.",
        experiment.model.name,
        experiment.dataset.name,
        ", ".join(path.name for path in model_files or () if path not in covered)
        or "the files that it reads",
    )
    return None
