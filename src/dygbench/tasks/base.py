"""The interface between the trainer and a combination of loader, objective and model."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable
from typing import Any, Self

import torch
from torch import Tensor, nn

from dygbench.config.experiments import split_model_config
from dygbench.config.plan import Experiment
from dygbench.data.prepared import PreparedData
from dygbench.loaders.conversion import TensorConverter
from dygbench.models.hooks import check_hook_output, select_hook_arguments
from dygbench.tasks.objective import Objective, Predictions
from dygbench.types import ModelConfig, Split

# A model's state. The trainer only detaches its tensors between batches.
type State = object


class Task[Batch, Network: nn.Module = nn.Module, WarmupBatch = Batch](ABC):
    """One model configuration on one data set.

    There is one subclass per loader. What is predicted comes from the `Objective` that the data
    set's `TaskSpec` names. The trainer builds each batch once and passes it to every network of the
    cohort. Losses and predictions have a leading trial axis, of length 1 for a plain module.

    Attributes:
        model_config: The constructor's hyperparameters, without the axes that are training options.
        training: The training options at this point of the grid.
        max_gradient_norm: `training.grad_clip` on the scale of `compute_loss`; None for no limit.
        max_stack_size: The maximum number of trials that are stacked in one network.
        mixes_seeds: Whether a stack may hold different seeds. Buffers are not stacked, so it is
            False for a model with any.
        validation_size: The number of elements in one trial's validation predictions.
        continues_from_training: Whether validation starts from the state that training left, and
            not from a replay of `iter_warmup_batches`.
        decoupled_decay: Whether the optimizer is AdamW, and not Adam with an L2 penalty.
    """

    max_stack_size: int = 1
    mixes_seeds: bool = True
    validation_size: int = 1
    continues_from_training: bool = False
    decoupled_decay: bool = True

    def __init__(
        self,
        data: PreparedData,
        experiment: Experiment,
        model_config: ModelConfig,
        device: torch.device,
        dtype: torch.dtype = torch.float32,
    ) -> None:
        self.data = data
        self.experiment = experiment
        self.protocol = experiment.dataset.protocol
        self.model_config, self.training = split_model_config(experiment, model_config)
        self.max_gradient_norm = self.training.grad_clip
        self.device = device
        self.dtype = dtype
        self.converter = TensorConverter(device, dtype)
        objective_class = data.metadata.task_spec.load_objective_class()
        self.objective: Objective[object, object, object] = objective_class.select_subclass(
            data.metadata.kind_spec
        )(data, self.protocol, self.converter, self.training)
        self.validation_size = self.objective.count_predictions("validation")

    @abstractmethod
    def build_model(self) -> Network:
        """One trial's model with its head, initialized from torch's global generator."""

    @abstractmethod
    def initial_state(self, network: Network) -> State:
        """The state before the first batch."""

    @abstractmethod
    def iter_batches(self, split: Split, epoch: int = 0) -> Iterable[Batch]:
        """The batches of `split` in time order, unless shuffled. `epoch` seeds the draws."""

    @abstractmethod
    def iter_warmup_batches(self, split: Split) -> Iterable[WarmupBatch]:
        """The batches that take a network from its initial state to the start of `split`."""

    @abstractmethod
    def update_state(self, network: Network, batch: WarmupBatch, state: State) -> State:
        """The state after a warm-up batch."""

    @abstractmethod
    def compute_loss(
        self, network: Network, batch: Batch, state: State
    ) -> tuple[Tensor | None, State]:
        """The losses (trial,), or None if the batch has nothing to score, and the next state."""

    @abstractmethod
    def predict(self, network: Network, batch: Batch, state: State) -> tuple[Predictions, State]:
        """The predictions, empty if the batch has nothing to score, and the next state."""

    def list_passes(self, split: Split) -> list[Self]:
        """This task, then one for each further set of items that `split` scores after a replay."""
        return [self]

    def run_forward(self, network: Network, batch: Batch, state: State) -> State:
        """Do the work on a batch that is reported as the model's forward time."""
        return self.compute_loss(network, batch, state)[1]

    def _call_loss_hook(
        self, model: Any, names: Collection[str], values: dict[str, Any], num_trials: int
    ) -> Tensor:
        """(trial,) the result of `model.compute_loss` on the entries `names` of `values`."""
        class_name = self.experiment.model.class_name
        loss = model.compute_loss(
            **select_hook_arguments(class_name, "compute_loss", names, values)
        )
        return check_hook_output(model, "compute_loss", loss, (num_trials,))
