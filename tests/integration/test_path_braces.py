"""Snakemake would take `{b}` in a path for a wildcard."""

from helpers.projects import Project


def test_data_file_with_braces_is_read_and_tracked(call, tmp_path):
    project = Project(tmp_path / "a{b}", study_file="{study}.yaml").create_files()
    call(project, "init .")  # the rules' own paths then have braces too
    project.write_events("a{b}.csv", seed=0)
    project.edit_study(datasets=[{"name": "calls", "kind": "events", "path": "a{b}.csv"}])
    project.run("--until", "prepare")
    assert "prepare calls" not in project.list_pending_jobs()
    project.write_events("a{b}.csv", seed=1)
    assert "prepare calls" in project.list_pending_jobs()
