import numpy as np
import pytest
from scipy.signal import lfilter
from scipy.stats import ttest_1samp

from dygbench.evaluation import bootstrap, dependence
from dygbench.evaluation.measures import EVERY_ROW, ItemLosses, build_measure, list_metric_names
from dygbench.evaluation.reweighting import make_reweighted_metric


def generate_ar1(rng, shape, ar_coefficient):
    """AR(1) along the last axis, with unit variance from the first step on."""
    shocks = rng.normal(size=shape)
    shocks[..., 1:] *= np.sqrt(1 - ar_coefficient**2)
    return lfilter([1], [1, -ar_coefficient], shocks)


def simulate_models(
    rng, num_steps, seed_spread, effect=0.0, ar_coefficient=0.8, num_seeds=5, outage_share=0.0
):
    """Five models whose loss has a shared term, a term per model and an offset per seed.

    An outage of `outage_share` of the steps raises each run's loss by about 100 to 300. With a
    non-zero `effect`, the first model is unaffected.
    """
    losses = (
        10
        + generate_ar1(rng, (num_steps,), ar_coefficient)
        + generate_ar1(rng, (5, 1, num_steps), ar_coefficient)
        + rng.normal(0, seed_spread, (5, num_seeds, 1))
    )
    losses[0] -= effect
    if outage_length := round(outage_share * num_steps):
        start = rng.integers(num_steps - outage_length)
        excess = rng.uniform(100, 300, (5, 1, 1)) + rng.normal(0, 20, (5, num_seeds, 1))
        excess[0] *= not effect
        losses[..., start : start + outage_length] += excess
    return build_runs(losses)


def build_runs(losses):
    """The number of time bins and the models, from (model, run, step) `losses`."""
    bin_index, num_bins = bootstrap.assign_time_bins(np.arange(len(losses[0][0])))
    return num_bins, [
        bootstrap.ModelRuns(
            [run.mean() for run in runs],
            [
                make_reweighted_metric(ItemLosses(EVERY_ROW, run), bin_index, num_bins)
                for run in runs
            ],
        )
        for runs in losses
    ]


def compute_p_values(num_bins, models):
    """The p-value matrix, or None if the test period is too short."""
    num_blocks = bootstrap.choose_block_count(models, num_bins)
    if num_blocks < bootstrap.MIN_BLOCKS:
        return None
    return bootstrap.compare_models(models, num_bins, num_blocks).p_values


@pytest.mark.parametrize("seed_spread", [0.05, 1.0], ids=["time dominates", "seeds dominate"])
@pytest.mark.parametrize("num_steps", [100, 1000])
def test_compare_models_keeps_the_family_wise_error(num_steps, seed_spread):
    rng = np.random.default_rng(num_steps)
    studies = [compute_p_values(*simulate_models(rng, num_steps, seed_spread)) for _ in range(200)]
    compared = [p for p in studies if p is not None]
    assert len(compared) > 180
    assert (
        np.mean([p.min() <= bootstrap.SIGNIFICANCE_LEVEL for p in compared])
        < 2 * bootstrap.SIGNIFICANCE_LEVEL
    )


@pytest.mark.parametrize(("num_steps", "effect"), [(100, 4.0), (1000, 1.0)])
def test_compare_models_detects_an_effect(num_steps, effect):
    rng = np.random.default_rng(1)
    studies = [compute_p_values(*simulate_models(rng, num_steps, 0.2, effect)) for _ in range(20)]
    assert (
        np.mean([p is not None and p[0, 1:].max() <= bootstrap.SIGNIFICANCE_LEVEL for p in studies])
        >= 0.8
    )


@pytest.mark.parametrize("outage_share", [0.02, 0.1])
def test_compare_models_detects_an_effect_despite_an_outage(outage_share):
    rng = np.random.default_rng(5)
    studies = [
        compute_p_values(*simulate_models(rng, 1000, 0.2, 1.5, outage_share=outage_share))
        for _ in range(30)
    ]
    assert (
        np.mean([p is not None and p[0, 1:].max() <= bootstrap.SIGNIFICANCE_LEVEL for p in studies])
        >= 0.8
    )


def test_compare_models_keeps_the_family_wise_error_with_an_outage():
    rng = np.random.default_rng(6)
    studies = [
        compute_p_values(*simulate_models(rng, 1000, 0.05, outage_share=0.05)) for _ in range(150)
    ]
    assert (
        np.mean([p.min() <= bootstrap.SIGNIFICANCE_LEVEL for p in studies])
        < 2 * bootstrap.SIGNIFICANCE_LEVEL
    )


def test_compare_models_separates_baselines_when_an_outage_dominates_the_variance():
    rng = np.random.default_rng(7)
    losses = np.array([0.14, 0.4])[:, None, None] * rng.lognormal(0, 0.3, (2, 1, 5000))
    losses[1, :, 3000:3400] += 4
    assert compute_p_values(*build_runs(losses))[0, 1] < 0.001


def test_compare_models_finds_a_difference_that_only_recurring_peaks_show():
    losses = np.random.default_rng(11).normal(10, 1, (2, 1, 120))
    losses[1] -= 0.5
    losses[1, :, ::6] += 30
    assert compute_p_values(*build_runs(losses))[0, 1] < 0.01


def test_compare_models_requires_the_sign_of_the_pooled_difference():
    losses = np.random.default_rng(8).normal(10, 0.1, (2, 1, 1000))
    losses[0] -= 1
    assert compute_p_values(*build_runs(losses))[0, 1] < 0.001
    losses[0, :, 500:520] += 100
    num_bins, models = build_runs(losses)
    comparison = bootstrap.compare_models(models, num_bins, 20)
    assert comparison.p_values[0, 1] > 0.5
    assert comparison.opposed[0, 1]
    assert comparison.margins[0, 1] > models[0].scores[0] - models[1].scores[0] > 0


@pytest.mark.parametrize("offsets", [[0.1, 1, 3], [0.5, 1, 2], [1, 1.5, 2]])
def test_compare_models_equals_a_t_test_when_only_the_seeds_vary(offsets):
    """Every run is worse than the baseline in every step, so ranks would have no variance."""
    losses = [np.full((1, 60), 5.0), np.full((3, 60), 5.0) + np.array(offsets)[:, None]]
    num_bins, models = build_runs(losses)
    comparison = bootstrap.compare_models(models, num_bins, 10)
    assert comparison.p_values[0, 1] == pytest.approx(ttest_1samp(offsets, 0).pvalue, abs=0.02)
    assert comparison.seed_shares[0, 1] == pytest.approx(1)


def test_choose_block_count_accepts_a_smooth_daily_cycle():
    """Its lag-one autocorrelation alone would leave fewer blocks than a comparison needs."""
    cycle = np.sin(2 * np.pi * np.arange(111) / 24) + np.random.default_rng(0).normal(0, 0.22, 111)
    num_bins, models = build_runs([[np.ones(111)], [3 + cycle]])
    assert (
        num_bins / dependence.estimate_correlation_time(cycle[None] - cycle.mean())
        < bootstrap.MIN_BLOCKS
    )
    assert bootstrap.choose_block_count(models, num_bins) == bootstrap.MIN_BLOCKS


def test_compare_models_interval_excludes_zero_iff_significant():
    rng = np.random.default_rng(2)
    verdicts = set()
    for effect in np.linspace(0, 1.2, 12):
        num_bins, models = simulate_models(rng, 1000, 0.2, effect)
        comparison = bootstrap.compare_models(models, num_bins, 20)
        p, margin = comparison.p_values, comparison.margins
        means = np.array([np.mean(model.scores) for model in models])
        assert ((abs(means[:, None] - means) > margin) == (p <= bootstrap.SIGNIFICANCE_LEVEL)).all()
        verdicts.add(p[0, 1] <= bootstrap.SIGNIFICANCE_LEVEL)
    assert verdicts == {True, False}


@pytest.mark.parametrize(("num_steps", "ar_coefficient"), [(7, 0.0), (40, 0.99)])
def test_choose_block_count_is_too_low_for_few_steps_or_strong_autocorrelation(
    num_steps, ar_coefficient
):
    num_bins, models = simulate_models(
        np.random.default_rng(0), num_steps, 0.1, ar_coefficient=ar_coefficient
    )
    assert bootstrap.choose_block_count(models, num_bins) < bootstrap.MIN_BLOCKS


def test_compare_models_detects_a_large_effect_in_twelve_steps():
    rng = np.random.default_rng(3)
    studies = [
        compute_p_values(*simulate_models(rng, 12, 0.1, effect=15, ar_coefficient=0))
        for _ in range(100)
    ]
    compared = [p for p in studies if p is not None]
    assert len(compared) > 50
    assert max(p[0, 1:].max() for p in compared) <= bootstrap.SIGNIFICANCE_LEVEL


def test_compare_models_detects_an_effect_with_a_daily_cycle():
    rng, hours = np.random.default_rng(4), np.arange(111)
    bin_index, num_bins = bootstrap.assign_time_bins(hours)
    worse_by_day = 1 + 0.7 * np.sin(2 * np.pi * hours / 24) + rng.normal(0, 0.3, 111)
    models = [
        bootstrap.ModelRuns(
            [run.mean()], [make_reweighted_metric(ItemLosses(EVERY_ROW, run), bin_index, num_bins)]
        )
        for run in (np.ones(111), 1 + worse_by_day)
    ]
    assert compute_p_values(num_bins, models)[0, 1] < 0.001


def test_compare_models_ignores_rounding_and_detects_a_constant_offset():
    bin_index, num_bins = bootstrap.assign_time_bins(np.arange(50))
    losses = np.random.default_rng(0).random(50)
    models = [
        bootstrap.ModelRuns(
            [run.mean()], [make_reweighted_metric(ItemLosses(EVERY_ROW, run), bin_index, num_bins)]
        )
        for run in (losses, losses * (1 + 1e-12), losses + 0.1)
    ]
    comparison = bootstrap.compare_models(models, num_bins, 10)
    p, margin = comparison.p_values, comparison.margins
    assert p[0, 1] > 0.5
    assert p[0, 2] < 0.001
    assert np.isfinite(margin).all()


def generate_scored_items(task, size, rng):
    items = {
        "period": np.sort(rng.integers(0, 12, size)),
        "target": rng.integers(0, 3, size),
        "horizon": rng.integers(1, 3, size),
        "unseen": rng.random(size) < 0.5,
    }
    if task == "link":
        shifts = {"positive": 1, "negative": -1, "historical": 0}
        scores = {k: np.maximum(rng.normal(shift, 1, size), -0.5) for k, shift in shifts.items()}
        return items, {**scores, "rank": rng.integers(1, 50, size).astype(float)}
    if task == "node_regression":
        return items, {"prediction": items["target"] + rng.normal(size=size)}
    return items, {"prediction": rng.random((size, 3)) + 0.4 * np.eye(3)[items["target"]]}


@pytest.mark.parametrize(("size", "tolerance"), [(200, 1e-12), (20_000, 1e-3)])
@pytest.mark.parametrize("task", ["link", "node_regression", "node_classification"])
def test_make_reweighted_metric_equals_repeating_the_items(task, size, tolerance):
    rng = np.random.default_rng(0)
    items, predictions = generate_scored_items(task, size, rng)
    bin_index, num_bins = bootstrap.assign_time_bins(items["period"])
    weights = rng.integers(0, 3, (3, num_bins))
    for metric in list_metric_names(task, items, predictions):
        reweighted = make_reweighted_metric(
            build_measure(task, metric, items, predictions), bin_index, num_bins
        )(weights * 1.0)
        for row, score in zip(weights, reweighted, strict=True):
            repeated = (
                {name: np.repeat(array, row[bin_index], axis=0) for name, array in arrays.items()}
                for arrays in (items, predictions)
            )
            assert score == pytest.approx(
                build_measure(task, metric, *repeated).compute_value(), abs=tolerance
            )


def compare_predictions(task, metric, items, predictions_by_model):
    """The p-value of two deterministic models, from one dictionary of predictions each."""
    bin_index, num_bins = bootstrap.assign_time_bins(items["period"])
    measures = [
        build_measure(task, metric, items, predictions) for predictions in predictions_by_model
    ]
    models = [
        bootstrap.ModelRuns([m.compute_value()], [make_reweighted_metric(m, bin_index, num_bins)])
        for m in measures
    ]
    return bootstrap.compare_models(models, num_bins, 20).p_values[0, 1]


def generate_predictions(task, items, noise, rng):
    """`noise` holds the standard deviation of each item's error."""
    errors = rng.normal(0, noise, (3, len(noise)))
    if task == "node_regression":
        return {"prediction": items["target"] + errors[0]}
    if task == "node_classification":
        return {"prediction": 2 * np.eye(3)[items["target"]] + errors.T}
    scores = {"positive": errors[0] + 1, "negative": errors[1] - 1, "historical": errors[2] - 1}
    return {**scores, "rank": 1 + np.abs(errors[0]).round()}


@pytest.mark.parametrize("task", ["link", "node_regression", "node_classification"])
def test_compare_models_detects_an_effect_under_every_metric_despite_an_outage(task):
    rng = np.random.default_rng(9)
    items, _ = generate_scored_items(task, 6000, rng)
    items["period"] = np.arange(6000) // 10
    items["unseen"] &= rng.random(600)[items["period"]] < 0.3  # some bins have no such item
    in_outage = items["period"] // 30 == 7
    noises = np.ones(6000), np.where(in_outage, 1000, 2.0)
    predictions = [generate_predictions(task, items, noise, rng) for noise in noises]
    for metric in list_metric_names(task, items, predictions[0]):
        assert compare_predictions(task, metric, items, predictions) < 0.001, metric


def test_compare_models_ignores_the_bias_of_average_precision_in_small_bins():
    """Per bin, random scores have a higher AP than constant ones. Pooled, both are at chance."""
    rng, items = np.random.default_rng(10), {"period": np.arange(1200)}
    sides = "positive", "negative"
    constant = dict.fromkeys(sides, np.zeros(1200))
    results = [
        compare_predictions(
            "link", "ap", items, [constant, {s: rng.normal(size=1200) for s in sides}]
        )
        for _ in range(60)
    ]
    assert (
        np.mean(np.array(results) <= bootstrap.SIGNIFICANCE_LEVEL)
        < 2 * bootstrap.SIGNIFICANCE_LEVEL
    )


def test_compare_models_is_not_significant_on_two_defined_bins():
    items = {"period": np.arange(120), "unseen": np.isin(np.arange(120), [10, 90])}
    predictions = [{"rank": np.full(120, rank)} for rank in (1, 50)]
    assert (
        compare_predictions("link", "mrr_unseen", items, predictions) > bootstrap.SIGNIFICANCE_LEVEL
    )
