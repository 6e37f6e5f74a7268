import json
import os
import signal
import subprocess
from pathlib import Path

import pytest

from dygbench.pipeline import job_client, preloading

# Preloading it replaces the command line. The second argument selects what the job does.
STUB = """
import json, os, random, signal, sys, tempfile, time
import numpy.random
import dygbench.cli.main
from dygbench.utils.peak_memory import measure_peak_megabytes

IMPORTING_PID, CALLS = os.getpid(), []
tempfile.gettempdir()
os.environ["SET_BY_AN_IMPORT"] = "1"
IMPORT_MEGABYTES = int(open("/proc/self/statm").read().split()[1]) * os.sysconf("SC_PAGESIZE") >> 20

def run_stub():
    action = sys.argv[2]
    CALLS.append(action)
    if action == "describe":
        draws = [random.random(), numpy.random.random()]
        print(json.dumps([IMPORTING_PID, CALLS, tempfile.gettempdir(), draws]))
        assert os.environ["SET_BY_AN_IMPORT"] == "1"
        assert measure_peak_megabytes() >= IMPORT_MEGABYTES
        print("to the log", file=sys.stderr)
    elif action == "exit":
        sys.exit(7)
    elif action == "raise":
        raise ValueError("from the job")
    elif action == "kill":
        os.kill(os.getpid(), signal.SIGKILL)
    elif action == "sleep":
        try:
            print(os.getpid(), flush=True)
            time.sleep(60)
        except KeyboardInterrupt:
            sys.exit(130)

dygbench.cli.main.main = run_stub
"""


@pytest.fixture(scope="module")
def job_environment(tmp_path_factory):
    directory = tmp_path_factory.mktemp("stub")
    (directory / "job_stub.py").write_text(STUB)
    modules = {("train", "stub"): ("job_stub",)}
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTHONPATH", str(directory), prepend=os.pathsep)
        with preloading.run_fork_server(modules):
            environment = os.environ | dict.fromkeys(preloading.THREAD_VARIABLES, "1")
            yield environment
    assert not Path(environment[job_client.ADDRESS_VARIABLE]).exists()


def start_job(action, environment, **options):
    command = ["bash", "-c", 'exec "$@"', "-", *preloading.CLIENT_COMMAND, "train", action, "stub"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen(command, env=environment, text=True, **pipes, **options)


def test_jobs_share_imports_but_no_state(job_environment, tmp_path):
    environment = job_environment | {"TMPDIR": str(tmp_path)}
    outputs = [start_job("describe", environment).communicate() for _ in range(2)]

    first, second = (json.loads(stdout) for stdout, _ in outputs)
    assert first[:3] == second[:3] == [first[0], ["describe"], str(tmp_path)]
    assert set(first[3]).isdisjoint(second[3])
    assert [stderr for _, stderr in outputs] == ["to the log\n"] * 2


@pytest.mark.parametrize(
    ("action", "exit_code", "message"),
    [("exit", 7, ""), ("raise", 1, "ValueError: from the job\n"), ("kill", -signal.SIGKILL, "")],
)
def test_client_exits_as_the_job_does(job_environment, action, exit_code, message):
    client = start_job(action, job_environment)
    assert client.communicate()[1].endswith(message)
    assert client.returncode == exit_code


def test_client_waits_for_an_interrupted_job(job_environment):
    if signal.getsignal(signal.SIGINT) is signal.SIG_IGN:
        pytest.skip("this process and its children ignore SIGINT")
    with start_job("sleep", job_environment) as client:
        os.kill(int(client.stdout.readline()), signal.SIGINT)
    assert client.returncode == 130


def test_killing_the_client_kills_the_job(job_environment):
    client = start_job("sleep", job_environment)
    assert client.stdout.readline()
    client.kill()
    assert client.communicate(timeout=30) == ("", "")  # the job holds the pipes until it dies


@pytest.mark.parametrize("difference", ["threads", "directory", "no server"])
def test_job_with_other_settings_runs_in_a_new_process(job_environment, tmp_path, difference):
    variables = {
        "threads": {"OMP_NUM_THREADS": "2"},
        "no server": {job_client.ADDRESS_VARIABLE: str(tmp_path / "absent")},
    }.get(difference, {})
    directory = tmp_path if difference == "directory" else None
    client = start_job("describe", job_environment | variables, cwd=directory)

    stdout, stderr = client.communicate()
    assert (stdout, client.returncode) == ("", 1)
    assert "describe" in stderr  # the real command finds no plan of that name
