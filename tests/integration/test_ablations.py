"""A study with ablations and training options, from the study file to the report."""

from helpers.projects import MODEL, Project

from dygbench.api import Results

SWITCHED_MODEL = MODEL.replace("stream, dim):", "stream, dim, use_dropout=True):").replace(
    "Dropout(0.1)", "Dropout({True: 0.1, False: 0.0}[use_dropout])"
)
ENTRY = {"class": "net.py:Net", "check_leaks": False}


def test_run_reports_ablations_and_retrains_only_a_changed_schedule(tmp_path):
    project = Project(tmp_path).create_files()
    (tmp_path / "net.py").write_text(SWITCHED_MODEL)
    scheduled = {"scheduler": "cosine", "num_negatives": 2}
    project.edit_study(
        models=[
            ENTRY | {"name": "full", "label": "Ours", "grid": {"lr": 0.1}, "training": scheduled},
            ENTRY
            | {"name": "ablated", "label": "No dropout", "grid": {"use_dropout": False, "lr": 0.1}},
        ],
        seeds={"assessment": 1},
        training={"max_epochs": 2, "grad_clip": 0.5},
    )

    def read_losses():
        results = Results("tiny", tmp_path)
        trained = (results.trained("calls", name) for name in ("full", "ablated"))
        return [list(model.learning_curves.train_loss) for model in trained]

    project.run_pending_jobs(report=True)
    assert (
        "Trained with grad_clip = 0.5, scheduler = cosine(epochs=2), num_negatives = 2 for Ours; "
        "grad_clip = 0.5 for No dropout."
    ) in (project.report / "index.html").read_text()
    trained = Results("tiny", tmp_path).trained("calls", "ablated")
    assert trained.hyperparameters["use_dropout"] is False
    short_cosine, short_constant = read_losses()

    project.edit_study(training={"max_epochs": 3, "grad_clip": 0.5})
    project.run_pending_jobs(report=True)
    long_cosine, long_constant = read_losses()
    assert long_constant[:2] == short_constant
    assert long_cosine[0] == short_cosine[0] and long_cosine[1] != short_cosine[1]
