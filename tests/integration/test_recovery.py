import signal

import pytest
from helpers.projects import DYGBENCH, KILL_SESSION


def test_run_resumes_to_the_same_numbers_after_sigkill(finished, fresh):
    fresh.run_baseline_jobs()
    assert fresh.run("-c1", action=KILL_SESSION, check=False).returncode == -signal.SIGKILL
    assert list((fresh.directory / ".snakemake/locks").iterdir())
    status = fresh.run_command("status", "study.yaml").stdout
    assert "tiny is not running" in status
    assert "train calls/net/dim-4: it was killed" in status
    assert "no longer alive" in fresh.run("-c1").stdout
    log = (fresh.results / "logs/train/calls/net/dim-4.log").read_text()
    assert "resuming after epoch 2" in log
    assert fresh.read_numbers() == finished.read_numbers()
    assert fresh.read_scores() == finished.read_scores()


def test_run_holds_its_lock_and_shows_in_the_status(project):
    project.edit_study(seeds={"selection": 2, "assessment": 2})
    calls = [
        [*DYGBENCH, *words.split(), "study.yaml"] for words in ("run", "status", "clean --yes")
    ]
    project.run(
        *["--until", "train"],
        action="import subprocess\n"
        f"for call in {calls}:\n"
        "    subprocess.run(call, stdout=open(call[3] + '.txt', 'w'), stderr=subprocess.STDOUT)",
    )
    second, status, clean = (
        (project.directory / f"{name}.txt").read_text() for name in ("run", "status", "clean")
    )
    assert "cannot be locked" in second
    assert "A study is running" in clean
    assert "tiny is running" in status
    [net] = (
        line.split()[2:6] for line in status.splitlines() if line.startswith("calls       net")
    )
    assert net == ["2", "2", "0", "2"]


def damage_file(file, damage_kind):
    content = file.read_bytes()
    middle = len(content) // 2 if file.suffix == ".json" else len(content) - 1
    flipped = content[:middle] + bytes([content[middle] ^ 1]) + content[middle + 1 :]
    file.write_bytes({"flipped": flipped, "cut": content[:middle]}[damage_kind])


def find_assessed_trial_file(project, suffix):
    assessment = (project.results / "assess/calls/net.json").read_text()
    keys = ("/".join(f.with_suffix("").parts[-3:]) for f in sorted(project.list_stored_trials()))
    return project.directory / "results/store" / (next(k for k in keys if k in assessment) + suffix)


@pytest.mark.parametrize("damage_kind", ["flipped", "cut"])
@pytest.mark.parametrize(
    ("file", "job", "retrained"),
    [
        ("prepare/calls/*/link_times.npy", "prepare calls", 0),
        ("prepare/calls/description.json", "prepare calls", 0),
        ("train/calls/net/dim-4.json", "train calls/net/dim-4", 0),
        ("select/calls/net.json", "select calls/net", 0),
        ("assess/calls/net.json", "assess calls/net", 0),
        (".json", "assess calls/net", 1),
        (".weights.safetensors", "assess calls/net", 1),
        (".predictions.safetensors", "assess calls/net", 1),
    ],
)
def test_run_recomputes_a_damaged_file(finished, project, file, job, retrained, damage_kind):
    is_stored = file.startswith(".")
    damage_file(
        find_assessed_trial_file(project, file) if is_stored else next(project.results.glob(file)),
        damage_kind,
    )
    assert job in project.list_pending_jobs()
    assert project.run_pending_jobs().total() == retrained
    assert project.list_pending_jobs() <= {"statistics calls", "tables all"}
    assert project.read_numbers() == finished.read_numbers()


def test_run_recomputes_all_damaged_files_at_once(finished, project):
    for file in [*project.results.rglob("*.npy"), *project.results.rglob("*.json")]:
        damage_file(file, "cut")
    damage_file(project.report / "results.csv", "flipped")
    assert "tiny is not running" in project.run_command("status", "study.yaml").stdout
    project.run()
    assert project.read_scores() == finished.read_scores()
    assert project.list_pending_jobs() == set()
