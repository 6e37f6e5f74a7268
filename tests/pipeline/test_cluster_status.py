"""The generic profile's status script, against a mock `qstat`."""

import os
import subprocess

import pytest

from dygbench.cli.project import TEMPLATE

TABLE = "echo header; echo ------; echo 17.server train user 00:01 {} batch"
UNKNOWN_JOB = 'test "$1" = -Q || exit 153'
RESTARTED_SERVER = f"test -e called || {{ touch called; exit 1; }}; {TABLE.format('R')}"


@pytest.mark.parametrize(
    ("qstat", "expected"),
    [
        (TABLE.format("R"), "running"),
        (TABLE.format("Q"), "running"),
        (TABLE.format("C"), "success"),
        (UNKNOWN_JOB, "success"),
        ("echo cannot connect to server >&2; exit 1", "running"),
        (RESTARTED_SERVER, "running"),
    ],
)
def test_status_script_reports_success_only_if_the_server_answers(tmp_path, qstat, expected):
    (tmp_path / "qstat").write_text(f"#!/bin/sh\n{qstat}\n")
    (tmp_path / "qstat").chmod(0o755)
    environment = os.environ | {"PATH": f"{tmp_path}:{os.environ['PATH']}"}
    command = [TEMPLATE / "profiles/cluster-generic/status.sh", "17"]
    output = subprocess.check_output(command, cwd=tmp_path, env=environment, text=True)
    assert output == f"{expected}\n"
