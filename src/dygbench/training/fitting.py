"""Training and prediction on prepared data. Torch is imported only if a model needs training."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from dygbench.config.plan import Experiment, Trial
from dygbench.data.containers import Array
from dygbench.data.prepared import PreparedData
from dygbench.evaluation.records import TrialRecord
from dygbench.training.baselines import predict_baseline, run_baseline
from dygbench.training.recorder import TrialRecorder
from dygbench.training.storage import EpochObserver, FittedTrial, MemoryTrialStorage
from dygbench.types import ModelConfig, Split

if TYPE_CHECKING:
    import torch

    from dygbench.tasks.base import Task


def fit_trials(
    experiment: Experiment,
    model_config: ModelConfig,
    trials: Sequence[Trial],
    data: PreparedData,
    device: str = "cpu",
) -> list[FittedTrial]:
    """Train and assess `trials` in memory. The results are in the order of `trials`."""
    storage = MemoryTrialStorage()
    run_trials(TrialRecorder(experiment, model_config, data, storage, assess=True), trials, device)
    return [storage.results[trial] for trial in trials]


def run_trials(
    recorder: TrialRecorder,
    trials: Sequence[Trial],
    device: str,
    until: float = math.inf,
    observer: EpochObserver | None = None,
) -> list[TrialRecord]:
    """The records of `trials`. Those that `recorder` lacks are trained, up to epoch `until`."""
    records = {trial: recorder.find_record(trial, until, device) for trial in trials}
    missing = [trial for trial, record in records.items() if record is None]
    if recorder.experiment.model.rule:
        for trial in missing:
            run_baseline(recorder, trial)
    elif missing:
        from dygbench.training.runtime import configure_runtime
        from dygbench.training.trainer import Trainer

        with configure_runtime(device):
            task = make_task(recorder.data, recorder.experiment, recorder.model_config, device)
            Trainer(recorder, task, observer).run_trials(missing, until)
    records |= {trial: recorder.find_record(trial, until, device) for trial in missing}
    return [record for record in records.values() if record]


def predict_with_weights(
    experiment: Experiment,
    model_config: ModelConfig,
    weights: dict[str, Array],
    data: PreparedData,
    split: Split = "test",
    device: str = "cpu",
) -> dict[str, Array]:
    """A trained model's predictions, (item, ...), after its state is rebuilt up to `split`."""
    if experiment.model.rule:
        return predict_baseline(experiment, model_config, data, split, weights)
    from dygbench.training.loops import predict_split
    from dygbench.training.runtime import configure_runtime
    from dygbench.training.trial_stack import build_stacks
    from dygbench.training.trial_state import TrialState

    with configure_runtime(device):
        task = make_task(data, experiment, model_config, device)
        member = TrialState(task, Trial(seed=0, lr=0.0, weight_decay=0.0))
        member.load_weights(weights)
        [predictions] = predict_split(task, build_stacks(task, [member]), split, replay=True)
    return predictions


def make_task(
    data: PreparedData,
    experiment: Experiment,
    model_config: ModelConfig,
    device: str = "cpu",
    dtype: torch.dtype | None = None,
) -> Task[Any]:
    """Combine the loader, objective and model of `experiment`. `dtype` defaults to float32.

    Train and predict with the task inside `runtime.configure_runtime`.
    """
    import torch

    from dygbench.models.loading import load_model_class
    from dygbench.models.refit import defines_refit
    from dygbench.tasks.events import StreamTask
    from dygbench.tasks.refit import RefitTask
    from dygbench.tasks.sequences import SequenceTask
    from dygbench.training.runtime import configure_runtime

    task_class: Any = StreamTask if data.metadata.kind_spec.is_stream else SequenceTask
    with configure_runtime(device) as torch_device:
        if defines_refit(load_model_class(experiment.model)):
            task_class = RefitTask
        return task_class(data, experiment, model_config, torch_device, dtype or torch.float32)
