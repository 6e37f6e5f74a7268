"""A model together with generated data, on which the training engine runs it."""

import inspect
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any, get_args

from dygbench.checks.evaluator import ModelEvaluator, make_trial
from dygbench.checks.kind_profiles import (
    BATCH_SIZE,
    EVENT_CLASS_PROFILE,
    KIND_PROFILES,
    TASK_PROFILES,
    WINDOW,
    KindProfile,
)
from dygbench.checks.query_history_profile import QueryHistoryProfile
from dygbench.checks.refit_profile import SAMPLE_REFIT_EVERY, RefitProfile
from dygbench.checks.samples import (
    DEFAULT_VARIANT,
    NODES,
    SPLIT,
    SampleShape,
    SampleVariant,
    generate_sample,
)
from dygbench.config.declaration import ModelSpec
from dygbench.config.experiments import resolve_experiment
from dygbench.config.plan import DatasetConfig, Experiment, TrainingConfig
from dygbench.config.protocol import ProtocolConfig
from dygbench.config.schema import TrainingEntry
from dygbench.config.specs import KIND_SPECS, TASK_SPECS
from dygbench.data.prepare import prepare_graph
from dygbench.data.prepared import PreparedData
from dygbench.models.adapters import LINK_LOSS_ARGUMENTS, inspect_model_class
from dygbench.models.base import TrialModel
from dygbench.models.hooks import defines_method
from dygbench.models.loading import load_model_class, takes_argument
from dygbench.models.refit import defines_refit
from dygbench.tasks.base import Task
from dygbench.tasks.refit import RefitTask
from dygbench.training.cohort import TrialCohort
from dygbench.training.fitting import make_task
from dygbench.training.trial_state import TrialState
from dygbench.types import Clock, Kind, ModelConfig, TaskName

PROTOCOL = ProtocolConfig(window=WINDOW, batch_size=BATCH_SIZE)
# A model's defaults for these suit its real data, and not a few epochs on a tiny sample.
_TRAINING = TrainingEntry(scheduler=None, batch_size=None, **dict(TrainingConfig()))


class ModelUnderTest:
    """The argument of every check.

    Args:
        shape: The sizes of the generated data.
        settings: Replaces fields of the generated data's `DatasetConfig`.

    Attributes:
        tasks: The tasks that the model supports on `kind`.
        model_config: The point of the grid that is checked.
    """

    def __init__(
        self,
        model: ModelSpec,
        kind: Kind,
        shape: SampleShape = DEFAULT_VARIANT.shape,
        settings: Mapping[str, Any] | None = None,
    ) -> None:
        self.model, self.kind = model, kind
        self._shape, self._settings = shape, settings or {}
        self.tasks = [
            task
            for task in KIND_SPECS[kind].list_tasks()
            if task in model.tasks and not model.lacks_node_embeddings(task)
        ]
        self.model_configs = self._build_experiment(
            KIND_PROFILES[kind].main_task, self._settings
        ).list_model_configs()
        self.model_config = self.model_configs[-1]  # the largest has the most layers that can fail
        self._data: dict[tuple[TaskName, SampleVariant], PreparedData] = {}

    @cached_property
    def profile(self) -> KindProfile:
        """The kind's profile, unless the model's head, pair score or loss needs another task."""
        default = KIND_PROFILES[self.kind]
        if not self.model.rule and defines_refit(load_model_class(self.model)):
            return RefitProfile(default)
        if self.tasks == [EVENT_CLASS_PROFILE.main_task]:
            return EVENT_CLASS_PROFILE
        if self.model.rule or KIND_SPECS[self.kind].is_stream:
            return default
        model_class = load_model_class(self.model)
        interface = inspect_model_class(model_class, TrialModel)
        profiles = [profile for profile in TASK_PROFILES if profile.main_task in self.tasks]
        if interface.pair_arguments or {*(interface.loss_arguments or ())} & {*LINK_LOSS_ARGUMENTS}:
            profiles.sort(key=lambda profile: not profile.has_queries)
        elif not (interface.loss_arguments or getattr(model_class, "has_head", False)):
            return default
        return next(iter(profiles), default)

    def select_embedding_task(self) -> ModelUnderTest | None:
        """The same model on the task that calls `embed_nodes`, if `profile` does not cover it."""
        task = EVENT_CLASS_PROFILE.main_task
        if task not in self.tasks or task == self.profile.main_task:
            return None
        subject = ModelUnderTest(self.model, self.kind, self._shape, self._settings)
        subject.model_config, subject.tasks = self.model_config, [task]
        return subject

    @property
    def has_custom_loss(self) -> bool:
        options = self.build_experiment(self.profile.main_task).dataset.training_options
        return bool(options.loss) or defines_method(load_model_class(self.model), "compute_loss")

    def select_query_history(self) -> ModelUnderTest:
        """The same model and task under `history: query`, on a stream with equal times."""
        protocol = self._settings.get("protocol", PROTOCOL).model_copy(update={"history": "query"})
        shape = replace(self._shape, has_tied_events=True)
        subject = ModelUnderTest(
            self.model, self.kind, shape, {**self._settings, "protocol": protocol}
        )
        subject.model_config = self.model_config
        subject.profile = QueryHistoryProfile(self.profile.main_task)
        return subject

    def build_experiment(self, task: TaskName) -> Experiment:
        """A series gets both `clock` inputs if the model's constructor names `clock`."""
        has_clock = (
            KIND_SPECS[self.kind].has_static_graph
            and not self.model.rule
            and takes_argument(inspect.signature(load_model_class(self.model)), "clock")
        )
        defaults = {"clock": get_args(Clock)} if has_clock else {}
        return self._build_experiment(task, {**defaults, **self._settings})

    def _build_experiment(self, task: TaskName, settings: Mapping[str, Any]) -> Experiment:
        dataset = make_sample_config(self.kind, task, **settings)
        return resolve_experiment(self.model, dataset, {}, {"check": _TRAINING}).experiment

    def get_data(
        self, task: TaskName | None = None, variant: SampleVariant = DEFAULT_VARIANT
    ) -> PreparedData:
        """The cached data for `task`, by default the profile's main task."""
        task = task or self.profile.main_task
        if (task, variant) not in self._data:
            graph = generate_sample(self.kind, task, replace(variant, shape=self._shape))
            self._data[task, variant] = prepare_graph(graph, self.build_experiment(task).dataset)
        return self._data[task, variant]

    def build_task(
        self,
        variant: SampleVariant = DEFAULT_VARIANT,
        task: TaskName | None = None,
        model_config: ModelConfig | None = None,
    ) -> Task[Any]:
        task = task or self.profile.main_task
        model_config = self.model_config if model_config is None else model_config
        # The sample's task may not support the training options among the axes.
        is_option = self.model.is_training_option
        model_config = {name: value for name, value in model_config.items() if not is_option(name)}
        result = make_task(self.get_data(task, variant), self.build_experiment(task), model_config)
        if isinstance(result, RefitTask):
            result.refit_every = SAMPLE_REFIT_EVERY
        return result

    def build_evaluator(self, trial_state: TrialState) -> ModelEvaluator:
        """An evaluator with the current weights of `trial_state`."""
        return ModelEvaluator(
            self.profile, self._shape, self.build_task, trial_state.copy_weights()
        )

    @cached_property
    def trained_cohort(self) -> TrialCohort:
        """One trial after one epoch, so that zero-initialized layers affect the outputs."""
        return train_one_epoch(self.build_task())

    @property
    def trial_state(self) -> TrialState:
        return self.trained_cohort.members[0]

    @cached_property
    def evaluator(self) -> ModelEvaluator:
        return self.build_evaluator(self.trial_state)

    @cached_property
    def has_per_node_weights(self) -> bool:
        tensors = self.trial_state.network.state_dict().values()
        return any(tensor.numel() and tensor.numel() % NODES == 0 for tensor in tensors)


def make_sample_config(kind: Kind, task: TaskName, **settings: Any) -> DatasetConfig:
    """The settings of a generated data set, in which `settings` replaces fields."""
    defaults: dict[str, Any] = {"split": SPLIT, "period": 4, "protocol": PROTOCOL}
    return DatasetConfig(
        name="sample",
        kind=kind,
        task=task,
        select_by=TASK_SPECS[task].metrics[0],
        **defaults | settings,
    )


def train_one_epoch(task: Task[Any], seed: int = 0, lr: float = 0.01) -> TrialCohort:
    cohort = TrialCohort(task, [TrialState(task, make_trial(seed, lr))])
    cohort.run_epoch()
    return cohort
