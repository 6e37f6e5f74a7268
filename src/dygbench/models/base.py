"""The base classes of trained models. Plain modules are wrapped into them by `models.adapters`.

Every trainable parameter is created with a leading trial axis of length 1. The engine stacks the
trials of a job along that axis, so one call computes them all.

A state is None, a tensor, or tuples, lists and dicts of those. It is detached between batches.
"""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn

from dygbench.data.containers import Array
from dygbench.errors import ModelError
from dygbench.loaders.event_history import Past, Queries
from dygbench.loaders.graph_window import GraphWindow


class TrialModel[State](nn.Module):
    """A model for series and snapshots, which computes node embeddings for the task's head.

    Attributes:
        dim: The width of the head's input. If it is 0, the engine finds it with one call.
        node_state: Whether each tensor of the state has a node axis.
        node_axis: The index of that axis.
        spare_nodes: How many of the interchangeable isolated nodes it must compute.
        pools_nodes: Whether it pools over nodes. Its spare nodes are then the earliest to occur.
        encoded: Whether the protocol's encoder precedes it.
        rectified: Whether a ReLU is applied between its embeddings and the head.
        many_steps: Whether consecutive steps with the same node set must share one call.
        has_trial_axis: Whether trials can be stacked. It is False for a wrapped plain module.
        can_skip_nodes: Whether nodes interact only along edges, so that isolated ones can be
            left out of a call.
        can_cache_embeddings: Whether its embeddings are computed only once per seed, provided
            that it has no trainable parameter.
        windowed: Whether each step's output depends on that step's `x` alone, which then holds
            `DEFAULT_WINDOW_LAGS` steps by default. Only such a model can be shuffled.
        is_shuffled: Whether the steps of a training batch are in random order. The engine sets it.
        has_head: Whether it returns a node task's outputs in place of embeddings, so that the
            task adds no head.
        score_pairs: An optional method that replaces the link head. It names any of `source` and
            `target`, (trial or 1, pair, dim), and `source_nodes` and `target_nodes`, (pair,). It
            returns logits (trial, pair).
        compute_loss: An optional method that returns the training loss per step, (trial,). It
            names any of `adapters.SEQUENCE_LOSS_ARGUMENTS`.
    """

    dim: int = 0
    node_state = True
    node_axis = -1
    spare_nodes = 1
    pools_nodes = False
    encoded = True
    rectified = True
    many_steps = False
    has_trial_axis = True
    can_skip_nodes = True
    can_cache_embeddings = True
    windowed = False
    is_shuffled = False
    has_head = False
    score_pairs: Callable[..., Tensor]
    compute_loss: Callable[..., Tensor]

    def forward(
        self, x: Tensor, graphs: GraphWindow, state: State | None, /
    ) -> tuple[Tensor, State]:
        """Embed the nodes in a window of consecutive steps.

        Args:
            x: Node features, (step, trial or 1, feature, node).
            graphs: The graph of each step.
            state: What the previous call returned; None in the first call.

        Returns:
            The embeddings, (step, trial, dim, node), and the state after the last step.
        """
        raise NotImplementedError

    def build_decoder(self) -> nn.Module:
        """A trainable module between the embeddings and the head, called like `IdentityDecoder`.

        It is not part of the model, whose embeddings can therefore be cached.
        """
        return IdentityDecoder()


class IdentityDecoder(nn.Module):
    def forward(self, embeddings: Tensor, rows: Array | None) -> Tensor:
        """`embeddings` is (step, trial, dim, row). `rows` are its nodes; None for all nodes."""
        return embeddings


class StreamTrialModel[State](nn.Module):
    """A model for event streams. It scores each batch before `update` receives that batch.

    Attributes:
        size: The approximate number of elements that a trial reads per event. It limits the
            number of stacked trials.
        seeds: Each trial's seed for the current batch. The engine sets it.
        task_head: The head of a task that reads `embed_nodes`. The engine attaches it.
        has_trial_axis: Whether trials can be stacked. It is False for a wrapped plain module.
        compute_loss: An optional method that returns a batch's training loss, (trial,). It names
            any of `adapters.STREAM_LOSS_ARGUMENTS`.
    """

    size: int
    seeds: Sequence[int] = (0,)
    task_head: nn.Module
    has_trial_axis = True
    compute_loss: Callable[..., Tensor]

    def initial_state(self) -> State | None:
        """The state at the start of the stream."""
        return None

    def update(self, state: State, past: Past, /) -> State:
        """The state after the events `past.latest`. It may modify `state` in place."""
        return state

    def forward(self, state: State, past: Past, queries: Queries, /) -> Tensor:
        """Link logits, (trial, row, candidate). It must not modify `state`."""
        raise NotImplementedError

    def embed_nodes(self, state: State, past: Past, nodes: Tensor, times: Tensor, /) -> Tensor:
        """Embed nodes from the events in `past`. It must not modify `state`.

        Args:
            state: The state after the events in `past`.
            past: The events before the current batch.
            nodes: Node indices, (node,). They may repeat.
            times: The query time of each node, (node,), in the dtype of `past.now`.

        Returns:
            The embeddings, (trial, node, width).
        """
        raise ModelError(f"{type(self).__name__} does not define `embed_nodes`.")

    def attach_head(self, head: nn.Module) -> None:
        self.task_head = head

    def count_trials(self) -> int:
        """The current length of the trial axis."""
        return len(next(self.parameters()))

    def make_generators(self) -> list[torch.Generator]:
        """One generator per trial, so that its draws do not depend on the other trials."""
        return [torch.Generator().manual_seed(seed) for seed in self.seeds]
