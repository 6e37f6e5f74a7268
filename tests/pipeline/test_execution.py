import sys

import pytest
from helpers.projects import Project

from dygbench.pipeline import execution
from dygbench.pipeline.manifests import read_manifest


def test_job_that_calls_sys_exit_fails_with_its_argument(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(execution.STEPS, "prepare", lambda job: sys.exit("no vocabulary"))
    job = Project(tmp_path).create_files().build_job_graph().jobs["prepare", "calls"]
    with pytest.raises(RuntimeError):
        execution.run_job(job)
    assert "sys.exit('no vocabulary')" in read_manifest(job).error
