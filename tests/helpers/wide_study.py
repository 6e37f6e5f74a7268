"""A study with every kind of table, and with names that contain LaTeX, HTML and CSV syntax."""

from helpers.generated_studies import generate_study, make_dataset_entry

LATEX_AND_HTML, FORMULA = "a_b & 50% <b>", "=1+1"
UNUSUAL_NAME = r"[$x^2$] \input{no} #~ Zürich β 東京 " + "long" * 14


def generate_wide_study(root):
    (root / "net.py").write_text(
        'class Net:\n    grid = {"dim": [4, 8], "mode": ["@sum", "b_c"]}\n'
    )
    user_models = [
        {"name": name, "class": "net.py:Net", "kinds": ["series", "events"]}
        for name in (LATEX_AND_HTML, FORMULA, UNUSUAL_NAME)
    ]
    content = {
        "name": "<i>wide</i>",
        "datasets": [
            {"name": "montevideo", "protocol": "published"},
            make_dataset_entry(LATEX_AND_HTML, "series", horizon=12, lags=12),
            make_dataset_entry(FORMULA, "events", protocol={"batch_size": 32}),
            make_dataset_entry(UNUSUAL_NAME, "events"),
            make_dataset_entry("classes", "snapshots", task="node_classification"),
        ],
        "models": ["dcrnn", "tgcn", "gclstm", "tgn", *user_models],
        "seeds": {"selection": 1, "assessment": 3},
    }
    noise = {"dcrnn": 0.35, "tgcn": 0.5, "tgn": 0.99, "gclstm": 500}
    return generate_study(root, content, noise, {"tgcn": "capped", FORMULA: "diverged"})
