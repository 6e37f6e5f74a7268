"""Whether the files of a user's model are still those that a stored trial was trained with."""

from pathlib import Path

from dygbench.config.plan import Experiment, StudyPlan
from dygbench.config.source_hash import hash_model
from dygbench.errors import StudyError
from dygbench.evaluation.records import TrialRecord
from dygbench.store.format1 import find_format1_key
from dygbench.store.generations import read_generation


def list_changed_model_files(
    plan: StudyPlan, experiment: Experiment, run: TrialRecord, store_directory: Path
) -> list[Path]:
    """The files that were edited or removed since `run` of the stored `plan` was trained."""
    model, directory = experiment.model, Path(run.key).parent
    if model.is_built_in:
        return []
    try:
        if len(directory.parts) == 1:  # format 1 has one hash for all the files
            key = find_format1_key(
                store_directory, experiment, run.architecture, run.environment["data"], plan.device
            )
            return [] if key == directory.name else [model.path]
        if plan.get_signature(experiment).source_hash != hash_model(model):
            return [model.path]
        generation = read_generation(store_directory / directory, model)
        changed = generation.list_changed_dependencies() if generation else []
    except FileNotFoundError, StudyError:  # the file is gone, or has a syntax error
        return [model.path]
    return [path for path in changed if path != model.path] or changed
