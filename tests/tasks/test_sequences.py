"""`SequenceTask` with every model of the paper: leaks, gradients and memory use."""

import weakref
from dataclasses import replace

import numpy as np
import pytest
import torch
from helpers import sequence_data
from torch.utils._python_dispatch import TorchDispatchMode

from dygbench.config.plan import Trial
from dygbench.data.prepare import prepare_graph
from dygbench.data.scored_items import list_scored_items
from dygbench.evaluation import scoring
from dygbench.training.fitting import make_task
from dygbench.training.trial_state import TrialState, get_trainable_parameters

every_model = pytest.mark.parametrize("model", sequence_data.MODELS)
HIGH_LR_TRIAL = Trial(seed=1, lr=0.03, weight_decay=0.0)


def predict_untrained(raw, model, directory, **settings):
    task = sequence_data.build_sequence_task(raw, model, directory, **settings)
    predictions = sequence_data.predict_sequence_split(task, TrialState(task, sequence_data.TRIAL))
    return predictions, list_scored_items(task.data, "test")


@pytest.mark.parametrize("model", [m for m in sequence_data.MODELS if m != "evolvegcn_o"])
def test_sequence_model_output_depends_on_step_t_minus_3(model, tmp_path):
    """EvolveGCN-O's state does not read the data; the next test covers it."""
    raw = sequence_data.make_series(missing=0)
    changed = replace(raw, values=raw.values.copy())
    changed.values[17] += 3  # a validation step, in an earlier window than test step 20
    axes = {"dim": 8}
    before, items = predict_untrained(raw, model, tmp_path / "a", axes=axes)
    after, _ = predict_untrained(changed, model, tmp_path / "b", axes=axes)
    at_step = items["period"] == 20
    assert np.abs(before["prediction"][at_step] - after["prediction"][at_step]).max() > 1e-9


def test_window_model_is_called_only_on_the_predicted_split(tmp_path):
    experiment, data = sequence_data.build_sequence_experiment(
        sequence_data.make_series(), "stid", tmp_path, lags=3
    )
    task = make_task(data, experiment, {"dim": 4, "layers": 1, "dropout": 0})
    member, steps = TrialState(task, sequence_data.TRIAL), []
    member.network.register_forward_pre_hook(lambda _, inputs: steps.extend(inputs[0].steps))
    sequence_data.predict_sequence_split(task, member)
    assert steps == list(range(*data.metadata.parts["test"]))


@pytest.mark.parametrize("model", ["evolvegcn_h", "evolvegcn_o"])
def test_evolvegcn_weights_evolve_across_windows(model, tmp_path):
    raw = sequence_data.make_series(missing=0)
    task = sequence_data.build_sequence_task(
        replace(raw, values=raw.values[:1].repeat(24, 0)), model, tmp_path
    )
    network, windows = TrialState(task, sequence_data.TRIAL).network, task.iter_batches("train")
    [first], state = network(next(windows), None)
    [second], _ = network(next(windows), state)
    assert not torch.allclose(first[0], first[1])
    assert not torch.allclose(first[0], second[0])


@every_model
@pytest.mark.parametrize("make", [sequence_data.make_series, sequence_data.make_undirected_links])
def test_sequence_model_trains_every_parameter_and_is_deterministic(model, make, tmp_path):
    task = sequence_data.build_sequence_task(make(), model, tmp_path, {"dim": 8})
    network = TrialState(task, sequence_data.TRIAL).network
    loss, _ = task.compute_loss(
        network, next(task.iter_batches("train")), task.initial_state(network)
    )
    named = get_trainable_parameters(network)
    gradients = torch.autograd.grad(loss, list(named.values()))
    assert [name for name, g in zip(named, gradients, strict=True) if not g.any()] == []
    [member] = sequence_data.train_sequence_trials(task)
    assert member.epochs == 3
    np.testing.assert_equal(
        sequence_data.predict_sequence_split(task, member),
        sequence_data.predict_sequence_split(task, member),
    )


@every_model
def test_sequence_model_is_invariant_to_edge_order(model, tmp_path):
    raw = sequence_data.make_series()
    order = np.random.default_rng(0).permutation(len(raw.source))
    shuffled = replace(
        raw, source=raw.source[order], target=raw.target[order], weight=raw.weight[order]
    )
    one, _ = predict_untrained(raw, model, tmp_path / "a")
    other, _ = predict_untrained(shuffled, model, tmp_path / "b")
    np.testing.assert_allclose(one["prediction"], other["prediction"], atol=1e-12)


@every_model
@pytest.mark.parametrize("edges", ["a huge weight", "zero weights", "none"])
def test_sequence_model_is_finite_on_degenerate_graphs(model, edges, tmp_path):
    """Both data sets have isolated nodes; one has a constant feature, one an empty snapshot."""
    series, links = sequence_data.make_series(), sequence_data.make_sparse_links(nodes=20)
    series.values[:, :, 1] = 4
    if edges == "none":
        empty_edges = {name: getattr(series, name)[:0] for name in ("source", "target", "weight")}
        series = replace(series, **empty_edges)
    else:
        series.weight[:2] = links.weight[:9] = 1e6 if edges == "a huge weight" else 0
    for name, raw in (("series", series), ("links", links)):
        task = sequence_data.build_sequence_task(
            raw, model, tmp_path / name, dtype=torch.float32, epochs=2, source={"edges": "e.csv"}
        )
        [member] = sequence_data.train_sequence_trials(task)
        assert member.get_status(task.experiment.dataset.training) == "capped"
        assert all(
            np.isfinite(a).all()
            for a in sequence_data.predict_sequence_split(task, member).values()
        )


class StorageTracker(TorchDispatchMode):
    """Follows every storage that an operator returns until it is freed."""

    def __init__(self):
        super().__init__()
        self.live, self.peak = weakref.WeakKeyDictionary(), 0

    def __torch_dispatch__(self, operator, types, arguments=(), options=None):
        result = operator(*arguments, **options or {})
        if isinstance(result, torch.Tensor) and result.layout == torch.strided:
            storage = result.untyped_storage()
            if storage not in self.live:
                self.live[storage] = storage.nbytes()
                self.peak = max(self.peak, sum(self.live.values()))
        return result


def measure_peak_bytes(task):
    member = TrialState(task, sequence_data.TRIAL)
    with StorageTracker() as tracker:
        sequence_data.TrialCohort(task, [member]).run_epoch()
    return tracker.peak


@pytest.mark.parametrize("model", [m for m in sequence_data.MODELS if m != "dyngesn"])
def test_sequence_task_memory_does_not_grow_with_sequence_length(model, tmp_path):
    """DynGESN's stored embeddings do grow; large ones are mapped from a file."""
    short, long = (
        measure_peak_bytes(
            sequence_data.build_sequence_task(
                sequence_data.make_series(steps), model, tmp_path / str(steps), {"dim": 32}
            )
        )
        for steps in (24, 120)
    )
    assert long < 1.2 * short


@every_model
@pytest.mark.parametrize("kind", ["series", "snapshots"])
def test_sequence_task_weights_are_independent_of_test_data(model, kind, tmp_path):
    def train_weights(factor):
        if kind == "series":
            raw = sequence_data.make_series()
            raw.values[20:] *= factor
        else:
            raw = sequence_data.make_labeled_snapshots()
            for rows in (raw.features, raw.labels):
                rows.values[rows.offsets[20] :] *= factor
        task = sequence_data.build_sequence_task(raw, model, tmp_path / str(factor), epochs=2)
        assert task.data.metadata.parts["test"] == (19, 23)  # so step 20 is its first target
        return sequence_data.train_sequence_trials(task)[0].best

    torch.testing.assert_close(train_weights(1), train_weights(1000), rtol=0, atol=0)


def test_prepare_graph_fills_gaps_only_from_earlier_observations(tmp_path):
    raw = sequence_data.make_series(missing=0)
    raw.values[:2, 0], raw.values[18:21, 1] = np.nan, np.nan
    changed = replace(raw, values=raw.values.copy())
    changed.values[21:] += 100
    one, other = (
        prepare_graph(data, sequence_data.build_sequence_dataset(data), tmp_path / name)["inputs"]
        for name, data in (("a", raw), ("b", changed))
    )
    np.testing.assert_equal(one[:21], other[:21])
    np.testing.assert_equal(one[18:21, :2, 1], np.tile(one[17, :2, 1], (3, 1)))
    np.testing.assert_equal(one[:2, :2, 0], 0)  # the training mean
    np.testing.assert_equal(one[:, 2:], ~np.isnan(raw.values.transpose(0, 2, 1)))


@every_model
def test_sequence_model_scores_are_independent_of_later_snapshots(model, tmp_path):
    graphs = sequence_data.make_random_graphs(24, 40, 6)
    other = graphs[:22] + sequence_data.make_random_graphs(24, 40, 6, seed=9)[22:]
    (one, items), (two, _) = (
        predict_untrained(
            sequence_data.build_snapshot_data(step_graphs, 40), model, tmp_path / name
        )
        for name, step_graphs in (("a", graphs), ("b", other))
    )
    early = int((items["period"] < 21).sum())
    assert early > 0
    np.testing.assert_allclose(one["positive"][:early], two["positive"][:early], atol=1e-12)


@every_model
@pytest.mark.parametrize("protocol", ["standard", "published"])
def test_link_prediction_gives_isolated_nodes_identical_scores(model, protocol, tmp_path):
    """Otherwise the nodes that are about to be linked could win every tie."""
    raw = sequence_data.make_sparse_links(steps=80, nodes=1500)
    settings = {"protocol": protocol, "overrides": {"window": 32, "snapshot_negatives": "uniform"}}
    predictions, items = predict_untrained(
        raw, model, tmp_path, axes={"dim": 16}, dtype=torch.float32, **settings
    )
    for step in np.unique(items["period"]):
        seen = slice(raw.offsets[step + 1])
        seen_nodes, scores = np.r_[raw.source[seen], raw.target[seen]], set()
        for name, prefix in (("positive", ""), ("negative", "negative_")):
            is_seen = np.isin([items[f"{prefix}source"], items[f"{prefix}target"]], seen_nodes)
            scores.update(predictions[name][(items["period"] == step) & ~is_seen.any(axis=0)])
        assert len(scores) <= 1


@every_model
def test_link_prediction_scores_at_chance_on_random_snapshots(model, tmp_path):
    raw = sequence_data.build_snapshot_data(sequence_data.make_random_graphs(30, 300, 250), 300)
    task = sequence_data.build_sequence_task(
        raw, model, tmp_path, {"dim": 8}, torch.float32, epochs=4
    )
    [member] = sequence_data.train_sequence_trials(task, [HIGH_LR_TRIAL])
    scores = scoring.compute_test_scores(
        task.data, sequence_data.predict_sequence_split(task, member)
    )
    assert scores["auroc"] == pytest.approx(0.5, abs=0.05)


@every_model
def test_node_classification_learns_a_label_that_equals_a_feature(model, tmp_path):
    raw = sequence_data.make_labeled_snapshots(classes=2, presence=0.7, steps=40, nodes=60)
    raw.weight[:] = 0.01  # keeps the neighbors' messages small relative to the feature
    axes = {"dim": 8} | ({"sigma": 0.1, "leakage": 0.9} if model == "dyngesn" else {})
    task = sequence_data.build_sequence_task(raw, model, tmp_path, axes, torch.float32, epochs=6)
    [member] = sequence_data.train_sequence_trials(task, [HIGH_LR_TRIAL])
    predictions = sequence_data.predict_sequence_split(task, member)
    assert len(predictions["prediction"]) == len(raw.labels.node) - raw.labels.offsets[34]
    assert scoring.compute_test_scores(task.data, predictions)["balanced_accuracy"] > 0.9


def test_node_regression_scores_only_observed_values_in_original_units(tmp_path):
    raw = sequence_data.make_series(missing=0.3)
    predictions, items = predict_untrained(raw, "tgcn", tmp_path)
    assert len(predictions["prediction"]) == (~np.isnan(raw.values[20:])).sum()
    np.testing.assert_equal(
        items["target"], raw.values[items["time"], items["node"], items["channel"]]
    )
    np.testing.assert_equal(items["time"], items["period"] + 1)
