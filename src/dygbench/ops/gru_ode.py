"""RK4 on the continuous-time GRU as one operator, with a hand-written backward pass.

Autograd would keep about 24 tensors like the state per step, too many even for a GPU. This keeps
only the initial state, and recomputes the steps for one block of rows at a time.
"""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from dygbench.ops.dense import tanh_

# Of the state in one block: what fits a CPU's cache, and what keeps a GPU busy.
_CPU_BLOCK_ELEMENTS, _GPU_BLOCK_ELEMENTS = 1 << 15, 1 << 21
# For each stage: the fraction of a step at which the next stage is evaluated, and its own weight.
_STAGES = ((1 / 2, 1 / 6), (1 / 2, 1 / 3), (1, 1 / 3), (0, 1 / 6))


class _Stage(NamedTuple):
    h: Tensor
    gates: Tensor  # r, then 1 - z
    reset_h: Tensor
    candidate: Tensor
    difference: Tensor  # g - h
    rate: Tensor  # the step size times 1 - z


@torch.library.custom_op("dygbench::integrate_gru_ode", mutates_args=())
def integrate_gru_ode(
    h: Tensor, step_sizes: Tensor, gate_weight: Tensor, candidate_weight: Tensor, num_steps: int
) -> Tensor:
    """`num_steps` steps of dh/ds = (1 - z) (g - h), as `GRUODE` defines it.

    Args:
        h: (copy, dim, row).
        step_sizes: (copy, 1, row). They get no gradient.
        gate_weight: (copy, 2 dim, dim), W_r above W_z.
        candidate_weight: (copy, dim, dim), W_g.
    """
    gate_weight = _negate_update_rows(gate_weight)
    blocks = [
        _integrate_block(block, step, gate_weight, candidate_weight, num_steps)
        for block, step in _split_rows(h, step_sizes)
    ]
    return torch.cat(blocks, dim=2)


@torch.library.custom_op("dygbench::integrate_gru_ode_backward", mutates_args=())
def _compute_gradients(
    grad_output: Tensor,
    h: Tensor,
    step_sizes: Tensor,
    gate_weight: Tensor,
    candidate_weight: Tensor,
    num_steps: int,
) -> tuple[Tensor, Tensor, Tensor]:
    """The gradients of `h`, `gate_weight` and `candidate_weight`."""
    gate_weight = _negate_update_rows(gate_weight)
    grad_gate_weight = torch.zeros_like(gate_weight)
    grad_candidate_weight = torch.zeros_like(candidate_weight)

    def backpropagate_stage(stage: _Stage, grad_increment: Tensor, step: Tensor) -> Tensor:
        grad_difference = grad_increment * stage.rate
        grad_candidate = torch.ops.aten.tanh_backward.default(grad_difference, stage.candidate)
        grad_candidate_weight.baddbmm_(grad_candidate, stage.reset_h.mT)
        grad_reset_h = torch.bmm(candidate_weight.mT, grad_candidate)
        grad_gates = torch.empty_like(stage.gates)
        grad_reset, grad_update = grad_gates.chunk(2, dim=1)
        torch.mul(grad_reset_h, stage.h, out=grad_reset)
        torch.mul(grad_increment, stage.difference, out=grad_update).mul_(step)
        grad_gates = torch.ops.aten.sigmoid_backward.default(grad_gates, stage.gates)
        grad_gate_weight.baddbmm_(grad_gates, stage.h.mT)
        grad_h = grad_reset_h.mul_(stage.gates[:, : stage.h.shape[1]]).sub_(grad_difference)
        return grad_h.baddbmm_(gate_weight.mT, grad_gates)

    grad_blocks, stages = [], list[_Stage]()
    for block, step, grad in _split_rows(h, step_sizes, grad_output):
        _integrate_block(block, step, gate_weight, candidate_weight, num_steps, stages)
        grad = grad.contiguous()
        while stages:
            grad_previous, grad_stage = grad.clone(), grad
            for fraction, weight in reversed(_STAGES):
                grad_increment = (grad * weight).add_(grad_stage, alpha=fraction)
                grad_stage = backpropagate_stage(stages.pop(), grad_increment, step)
                grad_previous += grad_stage
            grad = grad_previous
        grad_blocks.append(grad)
    grad_h = torch.cat(grad_blocks, dim=2)
    return grad_h, _negate_update_rows(grad_gate_weight), grad_candidate_weight


def _save_inputs(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    *tensors, ctx.num_steps = inputs
    ctx.save_for_backward(*tensors)


def _run_backward_pass(ctx: Any, grad_output: Tensor) -> tuple[Tensor | None, ...]:
    grad_h, *grad_weights = _compute_gradients(grad_output, *ctx.saved_tensors, ctx.num_steps)
    return grad_h, None, *grad_weights, None


def _integrate_trials(info: Any, axes: tuple[int | None, ...], *inputs: Any) -> tuple[Tensor, int]:
    """The rule for `torch.func.vmap`: trials are further copies."""
    *tensors, num_steps = inputs
    stacked = [
        x.expand(info.batch_size, *x.shape) if axis is None else x.movedim(axis, 0)
        for x, axis in zip(tensors, axes[:-1], strict=True)
    ]
    output = integrate_gru_ode(*(x.flatten(0, 1) for x in stacked), num_steps)
    return output.unflatten(0, (info.batch_size, -1)), 0


integrate_gru_ode.register_autograd(_run_backward_pass, setup_context=_save_inputs)
integrate_gru_ode.register_vmap(_integrate_trials)


def _integrate_block(
    h: Tensor,
    step: Tensor,
    gate_weight: Tensor,
    candidate_weight: Tensor,
    num_steps: int,
    stages: list[_Stage] | None = None,
) -> Tensor:
    """Each stage is appended to `stages`, if given."""
    h = h.contiguous()
    for _ in range(num_steps):
        h_stage, h_next = h, h.clone()
        for fraction, weight in _STAGES:
            gates = torch.bmm(gate_weight, h_stage).sigmoid_()
            reset_gate, complement = gates.chunk(2, dim=1)
            reset_h = reset_gate * h_stage
            candidate = tanh_(torch.bmm(candidate_weight, reset_h))
            difference, rate = candidate - h_stage, complement * step
            if stages is not None:
                stages.append(_Stage(h_stage, gates, reset_h, candidate, difference, rate))
            h_next.addcmul_(difference, rate, value=weight)
            if fraction:
                h_stage = torch.addcmul(h, difference, rate, value=fraction)
        h = h_next
    return h


def _negate_update_rows(gate_weight: Tensor) -> Tensor:
    """1 - sigmoid(x) = sigmoid(-x)"""
    reset_rows, update_rows = gate_weight.chunk(2, dim=1)
    return torch.cat([reset_rows, -update_rows], dim=1)


def _split_rows(h: Tensor, *others: Tensor) -> list[tuple[Tensor, ...]]:
    num_elements = _CPU_BLOCK_ELEMENTS if h.is_cpu else _GPU_BLOCK_ELEMENTS
    block_size = max(num_elements // h.shape[:2].numel(), 1)
    return list(zip(*(x.split(block_size, dim=2) for x in (h, *others)), strict=True))
