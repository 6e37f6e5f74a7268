"""Keeps a profile's GPU settings from the jobs that use no GPU.

Snakemake sets resources per rule, and baselines share `train` and `assess` with trained models.
"""

from collections.abc import Callable, Iterable

from dygbench.pipeline.jobs import Job
from dygbench.pipeline.resources import uses_gpu
from dygbench.pipeline.snakemake_adapter import SnakemakeAdapter

_TRAINING_RULES = ("train", "assess")
# The resources of the SLURM plugin that request a GPU, and those that select a partition or node.
_GPU_RESOURCES = ("gpu", "gpu_model", "gpu_manufacturer", "gres")
_PLACEMENT_RESOURCES = ("slurm_partition", "qos", "constraint", "slurm_extra")


def restrict_gpu_resources(
    snakemake: SnakemakeAdapter, find_job: Callable[[str, Iterable[str]], Job | None]
) -> None:
    """Call this before the rules are defined. `find_job` returns None for a user's own rule."""

    def is_excluded(name: str, rule_name: str, wildcards: Iterable[str]) -> bool:
        job = find_job(rule_name, wildcards)
        if job is None or (name == "gres" and not has_gres_request(snakemake, rule_name)):
            return False
        is_duplicate = name in ("gpu", "gpu_model") and has_gres_request(snakemake, rule_name)
        return is_duplicate or not uses_gpu(job)

    snakemake.restrict_default_resources(_GPU_RESOURCES, is_excluded)
    for rule_name in _TRAINING_RULES:
        names = _GPU_RESOURCES + _PLACEMENT_RESOURCES
        snakemake.restrict_rule_resources(rule_name, names, is_excluded)


def has_gres_request(snakemake: SnakemakeAdapter, rule_name: str) -> bool:
    """Whether the rule's `gres` asks for a GPU. The plugin would add `--gpus` for `gpu` as well."""
    return "gpu" in snakemake.get_resource_setting(rule_name, "gres")
