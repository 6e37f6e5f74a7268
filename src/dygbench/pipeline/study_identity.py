"""A study's `name` is its directory under `results/` and `reports/`, so one file must own it."""

from dygbench.config.plan import StudyPlan
from dygbench.config.planning import read_study_name
from dygbench.errors import StudyError
from dygbench.pipeline.latest_run import read_latest_plan
from dygbench.report.study_records import read_archive
from dygbench.store.paths import StudyPaths, relativize_path, slugify_name


def require_unused_name(plan: StudyPlan, paths: StudyPaths) -> None:
    """Refuse a name whose results belong to another study file that still has this name."""
    archived = read_archive(paths.report, paths.root, dataset_names=())
    stored = read_latest_plan(paths) or (archived.plan if archived else None)
    if stored is None or stored.study_file in (None, plan.study_file) or stored.cells == plan.cells:
        return
    assert stored.study_file is not None and plan.study_file is not None
    try:
        is_owner = slugify_name(read_study_name(stored.study_file)) == slugify_name(plan.name)
    except StudyError:  # it was moved, or is being edited
        is_owner = stored.study_file.exists()
    if is_owner:
        raise StudyError(
            f"{relativize_path(plan.study_file)}: the name `{plan.name}` belongs to the study "
            f"{relativize_path(stored.study_file)}, whose plan and report would be "
            "overwritten. Give one of the two files another `name`."
        )
