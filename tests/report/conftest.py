import shutil

import pytest
from helpers.wide_study import generate_wide_study

from dygbench.report import build
from dygbench.report.study_records import collect_records


def write_report(plan, paths, stale=()):
    shutil.rmtree(paths.report, ignore_errors=True)
    build.write_report(collect_records(plan, paths, set(stale)), paths, paths.report)
    return paths.report


@pytest.fixture(scope="session")
def wide_report(tmp_path_factory):
    """The directory of the wide study's report."""
    return write_report(*generate_wide_study(tmp_path_factory.mktemp("wide")))


@pytest.fixture
def build_report(monkeypatch):
    """Writes a report without its figures, which take most of the time."""
    monkeypatch.setattr(build, "iter_figures", lambda results, statistics: [])
    return write_report
