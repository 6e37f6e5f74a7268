"""A memory vector per node, updated by a recurrent cell from the node's last message (Eq. 29).

Backpropagation is truncated after one update: the memories that a cell reads are constants.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from dygbench.loaders.event_history import Past, Queries, StreamInfo, to_numpy
from dygbench.models.blocks.stream.linear import apply_linear
from dygbench.models.blocks.stream.lookup import gather_rows, select_rows, write_rows
from dygbench.models.blocks.stream.messages import MemoryMessages, get_query_messages
from dygbench.models.blocks.stream.time_code import TimeCode
from dygbench.models.blocks.trial import init_uniform
from dygbench.ops.dispatch import has_fused_kernel


class MemoryState(NamedTuple):
    """Every node's memory. Gradients reach only the rows of the latest update."""

    table: Tensor  # (trial, node, dim), detached
    updated_nodes: Tensor  # (updated node,) ascending
    updated_memory: Tensor  # (trial, updated node, dim), with its autograd graph

    @classmethod
    def create_zeros(cls, shape: tuple[int, ...], reference: Tensor) -> MemoryState:
        no_nodes = reference.new_zeros(0, dtype=torch.long)
        return cls(reference.new_zeros(shape), no_nodes, reference.new_zeros(0))

    def read(self, nodes: Tensor) -> Tensor:
        """(trial, `nodes`, dim)"""
        memory = self.table.index_select(1, nodes)
        if not (torch.is_grad_enabled() and len(self.updated_nodes)):
            return memory
        if not has_fused_kernel(memory):
            index = torch.searchsorted(self.updated_nodes[:-1], nodes)
            is_updated = self.updated_nodes[index] == nodes
            return gather_rows(self.updated_memory, index, 1).where(is_updated[:, None], memory)
        if self.updated_memory.requires_grad:
            requested, updated = to_numpy(nodes), to_numpy(self.updated_nodes)
            positions = updated[:-1].searchsorted(requested)
            [matches] = np.nonzero(updated[positions] == requested)
            rows = torch.from_numpy(matches).to(nodes.device)
            updated_rows = torch.from_numpy(positions[matches]).to(nodes.device)
            memory.index_copy_(1, rows, self.updated_memory.index_select(1, updated_rows))
        return memory

    def write(self, nodes: Tensor, updated_memory: Tensor) -> MemoryState:
        """Update `table` in place, so that the cost is independent of the number of nodes."""
        write_rows(self.table, nodes, updated_memory.detach())
        return MemoryState(self.table, nodes, updated_memory)


class GRUMemory(nn.Module):
    """s = GRU([s, neighbor's s, edge features, time code], s), with s of width `dim`.

    Only the nodes of the latest batch pass through the cell, so only they train it.
    """

    def __init__(self, stream: StreamInfo, dim: int) -> None:
        super().__init__()
        self.shape = (stream.nodes, dim)
        self.time_code = TimeCode(log_gaps=stream.log_gaps)
        bound, message_width = dim**-0.5, 2 * dim + stream.edge_features + self.time_code.width
        self.message_weight = init_uniform(bound, 3 * dim, message_width)
        self.memory_weight = init_uniform(bound, 3 * dim, dim)
        self.message_bias = init_uniform(bound, 3 * dim)
        self.memory_bias = init_uniform(bound, 3 * dim)

    def empty(self) -> MemoryState:
        """The state at the stream's start."""
        return MemoryState.create_zeros((len(self.memory_bias), *self.shape), self.memory_bias)

    def write(self, memory: MemoryState, new: MemoryMessages) -> MemoryState:
        """Update the memory of `new.nodes` from their messages `new`."""
        s_self = memory.table.index_select(1, new.nodes)
        s_neighbor = memory.table.index_select(1, new.neighbors)
        message = _list_message_parts(s_self, s_neighbor, new, self.time_code)
        from_message = apply_linear(message, self.message_weight, self.message_bias)
        from_memory = apply_linear([s_self], self.memory_weight, self.memory_bias)

        widths = [2 * s_self.shape[2], s_self.shape[2]]
        message_gates, message_term = from_message.split(widths, dim=2)
        memory_gates, memory_term = from_memory.split(widths, dim=2)
        reset_gate, update_gate = (message_gates + memory_gates).sigmoid_().chunk(2, dim=2)
        candidate = torch.addcmul(message_term, reset_gate, memory_term).tanh_()
        return memory.write(new.nodes, torch.lerp(candidate, s_self, update_gate))


class RNNMemoryState(NamedTuple):
    """Every node's memory and, in training, the inputs of its last update."""

    table: Tensor  # (trial, node, dim)
    previous: Tensor  # (trial, node, dim): the memory before the last update
    context: MemoryState

    def gather_memory(self, nodes: Tensor) -> Tensor:
        """(trial, *nodes.shape, dim), detached."""
        return select_rows(self.table, nodes, axis=1)


class RNNMemory(nn.Module):
    """s = tanh(W [s, context, edge features, time code] + b), with s of width `dim`.

    In training, `read` recomputes each node's last update under autograd. Where the memory is the
    whole embedding, gradients from the latest batch alone would come from positives alone.
    """

    def __init__(self, stream: StreamInfo, dim: int) -> None:
        super().__init__()
        self.shape = (stream.nodes, dim)
        self.time_code = TimeCode(log_gaps=stream.log_gaps)
        message_width = 2 * dim + stream.edge_features + self.time_code.width
        self.weight = init_uniform(dim**-0.5, dim, message_width)
        self.bias = init_uniform(dim**-0.5, dim)

    def empty(self) -> RNNMemoryState:
        """The state at the stream's start."""
        shape = (len(self.bias), *self.shape)
        table, previous = (self.bias.new_zeros(shape) for _ in range(2))
        return RNNMemoryState(table, previous, MemoryState.create_zeros(shape, self.bias))

    def write(
        self, memory: RNNMemoryState, new: MemoryMessages, own: Tensor, context: Tensor
    ) -> RNNMemoryState:
        """Update the memory of `new.nodes` from their messages `new`.

        Args:
            own: (trial, `new.nodes`, dim), their memory before the update.
            context: (trial, `new.nodes`, dim), a summary of their neighbors.
        """
        with torch.no_grad():
            write_rows(memory.table, new.nodes, self._apply_cell(own, context, new))
        if not torch.is_grad_enabled():
            return memory
        write_rows(memory.previous, new.nodes, own)
        return memory._replace(context=memory.context.write(new.nodes, context))

    def read(self, memory: RNNMemoryState, past: Past, queries: Queries) -> Tensor:
        """[memory, node features]: (trial, `queries.distinct.nodes`, dim + feature)."""
        nodes = queries.distinct.nodes
        if torch.is_grad_enabled():
            messages = get_query_messages(past, queries)
            previous = memory.previous.index_select(1, messages.nodes)
            states = self._apply_cell(previous, memory.context.read(messages.nodes), messages)
            states = queries.zero_isolated(states)
        else:
            states = memory.gather_memory(nodes)
        return append_node_features(states, past, nodes)

    def _apply_cell(self, s_self: Tensor, context: Tensor, messages: MemoryMessages) -> Tensor:
        message = _list_message_parts(s_self, context, messages, self.time_code)
        return apply_linear(message, self.weight, self.bias, apply_tanh=True)


def append_node_features(states: Tensor, past: Past, nodes: Tensor) -> Tensor:
    """From (trial, `nodes`, dim) to (trial, `nodes`, dim + feature)."""
    features = gather_rows(past.node_features, nodes)
    return torch.cat([states, features.expand(len(states), -1, -1)], dim=2)


def _list_message_parts(
    s_self: Tensor, context: Tensor, messages: MemoryMessages, time_code: TimeCode
) -> list[Tensor]:
    features = messages.features.expand(len(s_self), -1, -1)
    return [s_self, context, features, time_code.by_trial(messages.gaps).mT]
