import compileall
import gc
import logging
import os
from contextlib import chdir
from pathlib import Path

import pytest

os.environ.setdefault("OMP_NUM_THREADS", "1")
pytest_plugins = ["helpers.http_server"]


def pytest_sessionstart(session):
    """Under PYTHONDONTWRITEBYTECODE, each job's process would compile the package again."""
    gc.set_threshold(200_000)  # as in a job
    if not hasattr(session.config, "workerinput"):  # xdist's workers start later
        compileall.compile_dir(Path(__file__).parents[1] / "src", quiet=1)


def pytest_collection_finish():
    """Exclude the imported libraries from garbage collection, here and in forked processes."""
    gc.freeze()


def pytest_sessionfinish():
    """Frozen objects are never freed, which extension modules report as leaks at exit."""
    gc.unfreeze()


@pytest.fixture(scope="session")
def real_data():
    """The directory of publishers' files, laid out as a study's `data_dir`."""
    if "DYGBENCH_DATA" not in os.environ:
        pytest.skip("set DYGBENCH_DATA to a directory of the publishers' files")
    return Path(os.environ["DYGBENCH_DATA"]).resolve()


@pytest.fixture(params=["MKL", "oneDNN"])
def route(request, monkeypatch):
    """Large products go through each library, whichever this processor prefers."""
    import torch

    from dygbench.ops import dense

    if request.param == "oneDNN" and not torch.backends.mkldnn.is_available():
        pytest.skip("this build of torch has no oneDNN")
    monkeypatch.setattr(dense, "_PREFERS_ONEDNN", request.param == "oneDNN")
    return request.param


@pytest.fixture
def call(capsys, monkeypatch):
    """Runs a command of a `Project` in this process, without figures, and returns its output."""
    from dygbench.cli import main as cli
    from dygbench.config.source_hash import clear_source_cache
    from dygbench.report import build

    monkeypatch.setattr(build, "iter_figures", lambda field, statistics: [])

    def call_command(project, words):
        clear_source_cache()
        with chdir(project.directory):
            cli.main(words.split())
        return capsys.readouterr().out

    return call_command


@pytest.fixture(autouse=True)
def restore_logger():
    """The command line configures the package's logger, and tests call it in this process."""
    logger = logging.getLogger("dygbench")
    handlers, level = list(logger.handlers), logger.level
    yield
    logger.handlers = handlers
    logger.setLevel(level)
