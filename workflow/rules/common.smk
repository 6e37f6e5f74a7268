from dygbench.pipeline import resources as estimates
from dygbench.pipeline.session import Session

# There is no `configfile:`, since Snakemake would merge a user's study into the default one.
SESSION = Session(workflow)
LAYOUT = SESSION.layout
RESULTS = LAYOUT.folder  # results/studies/<study>
REPORT = LAYOUT.report  # reports/<study>
ENVIRONMENT = f"{workflow.current_basedir}/../../envs/environment.yaml"
# Snakemake formats this path with the wildcards, and a directory's name may contain braces.
ENVIRONMENT = ENVIRONMENT.replace("{", "{{").replace("}", "}}")

# The rules call this copy of dygbench, whether or not it is on the PATH.
shell.prefix('set -euo pipefail; dygbench() ( exec {SESSION.command} "$@" ); ')


wildcard_constraints:
    dataset="[^/]+",
    model="[^/]+",
    architecture="[^/]+",


def expand_planned(step, pattern):
    """The files that match `pattern` among those that the study's plan gives a `step` job."""

    def list_files(wildcards):
        inputs = SESSION.job(step, wildcards).list_inputs()
        return [path for path in inputs if path.full_match(str(pattern).format(**wildcards))]

    return list_files


def list_user_files(wildcards):
    """The raw files that a study names by `path`, `edges` and `nodes`.

    Snakemake has no escape for a brace in such a path. `rerun_if_stale` alone tracks those files.
    """
    paths = SESSION.job("prepare", wildcards).list_user_files()
    return [path for path in paths if {"{", "}"}.isdisjoint(str(path))]


def rerun_if_stale(step):
    """Adds no file. It forces a job if the checksum of a file that it read or wrote has changed."""

    def force_job(wildcards):
        SESSION.force_if_stale(SESSION.job(step, wildcards))
        return []

    return force_job


def get_job_key(step):
    """A digest of a job's settings and code: it runs again when this changes."""

    def get_key(wildcards):
        return SESSION.job(step, wildcards).key

    return get_key


def estimate_resources(step):
    """Snakemake evaluates these again when a job is ready, and the data's size is known."""

    def bind_job(estimate):
        def get_amount(wildcards, attempt):
            return estimate(SESSION.job(step, wildcards), attempt)

        return get_amount

    return {
        "mem_mb": bind_job(estimates.memory_megabytes),
        "runtime": bind_job(estimates.runtime_minutes),
        "gpu": bind_job(SESSION.gpus),
        "memory_share": bind_job(SESSION.share_of_memory),
        "gpu_share": bind_job(SESSION.share_of_gpu),
    }
