"""The GRU and LSTM recurrences over a window, each as one node of the autograd graph.

`dygbench.models.blocks.cells` has their definitions. The hand-written backward passes let every
step work in place. `input_filter` must equal `state_filter` or be the identity.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import torch
from torch import Tensor

from dygbench.ops.gates import FusedGates, GateWeights, ScanStep, pack_weights
from dygbench.ops.propagation import Propagators, WindowFilter, compute_hops

_sigmoid_backward = torch.ops.aten.sigmoid_backward.grad_input
_tanh_backward = torch.ops.aten.tanh_backward.grad_input


class ScanConfig(NamedTuple):
    propagators: Propagators
    is_grad_enabled: bool  # torch disables gradients inside `Function.forward`


def scan_gru(
    x: Tensor,
    h: Tensor,
    weights: GateWeights,
    input_filter: WindowFilter,
    state_filter: WindowFilter,
) -> Tensor:
    """The kernel of `dygbench.models.blocks.cells.scan_gru`."""
    config = ScanConfig(state_filter.propagators, torch.is_grad_enabled())
    weight = pack_weights(weights, input_filter, state_filter)
    hops = compute_hops(input_filter.propagators, x)
    return torch.as_tensor(_GRUScan.apply(config, weight, h, x, *hops))


def scan_lstm(
    x: Tensor,
    h: Tensor,
    c: Tensor,
    weights: GateWeights,
    peepholes: Tensor | None,
    input_filter: WindowFilter,
    state_filter: WindowFilter,
) -> tuple[Tensor, Tensor]:
    """The kernel of `dygbench.models.blocks.cells.scan_lstm`."""
    config = ScanConfig(state_filter.propagators, torch.is_grad_enabled())
    weight = pack_weights(weights, input_filter, state_filter)
    hops = compute_hops(input_filter.propagators, x)
    outputs, c = _LSTMScan.apply(config, weight, peepholes, h, c, x, *hops)
    return outputs, c


def _iter_steps(
    config: ScanConfig, x: Tensor, hops: tuple[Tensor, ...], num_trials: int
) -> Iterator[ScanStep]:
    ones, remaining = x.new_ones(num_trials, 1, x.shape[-1]), iter(hops)
    for propagator, x_t in zip(config.propagators, x.expand(-1, num_trials, -1, -1), strict=True):
        num_hops = propagator.num_hops if propagator and hops else 0
        input_hops = [next(remaining).expand(num_trials, -1, -1) for _ in range(num_hops)]
        yield ScanStep(ones, x_t, input_hops, propagator)


def _collect_input_grads(reversed_grads: list[list[Tensor]], num_hops: int) -> list[Tensor | None]:
    """Reorder per-step gradients, last step first, to match the arguments `x, *hops`."""
    if not reversed_grads[0]:
        return [None] * (1 + num_hops)
    by_step = reversed_grads[::-1]
    grad_x = torch.stack([grads[0] for grads in by_step])
    return [grad_x, *(grad_hop for grads in by_step for grad_hop in grads[1:])]


class _GRUScan(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, config: ScanConfig, weight: Tensor, h: Tensor, x: Tensor, *hops: Tensor
    ) -> Tensor:
        num_trials, dim, _ = h.shape
        gate_weight, candidate_weight = (w.contiguous() for w in weight.split(2 * dim, dim=1))
        ctx.gates = FusedGates(gate_weight, x.shape[2], dim, tanh_rows=slice(0))
        ctx.candidate = FusedGates(candidate_weight, x.shape[2], dim, tanh_rows=slice(None))
        ctx.tape, ctx.num_hops = [], len(hops)
        outputs, minus_one = h.new_empty(len(x), *h.shape), h.new_full((), -1)
        for step, output in zip(_iter_steps(config, x, hops, num_trials), outputs, strict=True):
            gates, gate_hops = ctx.gates.forward(step, h)
            update, reset = gates.sigmoid_().chunk(2, dim=1)
            candidate, candidate_hops = ctx.candidate.forward(step, reset * h)
            torch.add(minus_one, candidate.sigmoid_(), alpha=2, out=candidate)
            if config.is_grad_enabled:
                ctx.tape.append((step, h, output, gates, candidate, gate_hops, candidate_hops))
            h = torch.lerp(candidate, h, update, out=output)
        # The tape holds views of `outputs`, so returning it would create a reference cycle.
        return outputs.detach()

    @staticmethod
    def backward(ctx: Any, grad_outputs: Tensor) -> tuple[Tensor | None, ...]:
        needs_input_grad, grad_inputs = ctx.needs_input_grad[3], []
        *grad_previous_outputs, grad_h = torch.zeros_like(grad_outputs[0]), *grad_outputs.unbind()
        grad_h = grad_h.clone(memory_format=torch.contiguous_format)
        num_trials, dim, num_nodes = grad_h.shape
        grad_gates = grad_h.new_empty(num_trials, 2 * dim, num_nodes)
        grad_update, grad_reset = grad_gates.chunk(2, dim=1)
        for grad_previous_output in reversed(grad_previous_outputs):
            step, h, output, gates, candidate, gate_hops, candidate_hops = ctx.tape.pop()
            update, reset = gates.chunk(2, dim=1)
            grad_previous_h = torch.addcmul(grad_previous_output, grad_h, update)
            grad_candidate = grad_h.addcmul_(grad_h, update, value=-1)
            # output - candidate = update (h - candidate), including the sigmoid's derivative.
            torch.sub(output, candidate, out=grad_update).mul_(grad_candidate)
            _tanh_backward(grad_candidate, candidate, grad_input=grad_candidate)
            grad_reset_h, candidate_input_grads = ctx.candidate.backward(
                step, reset * h, candidate_hops, grad_candidate, needs_input_grad
            )
            torch.mul(grad_reset_h, h, out=grad_reset)
            _sigmoid_backward(grad_reset, reset, grad_input=grad_reset)
            grad_h, gate_input_grads = ctx.gates.backward(
                step, h, gate_hops, grad_gates, needs_input_grad
            )
            grad_h.add_(grad_previous_h).addcmul_(grad_reset_h, reset)
            pairs = zip(gate_input_grads, candidate_input_grads, strict=True)
            grad_inputs.append([first.add_(second) for first, second in pairs])
        grad_weight = torch.cat([ctx.gates.grad_weight, ctx.candidate.grad_weight], dim=1)
        return None, grad_weight, grad_h, *_collect_input_grads(grad_inputs, ctx.num_hops)


class _LSTMScan(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        config: ScanConfig,
        weight: Tensor,
        peepholes: Tensor | None,
        h: Tensor,
        c: Tensor,
        x: Tensor,
        *hops: Tensor,
    ) -> tuple[Tensor, Tensor]:
        num_trials, dim, num_nodes = h.shape
        ctx.gates = FusedGates(weight, x.shape[2], dim, tanh_rows=slice(3 * dim, None))
        ctx.tape, ctx.num_hops, ctx.peepholes = [], len(hops), peepholes
        outputs, minus_one = h.new_empty(len(x), *h.shape), h.new_full((), -1)
        for step, output in zip(_iter_steps(config, x, hops, num_trials), outputs, strict=True):
            gates, gate_hops = ctx.gates.forward(step, h)
            gates = gates.view(num_trials, 4, dim, num_nodes)
            if peepholes is not None:
                gates[:, :3].addcmul_(peepholes, c[:, None])
            input_gate, forget_gate, output_gate, candidate = gates.sigmoid_().unbind(1)
            torch.add(minus_one, candidate, alpha=2, out=candidate)
            previous_c, c = c, (forget_gate * c).addcmul_(input_gate, candidate)
            tanh_c = (c + c).sigmoid_()
            torch.add(minus_one, tanh_c, alpha=2, out=tanh_c)
            if config.is_grad_enabled:
                ctx.tape.append((step, h, previous_c, gates, tanh_c, gate_hops))
            h = torch.mul(output_gate, tanh_c, out=output)
        return outputs.detach(), c

    @staticmethod
    def backward(ctx: Any, grad_outputs: Tensor, grad_c: Tensor) -> tuple[Tensor | None, ...]:
        needs_input_grad, peepholes, grad_inputs = ctx.needs_input_grad[5], ctx.peepholes, []
        grad_c = grad_c.clone(memory_format=torch.contiguous_format)
        grad_h = torch.zeros_like(grad_c)
        num_trials, dim, num_nodes = grad_c.shape
        grad_gates = grad_c.new_empty(num_trials, 4, dim, num_nodes)
        grad_input_gate, grad_forget_gate, grad_output_gate, grad_candidate = grad_gates.unbind(1)
        grad_sigmoids, grad_rows = grad_gates[:, :3], grad_gates.flatten(1, 2)
        grad_peepholes = None if peepholes is None else torch.zeros_like(peepholes)
        for grad_output in reversed(grad_outputs.unbind()):
            step, h, previous_c, gates, tanh_c, gate_hops = ctx.tape.pop()
            input_gate, forget_gate, output_gate, candidate = gates.unbind(1)
            torch.mul(grad_h.add_(grad_output), tanh_c, out=grad_output_gate)
            grad_c.add_(_tanh_backward(grad_h.mul_(output_gate), tanh_c, grad_input=grad_h))
            torch.mul(grad_c, candidate, out=grad_input_gate)
            torch.mul(grad_c, previous_c, out=grad_forget_gate)
            buffer = torch.mul(grad_c, input_gate, out=grad_h)
            _tanh_backward(buffer, candidate, grad_input=grad_candidate)
            _sigmoid_backward(grad_sigmoids, gates[:, :3], grad_input=grad_sigmoids)
            grad_c.mul_(forget_gate)
            if grad_peepholes is not None:
                grad_peepholes += (grad_sigmoids * previous_c[:, None]).sum(3, keepdim=True)
                pairs = zip(peepholes.unbind(1), grad_sigmoids.unbind(1), strict=True)
                for peephole, grad_gate in pairs:
                    grad_c.addcmul_(peephole, grad_gate)
            grad_h, input_grads = ctx.gates.backward(
                step, h, gate_hops, grad_rows, needs_input_grad
            )
            grad_inputs.append(input_grads)
        input_grads = _collect_input_grads(grad_inputs, ctx.num_hops)
        return None, ctx.gates.grad_weight, grad_peepholes, grad_h, grad_c, *input_grads
