"""What a run does about the files that a user's model reads, and about its leaks."""

import textwrap

import numpy as np
import pytest
from helpers.projects import BASELINES
from safetensors.numpy import save_file

from dygbench.api import Results
from dygbench.errors import UserError

SCALED_MODEL = """
import sys
from pathlib import Path

import torch

HERE = Path(__file__).parent
{header}

class Net(torch.nn.Module):
    kinds = ("events",)
    grid = {{"lr": [0.1], "weight_decay": [0.0]}}

    def __init__(self, stream):
        super().__init__()
        self.num_nodes = stream.nodes
        self.bias = torch.nn.Parameter(torch.linspace(0, 1, stream.nodes))

    def forward(self, state, past, queries):
        {statement}
        return scale * self.bias[queries.candidates]
"""
LEAKING_STATEMENTS = {
    "its column": "scale = torch.arange(queries.candidates.shape[1], 0, -1)",
    "An earlier prediction changed": "scale = queries.sources.float().mean()",
}


def write_files(project, files):
    for name, text in files.items():
        (project.directory / name).parent.mkdir(parents=True, exist_ok=True)
        (project.directory / name).write_text(textwrap.dedent(text))


def use_model(project, path="net.py", header="", statement="pass", **entry):
    write_files(project, {path: SCALED_MODEL.format(header=header, statement=statement)})
    models = [{"name": "net", "class": f"{path}:Net", **entry}]
    project.edit_study(models=models, seeds={"assessment": 1}, training={"max_epochs": 1})


def get_scores(project):
    return Results("tiny", project.directory).predictions("calls", "net").score.to_numpy()


@pytest.mark.parametrize(
    ("path", "header", "statement", "file", "other_files"),
    [
        (
            "net.py",
            "sys.path.insert(0, str(HERE.parent / 'lib'))\nfrom helper import scale",
            "pass",
            "../lib/helper.py",
            {},
        ),
        ("net.py", "", "scale = __import__('hel' + 'per').scale", "helper.py", {}),
        ("net.py", "scale = float((HERE / 'c.txt').read_text().split()[-1])", "pass", "c.txt", {}),
        # Only the study's data makes it open the file; the leak check's does not.
        (
            "net.py",
            "",
            "scale = float(Path('c.txt').read_text()[-1]) if self.num_nodes == 32 else 1",
            "c.txt",
            {},
        ),
        (
            "pkg/nets/net.py",
            "from ..config import scale",
            "pass",
            "pkg/config.py",
            {"pkg/__init__.py": "", "pkg/nets/__init__.py": "from .net import Net"},
        ),
        ("no_init/net.py", "from .config import scale", "pass", "no_init/config.py", {}),
        # The package has the name of one in the standard library.
        (
            "json/net.py",
            "from .config import scale",
            "pass",
            "json/config.py",
            {"json/__init__.py": ""},
        ),
        (
            "pkg/net.py",
            "from pkg.config import scale",
            "pass",
            "pkg/config.py",
            {"pkg/__init__.py": ""},
        ),
    ],
)
def test_run_retrains_on_an_edited_dependency_but_not_on_its_revert(
    project, path, header, statement, file, other_files
):
    write_files(project, {file: "scale = 1", **other_files})
    use_model(project, path, header, statement)
    assert project.run_pending_jobs() == {"assessed": 1}
    assert "assess calls/net" not in project.list_pending_jobs()
    write_files(project, {file: "scale = 2"})
    assert project.run_pending_jobs() == {"assessed": 1}
    write_files(project, {file: "scale = 1"})
    assert "assess calls/net" in project.list_pending_jobs()
    assert project.run_pending_jobs() == {}


def test_run_tracks_a_file_that_a_native_library_opens(call, project):
    header = (
        "from safetensors.torch import load_file\nscale = load_file(HERE / 'w.safetensors')['s']"
    )
    use_model(project, header=header)
    save_file({"s": np.ones(1, np.float32)}, project.directory / "w.safetensors")
    project.run_pending_jobs(report=True)
    before = get_scores(project)
    save_file({"s": -np.ones(1, np.float32)}, project.directory / "w.safetensors")
    call(project, "report study.yaml")
    assert "the model's file w.safetensors has changed" in project.read_summary()
    assert project.run_pending_jobs(report=True) == {"assessed": 1}
    assert not np.allclose(get_scores(project), before)


def test_run_ignores_a_helpers_comments_and_the_models_log(project):
    write_files(project, {"helper.py": "scale = 1"})
    use_model(
        project, header="from helper import scale", statement="print(1, file=open('log', 'a'))"
    )
    project.run_pending_jobs()
    write_files(project, {"helper.py": "# A comment.\nscale = 1", "log": "edited"})
    assert project.run_pending_jobs() == {}


def test_run_fails_a_job_whose_helper_is_edited_meanwhile(project, capfd):
    write_files(project, {"helper.py": "scale = 1"})
    edit = "self.num_nodes == 32 and __import__('os').system('echo scale = 2 > helper.py')"
    use_model(project, header="from helper import scale", statement=edit)
    project.run_pending_jobs()
    assert "helper.py changed during the run" in capfd.readouterr().err
    assert project.run_pending_jobs() == {"assessed": 1}


@pytest.mark.parametrize("cause", LEAKING_STATEMENTS)
def test_leak_check_rejects_a_model_before_it_trains(project, cause):
    use_model(project, statement=LEAKING_STATEMENTS[cause])
    assert project.run_pending_jobs(report=True) == {}
    assert project.list_scored_models() == BASELINES
    assert "net fails the leak check" in project.read_summary()
    assert cause in project.read_summary()
    with pytest.raises(UserError, match=cause):
        Results("tiny", project.directory).predictions("calls", "net")


def test_run_fails_on_a_leak_and_caches_the_verdict(project):
    header = "print(file=open(HERE / 'imports', 'a'))"
    use_model(project, header=header, statement=LEAKING_STATEMENTS["its column"])
    project.run_pending_jobs()
    result = project.run(check=False)
    assert result.returncode == 1
    assert "Failed: assess calls/net: net fails the leak check. A candidate's" in result.stdout
    assert project.list_scored_models() == BASELINES
    assert (project.directory / "imports").read_text() == "\n"


def test_leak_check_covers_helpers_and_every_grid_point(project, capfd):
    write_files(project, {"helper.py": "def scale_of(queries): return 1"})
    use_model(project, header="import helper", statement="scale = helper.scale_of(queries)")
    assert project.run_pending_jobs() == {"assessed": 1}
    write_files(project, {"helper.py": "def scale_of(queries): return queries.times.max().log()"})
    assert project.run_pending_jobs() == {}
    assert "fails the leak check" in capfd.readouterr().err

    model = (project.directory / "net.py").read_text().replace("stream):", "stream, peek):")
    model = model.replace('"lr"', '"peek": [0, 1], "lr"').replace(
        "self.num_nodes =", "self.peek = peek #"
    )
    write_files(
        project, {"net.py": model.replace("scale_of(queries)", "scale_of(queries) ** self.peek")}
    )
    project.run_pending_jobs(report=True)
    assert "net with peek = 1 fails the leak check" in project.read_summary()
    assert project.list_scored_models() == BASELINES


@pytest.mark.parametrize(
    ("scale", "expected"), [("1", {"assessed": 1}), ("queries.times.max()", {})]
)
def test_leak_check_uses_the_studys_node_count_if_the_model_needs_it(
    project, capfd, scale, expected
):
    use_model(project, statement=f"scale = (self.bias * torch.ones(32)).mean() * {scale}")
    assert project.run_pending_jobs() == expected
    assert ("fails the leak check" in capfd.readouterr().err) == (not expected)


def test_check_leaks_false_trains_the_model_and_the_report_says_so(project, capfd):
    statement = (
        "scale = 1; assert len(past.times(torch.arange(0))) == 0 and queries.times.max() < 600"
    )
    use_model(project, statement=statement)
    assert project.run_pending_jobs() == {}
    assert "set `check_leaks: false`" in capfd.readouterr().err
    use_model(project, statement=statement, check_leaks=False)
    assert project.run_pending_jobs(report=True) == {"assessed": 1}
    assert "Not checked for leaks (`check_leaks: false`): net." in project.read_summary()


def test_run_retrains_if_a_link_points_at_another_file(project):
    write_files(project, {"one.txt": "1", "two.txt": "2"})
    (project.directory / "latest.txt").symlink_to("one.txt")
    use_model(project, header="scale = float((HERE / 'latest.txt').read_text())")
    project.run_pending_jobs()
    (project.directory / "latest.txt").unlink()
    (project.directory / "latest.txt").symlink_to("two.txt")
    assert project.run_pending_jobs() == {"assessed": 1}


def test_run_trains_equal_code_twice_if_it_opens_a_file_named_after_itself(project):
    header = "scale = float(Path(__file__).with_suffix('.txt').read_text())"
    for name, scale in {"first": "1", "second": "2"}.items():
        write_files(project, {f"{name}.txt": scale})
        use_model(project, f"{name}.py", header)
        assert project.run_pending_jobs() == {"assessed": 1}
