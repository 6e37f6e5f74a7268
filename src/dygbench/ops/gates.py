"""The gates of a recurrent cell as one product per step, with a hand-written backward pass.

The product's operand stacks a row of ones, the input, the state, the state's hops and the input's
hops. If the propagator selects nodes, the hops get a separate product on those nodes.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from dygbench.ops.propagation import FilterCoefficients, SparsePropagator, WindowFilter

_VECTOR_WIDTH = 16  # floats


class GateWeights(NamedTuple):
    """The parameters of all gates of a recurrent cell."""

    input: Tensor  # (trial, gate x dim, term, feature)
    state: Tensor  # (trial, gate x dim, term, dim)
    bias: Tensor  # (trial, gate x dim, 1)


class ScanStep(NamedTuple):
    """The operands of one step that do not depend on the state."""

    ones: Tensor
    x: Tensor
    input_hops: list[Tensor]
    propagator: SparsePropagator | None


def pack_weights(
    weights: GateWeights, input_filter: WindowFilter, state_filter: WindowFilter
) -> Tensor:
    """(trial, gate x dim, operand row): the weight of `FusedGates`, under autograd."""
    input_self, input_hops = _fold_terms(weights.input, input_filter.coefficients)
    state_self, state_hops = _fold_terms(weights.state, state_filter.coefficients)
    return torch.cat([weights.bias, input_self, state_self, state_hops, input_hops], dim=2)


def _fold_terms(weight: Tensor, coefficients: FilterCoefficients) -> tuple[Tensor, Tensor]:
    """From the weights of a filter's terms to those of the values and of their hops."""
    identity = torch.einsum("tgkf,k->tgf", weight, weight.new_tensor(coefficients.identity))
    hops = torch.einsum("tgkf,khr->tghfr", weight, weight.new_tensor(coefficients.hops))
    return identity, hops.flatten(2)


class FusedGates:
    """Serves one pass over a window, and accumulates `grad_weight` over its steps.

    The rows `tanh_rows` of the result are doubled, so that the caller can compute tanh(a) as
    2 sigmoid(2 a) - 1. The CPU kernel of sigmoid is several times faster than that of tanh.
    """

    def __init__(self, weight: Tensor, num_features: int, dim: int, tanh_rows: slice) -> None:
        self.weight = weight
        self.grad_weight = torch.zeros_like(weight)
        self._input_columns = slice(1, 1 + num_features)
        self._state_columns = slice(1 + num_features, 1 + num_features + dim)
        self._scaled_weight = weight.clone()
        self._scaled_weight[:, tanh_rows] *= 2
        self._state_weight_transposed = weight[:, :, self._state_columns].mT.contiguous()

    def forward(self, step: ScanStep, state: Tensor) -> tuple[Tensor, list[Tensor]]:
        """The pre-activations (trial, gate x dim, node), and the hops, which `backward` needs."""
        propagator = step.propagator
        hops = [*propagator.forward(state), *step.input_hops] if propagator else []
        operand, selected_operand = _stack_operands(step, state, hops)
        gates = torch.bmm(_select_columns(self._scaled_weight, operand), operand)
        if propagator and selected_operand is not None:
            hop_weight = self._scaled_weight[:, :, operand.shape[1] :]
            propagator.scatter_nodes(torch.bmm(hop_weight, selected_operand), gates)
        return gates, hops

    def backward(
        self,
        step: ScanStep,
        state: Tensor,
        hops: list[Tensor],
        grad_gates: Tensor,
        needs_input_grad: bool,
    ) -> tuple[Tensor, list[Tensor]]:
        """The state's gradient and, if `needs_input_grad`, those of the input and its hops."""
        # Stacking the operands again is faster than reading a saved copy from memory.
        operand, selected_operand = _stack_operands(step, state, hops)
        _select_columns(self.grad_weight, operand).add_(_compute_weight_grad(grad_gates, operand))
        propagator, grad_selected = step.propagator, grad_gates
        if propagator and selected_operand is not None:
            grad_selected = propagator.gather_nodes(grad_gates)
            grad_hop_weight = _compute_weight_grad(grad_selected, selected_operand)
            self.grad_weight[:, :, operand.shape[1] :].add_(grad_hop_weight)
        grad_state = torch.bmm(self._state_weight_transposed, grad_gates)
        grad_input = []
        if needs_input_grad:
            grad_input.append(torch.bmm(self.weight[:, :, self._input_columns].mT, grad_gates))
        num_state_hops = propagator.num_hops if propagator else 0
        column, grad_hops = self._state_columns.stop, []
        for hop in hops if needs_input_grad else hops[:num_state_hops]:
            columns = slice(column, column := column + hop.shape[1])
            grad_hops.append(torch.bmm(self.weight[:, :, columns].mT, grad_selected))
        if propagator:
            propagator.backward(grad_hops[:num_state_hops], grad_state)
        return grad_state, grad_input + grad_hops[num_state_hops:]


def _stack_operands(
    step: ScanStep, state: Tensor, hops: list[Tensor]
) -> tuple[Tensor, Tensor | None]:
    """The rows that cover all nodes, and those that cover only the propagator's selection."""
    if step.propagator and step.propagator.node_index is not None:
        return torch.cat([step.ones, step.x, state], dim=1), torch.cat(hops, dim=1)
    return torch.cat([step.ones, step.x, state, *hops], dim=1), None


def _compute_weight_grad(grad_gates: Tensor, operand: Tensor) -> Tensor:
    """`grad_gates @ operand.mT`. MKL is faster if the result's rows are whole vectors.

    The order also determines the rounding, which MPNN-LSTM's golden values depend on.
    """
    if grad_gates.shape[1] % _VECTOR_WIDTH == 0:
        return torch.bmm(operand, grad_gates.mT).mT
    return torch.bmm(grad_gates, operand.mT)


def _select_columns(weight: Tensor, operand: Tensor) -> Tensor:
    """The leading columns of `weight`, one per row of `operand`."""
    num_rows = operand.shape[1]
    return weight if num_rows == weight.shape[2] else weight[:, :, :num_rows]
