"""Jobs with `device: cuda`. The scheduler's threads are real, and their trials train on the CPU."""

import json
import re
import time
from contextlib import chdir
from threading import Event

import pytest
import torch
from helpers.fake_cuda import install_fake_cuda
from helpers.projects import BASELINES, MODEL, STUDY, Project

from dygbench.pipeline import leak_check, resources
from dygbench.pipeline.jobs import JobGraph
from dygbench.pipeline.latest_run import collect_latest_records
from dygbench.store.generations import open_generation
from dygbench.store.paths import StudyPaths
from dygbench.training import fitting, scheduler, trials
from dygbench.training.trials import _sleep_without_host

# It yields between the seeding of a step and its dropout, and then imports from its directory.
YIELDING_MODEL = MODEL.replace(
    "        sources = self.dropout",
    """        from dygbench.training.scheduler import release_host

        with release_host():
            __import__("time").sleep(1e-4)
        assert os.path.dirname(__file__) in __import__("sys").path
        sources = self.dropout""",
)
SEARCHES = ("grid", "halving")


def make_project(directory, search, device, dims=(2, 4)):
    project = Project(directory).create_files()
    (project.directory / "net.py").write_text(YIELDING_MODEL)
    project.edit_study(
        models=[STUDY["models"][0] | {"check_leaks": False}],
        grids=STUDY["grids"] | {"net": {"dim": list(dims)}, "popularity": {"decay": [0.5, 0.9]}},
        protocol={"batch_size": 100},
        training={"max_epochs": 4, "patience": 10},
        search=search,
        device=device,
    )
    return project


def read_results(project):
    """The selection and assessment records, without their keys and timings."""
    outputs = [json.loads(file.read_bytes()) for file in project.results.glob("train/*/net/*.json")]
    records = [record for output in outputs for record in output["trials"]]
    records += json.loads((project.results / "assess/calls/net.json").read_bytes())["runs"]
    fields = ("architecture", "trial", "status", "train_loss", "validation_curve", "test")
    return sorted(repr([record[name] for name in fields]) for record in records)


@pytest.fixture(scope="module")
def expected(tmp_path_factory):
    projects = {each: make_project(tmp_path_factory.mktemp(each), each, "cpu") for each in SEARCHES}
    for project in projects.values():
        project.run_pending_jobs()
    return {search: read_results(project) for search, project in projects.items()}


@pytest.fixture(autouse=True)
def use_fake_gpu(monkeypatch, expected):
    install_fake_cuda(monkeypatch)
    monkeypatch.setattr(torch, "use_deterministic_algorithms", lambda mode, warn_only: None)

    def run_on_cpu(recorder, trial_list, device, until, observer):
        return fitting.run_trials(recorder, trial_list, "cpu", until, observer)

    monkeypatch.setattr(trials, "run_trials", run_on_cpu)


@pytest.mark.parametrize("search", SEARCHES)
def test_concurrent_architectures_equal_sequential_ones(expected, tmp_path, search, capfd):
    project = make_project(tmp_path, search, "cuda")
    assert {job for job in project.list_pending_jobs() if job.startswith("train")} == {
        f"train calls/net/{search}",
        "train calls/popularity/decay-0.5",
        "train calls/popularity/decay-0.9",
    }
    project.run_pending_jobs()
    assert read_results(project) == expected[search]
    labels = re.findall(r"\] (dim-\d): epoch", capfd.readouterr().err)
    assert set(labels) == {"dim-2", "dim-4"}


def test_killed_job_resumes_from_its_checkpoints(expected, tmp_path, monkeypatch, capfd):
    project = make_project(tmp_path, "halving", "cuda")
    with monkeypatch.context() as patch:
        patch.setenv("TINY_ACTION", "os.kill(os.getpid(), 9)")
        with pytest.raises(AssertionError):  # on the process's exit code
            project.run_pending_jobs()
    assert "train calls/net/halving" in project.list_pending_jobs()
    capfd.readouterr()
    project.run_pending_jobs()
    assert re.search(r"dim-\d: seed 0, lr 0.1: resuming after epoch", capfd.readouterr().err)
    assert read_results(project) == expected["halving"]


def test_out_of_memory_resumes_alone_from_the_checkpoint(expected, tmp_path, monkeypatch, capfd):
    project = make_project(tmp_path, "grid", "cuda")
    monkeypatch.setenv("TINY_ACTION", "raise torch.OutOfMemoryError")
    project.run_pending_jobs()
    assert read_results(project) == expected["grid"]
    log = capfd.readouterr().err
    [label] = re.findall(r"(dim-\d): out of GPU memory", log)
    assert re.search(rf"{label}: seed 0, lr 0.1: resuming after epoch", log)


def test_new_grid_point_trains_alone_and_status_and_clean_follow(tmp_path, call):
    project = make_project(tmp_path, "grid", "cuda")
    project.run_pending_jobs()
    make_project(tmp_path, "grid", "cuda", dims=(2, 3, 4))
    assert re.search(r"net +4 +0 +0 +4 ", call(project, "status study.yaml"))
    assert project.run_pending_jobs()["selection"] == 2
    assert re.search(r"net +8 +0 +0 +0 ", call(project, "status study.yaml"))
    with chdir(tmp_path):
        experiments = collect_latest_records(StudyPaths("tiny")).datasets["calls"].cells
    assert experiments.keys() == {"net", *BASELINES}
    assert len(experiments["net"].trials) == 6
    call(project, "clean study.yaml --yes")
    assert project.list_pending_jobs() == {"statistics calls", "tables all"}


def test_leak_checks_fork_before_cuda_is_used(tmp_path, monkeypatch, capfd):
    def check_in_child_process(experiment, model_config, sizes):
        assert not torch.cuda.current_device.called
        print("checked", model_config["dim"], flush=True)
        return None, []

    monkeypatch.setattr(leak_check, "_run_in_child_process", check_in_child_process)
    project = make_project(tmp_path, "grid", "cuda")
    project.edit_study(models=STUDY["models"], training={"max_epochs": 1})
    project.run_pending_jobs()
    assert capfd.readouterr().out.splitlines() == ["checked 2", "checked 4"]


def test_worker_that_waits_for_a_store_lock_lets_others_run(tmp_path, monkeypatch):
    model = make_project(tmp_path, "grid", "cuda").build_job_graph().plan.cells[0].model
    is_waiting = Event()
    monkeypatch.setattr(time, "sleep", lambda seconds: is_waiting.set())

    def lock_key():
        with (
            open_generation(tmp_path / "key", model, None, _sleep_without_host),
            scheduler.release_host(),
        ):
            return is_waiting.wait(timeout=60)

    assert scheduler.run_concurrently([lock_key, lock_key], "cuda") == [True, True]


def test_estimates_cover_all_architectures_of_a_grid_job(finished, tmp_path):
    finished.copy_to(tmp_path)  # for its prepared data
    estimates = []
    for device, dims, name in [
        ("cpu", [2], "dim-2"),
        ("cuda", [2], "grid"),
        ("cuda", range(1, 9), "grid"),
    ]:
        with chdir(tmp_path):
            jobs = make_project(tmp_path, "grid", device, dims).build_job_graph().jobs
            job = jobs["train", f"calls/net/{name}"]
            estimates.append(
                (resources.memory_megabytes(job, 1), resources.runtime_minutes(job, 1))
            )
    cpu, single, several = estimates
    assert cpu[0] + 2000 < single[0] <= several[0]
    assert single[1] + 7 * resources.CAPTURE_MINUTES <= several[1]


def test_format1_run_on_a_gpu_has_a_job_per_architecture(tmp_path):
    plan = make_project(tmp_path, "grid", "cuda").build_job_graph().plan
    assert ("train", "calls/net/dim-2") in JobGraph(plan, is_stored=True).jobs
