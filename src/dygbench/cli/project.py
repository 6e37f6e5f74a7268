"""`init` and `report`: the directory that studies run in."""

import os
import shutil
from pathlib import Path

from dygbench.config.plan import DatasetConfig, StudyPlan
from dygbench.config.planning import load_plan, read_study_name
from dygbench.config.yaml_loader import read_overrides, read_yaml_document
from dygbench.errors import StudyError, UserError
from dygbench.pipeline.jobs import JobGraph, PrepareJob
from dygbench.pipeline.latest_run import read_latest_plan
from dygbench.pipeline.manifests import describe_failure, find_stale_jobs, read_manifest
from dygbench.pipeline.publishing import has_report, update_report
from dygbench.pipeline.study_identity import require_unused_name
from dygbench.report.console import print_summary
from dygbench.store.paths import DEFAULT_STUDY, StudyPaths
from dygbench.utils.files import PACKAGE_DIRECTORY

# A wheel carries these in `template`; a checkout has them at its top.
_PACKAGED_TEMPLATE = PACKAGE_DIRECTORY / "template"
TEMPLATE = _PACKAGED_TEMPLATE if _PACKAGED_TEMPLATE.is_dir() else PACKAGE_DIRECTORY.parent.parent
TEMPLATE_PARTS = ("Snakefile", "config.yaml", "workflow", "profiles", "envs", "studies", "examples")
SNAKEFILE_CHOICES = ("Snakefile", "snakefile", "workflow/Snakefile", "workflow/snakefile")


def init_project(directory: Path) -> None:
    parts = [TEMPLATE / part for part in TEMPLATE_PARTS]
    files = [file for part in parts for file in [part, *part.rglob("*")] if file.is_file()]
    copies = {
        file: directory / file.relative_to(TEMPLATE) for file in files if file.suffix != ".pyc"
    }
    if directory.is_file():
        raise UserError(f"{directory} is a file, not a directory.")
    for file, copy in copies.items():
        if copy.exists() and copy.read_bytes() != file.read_bytes():
            raise UserError(
                f"{copy} exists and differs. Move it away, or choose another directory."
            )
    for file, copy in copies.items():
        if not copy.exists():
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(file, copy)
    print(f"{directory} is ready. In it, `dygbench run --cores 2` runs {DEFAULT_STUDY}.")


def find_snakefile() -> Path:
    """The one that plain `snakemake` would run here, unless it is absent or another project's."""
    for snakefile in map(Path, SNAKEFILE_CHOICES):
        if snakefile.is_file():
            files = [snakefile, *Path("workflow").rglob("*.smk")]
            if any(b"dygbench.pipeline" in file.read_bytes() for file in files):
                return snakefile.absolute()
            break
    return TEMPLATE / "Snakefile"


def rebuild_report(study: Path | None, directory: Path, config: list[str]) -> None:
    study = find_study(study, directory)
    paths = StudyPaths(read_study_name(study, read_overrides(config)))
    try:
        plan, notices = _load_study(study, directory, config), []
    except StudyError as error:
        # A model's file may be gone, and the stored results need none.
        enter_directory(directory)
        if not (has_report(paths.report) or paths.plan.exists()):
            raise
        plan, notices = None, [f"The study file could not be compared with this report: {error}"]
    if plan is not None:
        require_unused_name(plan, paths)
    update_report(paths, plan, tuple(notices))
    print_summary(paths)
    latest_plan = read_latest_plan(paths)
    for job in JobGraph(latest_plan, is_stored=True) if latest_plan else ():
        if message := describe_failure(job, read_manifest(job)):
            print(message)


def open_study(study: Path | None, directory: Path, config: list[str]) -> JobGraph:
    """A study's jobs, on the device of its latest run unless it names one. Enters `directory`."""
    return JobGraph(_load_study(find_study(study, directory), directory, config))


def find_study(study: Path | None, directory: Path) -> Path:
    candidates = (base / DEFAULT_STUDY for base in (directory, Path(), TEMPLATE))
    return study or next(filter(Path.exists, candidates))


def _load_study(study: Path, directory: Path, config: list[str]) -> StudyPlan:
    overrides = read_overrides(config)
    plan, written = load_plan(study, overrides), read_yaml_document(study) | overrides
    enter_directory(directory)
    if "device" not in written and (latest := read_latest_plan(StudyPaths(plan.name))):
        plan = plan.model_copy(update={"device": latest.device})
    return plan


def get_prepared_directory(
    job_graph: JobGraph, dataset: DatasetConfig, temporary_path: Path, fetch: bool
) -> Path:
    """The study's prepared data if it is up to date, or else a new copy in `temporary_path`."""
    [job] = (j for j in job_graph if isinstance(j, PrepareJob) and j.dataset.name == dataset.name)
    if not find_stale_jobs([*job.dependencies, job]):
        return job.output.parent
    from dygbench.datasets.loading import prepare_dataset
    from dygbench.io.download import download_raw_files

    if fetch:
        download_raw_files(dataset)
    prepare_dataset(dataset, temporary_path)
    return temporary_path


def enter_directory(directory: Path) -> None:
    if not directory.is_dir():
        raise UserError(f"There is no directory {directory}.")
    os.chdir(directory)
