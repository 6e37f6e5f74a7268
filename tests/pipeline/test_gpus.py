import os

import pytest

from dygbench.pipeline import gpus
from dygbench.pipeline.gpus import LOCAL_GPUS, VISIBLE_DEVICES, claim_gpu, list_visible_gpus


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        ("2, 0", ["2", "0"]),
        ("", []),
        ("0,-1,1", ["0"]),
        ("NoDevFiles", []),
        ("GPU-8f6e,MIG-41b3", ["GPU-8f6e", "MIG-41b3"]),
    ],
)
def test_visible_gpus_follow_the_environment(monkeypatch, value, expected):
    monkeypatch.setenv(VISIBLE_DEVICES, value)
    assert list_visible_gpus() == expected


@pytest.mark.parametrize(
    ("script", "expected"),
    [("echo GPU-a; echo GPU-b", ["GPU-a", "GPU-b"]), ("echo GPU-a; exit 9", []), (None, [])],
)
def test_visible_gpus_come_from_nvidia_smi(monkeypatch, tmp_path, script, expected):
    monkeypatch.delenv(VISIBLE_DEVICES, raising=False)
    monkeypatch.setenv("PATH", str(tmp_path))
    if script:
        (tmp_path / "nvidia-smi").write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / "nvidia-smi").chmod(0o755)
    assert list_visible_gpus() == expected


def test_jobs_claim_distinct_gpus_and_wait_for_a_free_one(monkeypatch, tmp_path):
    monkeypatch.setenv(VISIBLE_DEVICES, "3,5")
    monkeypatch.setenv(LOCAL_GPUS, "3,5")
    with claim_gpu(tmp_path):
        assert os.environ[VISIBLE_DEVICES] == "3"
        second, waits = claim_gpu(tmp_path), []
        second.__enter__()
        assert os.environ[VISIBLE_DEVICES] == "5"

        def finish_second_job(seconds):
            waits.append(seconds)
            second.__exit__(None, None, None)

        monkeypatch.setattr(gpus.time, "sleep", finish_second_job)
        with claim_gpu(tmp_path):
            assert (os.environ[VISIBLE_DEVICES], len(waits)) == ("5", 1)


def test_cluster_job_keeps_its_gpus(monkeypatch, tmp_path):
    monkeypatch.setenv(VISIBLE_DEVICES, "3,5")
    monkeypatch.setenv(LOCAL_GPUS, "")
    with claim_gpu(tmp_path):
        assert os.environ[VISIBLE_DEVICES] == "3,5"
    assert not list(tmp_path.iterdir())
