"""What Snakemake allots to the jobs of a study with `device: cuda`."""

import os
import re
from types import SimpleNamespace

import pytest
from snakemake.iocontainers import ResourceList
from snakemake_executor_plugin_slurm.utils import set_gres_string


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (
            "--set-resources train:gpu=1 train:gpu_model=a100 assess:gpu_model=a100",
            " --gpus=a100:1",
        ),
        ("gres='gpu:a100:1' --set-resources", " --gres=gpu:a100:1"),
    ],
)
def test_only_trained_models_request_a_gpu_and_its_partition(fresh, arguments, expected):
    output = fresh.run(
        *["--dry-run", "--config", "device=cuda", "--default-resources", "slurm_partition=cpu"],
        *[*arguments.split(), "train:slurm_partition=gpu", "assess:slurm_partition=gpu"],
    ).stdout
    jobs = re.findall(r"log: \S+/logs/(\S+)\.log.*?resources: (.*?)\n", output, re.DOTALL)
    assert len(jobs) == 11
    for name, text in jobs:
        pairs = (entry.split("=") for entry in text.split(", "))
        values = {key: int(value) if value.isdecimal() else value for key, value in pairs}
        request = set_gres_string(SimpleNamespace(resources=ResourceList(fromdict=values)))
        is_trained = name in ("train/calls/net/grid", "assess/calls/net")
        assert request == (expected if is_trained else ""), name
        assert "gpu" in values, name
        assert values["slurm_partition"] == ("gpu" if is_trained else "cpu"), name


def test_local_run_shares_the_visible_gpus_whatever_resources_are_given(call, fresh):
    call(fresh, "init .")
    with (fresh.directory / "Snakefile").open("a") as file:
        file.write('\nrule gpus:\n    shell: "echo shared: $DYGBENCH_LOCAL_GPUS"\n')
    output = fresh.run_command(
        *["run", "gpus", "study.yaml", "--config", "device=cuda", "--resources", "mem_mb=8000"],
        "--verbose",
        env=os.environ | {"CUDA_VISIBLE_DEVICES": "4,6"},
    ).stdout
    assert re.search(r"Provided resources: .*gpu_share\D+2\b", output)
    assert "shared: 4,6" in output
