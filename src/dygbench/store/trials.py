"""The stored trials of one architecture on one data set.

    <trial>-<limits>.json                 a finished trial's record
    <trial>-<limits>.<name>.safetensors   an assessed trial's weights and predictions
    <trial>.state.safetensors             the last state of its longest finished run
    checkpoint.safetensors                the states of the unfinished trials
    progress.json                         their epochs and CPU time

`max_epochs` and `patience`, the limits, only decide where a trial stops. Records and states from
other limits are therefore reused wherever they give the same result.
"""

import json
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from dygbench.config.plan import Experiment, Trial
from dygbench.evaluation.metrics import is_higher_better
from dygbench.evaluation.records import TrialRecord
from dygbench.search.stopping import find_stop_point
from dygbench.store.array_files import Arrays
from dygbench.store.cache_keys import compute_digest
from dygbench.store.format1 import compute_format1_trial_name
from dygbench.store.generations import MANIFEST, Generation
from dygbench.store.trial_files import (
    REQUIRED_ARTIFACTS,
    Artifact,
    read_artifact,
    read_record,
    write_trial,
)
from dygbench.store.trial_state import TrialCheckpoint, read_states, write_states
from dygbench.utils.files import write_atomically

CHECKPOINT, PROGRESS = "checkpoint.safetensors", "progress.json"


def compute_trial_id(trial: Trial) -> str:
    """The prefix of the names of a trial's files, under any limits."""
    return compute_digest(trial)


def iter_trial_files(store_directory: Path, keys: Iterable[str]) -> Iterator[Path]:
    """The files of the trials with these keys, under any limits, and those they share."""
    trial_ids: dict[Path, set[str]] = defaultdict(set)
    for path in (store_directory / key for key in keys):
        trial_ids[path.parent].add(_get_prefix(path))
    for directory, prefixes in trial_ids.items():
        shared = [directory / name for name in (MANIFEST, CHECKPOINT, PROGRESS, "lock")]
        if directory.is_dir():
            yield from [*shared, directory.parent / "lock"]
            yield from (path for path in directory.iterdir() if _get_prefix(path) in prefixes)


def _get_prefix(path: Path) -> str:
    return path.name.partition(".")[0].partition("-")[0]


class TrialStore:
    """Reads and writes the trials in one generation.

    Args:
        generation: Its directory is `<store>/<architecture key>/<number>`.
        experiment: Gives the limits and the selection metric.
        assess: Whether a finished trial has weights and test predictions.
        format1_directory: The same trials as release 0.1.0 stored them. It is only read.
        list_accessed_files: Gives the user's files that the model has read so far.
    """

    def __init__(
        self,
        generation: Generation,
        experiment: Experiment,
        assess: bool,
        format1_directory: Path | None = None,
        list_accessed_files: Callable[[], Iterable[Path]] = tuple,
    ) -> None:
        self._generation, self._experiment, self._assess = generation, experiment, assess
        self._format1_directory = format1_directory
        self._list_accessed_files = list_accessed_files
        self._directory = generation.directory
        self._root = generation.directory.parent.parent
        self._training = experiment.dataset.training
        self._maximize = is_higher_better(experiment.dataset.select_by)

    def get_key(self, trial: Trial) -> str:
        return (self._directory / self._get_name(trial)).relative_to(self._root).as_posix()

    def find_record(self, trial: Trial) -> TrialRecord | None:
        """The trial's result under the experiment's limits, if all its files are intact."""
        records = (self._apply_limits(trial, record) for record in self._iter_records(trial))
        return next((record for record in records if record and self._has_artifacts(record)), None)

    def find_state(self, trial: Trial) -> TrialCheckpoint | None:
        """The furthest stored state that the trial reaches under the experiment's limits."""
        trial_id = compute_trial_id(trial)
        states = [state for name, state in self._checkpoint.items() if name.startswith(trial_id)]
        states += read_states(self._get_state_path(trial)).values()
        if state := self._format1_checkpoint.get(compute_format1_trial_name(trial, self._training)):
            states.append(state)
        usable = (state.truncate_to(self._training, self._maximize) for state in states)
        return max(filter(None, usable), key=lambda state: state.epochs, default=None)

    def save_checkpoint(self, states: dict[Trial, TrialCheckpoint]) -> None:
        """One file, so that a crash cannot leave a cohort's trials at different epochs."""
        self._generation.add_dependencies(self._list_accessed_files())
        self._checkpoint.update((self._get_name(trial), state) for trial, state in states.items())
        write_states(self._directory / CHECKPOINT, self._checkpoint)

    def save_final_state(self, trial: Trial, state: TrialCheckpoint) -> None:
        """Keep `state` for a run with higher limits, unless a longer run's state is there."""
        self._generation.add_dependencies(self._list_accessed_files())
        path, trial_id = self._get_state_path(trial), compute_trial_id(trial)
        unfinished = [name for name in self._checkpoint if name.startswith(trial_id)]
        states = [*read_states(path).values(), *map(self._checkpoint.pop, unfinished), state]
        write_states(path, {trial_id: max(states, key=lambda each: each.epochs)})
        if not self._checkpoint:
            write_states(self._directory / CHECKPOINT, {})

    def save_record(self, record: TrialRecord, artifacts: dict[Artifact, Arrays]) -> None:
        self._generation.add_dependencies(self._list_accessed_files())
        write_trial(self._root, record, artifacts)

    def save_progress(self, progress: dict[Trial, dict[str, float]]) -> None:
        """Each unfinished trial's `epochs`, `best_epoch` and `cpu_seconds`, for the status."""
        if progress:
            content = {compute_trial_id(trial): values for trial, values in progress.items()}
            write_atomically(self._directory / PROGRESS, json.dumps(content))
        else:
            (self._directory / PROGRESS).unlink(missing_ok=True)

    def find_progress(self, trial: Trial) -> dict[str, float] | None:
        return self._progress.get(compute_trial_id(trial))

    def list_files(self, trials: Iterable[Trial]) -> list[Path]:
        """The files that `trials` could reuse."""
        keys = map(self.get_key, trials) if self._directory.is_dir() else ()
        return [*iter_trial_files(self._root, keys), *filter(None, [self._format1_directory])]

    def _get_name(self, trial: Trial) -> str:
        limits = None if self._experiment.model.rule else dict(self._training)
        return f"{compute_trial_id(trial)}-{compute_digest(limits)[:8]}"

    def _get_state_path(self, trial: Trial) -> Path:
        return self._directory / f"{compute_trial_id(trial)}.state.safetensors"

    def _iter_records(self, trial: Trial) -> Iterator[TrialRecord]:
        """Those under the experiment's own limits come first."""
        path = self._directory / f"{self._get_name(trial)}.json"
        if record := read_record(path):
            yield record
        other_paths = sorted(
            set(self._directory.glob(f"{compute_trial_id(trial)}-*.json")) - {path}
        )
        yield from filter(None, map(read_record, other_paths))
        yield from (record for record in self._format1_records if record.trial == trial)

    def _apply_limits(self, trial: Trial, record: TrialRecord) -> TrialRecord | None:
        """`record`, if the experiment's limits stop the trial at the same epoch."""
        names = self._get_name(trial), compute_format1_trial_name(trial, self._training)
        if self._experiment.model.rule or record.key.endswith(names):
            return record
        stop = find_stop_point(
            record.validation_curve, self._training, self._maximize, record.secondary_curve
        )
        if record.status == "diverged" or stop is None or stop.epochs != record.epochs:
            return None
        return record.model_copy(update={"status": stop.status})

    def _has_artifacts(self, record: TrialRecord) -> bool:
        if not self._assess or record.status == "diverged":
            return True
        return all(
            read_artifact(self._root, record.key, name) is not None for name in REQUIRED_ARTIFACTS
        )

    @cached_property
    def _checkpoint(self) -> dict[str, TrialCheckpoint]:
        states = read_states(self._directory / CHECKPOINT).items()
        return {name: s for name, s in states if not (self._directory / f"{name}.json").exists()}

    @cached_property
    def _progress(self) -> dict[str, dict[str, float]]:
        with suppress(FileNotFoundError, ValueError):
            return dict(json.loads((self._directory / PROGRESS).read_bytes()))
        return {}

    @cached_property
    def _format1_records(self) -> list[TrialRecord]:
        paths = sorted(self._format1_directory.glob("*.json")) if self._format1_directory else []
        return list(filter(None, map(read_record, paths)))

    @cached_property
    def _format1_checkpoint(self) -> dict[str, TrialCheckpoint]:
        return read_states(self._format1_directory / CHECKPOINT) if self._format1_directory else {}
