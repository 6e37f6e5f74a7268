"""`make check-slurm`: the cluster profiles on the one-node SLURM of with_slurm.sh."""

import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from helpers.projects import BASELINES, DYGBENCH, run_process
from humanfriendly import parse_size

QUICK = ["--seconds-between-status-checks", "1", "--latency-wait", "3"]
SLURM = ["--profile", "profiles/slurm", "--slurm-init-seconds-before-status-checks", "1", *QUICK]
GENERIC = ["--profile", "profiles/cluster-generic", *QUICK]
# The first job to get this far spoils the study file, which no job may need, and is then stopped.
ONCE = """
if not os.path.exists("stopped"):
    open("stopped", "w").write(os.environ["SLURM_JOB_ID"])
    open("study.yaml", "w").write("datasets: [")
    os.system("{command} $SLURM_JOB_ID")
    __import__("time").sleep(600)
"""


def list_jobs(columns):
    command = ["squeue", "--noheader", "--states", "all", "--Format", columns]
    return [line.split() for line in subprocess.check_output(command, text=True).splitlines()]


@pytest.mark.parametrize(
    ("profile", "command", "state"),
    [
        (SLURM, "scancel", "CANCELLED"),
        (SLURM, "scontrol update TimeLimit=1 JobId", "TIMEOUT"),
        (GENERIC, "scancel", "CANCELLED"),
    ],
    ids=["slurm-cancelled", "slurm-time-limit", "generic-cancelled"],
)
def test_slurm_profile_retries_with_twice_the_resources(unbroken, fresh, profile, command, state):
    earlier = len(list_jobs("JobID"))
    action = ONCE.format(command=command).replace("JobId $", "JobId=$")
    with fresh.serve_data():
        fresh.run(*profile, action=action)
    assert (fresh.read_numbers(), fresh.read_scores()) == (
        unbroken.read_numbers(),
        unbroken.read_scores(),
    )
    log = (fresh.results / "logs/train/calls/net/dim-4.log").read_text()
    assert "resuming after epoch 2" in log
    assert [(fresh.directory / "stopped").read_text(), state] in list_jobs("JobID,State")
    # The generic profile gives the rule as the job's name, and the SLURM plugin as its comment.
    jobs = list_jobs("JobID,MinMemory,Name:60,Comment:200")
    first, second = (
        parse_size(memory, binary=True)
        for job_id, memory, *names in sorted(jobs, key=lambda job: int(job[0]))[earlier:]
        if "train" in "".join(names)
    )
    assert second == 2 * first
    # Downloads and selection are not submitted, and each baseline has one `assess` job.
    submitted = ["prepare", "train", "train", "assess", *BASELINES, "statistics", "tables"]
    assert len(list_jobs("JobID")) - earlier == len(submitted)


def test_slurm_profile_gives_the_local_tables(tmp_path):
    cluster, local = tmp_path / "cluster", tmp_path / "local"
    for directory in (cluster, local):
        run_process([*DYGBENCH, "init", directory], tmp_path)
    with ThreadPoolExecutor() as pool:
        running = pool.submit(run_process, [*DYGBENCH, "run", *SLURM], cluster)
        cancelled = cancel_one_in_training(cluster, running)
        running.result()
    assert [cancelled, "CANCELLED"] in list_jobs("JobID,State")
    run_process([*DYGBENCH, "run"], local)
    report = local / "reports/default"
    tables = ["results.csv", *(f"tables/{file.name}" for file in report.glob("tables/scores*"))]
    assert len(tables) > 1
    for table in tables:
        assert (cluster / "reports/default" / table).read_text() == (report / table).read_text()


def cancel_one_in_training(directory, running):
    while not running.done():
        for log in directory.glob("results/studies/default/logs/assess/*/*.log"):
            text = log.read_text()
            if "epoch" not in text or "done in" in text:
                continue
            comment = f"rule_assess_wildcards_{log.parent.name}_{log.stem}"
            for job, *rest in list_jobs("JobID,State,Comment:200"):
                if rest == ["RUNNING", comment]:
                    subprocess.run(["scancel", job], check=True)
                    return job
        time.sleep(0.2)
    return None
