"""`make check-full-disk`: a study on a small tmpfs that fills up. Needs root."""

import subprocess

import pytest
from helpers.projects import Project

FILL = "os.system('cat /dev/zero > ballast')"


@pytest.fixture
def small_disk(tmp_path):
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=20m", "tmpfs", tmp_path], check=True)
    yield tmp_path
    subprocess.run(["umount", "--lazy", tmp_path], check=True)


def test_run_resumes_after_a_full_disk(unbroken, small_disk):
    project = Project(small_disk).create_files()
    full = project.run("--cores", "1", action=FILL, check=False)
    assert full.returncode != 0
    assert "No space left on device" in full.stdout
    (small_disk / "ballast").unlink()
    project.run("--cores", "1")
    log = (project.results / "logs/train/calls/net/dim-4.log").read_text()
    assert "resuming after epoch 2" in log
    assert (project.read_numbers(), project.read_scores()) == (
        unbroken.read_numbers(),
        unbroken.read_scores(),
    )
