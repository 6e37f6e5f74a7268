"""Memory estimates for 4,000 steps of 200 nodes, against the sizes of the arrays that jobs hold."""

import json

import pytest
from helpers.labeled_events import make_payments, plan_payments

from dygbench.config.planning import build_plan
from dygbench.datasets.loading import prepare_dataset
from dygbench.pipeline import resources
from dygbench.pipeline.jobs import JobGraph

NUM_STEPS, NUM_NODES, NUM_TEST_STEPS = 4000, 200, 600
STEP_MEGABYTES = 4 * NUM_NODES / 2**20


def estimate_job_megabytes(study, directory, step, name):
    job = JobGraph(build_plan(study | {"name": "study"}, directory), directory).jobs[step, name]
    path = job.paths.get_metadata_path(job.dataset)
    path.parent.mkdir(parents=True, exist_ok=True)
    sizes = {"train": 2800, "validation": 600, "test": NUM_TEST_STEPS}
    path.write_text(json.dumps({"nodes": NUM_NODES, "sizes": sizes}))
    return resources.memory_megabytes(job, 1)


@pytest.fixture
def estimate_megabytes(tmp_path, monkeypatch):
    monkeypatch.setattr(
        resources, "_get_prepared_megabytes", lambda job: 2 * NUM_STEPS * STEP_MEGABYTES
    )

    def estimate_megabytes(step, name, horizon=1, **grid):
        study = {
            "datasets": [{"name": "s", "kind": "series", "path": "s.pt", "horizon": horizon}],
            "models": ["sgp"],
            "grids": {"sgp": {"layers": [2], "k": [3]} | grid},
            "seeds": {"assessment": 5},
        }
        return estimate_job_megabytes(study, tmp_path, step, name)

    return estimate_megabytes


@pytest.mark.parametrize(
    "job", [("assess", "s/sgp"), ("assess", "s/last_value"), ("statistics", "s")]
)
def test_memory_covers_the_items_of_every_step_ahead(estimate_megabytes, job):
    increase = estimate_megabytes(*job, horizon=48) - estimate_megabytes(*job)
    # Each item has at least 16 values of 4 bytes while it is scored.
    assert 16 < increase / (47 * NUM_TEST_STEPS * STEP_MEGABYTES) < 32


def test_memory_covers_the_reservoir_states_of_every_seed(estimate_megabytes):
    small, large = (estimate_megabytes("assess", "s/sgp", units=[units]) for units in (16, 32))
    # 5 seeds, 16 more units, 2 layers, and 5 diffusion terms with their mean.
    assert large - small == pytest.approx(5 * 16 * 2 * 6 * NUM_STEPS * STEP_MEGABYTES, abs=1)


@pytest.mark.parametrize(
    ("dataset", "model", "option"),
    [
        ({"kind": "events"}, "tgat", "num_negatives"),
        ({"kind": "series", "lags": 12, "graph": "correlation"}, "stgcn", "batch_size"),
    ],
)
def test_memory_grows_with_a_training_option_or_its_axis(tmp_path, dataset, model, option):
    def estimate_megabytes(**settings):
        datasets = [{"name": "s", "path": "s.csv", **dataset}]
        study = {"datasets": datasets, "models": [model], **settings}
        return estimate_job_megabytes(study, tmp_path, "assess", f"s/{model}")

    with_setting = estimate_megabytes(training={option: 500})
    assert (
        estimate_megabytes() < with_setting == estimate_megabytes(grids={model: {option: [2, 500]}})
    )


@pytest.mark.parametrize("model", ["tgat", "last_label"])
def test_memory_covers_the_probabilities_of_every_class(tmp_path, model):
    def estimate_megabytes(num_classes):
        directory, table = tmp_path / str(num_classes), make_payments(20_000)
        directory.mkdir()
        table.assign(status=table.index % num_classes).to_csv(directory / "payments.csv")
        job = JobGraph(plan_payments(directory, ["tgat"]), directory).jobs[
            "assess", f"payments/{model}"
        ]
        prepare_dataset(job.dataset, job.paths.get_data_directory(job.dataset))
        return resources.memory_megabytes(job, 1)

    # 3,000 test events, in double precision.
    assert estimate_megabytes(502) - estimate_megabytes(2) > 3000 * 500 * 8 / 2**20


def test_memory_covers_what_a_model_declares_per_node_pair(tmp_path, monkeypatch):
    study = {"datasets": [{"name": "s", "kind": "events", "path": "s.csv"}], "models": ["pint"]}
    sizes = {"train": 70, "validation": 15, "test": 15}
    monkeypatch.setattr(resources, "_read_data_sizes", lambda job: (10_000, sizes))
    megabytes = estimate_job_megabytes(study, tmp_path, "assess", "s/pint")
    assert megabytes > resources.TORCH_MEGABYTES + 12 * 10_000**2 / resources.MEGABYTE


def test_memory_covers_a_batch_that_equal_times_enlarge(tmp_path):
    def estimate_megabytes(events_per_time):
        directory, table = tmp_path / str(events_per_time), make_payments(20_000)
        directory.mkdir()
        table.assign(time=table.index // events_per_time).to_csv(directory / "payments.csv")
        plan = plan_payments(directory, ["tgn"], protocol="standard")
        job = JobGraph(plan, directory).jobs["assess", "payments/tgn"]
        prepare_dataset(job.dataset, job.paths.get_data_directory(job.dataset))
        return resources.memory_megabytes(job, 1)

    ordinary, one_chunk, many_chunks = map(estimate_megabytes, (1, 500, 2500))
    assert ordinary < one_chunk < many_chunks < 2 * one_chunk
