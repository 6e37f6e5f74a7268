"""Torch's recurrent layers from plain operators, because `vmap` has no rule for their kernels."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import dropout, linear
from torch.overrides import TorchFunctionMode

type _Cell = Callable[..., Any]


class DecomposeRecurrentLayers(TorchFunctionMode):
    """Covers `RNN`, `GRU`, `LSTM` and their cells, without packed sequences or projections."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func in _CELLS:
            return _CELLS[func](*args, **kwargs or {})
        if func in _LAYERS and isinstance(args[3], bool):
            return _run_layers(_CELLS[_LAYERS[func]], *args)
        return func(*args, **kwargs or {})


def _step_rnn(
    activation: Callable[[Tensor], Tensor],
    x: Tensor,
    h: Tensor,
    w_ih: Tensor,
    w_hh: Tensor,
    b_ih: Tensor | None = None,
    b_hh: Tensor | None = None,
) -> Tensor:
    return activation(linear(x, w_ih, b_ih) + linear(h, w_hh, b_hh))


def _step_gru(
    x: Tensor,
    h: Tensor,
    w_ih: Tensor,
    w_hh: Tensor,
    b_ih: Tensor | None = None,
    b_hh: Tensor | None = None,
) -> Tensor:
    x_gates, x_candidate = linear(x, w_ih, b_ih).split(2 * h.shape[-1], dim=-1)
    h_gates, h_candidate = linear(h, w_hh, b_hh).split(2 * h.shape[-1], dim=-1)
    reset_gate, update_gate = (x_gates + h_gates).sigmoid().chunk(2, dim=-1)
    candidate = (x_candidate + reset_gate * h_candidate).tanh()
    return candidate + update_gate * (h - candidate)


def _step_lstm(x: Tensor, state: Sequence[Tensor], *weights: Any) -> tuple[Tensor, Tensor]:
    h, c = state
    gates = _step_rnn(torch.positive, x, h, *weights)
    input_gate, forget_gate, candidate, output_gate = gates.chunk(4, dim=-1)
    c = forget_gate.sigmoid() * c + input_gate.sigmoid() * candidate.tanh()
    return output_gate.sigmoid() * c.tanh(), c


def _run_layers(
    cell: _Cell,
    x: Tensor,
    initial: Tensor | Sequence[Tensor],
    weights: list[Tensor],
    has_biases: bool,
    num_layers: int,
    dropout_rate: float,
    training: bool,
    bidirectional: bool,
    batch_first: bool,
) -> tuple[Tensor, ...]:
    """The arguments and results of `torch.gru`, `torch.lstm` and `torch.rnn_tanh`."""
    is_lstm, num_directions, num_weights = cell is _step_lstm, 1 + bidirectional, 2 + 2 * has_biases
    x, final_states = x.transpose(0, 1) if batch_first else x, []
    for layer in range(num_layers):
        x, outputs = dropout(x, dropout_rate, training) if layer else x, []
        for direction, order in enumerate([1, -1][:num_directions]):
            index = layer * num_directions + direction
            state: Any = [each[index] for each in initial] if is_lstm else initial[index]
            hidden = []
            for x_t in x.unbind()[::order]:
                state = cell(x_t, state, *weights[index * num_weights :][:num_weights])
                hidden.append(state[0] if is_lstm else state)
            outputs.append(torch.stack(hidden[::order]))
            final_states.append(state if is_lstm else [state])
        x = torch.cat(outputs, dim=2) if bidirectional else outputs[0]
    stacked_states = map(torch.stack, zip(*final_states, strict=True))
    return x.transpose(0, 1) if batch_first else x, *stacked_states


_CELLS: dict[Any, _Cell] = {
    torch.rnn_tanh_cell: partial(_step_rnn, torch.tanh),
    torch.rnn_relu_cell: partial(_step_rnn, torch.relu),
    torch.gru_cell: _step_gru,
    torch.lstm_cell: _step_lstm,
}
_LAYERS: dict[Any, Any] = {
    torch.rnn_tanh: torch.rnn_tanh_cell,
    torch.rnn_relu: torch.rnn_relu_cell,
    torch.gru: torch.gru_cell,
    torch.lstm: torch.lstm_cell,
}
