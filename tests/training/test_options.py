"""Training options in the engine, against plain torch loops."""

import numpy as np
import pytest
import torch
from helpers import event_data, hook_models
from helpers import sequence_data as sequences
from torch.nn import functional

from dygbench.config.declaration import list_built_in_models
from dygbench.config.models import resolve_model_class
from dygbench.config.plan import Experiment, TrainingConfig, Trial
from dygbench.data.prepare import prepare_graph
from dygbench.errors import StudyError
from dygbench.ops.dispatch import disable_fused_kernels
from dygbench.training.cohort import TrialCohort
from dygbench.training.fitting import make_task
from dygbench.training.loops import compute_validation_scores
from dygbench.training.trial_stack import build_stacks
from dygbench.training.trial_state import TrialState

SERIES = sequences.make_series(steps=30)
LINKS = sequences.make_sparse_links()
LABELS = sequences.make_labeled_snapshots(presence=0.7)
EVENTS = event_data.make_random_events()
TRIALS = [
    Trial(seed=seed, lr=lr, weight_decay=0.01) for seed, lr in ((1, 0.3), (2, 0.3), (3, 0.01))
]
PLATEAU = {"name": "plateau", "patience": 0, "factor": 0.5}


class WindowedForecaster(hook_models.StackedForecaster):
    windowed = True


def build_task(model, raw, model_config=(), epochs=5, settings=(), **options):
    if raw is EVENTS:
        dataset = event_data.build_event_dataset()
    else:
        dataset = sequences.build_sequence_dataset(raw, **dict(settings))
    dataset = dataset.model_copy(update={"training": TrainingConfig(max_epochs=epochs)})
    spec = list_built_in_models()[model] if isinstance(model, str) else resolve_model_class(model)
    experiment = Experiment(dataset=dataset, model=spec, grid={})
    data = prepare_graph(raw, dataset)
    return make_task(data, experiment, dict(model_config) | options, dtype=torch.float64)


def train_with_torch(task, trial):
    """The weights and last rate of a plain loop with clipping and a plateau scheduler."""
    network, evaluated = TrialState(task, trial).network, TrialState(task, trial)
    optimizer = torch.optim.AdamW(network.parameters(), trial.lr, weight_decay=trial.weight_decay)
    scheduler = torch.optim.lr_scheduler.ReduceLROnPlateau(optimizer, patience=0, factor=0.5)
    for epoch in range(5):
        for batch in task.iter_batches("train", epoch):
            optimizer.zero_grad()
            task.compute_loss(network, batch, None)[0].sum().backward()
            window = task.training.batch_size
            torch.nn.utils.clip_grad_norm_(network.parameters(), window * task.training.grad_clip)
            optimizer.step()
        evaluated.load_weights(network.state_dict())
        scheduler.step(*compute_validation_scores(task, build_stacks(task, [evaluated]), True))
    return evaluated.weights, optimizer.param_groups[0]["lr"]


def build_task_with_all_options():
    options = {"grad_clip": 0.8, "scheduler": PLATEAU, "shuffle": True, "batch_size": 5}
    return build_task(WindowedForecaster, SERIES, loss="mse", settings={"lags": 3}, **options)


def test_each_stacked_trial_has_its_own_clipping_and_plateau():
    task = build_task_with_all_options()
    members = sequences.train_sequence_trials(task, TRIALS)
    assert task.max_stack_size >= len(TRIALS)
    reductions = set()
    for member in members:
        expected, lr = train_with_torch(task, member.trial)
        torch.testing.assert_close(member.weights, expected, rtol=1e-7, atol=1e-7)
        reductions.add(lr / member.trial.lr)
    assert len(reductions) > 1


def test_resumed_trials_equal_uninterrupted_ones():
    task = build_task_with_all_options()
    cohort = TrialCohort(task, [TrialState(task, trial) for trial in TRIALS])
    for _ in range(3):
        cohort.run_epoch()
    new_task = build_task_with_all_options()
    resumed = TrialCohort(new_task, [TrialState(new_task, trial) for trial in TRIALS])
    for member, original in zip(resumed.members, cohort.members, strict=True):
        member.load_checkpoint(original.make_checkpoint())
    for each in (cohort, cohort, resumed, resumed):
        each.run_epoch()
    for member, original in zip(resumed.members, cohort.members, strict=True):
        assert torch.equal(member.weights, original.weights)


def list_samples(task, epoch):
    """The features and targets of each training step, as rows."""
    return [
        torch.cat([x.flatten(), values.flatten(), weights.flatten()]).tolist()
        for window in task.iter_batches("train", epoch)
        for batch in window.segment_batches
        if batch.targets is not None
        for x, values, weights in zip(batch.features, *batch.targets[:2], strict=True)
    ]


@pytest.mark.parametrize(
    ("raw", "settings"),
    [(SERIES, {"lags": 3, "horizon": 2, "period": 4, "clock": ("time_of_day",)}), (LABELS, {})],
)
def test_shuffle_permutes_the_training_samples_anew_in_each_epoch(raw, settings):
    ordered = build_task(WindowedForecaster, raw, settings=settings)
    shuffled = build_task(WindowedForecaster, raw, settings=settings, shuffle=True, batch_size=6)
    expected, first, second = list_samples(ordered, 0), *(list_samples(shuffled, e) for e in (0, 1))
    assert expected != first != second and sorted(expected) == sorted(first) == sorted(second)
    assert [len(window.steps) for window in shuffled.iter_batches("train")][:2] == [6, 6]
    validation = (
        [w.steps for w in task.iter_batches("validation")] for task in (ordered, shuffled)
    )
    assert next(validation) == next(validation)


def test_shuffle_does_not_merge_the_samples_of_a_many_steps_model():
    class Convolution(hook_models.Forecaster):
        many_steps = True

        def forward(self, x):
            return super().forward(x.unfold(0, 3, 1).permute(0, 3, 1, 2))

    losses = []
    for model_class in (Convolution, hook_models.Forecaster):
        task = build_task(model_class, SERIES, settings={"lags": 3}, shuffle=True, epochs=1)
        losses.append(sequences.train_sequence_trials(task)[0].history.train_loss)
    np.testing.assert_allclose(*losses)


def test_task_rejects_shuffle_for_a_recurrent_model():
    with pytest.raises(StudyError, match="shuffle: tgcn is not a window model"):
        build_task("tgcn", SERIES, {"dim": 2}, shuffle=True)


@pytest.mark.parametrize(
    ("loss", "function"),
    [("mae", functional.l1_loss), ("mse", functional.mse_loss), ("huber", functional.huber_loss)],
)
def test_regression_loss_equals_torch(loss, function):
    task = build_task(hook_models.StackedForecaster, sequences.make_series(missing=0), loss=loss)
    network, window = TrialState(task, TRIALS[0]).network, next(task.iter_batches("train"))
    [batch] = window.segment_batches
    expected = 4 * function(network.model.linear(batch.features), batch.targets.values)
    torch.testing.assert_close(task.compute_loss(network, window, None)[0], expected[None])


def compute_reference_loss(logits, loss):
    """From one step's `logits` (link, 1 + negative), at a temperature of 0.5."""
    if loss == "bce":
        return functional.softplus(-logits[:, 0]).mean() + functional.softplus(logits[:, 1:]).mean()
    scores = logits if loss == "softmax" else logits.sigmoid()
    return functional.cross_entropy(scores / 0.5, torch.zeros(len(logits), dtype=torch.int64))


@pytest.mark.parametrize("loss", ["bce", "softmax", "sigmoid_softmax"])
def test_event_loss_with_several_negatives_equals_torch(loss):
    task = build_task(hook_models.DegreeScore, EVENTS, num_negatives=3, loss=loss, temperature=0.5)
    network, batch = TrialState(task, TRIALS[0]).network, list(task.iter_batches("train"))[5]
    assert batch.queries.candidates.shape == (len(batch.samples), 4)
    expected = compute_reference_loss(network.module(None, batch.past, batch.queries), loss)
    torch.testing.assert_close(task.compute_loss(network, batch, None)[0], expected[None])
    assert next(task.iter_batches("validation")).queries.candidates.shape[1] == 2


@pytest.mark.parametrize(("loss", "scale"), [("bce", 0.5), ("softmax", 1)])
def test_snapshot_loss_with_several_negatives_equals_torch(loss, scale):
    class Bilinear(hook_models.StackedBilinear):
        def compute_loss(self, task_loss):
            return task_loss

    task = build_task(Bilinear, LINKS, num_negatives=3, loss=loss, temperature=0.5)
    network, window = TrialState(task, TRIALS[0]).network, list(task.iter_batches("train"))[2]
    embeddings = network.model.linear(window.segment_batches[0].features)[:, 0].mT
    links, expected = task.objective.links, 0
    for step, z in zip(window.steps, embeddings, strict=True):
        samples = links.select_batches(links.get_samples("train", 0, 3), step + 1)
        if len(samples):
            candidates = np.column_stack([samples.target, samples.negative_target])
            scores = z @ network.model.relation[0] @ z.T
            expected += compute_reference_loss(scores[samples.source[:, None], candidates], loss)
    torch.testing.assert_close(task.compute_loss(network, window, None)[0], scale * expected[None])


def test_further_negatives_come_from_the_links_own_candidates():
    links = build_task(hook_models.DegreeScore, EVENTS).objective.links
    samples = links.get_samples("train", 0, 5)
    allowed, valid_mask = links.sampler.sample_distinct_targets(samples.link, 30)
    is_allowed = (samples.negative_target[:, :, None] == allowed[:, None]) & valid_mask[:, None]
    assert is_allowed.any(axis=2).all() and np.ptp(samples.negative_target, axis=1).any()


@pytest.mark.parametrize(
    ("model", "raw", "model_config"),
    [
        ("jodie", EVENTS, {"dim": 4}),
        ("gclstm", LINKS, sequences.ARCHITECTURES["gclstm"]),
        ("evolvegcn_o", LINKS, sequences.ARCHITECTURES["evolvegcn_o"]),
    ],
)
def test_fused_kernels_equal_the_definitions_with_several_negatives(model, raw, model_config):
    def train_trials():
        task = build_task(model, raw, model_config, epochs=1, num_negatives=3, loss="softmax")
        return [
            member.history.train_loss
            for member in sequences.train_sequence_trials(task, TRIALS[1:])
        ]

    with disable_fused_kernels():
        expected = train_trials()
    np.testing.assert_allclose(train_trials(), expected, rtol=1e-5)
