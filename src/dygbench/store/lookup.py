"""Lookup of the trials that a job would reuse."""

from pathlib import Path

from dygbench.config.plan import Experiment
from dygbench.store.cache_keys import compute_architecture_key
from dygbench.store.format1 import find_format1_directory
from dygbench.store.generations import Generation, GenerationManifest, find_generation
from dygbench.store.trials import TrialStore
from dygbench.types import ModelConfig


def find_trial_store(
    store_directory: Path,
    experiment: Experiment,
    model_config: ModelConfig,
    fingerprint: str,
    device: str,
    assess: bool,
) -> TrialStore:
    """Opens no generation of trials; the result is empty if no trial is stored."""
    key = compute_architecture_key(experiment, model_config, fingerprint, device, assess)
    empty = Generation(store_directory / key / "none", experiment.model, GenerationManifest())
    generation = find_generation(store_directory / key, experiment.model) or empty
    format1_directory = None
    if generation.manifest.forced_by is None:
        format1_directory = find_format1_directory(
            store_directory, experiment, model_config, fingerprint, device
        )
    return TrialStore(generation, experiment, assess, format1_directory)
