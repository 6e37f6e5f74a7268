"""Known covariates, the `covariates` file, and series without a graph."""

import numpy as np
import pandas as pd
import pytest
from helpers.data_files import make_user_dataset, read_graph, write_table
from helpers.holiday_sales import make_sales, write_frame

import dygbench
from dygbench.config.planning import build_plan
from dygbench.data.covariates import append_blank_steps, require_known_covariates
from dygbench.data.prepare import prepare_graph
from dygbench.datasets.loading import load_dataset, read_dataset
from dygbench.errors import DataError, ModelError, StudyError

SALES = make_sales()
HOLIDAYS = SALES[["date", "is_holiday"]].drop_duplicates()
KNOWN = {"columns": {"known_covariates": ["is_holiday"]}}
DAY = 86_400 * 10**9
READINGS = "date,a,b\n2024-01-01,1,2\n2024-01-02,3,4\n2024-01-03,5,6\n"


def prepare_frame(directory, frame, objects=None, **options):
    dataset = make_user_dataset(write_frame(directory, "sales.csv", frame), "series", **options)
    return prepare_graph(load_dataset(dataset, objects).graph, dataset)


def read_covariates(directory, readings, covariates, **options):
    path = write_table(directory, "covariates.csv", covariates)
    readings_path = write_table(directory, "readings.csv", readings)
    return read_graph(readings_path, "series", covariates=path, **options)


@pytest.mark.parametrize(
    ("model", "options"),
    [
        ("gradient_boosting", {"horizon": 2}),
        ("stid", {"lags": 1, "dim": 8, "layers": 1, "dropout": 0, "lr": 0.03, "max_epochs": 60}),
    ],
)
def test_known_holidays_give_a_forecast_at_the_noise_level(model, options):
    trained = dygbench.fit(model, SALES, kind="series", **KNOWN, **options)
    assert trained.test_scores["mae"] < 1.5


def test_inputs_hold_known_covariates_at_every_target_time(tmp_path):
    data = prepare_frame(tmp_path, SALES, horizon=3, **KNOWN)
    inputs = data["inputs"][:, :, 0] * data["input_deviation"][1] + data["input_mean"][1]
    expected = np.lib.stride_tricks.sliding_window_view(HOLIDAYS.is_holiday, 4)
    np.testing.assert_allclose(inputs[:-3, 1:], expected, atol=1e-5)


def test_every_source_of_a_known_covariate_gives_the_same_data(tmp_path):
    expected = prepare_frame(tmp_path, SALES, **KNOWN)["inputs"]
    sales = SALES.drop(columns="is_holiday")
    by_time = write_frame(tmp_path, "by_time.csv", HOLIDAYS[::-1])
    by_node = write_frame(tmp_path, "by_node.csv", SALES.drop(columns="sales")[::-1])
    wide = sales.pivot(index="date", columns="shop", values="sales").reset_index()
    future = pd.DataFrame({"date": pd.Timestamp("2024-07-19"), "shop": ["east"], "is_holiday": 1})
    for frame, options in [
        (sales, {"covariates": by_time}),
        (sales, {"covariates": by_node}),
        (sales, {"objects": {"covariates": HOLIDAYS}}),
        (wide, {"covariates": by_node}),
        (wide.merge(HOLIDAYS), {}),
        (pd.concat([SALES, future]), {}),
    ]:
        actual = prepare_frame(tmp_path, frame, **options, **KNOWN)["inputs"]
        np.testing.assert_array_equal(actual, expected)


@pytest.mark.parametrize(
    ("compute_column", "horizon"),
    [
        (lambda sales: sales, 1),
        (lambda sales: np.log(sales) * -3, 1),
        (lambda sales: sales.shift(3), 2),  # the previous day's
    ],
)
def test_known_covariate_cannot_carry_a_target(tmp_path, compute_column, horizon):
    frame = SALES.assign(plan=compute_column(SALES.sales))
    options = {"target": "sales", "horizon": horizon}
    with pytest.raises(
        DataError, match=r"known covariate 'plan' .* determines the value of 'sales'"
    ):
        prepare_frame(tmp_path, frame, columns={"known_covariates": "plan"}, **options)
    prepare_frame(tmp_path, frame, columns={"covariates": "plan"}, **options)


def test_leak_checks_cover_the_covariates_file(tmp_path):
    leak = SALES.assign(plan=2 * SALES.sales.shift(-3))[["date", "shop", "plan"]]
    with pytest.raises(DataError, match=r"plan\.csv: column 'plan' was chosen as a feature"):
        prepare_frame(
            tmp_path, SALES, target="sales", covariates=write_frame(tmp_path, "plan.csv", leak)
        )


def test_future_values_come_from_the_covariates_file(tmp_path):
    path = write_frame(tmp_path, "sales.csv", SALES.drop(columns="is_holiday")[:-15])
    holidays = write_frame(tmp_path, "holidays.csv", HOLIDAYS)
    dataset = make_user_dataset(path, "series", covariates=holidays, **KNOWN)
    series, _ = read_dataset(dataset)
    reference = prepare_graph(series, dataset)
    extended = append_blank_steps(series, series.times[-1] + DAY * np.arange(1, 7))
    assert extended.values[:-1, 1, 1].tolist() == HOLIDAYS.is_holiday.tolist()
    assert np.isnan(extended.values[195:, :, 0]).all()
    require_known_covariates(extended, range(195, 200), reference)
    with pytest.raises(DataError, match=r"'is_holiday' has no value .* at time 2024-07-19"):
        require_known_covariates(extended, range(195, 201), reference)


@pytest.mark.parametrize(
    ("readings", "covariates", "options", "expected"),
    [
        (READINGS, "day,rain\n2024-01-03,7\n2023-12-31,9\n2024-01-01,5\n", {}, [5, np.nan, 7]),
        (
            READINGS,
            "time,rain\n2024-01-01 06:00,1\n2024-01-01 23:00,3\n2024-01-04 00:00,9\n",
            {"every": "1D"},
            [2, np.nan, np.nan],
        ),
        (
            "time,a,b\n"
            + "".join(f"2024-01-0{t}:00+09:00,1,2\n" for t in ("1T12", "2T00", "2T12")),
            "date,rain\n2024-01-01,5\n2024-01-02,7\n",
            {},
            [5, 7, 7],
        ),
        (
            "date,a,b\n2024-01-15,1,2\n2024-02-15,3,4\n",
            "date,rain\n2024-01-31,1\n2024-02-01,2\n2024-02-29,4\n2024-03-01,9\n",
            {"every": "1mo"},
            [1, 3],
        ),
    ],
)
def test_covariate_rows_are_matched_to_steps(tmp_path, readings, covariates, options, expected):
    series = read_covariates(tmp_path, readings, covariates, **options)
    assert series.channels == ["value", "rain"]
    np.testing.assert_array_equal(series.values[..., 1].T, [expected, expected])


@pytest.mark.parametrize(
    ("covariates", "message"),
    [
        ("date,rain\n2025-01-01,1\n2025-01-02,1\n", "no row is at the time of a step"),
        ("date,rain\n2024-01-01,1\n2024-01-01,2\n", "line 3.*repeats an earlier row's time"),
        ("step,rain\n1,1\n2,2\n", "only one of this file and readings.csv has dates"),
        ("date,remark\n2024-01-01,dry\n2024-01-02,wet\n", "no column is a covariate"),
        ("date,value\n2024-01-01,1\n2024-01-02,2\n", "'value' is also read from readings.csv"),
    ],
)
def test_invalid_covariates_file_is_refused(tmp_path, covariates, message):
    with pytest.raises(DataError, match=message):
        read_covariates(tmp_path, READINGS, covariates)


def test_absent_known_covariate_names_both_files(tmp_path):
    with pytest.raises(
        DataError, match=r"readings\.csv: .*'is_holiday'.* nor in .*covariates\.csv"
    ):
        read_covariates(tmp_path, READINGS, "date,rain\n2024-01-01,1\n2024-01-02,2\n", **KNOWN)


def test_series_without_a_graph_plans_only_the_models_that_need_none(tmp_path):
    entry = {"name": "sales", "kind": "series", "path": "sales.csv"}
    study = {"datasets": [entry], "models": ["dcrnn", "stid", "agcrn", "graph_wavenet"]}
    plan = build_plan(study, tmp_path)
    trained_names = [cell.model.name for cell in plan.cells if not cell.model.rule]
    assert trained_names == ["stid", "agcrn", "graph_wavenet"]
    assert "gradient_boosting" in [cell.model.name for cell in plan.cells]
    assert any("dcrnn is not run" in note and "graph: correlation" in note for note in plan.notes)
    entry["graph"] = "correlation"
    assert build_plan(study, tmp_path).cells[0].model.name == "dcrnn"
    entry["edges"] = "roads.csv"
    with pytest.raises(StudyError, match="both give the graph"):
        build_plan(study, tmp_path)
    with pytest.raises(ModelError, match="dcrnn needs a graph"):
        dygbench.fit("dcrnn", SALES, kind="series", target="sales")


def test_correlation_graph_follows_from_the_training_split_alone(tmp_path):
    generator = np.random.default_rng(0)
    values = generator.normal(size=(101, 6)) @ generator.normal(size=(6, 6))
    correlations = np.corrcoef(values[:71].T) - np.eye(6)
    is_nearest = correlations >= np.sort(correlations)[:, [-2]]
    expected = np.where((is_nearest | is_nearest.T) & (correlations > 1e-9), correlations, 0)
    values[71:, 0] = 100 * values[71:, 5]
    frame = pd.DataFrame(values, columns=list("abcdef"))
    graph = prepare_frame(tmp_path, frame, graph="correlation", nearest=2).graph
    actual = np.zeros((6, 6))
    actual[graph.source, graph.target] = graph.weight
    np.testing.assert_allclose(actual, expected, atol=1e-4)
