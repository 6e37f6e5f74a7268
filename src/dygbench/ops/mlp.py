"""A perceptron with one hidden layer, computed a few steps at a time so that it stays in the cache.

Each bias is the weight of a constant feature, so it costs no pass over the values.
"""

from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad

from dygbench.ops.dense import multiply_batches

ELEMENTS_PER_CHUNK = 200_000  # of the hidden layer
relu_backward = torch.ops.aten.threshold_backward.grad_input

type Layer = tuple[Tensor, Tensor]  # the weight (trial, out, in) and the bias (trial, out, 1)


def is_large_input(x: Tensor, weight: Tensor) -> bool:
    """Whether the hidden layer of `weight` has several chunks. If not, the kernel is slower."""
    return len(x) * weight.shape[:2].numel() * x.shape[3] > 2 * ELEMENTS_PER_CHUNK


def apply_mlp(x: Tensor, first: Layer, second: Layer, rectifies_input: bool) -> Tensor:
    """The kernel of `dygbench.models.blocks.mlp.StackedMLP` with two layers."""
    weights = torch.cat(first, dim=2), torch.cat(second, dim=2)
    return torch.as_tensor(_MLP.apply(x, *weights, rectifies_input, torch.is_grad_enabled()))


def append_constant_feature(x: Tensor, rectifies: bool) -> Tensor:
    """`x`, (..., feature, node), or with `rectifies` its ReLU, followed by a feature of ones."""
    operand = x.new_empty(*x.shape[:-2], x.shape[-2] + 1, x.shape[-1])
    operand[..., -1, :] = 1
    if rectifies:
        torch.clamp_min(x, 0, out=operand[..., :-1, :])
    else:
        operand[..., :-1, :] = x
    return operand


class _MLP(torch.autograd.Function):
    """In the products, a chunk's steps and trials form one batch axis."""

    @staticmethod
    def forward(
        ctx: Any, x: Tensor, first: Tensor, second: Tensor, rectifies: bool, is_grad_enabled: bool
    ) -> Tensor:
        (num_steps, num_input_trials, _, num_nodes), (num_trials, width, _) = x.shape, first.shape
        size = min(num_steps, ELEMENTS_PER_CHUNK // (num_trials * width * num_nodes)) or 1
        # One more hidden unit copies the constant feature.
        extended = pad(first, (0, 0, 0, 1))
        extended[:, -1, -1] = 1
        firsts = extended.view(num_input_trials, -1, first.shape[2]).repeat(size, 1, 1)
        seconds = second.repeat(size, 1, 1)
        y = x.new_empty(num_steps, num_trials, second.shape[1], num_nodes)
        tape: list[Tensor] = []
        for x_chunk, y_chunk in zip(x.split(size), y.split(size), strict=True):
            operand = append_constant_feature(x_chunk, rectifies).flatten(0, 1)
            hidden = torch.bmm(firsts[: len(operand)], operand).relu_()
            hidden = hidden.view(len(x_chunk) * num_trials, width + 1, num_nodes)
            torch.bmm(seconds[: len(hidden)], hidden, out=y_chunk.flatten(0, 1))
            if is_grad_enabled:
                tape += operand, hidden
        ctx.save_for_backward(first, seconds, *tape)
        ctx.shape, ctx.size, ctx.rectifies = x.shape, size, rectifies
        return y

    @staticmethod
    def backward(ctx: Any, grad_y: Tensor) -> tuple[Tensor | None, ...]:
        first, seconds, *tape = ctx.saved_tensors
        num_steps, num_input_trials, num_features, num_nodes = ctx.shape
        firsts = first.view(num_input_trials, -1, num_features + 1).repeat(ctx.size, 1, 1)
        firsts, seconds = firsts[:, :, :-1].mT, seconds[:, :, :-1].mT
        grad_x = grad_y.new_empty(ctx.shape) if ctx.needs_input_grad[0] else None
        grad_firsts, grad_seconds = [], []
        chunks = zip(grad_y.contiguous().split(ctx.size), tape[::2], tape[1::2], strict=True)
        for index, (grad_chunk, operand, hidden) in enumerate(chunks):
            grad = grad_chunk.flatten(0, 1)
            grad_seconds.append(torch.bmm(hidden, grad.mT))
            grad = multiply_batches(seconds[: len(grad)], grad)
            relu_backward(grad, hidden[:, :-1], 0, grad_input=grad)
            grad = grad.view(len(operand), firsts.shape[2], num_nodes)
            grad_firsts.append(torch.bmm(operand, grad.mT))
            if grad_x is not None:
                grad_input = grad_x[index * ctx.size : (index + 1) * ctx.size].flatten(0, 1)
                torch.bmm(firsts[: len(grad)], grad, out=grad_input)
                if ctx.rectifies:
                    relu_backward(grad_input, operand[:, :-1], 0, grad_input=grad_input)
        grad_first, grad_second = (
            torch.cat(grads).unflatten(0, (num_steps, -1)).sum(0)
            for grads in (grad_firsts, grad_seconds)
        )
        return grad_x, grad_first.mT.reshape(first.shape), grad_second.mT, None, None
