import pytest
from helpers.projects import Project


@pytest.fixture(scope="session")
def finished(tmp_path_factory):
    """The tiny study after one unbroken run on two cores. Tests leave it as it is."""
    project = Project(tmp_path_factory.mktemp("finished")).create_files()
    project.output = project.run("--cores", "2").stdout
    return project


@pytest.fixture
def project(finished, tmp_path):
    """A copy of it in another directory."""
    return finished.copy_to(tmp_path / "copy")


@pytest.fixture
def fresh(tmp_path):
    return Project(tmp_path / "fresh").create_files()
