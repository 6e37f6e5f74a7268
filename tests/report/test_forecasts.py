import json

import numpy as np
import pandas as pd
import pytest
from helpers.generated_studies import generate_study, make_dataset_entry
from helpers.reports import read_findings, read_results
from scipy.stats import norm

from dygbench.report.forecast_figure import plot_forecasts
from dygbench.report.statistics import write_statistics


def generate_forecast_study(root, **settings):
    content = {
        "datasets": [make_dataset_entry("d", "series", horizon=2, **settings)],
        "models": ["tgcn"],
        "grids": {"tgcn": {"dim": [2], "lr": [0.01], "weight_decay": [0]}},
        "seeds": {"selection": 1, "assessment": 4},
    }
    return generate_study(root, content, num_steps=400)


@pytest.mark.parametrize("folds", [1, 2])
def test_interval_table_describes_the_mean_over_seeds(tmp_path, build_report, folds):
    directory = build_report(*generate_forecast_study(tmp_path, folds=folds))
    table = pd.read_csv(directory / "tables/intervals_d.csv", index_col="Model")
    coverage = table.filter(like="Coverage")
    assert coverage.shape[1] == 3 and coverage.stack().between(0.85, 0.95).all()
    # Four seeds with independent errors of deviation 1; one run with deviation 2.
    widths = table["Mean width"][["TGCN", "Last value"]].tolist()
    assert widths == pytest.approx(2 * norm.ppf(0.95) * np.array([0.5, 2]), rel=0.1)


def test_report_explains_runs_without_validation_predictions(tmp_path, build_report):
    plan, paths = generate_forecast_study(tmp_path)
    next(paths.store.glob("d-tgcn/*.validation.*")).unlink()
    directory = build_report(plan, paths)
    assert "No prediction intervals for TGCN: their validation" in read_findings(directory)
    assert "TGCN" not in set(pd.read_csv(directory / "tables/intervals_d.csv").Model)


def test_statistics_of_format_1_are_recomputed_with_forecasts(tmp_path):
    plan, paths = generate_forecast_study(tmp_path)
    write_statistics(plan, "d", paths)
    path = paths.get_statistics_path(plan.datasets[0])
    record = json.loads(path.read_text()) | {"format": 1}
    expected = record.pop("forecasts")
    path.write_text(json.dumps(record))
    assert read_results(plan, paths)[1].forecasts.model_dump(mode="json") == expected


def test_figure_plots_each_actual_value_at_its_own_time(tmp_path):
    results, statistics = read_results(*generate_forecast_study(tmp_path))
    sample, data = statistics.forecasts.sample, results.open_data()
    figure, caption = plot_forecasts(results, sample, 0.9)
    assert len(figure.axes) == 3 and "2 steps ahead" in caption
    for axes, node in zip(figure.axes, sample.nodes, strict=True):
        actual, forecast = axes.lines
        steps = np.searchsorted(data.times, actual.get_xdata().astype(np.int64))
        expected = data.node_targets.values[steps, 0, data.node_ids.index(node.node)]
        np.testing.assert_array_equal(actual.get_ydata(), expected)
        assert 0 < np.abs(forecast.get_ydata() - expected).mean() < 1
        assert len(axes.collections) == 1
