"""Predictions from data that ends at a time t, against a trial's stored test predictions."""

import logging
from functools import cache

import numpy as np
import pandas as pd
import pytest
from helpers.api_study import DAYS, NEW_NODE, NODES, STUDY_DAY_COUNT, make_tables
from helpers.holiday_sales import make_sales
from helpers.labeled_events import OPTIONS as PAYMENT_OPTIONS
from helpers.labeled_events import make_payments

import dygbench
from dygbench.errors import DataError, UserError

TABLES = make_tables()
SPEEDS, LINKS, LABELS = TABLES["speeds"], TABLES["links"], TABLES["labels"]
PAYMENTS = make_payments()
ROADS = pd.DataFrame({"source": NODES, "target": np.roll(NODES, 1)})
END, CUT = DAYS[STUDY_DAY_COUNT], DAYS[55]  # the study's data ends before END; CUT is a test day
STUDY_LINKS, STUDY_LABELS = LINKS[LINKS.time < END], LABELS[LABELS.time < END]
DAILY = {"data": STUDY_LINKS, "kind": "snapshots", "every": "1D"}
SIZES = {"nodes": STUDY_LABELS, "columns": {"node_features": ["size"]}}
DATASETS = {
    "series": {"data": SPEEDS[:STUDY_DAY_COUNT], "kind": "series", "edges": ROADS, "horizon": 3}
    | {"period": 7, "lags": 4},
    "sizes": DAILY | SIZES | {"task": "node_regression", "target": "size"},
    "classes": DAILY | SIZES | {"task": "node_classification", "target": "label"},
    "snapshots": DAILY,
    "events": {"data": STUDY_LINKS, "kind": "events", "protocol": {"batch_size": 6}},
    "payments": {"data": PAYMENTS, "kind": "events", **PAYMENT_OPTIONS},
}
SMALL = {"dim": 4, "max_epochs": 1}
MODEL_OPTIONS = dict.fromkeys(["tgcn", "stid", "tgn", "evolvegcn_o"], SMALL)
MODEL_OPTIONS |= {"gclstm": SMALL | {"k": 2}}
MODEL_OPTIONS |= {"gradient_boosting": {"trees": 3}, "ctdne": SMALL | {"refit_every": 0.5}}


@cache
def fit_model(dataset, model, protocol=None):
    options = DATASETS[dataset] | MODEL_OPTIONS.get(model, {})
    return dygbench.fit(model, **options | ({"protocol": protocol} if protocol else {}))


def select_days(table, first, stop):
    return table[(table.time >= first) & (table.time < stop)]


def assert_same_rows(actual, expected):
    """`actual` may have more columns than `expected`."""
    expected = expected.drop(columns="actual", errors="ignore").reset_index(drop=True)
    assert len(expected)
    pd.testing.assert_frame_equal(
        actual[expected.columns].reset_index(drop=True), expected, atol=1e-4, check_dtype=False
    )


@pytest.mark.parametrize(
    "model",
    ["tgcn", "stid", "last_value", "seasonal_median", "autoregression", "gradient_boosting"],
)
def test_forecast_equals_stored_prediction(model):
    trained = fit_model("series", model)
    stored = trained.test_predictions()
    expected = stored[stored.time == CUT + pd.to_timedelta(stored.horizon - 1, "D")]
    assert len(expected) == 3 * len(NODES)
    blank_future = SPEEDS[:58].copy()
    blank_future.loc[55:, NODES] = np.nan
    # The second is joined to the study's data, which has the later days.
    for data in (SPEEDS[:55], SPEEDS[53:55], blank_future):
        assert_same_rows(trained.predict_next(data), expected)


@pytest.mark.parametrize("model", ["gclstm", "last_label", "gradient_boosting"])
def test_snapshot_regression_equals_stored_prediction(model):
    trained = fit_model("sizes", model)
    expected = trained.test_predictions().query("time == @CUT")
    for first in (DAYS[0], DAYS[53]):
        actual = trained.predict_next(select_days(LINKS, first, CUT))
        assert_same_rows(actual, expected)


@pytest.mark.parametrize("model", ["gclstm", "logistic_regression", "gradient_boosting"])
def test_node_classes_equal_stored_prediction(model):
    trained = fit_model("classes", model)
    expected = trained.test_predictions().query("time == @CUT")
    for first in (DAYS[0], DAYS[53]):
        links, nodes = (select_days(table, first, DAYS[56]) for table in (LINKS, LABELS))
        unlabeled = nodes.assign(label=nodes.label.mask(nodes.time > DAYS[52]))
        assert_same_rows(trained.predict_next(links, nodes=unlabeled), expected)


@pytest.mark.parametrize("model", ["tgn", "last_label", "logistic_regression", "gradient_boosting"])
def test_event_classes_equal_stored_prediction(model):
    trained = fit_model("payments", model)
    expected = trained.test_predictions().query("time < 3 * 290")
    for first in (0, 250):
        actual = trained.predict_next(PAYMENTS[first:290])
        assert list(actual.time) == list(PAYMENTS.time[first:290])
        assert_same_rows(actual[actual.time.isin(expected.time)], expected)


@pytest.mark.parametrize(
    ("dataset", "model", "protocol"),
    [
        *(("events", name, None) for name in ["tgn", "ctdne", "edgebank_window", "popularity"]),
        *(("events", name, None) for name in ["recency", "gradient_boosting"]),
        *(("snapshots", name, None) for name in ["gclstm", "evolvegcn_o", "decayed_degree"]),
        ("snapshots", "gclstm", "published"),
        ("snapshots", "previous_snapshot", None),
    ],
)
def test_link_scores_equal_stored_prediction(dataset, model, protocol):
    trained = fit_model(dataset, model, protocol)
    stored = trained.test_predictions().query("time == @CUT")  # the first event of a batch
    pairs = [
        *zip(stored.source, stored.target, strict=True),
        *zip(stored.negative_source, stored.negative_target, strict=True),
    ]
    time = {"time": CUT} if dataset == "events" else {}
    assert pairs
    for first in (DAYS[0], DAYS[53]):
        actual = trained.predict_next(select_days(LINKS, first, CUT), pairs=pairs, **time)
        assert list(actual.score) == pytest.approx(
            [*stored.score, *stored.negative_score], abs=1e-4
        )


@pytest.mark.parametrize(
    ("dataset", "model"),
    [("series", "tgcn"), ("sizes", "gclstm"), ("snapshots", "gclstm"), ("events", "tgn")],
)
def test_later_data_does_not_change_a_prediction(dataset, model):
    """Two studies differ only from CUT on, and continue their own data with the same file."""
    options, recent = DATASETS[dataset] | MODEL_OPTIONS[model], DAYS[53]
    data = options["data"].copy()
    if dataset == "series":
        data.loc[data.time >= CUT, NODES] *= -3
    else:
        data.loc[data.time >= CUT, "target"] = data.target[::-1].to_numpy()[data.time >= CUT]
    altered, original = dygbench.fit(model, **options | {"data": data}), fit_model(dataset, model)
    assert not altered.predict_next().equals(original.predict_next())
    expected = original.predict_next(select_days(data, recent, CUT))
    assert_same_rows(altered.predict_next(select_days(data, recent, CUT)), expected)


@pytest.mark.parametrize(
    ("dataset", "model", "table"),
    [
        ("series", "tgcn", SPEEDS),
        ("snapshots", "gclstm", LINKS),
        ("events", "tgn", LINKS),
        ("classes", "gclstm", LINKS),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_recent_data_continues_the_study_data(dataset, model, table):
    def predict_from(first):
        nodes = select_days(LABELS, first, DAYS[-1]) if dataset == "classes" else None
        return fit_model(dataset, model).predict_next(
            select_days(table, first, DAYS[-1]), nodes=nodes
        )

    actual = predict_from(END)
    assert_same_rows(actual, predict_from(DAYS[0]))
    assert dataset == "series" or NEW_NODE in actual.to_numpy()


@pytest.mark.parametrize("model", ["stid", "autoregression"])
def test_window_model_needs_only_its_window_after_a_gap(model):
    trained, window = fit_model("series", model), {"stid": 4, "autoregression": 3}[model]
    assert_same_rows(trained.predict_next(SPEEDS[-window:]), trained.predict_next(SPEEDS))
    with pytest.raises(DataError, match=f"latest {window} steps, but .* only {window - 1}"):
        trained.predict_next(SPEEDS[1 - window :])


def test_window_model_needs_no_study_file(tmp_path):
    path = tmp_path / "speeds.csv"
    SPEEDS[:STUDY_DAY_COUNT].to_csv(path, index=False)
    options = DATASETS["series"] | SMALL | {"data": path}
    window_model, recurrent_model = (dygbench.fit(name, **options) for name in ("stid", "tgcn"))
    path.unlink()
    assert_same_rows(window_model.predict_next(SPEEDS[-4:]), window_model.predict_next(SPEEDS))
    with pytest.raises(DataError, match=r"needs the study's files .*speeds.csv does not exist"):
        recurrent_model.predict_next(SPEEDS[STUDY_DAY_COUNT:])


def test_rows_without_times_serve_a_window_model():
    values = SPEEDS[NODES]
    options = {"kind": "series", "edges": ROADS, "data": values[:STUDY_DAY_COUNT]}
    forecast = dygbench.fit("last_value", **options).predict_next(values[-2:])
    assert forecast.set_index("node").prediction.to_dict() == pytest.approx(dict(values.iloc[-1]))
    with pytest.raises(DataError, match="no time column"):
        dygbench.fit("seasonal_median", period=7, **options).predict_next(values[-2:])


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (SPEEDS[65:], "ends at 2024-02-29.* Add the 5 missing steps"),
        (SPEEDS[:30], "ends before 2024-02-20"),
        (SPEEDS[60::2], "2 times as long"),
        (SPEEDS[60:].rename(columns={"x": "w"}), "'[wx]'"),
        (SPEEDS[60:].assign(time=range(20)), "its times are numbers"),
        (SPEEDS.assign(x=SPEEDS.x * 1.6), "other values"),
    ],
    ids=range(6),
)
def test_unusable_data_names_what_is_needed(data, message):
    with pytest.raises(DataError, match=message):
        fit_model("series", "tgcn").predict_next(data)


def test_forecast_is_in_original_units_under_scaled_errors():
    options = DATASETS["series"] | {"protocol": {"error_units": "scaled"}}
    actual = dygbench.fit("last_value", **options).predict_next()
    assert list(actual.prediction) == pytest.approx(3 * list(SPEEDS[NODES].iloc[59]))
    assert list(actual.time.unique()) == list(DAYS[60:63])
    assert_same_rows(actual, fit_model("series", "last_value").predict_next())


@pytest.mark.parametrize("has_second_file", [False, True])
def test_forecast_reads_known_covariates_past_the_end(has_second_file):
    sales = make_sales()
    sales.loc[594:, ["sales", "is_holiday"]] = [[np.nan, 1]] * 3 + [[np.nan, 0]] * 3
    holidays = sales[["date", "is_holiday"]].drop_duplicates()
    options = {"target": "sales", "columns": {"node": "shop", "known_covariates": ["is_holiday"]}}
    data, shortened = sales, {"data": sales[:597]}
    if has_second_file:
        data, options["covariates"] = sales[:594].drop(columns="is_holiday"), holidays
        shortened = {"covariates": holidays[:-1]}
    trained = dygbench.fit("gradient_boosting", data, "series", horizon=2, **options)
    for forecast in (trained.predict_next(), trained.predict_next(data[570:])):
        assert list(forecast.prediction) == pytest.approx([50] * 3 + [100] * 3, abs=3)
    with pytest.raises(DataError, match=r"'is_holiday' has no value .* 2024-07-18"):
        trained.predict_next(**shortened)


@pytest.mark.parametrize("frequency", ["MS", "ME", "B", "W-MON", "15min"])
def test_forecast_times_follow_the_calendar(frequency):
    times = pd.date_range("2020-01-01", periods=63, freq=frequency, tz="UTC")
    data = SPEEDS[:60].assign(time=times[:60])
    trained = dygbench.fit("last_value", data, "series", horizon=3, drop_empty=frequency == "B")
    assert list(trained.predict_next().time.unique()) == list(times[60:])


def test_intervals_widen_with_the_level_and_surround_the_forecast():
    narrow, wide = (fit_model("series", "last_value").predict_next(level=x) for x in (0.5, 0.9))
    assert (wide.lower < narrow.lower).all()
    assert (narrow.lower < narrow.prediction).all()
    assert list(wide.upper + wide.lower) == pytest.approx(list(2 * wide.prediction))


def test_recent_data_keeps_the_study_periods():
    trained = dygbench.fit("previous_snapshot", **DAILY | {"every": "2D"})
    expected = trained.predict_next(LINKS[LINKS.time < DAYS[60]])
    assert_same_rows(trained.predict_next(select_days(LINKS, DAYS[59], DAYS[60])), expected)


def test_unlabeled_nodes_get_a_class_at_their_first_edge(caplog):
    index = np.arange(120)
    links = pd.DataFrame({"source": index, "target": index // 3 * 3, "time": index // 6})
    accounts = pd.DataFrame({"node": index, "size": np.sin(index), "label": index % 2})
    accounts["label"] = accounts.label.mask(index % 5 == 0)
    options = {"task": "node_classification", "nodes": accounts, "target": "label"}
    trained = dygbench.fit("gclstm", links, "snapshots", **options, **SMALL)
    actual, expected = trained.predict_next(), trained.test_predictions()
    assert list(actual.node) == list(map(str, index))
    assert_same_rows(actual[actual.node.isin(expected.node)], expected)
    trained.predict(links)
    assert "`predict_next` covers them" in caplog.text


def test_events_without_a_label_column_get_classes_in_file_order():
    trained, later = fit_model("payments", "tgn"), make_payments(30, seed=1)
    later = later.assign(time=later.time + 900)[::-1]
    expected = trained.predict_next(pd.concat([PAYMENTS, later]))[len(PAYMENTS) :]
    actual = trained.predict_next(later.drop(columns="status"))
    assert list(actual.time) == list(later.time)
    assert_same_rows(actual, expected)
    with pytest.raises(DataError, match=r"\['fee'\], but .*\['amount'\]"):
        trained.predict_next(later.rename(columns={"amount": "fee"}))


def test_selected_events_keep_the_history_between_them():
    trained, is_unlabeled = fit_model("payments", "tgn"), PAYMENTS.status.isna()
    is_unlabeled[0] = False
    expected = trained.predict_next()[is_unlabeled]
    assert_same_rows(trained.predict_next(PAYMENTS[is_unlabeled]), expected)


@pytest.mark.parametrize(("dataset", "model"), [("events", "tgn"), ("snapshots", "gclstm")])
def test_top_k_holds_the_highest_scores_of_all_pairs(dataset, model):
    trained = fit_model(dataset, model)
    pairs = [(source, target) for source in ("007", "NA") for target in NODES if target != source]
    expected = trained.predict_next(pairs=pairs).query("rank <= 3").sort_values(["source", "rank"])
    actual = trained.predict_next(sources=["007", "NA", "007"], top_k=3)
    assert list(actual["rank"]) == [1, 2, 3] * 2
    assert_same_rows(actual, expected)


def test_unknown_ids_get_empty_rows_and_a_warning(caplog):
    trained = fit_model("events", "recency")
    with caplog.at_level(logging.WARNING):
        ranked = trained.predict_next(sources=["nobody", "x"], top_k=1)
    assert list(ranked.source) == ["nobody", "x"]
    assert list(ranked.score.isna()) == [True, False]
    assert "'nobody'" in caplog.text
    scored = trained.predict_next(pairs=[("x", "y"), ("x", "nobody")])
    assert list(scored.score.isna()) == [False, True]
    with pytest.raises(DataError, match="'nobody'"):
        trained.predict_next(sources=["nobody"])


def test_equal_ids_of_users_and_items_stay_different_nodes():
    index = np.arange(200)
    log = pd.DataFrame({"user": index % 5, "item": (index + 1) % 5, "time": index})
    trained = dygbench.fit("edgebank", log, "events", protocol={"batch_size": 2})
    recent = pd.DataFrame({"user": [7], "item": [1], "time": [200]})
    actual = trained.predict_next(recent, sources=[7, 1], top_k=1)
    assert actual.to_numpy().tolist() == [["7", "1", 1, 1.0], ["1", "2", 1, 1.0]]


@pytest.mark.parametrize(
    ("dataset", "arguments", "message"),
    [
        ("series", {"top_k": 3}, "`top_k` does not apply"),
        ("series", {"level": 90}, "between 0 and 1"),
        ("series", {"options": {"day_first": True}}, "`data`, which is not given"),
        ("events", {"level": 0.5}, "`level` does not apply"),
        ("events", {"top_k": 0}, "positive integer"),
        ("events", {"top_k": 1, "pairs": [("x", "y")]}, "excludes"),
        ("events", {"time": "2024-01-01"}, "at or after the last event's"),
        ("events", {"pairs": ["x", "y"]}, r"sequence of \(source, target\) pairs"),
    ],
)
def test_invalid_arguments_are_refused(dataset, arguments, message):
    with pytest.raises(UserError, match=message):
        fit_model(dataset, "gradient_boosting").predict_next(**arguments)
