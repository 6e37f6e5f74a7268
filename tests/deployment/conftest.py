import pytest
from helpers.projects import Project


@pytest.fixture(scope="session")
def unbroken(tmp_path_factory):
    """The tiny study, run plainly on this machine."""
    project = Project(tmp_path_factory.mktemp("unbroken")).create_files()
    project.run()
    return project


@pytest.fixture
def fresh(tmp_path):
    """The tiny study in a directory made by `dygbench init`."""
    project = Project(tmp_path / "study").create_files()
    project.run_command("init", ".")
    return project
