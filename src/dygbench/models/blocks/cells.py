"""Recurrent cells whose gates are graph convolutions of the input, of the state, or of both.

In the equations, W * X is the graph convolution `GraphConvolution`, and juxtaposition is the
elementwise product.
"""

import torch
from torch import Tensor, nn

from dygbench.loaders.graph_window import BoundFilter, GraphWindow
from dygbench.models.blocks.filters import GraphConvolution, GraphFilter, Identity
from dygbench.models.blocks.trial import StackedLinear, init_glorot
from dygbench.ops import scans
from dygbench.ops.dispatch import has_fused_kernel
from dygbench.ops.gates import GateWeights

IDENTITY_FILTER = Identity()
LSTMState = tuple[Tensor, Tensor]  # H and C, each (trial, dim, node)


def scan_gru(
    x: Tensor,
    h: Tensor,
    weights: GateWeights,
    input_filter: BoundFilter,
    state_filter: BoundFilter,
) -> Tensor:
    """Run a GRU over a window.

        z  = sigmoid(W_z * X + U_z * H + b_z)
        r  = sigmoid(W_r * X + U_r * H + b_r)
        H' = z H + (1 - z) tanh(W_h * X + U_h * (r H) + b_h)

    Args:
        x: (step, trial or 1, feature, node).
        h: The initial state, (trial, dim, node).
        weights: W, U and b, with the gates in the order z, r, h.
        input_filter: The filter of the convolutions of X.
        state_filter: The filter of the convolutions of H.

    Returns:
        The state after each step, (step, trial, dim, node).
    """
    if has_fused_kernel(x):
        return scans.scan_gru(x, h, weights, input_filter, state_filter)
    widths = [2 * h.shape[1], h.shape[1]]
    w_zr, w_h = (
        GraphConvolution(input_filter, weight).apply_window(x, bias)
        for weight, bias in zip(
            weights.input.split(widths, dim=1), weights.bias.split(widths, dim=1), strict=True
        )
    )
    u_zr, u_h = (GraphConvolution(state_filter, u) for u in weights.state.split(widths, dim=1))
    outputs = []
    for step, (x_zr, x_h) in enumerate(zip(w_zr, w_h, strict=True)):
        update_gate, reset_gate = u_zr.apply_step(step, h, x_zr).sigmoid().chunk(2, dim=1)
        candidate = u_h.apply_step(step, reset_gate * h, x_h).tanh()
        h = torch.lerp(candidate, h, update_gate)
        outputs.append(h)
    return torch.stack(outputs)


def scan_lstm(
    x: Tensor,
    h: Tensor,
    c: Tensor,
    weights: GateWeights,
    peepholes: Tensor | None,
    input_filter: BoundFilter,
    state_filter: BoundFilter,
) -> tuple[Tensor, Tensor]:
    """Run an LSTM over a window.

        g  = sigmoid(W_g * X + U_g * H + p_g C + b_g), for each gate g in i, f, o
        C' = f C + i tanh(W_c * X + U_c * H + b_c)
        H' = o tanh(C')

    Args:
        x: (step, trial or 1, feature, node).
        h: The initial hidden state, (trial, dim, node).
        c: The initial cell state, (trial, dim, node).
        weights: W, U and b, with the gates in the order i, f, o, c.
        peepholes: p, (trial, 3, dim, 1); None omits that term.
        input_filter: The filter of the convolutions of X.
        state_filter: The filter of the convolutions of H.

    Returns:
        H after each step, (step, trial, dim, node), and the last C.
    """
    if has_fused_kernel(x):
        return scans.scan_lstm(x, h, c, weights, peepholes, input_filter, state_filter)
    from_inputs = GraphConvolution(input_filter, weights.input).apply_window(x, weights.bias)
    u = GraphConvolution(state_filter, weights.state)
    outputs = []
    for step, from_input in enumerate(from_inputs):
        gates, candidate = u.apply_step(step, h, from_input).unflatten(1, (4, -1)).split(3, dim=1)
        if peepholes is not None:
            gates = torch.addcmul(gates, peepholes, c[:, None])
        input_gate, forget_gate, output_gate = gates.sigmoid().unbind(1)
        c = torch.addcmul(forget_gate * c, input_gate, candidate.squeeze(1).tanh())
        h = output_gate * torch.tanh(c)
        outputs.append(h)
    return torch.stack(outputs), c


class TermWeights(nn.Module):
    """A matrix for each gate and each term of a filter: (trial, gate x dim, term, feature).

    With `num_bases`, each gate's matrices after the first are linear combinations of that many
    shared matrices, as in R-GCN's basis decomposition.
    """

    bases: nn.Parameter | None
    mixture: nn.Parameter | None

    def __init__(
        self, num_gates: int, dim: int, num_terms: int, num_features: int, num_bases: int | None
    ) -> None:
        super().__init__()
        num_free_terms = 1 if num_bases else num_terms
        self.free = init_glorot(num_features, dim, num_gates, dim, num_free_terms, num_features)
        self.bases = self.mixture = None
        if num_bases:
            num_mixed = num_terms - 1
            self.bases = init_glorot(num_features, dim, num_gates, dim, num_bases, num_features)
            self.mixture = init_glorot(num_mixed, num_bases, num_gates, 1, num_mixed, num_bases)

    def forward(self) -> Tensor:
        if self.mixture is None or self.bases is None:
            return self.free.flatten(1, 2)
        return torch.cat([self.free, self.mixture @ self.bases], dim=3).flatten(1, 2)


class GraphCell(nn.Module):
    """The parameters and filters of a recurrent cell.

    Args:
        num_features: The width of the input.
        dim: The width of the state.
        input_filter: Convolves the input. It must equal `state_filter` or be the identity.
        state_filter: Convolves the state.
        num_bases: See `TermWeights`.
    """

    num_gates: int

    def __init__(
        self,
        num_features: int,
        dim: int,
        input_filter: GraphFilter = IDENTITY_FILTER,
        state_filter: GraphFilter = IDENTITY_FILTER,
        num_bases: int | None = None,
    ) -> None:
        super().__init__()
        if input_filter not in (state_filter, IDENTITY_FILTER):
            raise ValueError(
                f"`input_filter` must be Identity() or equal `state_filter`, {state_filter}, "
                f"but is {input_filter}."
            )
        self.dim, self.input_filter, self.state_filter = dim, input_filter, state_filter
        num_input_terms = len(input_filter.list_terms())
        num_state_terms = len(state_filter.list_terms())
        self.input = TermWeights(self.num_gates, dim, num_input_terms, num_features, num_bases)
        self.state = TermWeights(self.num_gates, dim, num_state_terms, dim, num_bases)
        self.bias = nn.Parameter(torch.zeros(1, self.num_gates * dim, 1))

    def _compute_weights(self) -> GateWeights:
        return GateWeights(self.input(), self.state(), self.bias)

    def _bind_filters(self, graphs: GraphWindow) -> tuple[BoundFilter, BoundFilter]:
        return graphs.bind_filter(self.input_filter), graphs.bind_filter(self.state_filter)

    def _make_zero_state(self, x: Tensor) -> Tensor:
        return x.new_zeros(len(self.bias), self.dim, x.shape[-1])


class GraphGRU(GraphCell):
    """The cell of `scan_gru`."""

    num_gates = 3

    def forward(
        self,
        x: Tensor,
        graphs: GraphWindow,
        h: Tensor | None,
        input_layer: StackedLinear | None = None,
    ) -> tuple[Tensor, Tensor]:
        """Return the state after each step, (step, trial, dim, node), and the last state.

        Args:
            x: (step, trial or 1, feature, node).
            graphs: The graphs of those steps.
            h: (trial, dim, node); None starts from zeros.
            input_layer: Makes the input `input_layer(x)`. Requires an identity `input_filter`.
        """
        h = self._make_zero_state(x) if h is None else h
        weights = self._compute_weights()
        if input_layer is not None:
            # W (A x + a) + b = (W A) x + (W a + b), which never materializes A x.
            [w] = weights.input.unbind(2)
            composed = (w @ input_layer.weight)[:, :, None]
            weights = weights._replace(input=composed, bias=weights.bias + w @ input_layer.bias)
        outputs = scan_gru(x, h, weights, *self._bind_filters(graphs))
        return outputs, outputs[-1].clone()


class GraphLSTM(GraphCell):
    """The cell of `scan_lstm`. With `peepholes`, the gates also read the previous cell state."""

    num_gates = 4
    peepholes: nn.Parameter | None

    def __init__(
        self,
        num_features: int,
        dim: int,
        input_filter: GraphFilter = IDENTITY_FILTER,
        state_filter: GraphFilter = IDENTITY_FILTER,
        num_bases: int | None = None,
        peepholes: bool = False,
    ) -> None:
        super().__init__(num_features, dim, input_filter, state_filter, num_bases)
        self.peepholes = init_glorot(1, dim, 3, dim, 1) if peepholes else None

    def forward(
        self, x: Tensor, graphs: GraphWindow, state: LSTMState | None
    ) -> tuple[Tensor, LSTMState]:
        """Return H after each step, (step, trial, dim, node), and the last state.

        Args:
            x: (step, trial or 1, feature, node).
            graphs: The graphs of those steps.
            state: H and C; None starts from zeros.
        """
        h, c = state or (self._make_zero_state(x), self._make_zero_state(x))
        weights = self._compute_weights()
        outputs, c = scan_lstm(x, h, c, weights, self.peepholes, *self._bind_filters(graphs))
        return outputs, (outputs[-1].clone(), c)
