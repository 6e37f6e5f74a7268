"""Replays data through trained networks, up to the steps or batches that an inference queries."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, cast

import numpy as np
import torch

from dygbench.config.plan import DatasetConfig, Trial
from dygbench.data.containers import Array
from dygbench.data.links import Score
from dygbench.data.prepared import PreparedData
from dygbench.data.split import SPLITS
from dygbench.loaders.windows import WindowBatch
from dygbench.models.adapters import inspect_model_class
from dygbench.models.base import TrialModel
from dygbench.models.refit import defines_refit
from dygbench.tasks.base import Task
from dygbench.tasks.events import StreamTask
from dygbench.tasks.objective import SegmentOutput
from dygbench.tasks.refit import RefitTask
from dygbench.tasks.sequences import SequenceTask
from dygbench.training.fitting import make_task
from dygbench.training.inference import narrow_to_queries
from dygbench.training.loops import PREDICT_KEY, predict_split, replay_history
from dygbench.training.trial_stack import TrialStack, build_stacks
from dygbench.training.trial_state import TrialState

if TYPE_CHECKING:
    from dygbench.training.inference import Ensemble


def count_window_steps(model_class: type, dataset: DatasetConfig) -> int | None:
    """The length of a window model's input; None for any other model."""
    if dataset.kind_spec.is_stream or defines_refit(model_class):
        return None
    interface = inspect_model_class(model_class, TrialModel, dataset.lags)
    is_windowed = interface.has_lag_axis or getattr(model_class, "windowed", False)
    return interface.lags if is_windowed else None


@torch.no_grad()
def predict_queried_items(ensemble: Ensemble, data: PreparedData) -> list[Array]:
    """Each run's predictions, (item, ...), for `data.queried`."""
    if data.metadata.kind_spec.is_stream:
        task, stacks = _load_stacks(ensemble, narrow_to_queries(data))
        return [run["prediction"] for run in predict_split(task, stacks, "test", replay=True)]
    task, stacks = _load_stacks(ensemble, data)
    assert isinstance(task, SequenceTask)
    assert data.queried is not None
    task.objective.start_split("test", 0)
    outputs: list[list[torch.Tensor]] = [[] for _ in stacks]
    for window in _iter_queried_windows(task, stacks, np.unique(data.queried[data.queried >= 0])):
        for batch in window.segment_batches:
            batch.targets = task.objective.make_targets(batch.segment)
        for stack, stack_outputs in zip(stacks, outputs, strict=True):
            network: Any = stack.network
            predictions, stack.state = task.predict(network, window, stack.state)
            stack_outputs += [predictions["prediction"]] if predictions else []
    return [run for chunks in outputs for run in torch.cat(chunks, dim=1).numpy()]


def build_link_scorers(ensemble: Ensemble, data: PreparedData) -> list[Score]:
    """Functions that score pairs in the last batch of `data`, each for one or more runs."""
    last_batch = len(data.links.offsets) - 2
    if data.metadata.kind_spec.is_stream:
        data.queried = np.arange(len(data.times)) == len(data.times) - 1
        data = narrow_to_queries(data)
    task, stacks = _load_stacks(ensemble, data)
    if isinstance(task, RefitTask):
        return [_build_refit_scorer(task, stack, last_batch) for stack in stacks]
    if isinstance(task, StreamTask):
        replay_history(cast(Any, task), stacks, "test")
        return [_build_event_scorer(task, stack, last_batch) for stack in stacks]
    assert isinstance(task, SequenceTask)
    window = next(_iter_queried_windows(task, stacks, np.array([last_batch - 1])))
    return [_build_snapshot_scorer(task, stack, window) for stack in stacks]


def _load_stacks(ensemble: Ensemble, data: PreparedData) -> tuple[Task[Any], list[TrialStack]]:
    task, members = make_task(data, ensemble.experiment, ensemble.model_config), []
    for seed, weights in ensemble.weights_by_seed.items():
        members.append(TrialState(task, Trial(seed=seed, lr=0.0, weight_decay=0.0)))
        members[-1].load_weights(weights)
        members[-1].network.eval()
    return task, build_stacks(task, members)


def _iter_queried_windows(
    task: SequenceTask, stacks: list[TrialStack], queried_steps: Array
) -> Iterator[WindowBatch]:
    """The windows with one of the ascending `queried_steps`, each after the state before it.

    The caller advances the stacks' states through the windows that it receives.
    """
    loader, is_windowed = task.loader, cast(Any, stacks[0].network).model.windowed
    for split in SPLITS:
        if not loader.carries_state:
            for stack in stacks:
                stack.state = None
        for steps in loader.list_windows(split):
            queried = queried_steps[(steps.start <= queried_steps) & (queried_steps < steps.stop)]
            if len(queried):
                first_step = int(queried[0]) if is_windowed else steps.start
                stop = int(queried[-1]) + 1 if queried[-1] == queried_steps[-1] else steps.stop
                yield loader.build_batch(split, range(first_step, stop), None)
            elif not is_windowed and steps.start < queried_steps[-1]:
                window = loader.build_batch(split, steps, np.zeros(0, np.int64))
                for stack in stacks:
                    network: Any = stack.network
                    stack.state = task.update_state(network, window, stack.state)


def _build_snapshot_scorer(task: SequenceTask, stack: TrialStack, window: WindowBatch) -> Score:
    network: Any = stack.network
    objective: Any = task.objective
    [embeddings], _ = network(window, stack.state)
    segment = window.segment_batches[0].segment
    output = SegmentOutput(network.head, network.decoder(embeddings, segment.rows))
    score: Score = objective.make_scorer(output, segment, len(segment.steps) - 1)
    return score


def _build_event_scorer(task: StreamTask, stack: TrialStack, batch_index: int) -> Score:
    network: Any = stack.network
    past, to_index = task.loader.get_query_past(batch_index, "test"), task.converter.to_index
    stack.seed_rng(PREDICT_KEY, 0)
    state = task.update_state(network, past, stack.state)

    def score_candidates(sources: Array, candidates: Array, _: Array) -> Array:
        times = past.now.repeat(len(sources))
        queries = past.build_queries(to_index(sources), to_index(candidates), times)
        return task.compute_logits(network, state, past, queries).numpy()

    return score_candidates


def _build_refit_scorer(task: RefitTask, stack: TrialStack, batch_index: int) -> Score:
    network: Any = stack.network
    scorer = task.make_scorer(network, batch_index, task.initial_state(network))

    def score_candidates(sources: Array, candidates: Array, _: Array) -> Array:
        logits = scorer.compute_logits(sources.repeat(candidates.shape[1]), candidates.ravel())
        return logits.view(candidates.shape).numpy()

    return score_candidates
