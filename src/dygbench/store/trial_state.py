"""The files that hold trial checkpoints."""

from dataclasses import asdict
from pathlib import Path

from dygbench.search.checkpoints import TrialCheckpoint, TrialHistory
from dygbench.store.array_files import read_arrays, write_arrays


def read_states(path: Path) -> dict[str, TrialCheckpoint]:
    """The states in a file by name; none if it is missing or damaged."""
    arrays, histories = read_arrays(path) or ({}, {})
    states = {
        name: TrialCheckpoint({}, TrialHistory(**history)) for name, history in histories.items()
    }
    for array_path, array in arrays.items():
        name, array_name = array_path.split("/", 1)
        states[name].arrays[array_name] = array
    return states


def write_states(path: Path, states: dict[str, TrialCheckpoint]) -> None:
    if not states:
        path.unlink(missing_ok=True)
        return
    arrays = {
        f"{name}/{array_name}": array
        for name, state in states.items()
        for array_name, array in state.arrays.items()
    }
    write_arrays(path, arrays, {name: asdict(state.history) for name, state in states.items()})
