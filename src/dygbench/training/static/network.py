"""Calls one network with the weights of several trials: along its trial axis, or under `vmap`."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch import Tensor, nn
from torch.func import functional_call, vmap

from dygbench.models.adapters import StreamModuleAdapter
from dygbench.ops.counter_random import CounterGenerator, use_counter_generator
from dygbench.tasks.base import State
from dygbench.training.static.recurrent import DecomposeRecurrentLayers
from dygbench.training.trial_state import TrialState, get_frozen_tensors
from dygbench.utils.tensor_layouts import flatten_tree, unflatten_tree

# From the network and a state, to tensors with a leading trial axis and the next state.
type NetworkFunction = Callable[[Any, State], tuple[dict[str, Tensor], State]]


class StackedNetwork:
    """The network of `members[0]`, which lends its structure to all `members`.

    Args:
        is_vectorized: Whether `vmap` provides the trial axis. The state then has one too.
        shares_frozen: Whether the members have equal buffers and frozen parameters.

    Attributes:
        frozen: Copies of those tensors, with a leading trial axis unless they are shared.
    """

    def __init__(self, members: list[TrialState], is_vectorized: bool, shares_frozen: bool) -> None:
        self.network, self._shapes = members[0].network, members[0].shapes
        self._is_vectorized = is_vectorized
        self._stacks_frozen = is_vectorized and not shares_frozen
        rows = [get_frozen_tensors(member.network) for member in members]
        self.frozen = {
            name: torch.stack([row[name] for row in rows]) if self._stacks_frozen else first.clone()
            for name, first in rows[0].items()
        }
        self._caller = _Caller(self.network)
        self._has_rnn = any(isinstance(module, nn.RNNBase) for module in self.network.modules())

    def get_frozen_row(self, row: int) -> dict[str, Tensor]:
        return {
            n: tensor[row] if self._stacks_frozen else tensor for n, tensor in self.frozen.items()
        }

    def call_function(
        self, function: NetworkFunction, weights: Tensor, generator: CounterGenerator, state: State
    ) -> tuple[dict[str, Tensor], State]:
        """Apply `function` to the network with `weights`, (trial, parameter)."""
        columns = weights.split([shape.numel() for shape in self._shapes.values()], dim=1)
        parameters = {
            name: values.view(self._get_stacked_shape(shape, len(weights)))
            for (name, shape), values in zip(self._shapes.items(), columns, strict=True)
        }
        if not self._is_vectorized:
            return self._call_once(function, parameters | self.frozen, generator, state)
        state_tensors, state_layout = flatten_tree(state)
        next_layouts = []

        def call_trial(trainable: Any, frozen: Any, key: Tensor, tensors: list[Tensor]) -> Any:
            outputs, next_state = self._call_once(
                function,
                trainable | frozen,
                CounterGenerator(key, generator.is_random),
                unflatten_tree(state_layout, tensors),
            )
            next_tensors, next_layout = flatten_tree(next_state)
            next_layouts.append(next_layout)
            return outputs, next_tensors

        # Where an operator has no batching rule, torch loops over the trials and warns.
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "There is a performance drop")
            outputs, state_tensors = vmap(
                call_trial, (0, 0 if self._stacks_frozen else None, 0, 0)
            )(parameters, self.frozen, generator.keys[:, None], state_tensors)
        outputs = {name: values.squeeze(1) for name, values in outputs.items()}
        return outputs, unflatten_tree(next_layouts[0], state_tensors)

    def _get_stacked_shape(self, shape: torch.Size, num_trials: int) -> tuple[int, ...]:
        if self._is_vectorized:
            return num_trials, *shape
        return shape if num_trials == 1 else (-1, *shape[1:])

    def _call_once(
        self,
        function: NetworkFunction,
        tensors: dict[str, Tensor],
        generator: CounterGenerator,
        state: State,
    ) -> Any:
        with use_counter_generator(generator), self._replace_rnn_kernels():
            tensors = {f"module.{name}": tensor for name, tensor in tensors.items()}
            return functional_call(self._caller, tensors, (lambda: function(self.network, state),))

    @contextmanager
    def _replace_rnn_kernels(self) -> Iterator[None]:
        with ExitStack() as cleanup:
            if self._is_vectorized:
                cleanup.enter_context(DecomposeRecurrentLayers())
            if self._has_rnn:  # cuDNN would move the weights into a buffer of its own
                cleanup.callback(
                    setattr, torch.backends.cudnn, "enabled", torch.backends.cudnn.enabled
                )
                torch.backends.cudnn.enabled = False
            yield


class _Caller(nn.Module):
    """Lets `functional_call` run any function. The weights' names are paths in `module`."""

    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.module = network.module if isinstance(network, StreamModuleAdapter) else network

    def forward(self, function: Callable[[], Any]) -> Any:
        return function()
