"""StreamGNN, also called DyGNN (Ma, Guo, Ren, Tang and Yin, "Streaming Graph Neural Networks",
SIGIR 2020)."""

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn

from dygbench.loaders.event_history import Past, Queries, StreamInfo
from dygbench.models.blocks.stream.lookup import gather_rows
from dygbench.models.blocks.stream.memory import MemoryState
from dygbench.models.blocks.stream.perceptron import ConcatLinear
from dygbench.models.blocks.stream.softmax import apply_masked_softmax
from dygbench.models.blocks.stream.unique import find_unique_nodes
from dygbench.models.blocks.stream.validation import require_positive
from dygbench.ops.dispatch import has_fused_kernel


class StreamGNNState(NamedTuple):
    """Role 0 is a node as a source, role 1 as a destination."""

    stepped: Tensor  # (node, role, 2 dim): [c, h] after the last step of the LSTM
    step_inputs: Tensor  # (node, role, 4 dim + 1): that step's [z_u, z_v, c, h, g(idle time)]
    received: MemoryState  # (1, node, role x sender's role x (dim + 1)): weighted [message, 1]


class RoleEvents(NamedTuple):
    """Each node's last event of a batch in one role. Nodes are indices into the touched nodes."""

    endpoints: Tensor  # (event, 2): the source and the destination
    partners: Tensor  # (event, neighbor)
    sides: Tensor  # (event, side, neighbor): whether the partner was the source, or the destination
    decay: Tensor  # (event, neighbor): g(age). Column 0 is the node's previous event


class RoleCell(nn.Module):
    """The weights of a node's state as a source, or as a destination."""

    def __init__(self, dim: int) -> None:
        super().__init__()
        self.dim = dim
        self.message = ConcatLinear(2 * dim, dim, apply_tanh=True)
        self.short_term = ConcatLinear(dim, dim, apply_tanh=True)
        self.gates = ConcatLinear(2 * dim, 4 * dim)
        # A linear map and its bias for each role of the sender. They commute with the sum.
        self.propagation = ConcatLinear(2 * (dim + 1), dim, bias=False)

    def apply_step(self, inputs: Tensor) -> Tensor:
        """From rows of `step_inputs` to rows of `stepped`. Zero inputs mean no step so far."""
        z_endpoints, cell, hidden, decay = inputs.split([2 * self.dim, self.dim, self.dim, 1], 1)
        cell = cell - (1 - decay) * self.short_term(cell)
        gates = self.gates(self.message(z_endpoints), hidden)
        input_gate, forget_gate, candidate, output_gate = gates.chunk(4, dim=1)
        cell = forget_gate.sigmoid() * cell + input_gate.sigmoid() * candidate.tanh()
        return torch.cat([cell, output_gate.sigmoid() * cell.tanh()], dim=1) * (decay > 0)

    def add_received(self, stepped: Tensor, received: Tensor) -> tuple[Tensor, Tensor]:
        """The current c and h, after what a node has `received` since its last step."""
        cell, hidden = stepped.chunk(2, dim=1)
        cell = cell + self.propagation(received)
        has_received = received[:, self.dim, None] + received[:, -1:] > 0
        return cell, cell.tanh().where(has_received, hidden)


class StreamGNN(nn.Module):
    """A node has an LSTM state (c, h) as a source and another as a destination, and the embedding
    z = tanh(W [both h] + b). An event makes a message per role from both endpoints' z. Each
    endpoint's LSTM reads it, after the short-term part of c has decayed by g(idle time), where
    g(t) = 1 / ln(e + 2 t / `time_scale`). The message is also added to the c of the endpoint's
    earlier partners, weighted by attention and by g(age), and their h becomes tanh(c). The logit is
    (P z_u) . (Q z_v).

    Departures: a batch is one step, in which only a node's last event per role acts, messages and
    attention read the states before the batch, and the partners' terms are summed. Partners are
    those of the latest `neighbors` events. Attention weights apply on both sides, embeddings are
    never normalized, and states start at zero. Negatives replace only the destination.

    Training recomputes each scored node's last LSTM step and its received terms with the current
    weights. Otherwise the model tells recent nodes by the age of the weights that wrote their
    states, a signal that evaluation lacks. So only attention learns from the latest batch alone.
    """

    label = "StreamGNN"
    kinds = ("events",)
    tasks = ("link", "event_classification")
    grid = {
        "lr": [1e-3, 1e-4],
        "weight_decay": [1e-3],
        "dim": [32, 64],
        "neighbors": [10],
        "time_scale": [3600],
    }

    def __init__(self, stream: StreamInfo, dim: int, neighbors: int, time_scale: float) -> None:
        super().__init__()
        require_positive("time_scale", time_scale)
        self.num_nodes, self.dim = stream.nodes, dim
        self.neighbors, self.time_scale = neighbors, time_scale
        self.as_source, self.as_destination = RoleCell(dim), RoleCell(dim)
        self.merge = ConcatLinear(2 * dim, dim, apply_tanh=True)
        self.attention = ConcatLinear(dim, dim, bias=False)
        self.source = ConcatLinear(dim, dim, bias=False)
        self.candidate = ConcatLinear(dim, dim, bias=False)

    def initial_state(self) -> StreamGNNState:
        reference, dim = self.merge.weight, self.dim
        return StreamGNNState(
            reference.new_zeros(self.num_nodes, 2, 2 * dim),
            reference.new_zeros(self.num_nodes, 2, 4 * dim + 1),
            MemoryState.create_zeros((1, self.num_nodes, 4 * (dim + 1)), reference),
        )

    def update(self, state: StreamGNNState, past: Past) -> StreamGNNState:
        key = "role events", self.neighbors, self.time_scale
        nodes, roles = past.kept(key, lambda: self._list_role_events(past))
        received = state.received.table[0].index_select(0, nodes).unflatten(1, (2, -1))
        with torch.no_grad():
            z, current = self._combine_roles(state.stepped.index_select(0, nodes), received)
        slots, terms = [], []  # a slot is an index into (node, role, sender's role), flattened
        for role, (cell, events) in enumerate(zip(self._get_cells(), roles, strict=True)):
            z_endpoints, index = gather_rows(z, events.endpoints), events.endpoints[:, role]
            with torch.no_grad():
                messages = cell.message(z_endpoints.flatten(1))
                previous = [gather_rows(x, index) for x in current[role]]
                inputs = torch.cat([z_endpoints.flatten(1), *previous, events.decay[:, :1]], dim=1)
                state.step_inputs[:, role].index_put_((nodes[index],), inputs)
                state.stepped[:, role].index_put_((nodes[index],), cell.apply_step(inputs))
                received[:, role].index_put_((index,), received.new_zeros(()))

            probes = self.attention(z_endpoints[:, role])
            scores = (gather_rows(z, events.partners) * probes[:, None]).sum(dim=2)
            weights = apply_masked_softmax(scores[:, None], events.sides).sum(dim=1) * events.decay
            terms.append(weights[..., None] * nn.functional.pad(messages, (0, 1), value=1)[:, None])
            slots.append(4 * events.partners + 2 * events.sides[:, 1] + role)
        slot_index, all_terms = torch.cat(slots).flatten(), torch.cat(terms).flatten(0, 1)
        received = received.view(-1, self.dim + 1).index_add(0, slot_index, all_terms)
        return state._replace(
            received=state.received.write(nodes, received.view(1, len(nodes), -1))
        )

    def forward(self, state: StreamGNNState, past: Past, queries: Queries) -> Tensor:
        nodes, index = queries.distinct
        z = self._read_embeddings(state, nodes)
        sources = self.source(gather_rows(z, index[:, 0]))
        return (sources[:, None] * gather_rows(self.candidate(z), index[:, 1:])).sum(dim=2)

    def embed_nodes(
        self, state: StreamGNNState, past: Past, nodes: Tensor, times: Tensor
    ) -> Tensor:
        """The embeddings z, (node, dim), for `nodes` (node,)."""
        return self._read_embeddings(state, nodes)

    def _get_cells(self) -> tuple[RoleCell, RoleCell]:
        return self.as_source, self.as_destination

    def _read_embeddings(self, state: StreamGNNState, nodes: Tensor) -> Tensor:
        if torch.is_grad_enabled():
            inputs = state.step_inputs.index_select(0, nodes).unbind(1)
            steps = [cell.apply_step(x) for cell, x in zip(self._get_cells(), inputs, strict=True)]
            stepped = torch.stack(steps, dim=1)
        else:
            stepped = state.stepped.index_select(0, nodes)
        return self._combine_roles(stepped, state.received.read(nodes)[0].unflatten(1, (2, -1)))[0]

    def _combine_roles(
        self, stepped: Tensor, received: Tensor
    ) -> tuple[Tensor, list[tuple[Tensor, Tensor]]]:
        """z, and each role's current c and h."""
        roles = zip(self._get_cells(), stepped.unbind(1), received.unbind(1), strict=True)
        current = [cell.add_received(*inputs) for cell, *inputs in roles]
        return self.merge(*(hidden for _, hidden in current)), current

    def _list_role_events(self, past: Past) -> tuple[Tensor, list[RoleEvents]]:
        """The nodes that the latest batch touches, and its events in each role."""
        roles = [self._select_events(past, role) for role in range(2)]
        node_ids = [torch.column_stack([events.endpoints, events.partners]) for events in roles]
        nodes, index = find_unique_nodes(torch.cat(node_ids), self.num_nodes)
        return nodes, [
            events._replace(endpoints=columns[:, :2], partners=columns[:, 2:])
            for events, columns in zip(roles, index.split(list(map(len, node_ids))), strict=True)
        ]

    def _select_events(self, past: Past, role: int) -> RoleEvents:
        """Without fused kernels, a node's earlier events become copies that have no partners."""
        position, source, target, times = past.latest
        endpoints = torch.stack([source, target], dim=1)
        sorted_nodes, order = endpoints[:, role].sort(stable=True)
        rows = order[torch.searchsorted(sorted_nodes, sorted_nodes, right=True) - 1]
        is_last = rows == order
        if has_fused_kernel(rows):
            rows, is_last = rows[is_last], is_last[is_last]
        partners, events, is_real = past.neighbors(
            endpoints[rows, role], self.neighbors, before=position[rows]
        )
        was_source = past.sources(events) == partners
        keys = 2 * partners + was_source
        is_repeated = (keys[..., None] == keys[:, None]).tril(-1).any(dim=2)
        is_active = is_real & ~is_repeated & is_last[:, None]
        sides = torch.stack([is_active & was_source, is_active & ~was_source], dim=1)
        ages = past.elapsed(times[rows, None], past.times(events))
        decay = (math.e + 2 * ages / self.time_scale).log().reciprocal().to(past.node_features)
        return RoleEvents(endpoints[rows], partners, sides, decay)
