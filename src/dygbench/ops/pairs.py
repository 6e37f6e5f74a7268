"""The hidden layer of a link score, fused over pairs of nodes.

A window has up to millions of pairs, so both kernels work on parts that stay in the cache.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.sparse import csr_array
from torch import Tensor
from torch.nn.functional import embedding_bag, pad

from dygbench.ops.mlp import append_constant_feature, relu_backward
from dygbench.ops.sparse import CsrMatrix

ELEMENTS_PER_CHUNK = 60_000
ROWS_PER_BLOCK = 6000  # steps x nodes


class _PairBlock(NamedTuple):
    """The pairs of consecutive steps.

    Attributes:
        pair_index: (pair,) their indices among all pairs.
        incidence: (pair, step x node x endpoint), with a one for each endpoint of a pair.
        transposed: Its transpose.
    """

    steps: slice
    pair_index: Tensor
    incidence: CsrMatrix
    transposed: CsrMatrix


@dataclass(frozen=True)
class PairIndex:
    """Pairs of embeddings. `source` and `target` are (pair,) indices into step x node."""

    source: Tensor
    target: Tensor

    def get_blocks(self, num_steps: int, num_nodes: int) -> list[_PairBlock]:
        """Built once for all trials. The endpoints of a pair must be at the same step."""
        if (key := (num_steps, num_nodes)) not in self._blocks:
            self._blocks[key] = _build_blocks(self.source.numpy(), self.target.numpy(), *key)
        return self._blocks[key]

    @cached_property
    def _blocks(self) -> dict[tuple[int, int], list[_PairBlock]]:
        """Not a field, because the GPU engine copies a batch's fields."""
        return {}


def _build_blocks(
    source: NDArray[np.int64], target: NDArray[np.int64], num_steps: int, num_nodes: int
) -> list[_PairBlock]:
    size, blocks = max(1, ROWS_PER_BLOCK // num_nodes), []
    block_index = source // (size * num_nodes)
    counts = np.bincount(block_index, minlength=-(-num_steps // size))
    pair_indices = np.split(block_index.argsort(kind="stable"), counts.cumsum()[:-1])
    for start, index in zip(range(0, num_steps, size), pair_indices, strict=True):
        stop, columns = min(start + size, num_steps), np.empty(2 * len(index), np.int32)
        columns[::2], columns[1::2] = 2 * source[index], 2 * target[index] + 1
        columns -= 2 * start * num_nodes
        row_ptr = np.arange(0, len(columns) + 1, 2, dtype=np.int32)
        shape = len(index), 2 * (stop - start) * num_nodes
        incidence = csr_array((np.ones(len(columns), np.int8), columns, row_ptr), shape)
        matrices = (
            CsrMatrix(torch.from_numpy(each.indptr), torch.from_numpy(each.indices), None)
            for each in (incidence, incidence.tocsc())
        )
        blocks.append(_PairBlock(slice(start, stop), torch.from_numpy(index), *matrices))
    return blocks


def score_pairs(projected: Tensor, bias: Tensor, weight: Tensor, pairs: PairIndex) -> Tensor:
    """The kernel of `dygbench.models.blocks.heads.score_pairs`, outside autograd."""
    table = projected.view(-1, bias.numel())
    endpoints = torch.stack([2 * pairs.source, 2 * pairs.target + 1], dim=1)
    chunk_size = max(1, min(len(endpoints), ELEMENTS_PER_CHUNK // bias.numel()))
    # Broadcasting over rows this short costs more than the arithmetic.
    biases, weights = bias.repeat(chunk_size, 1, 1), weight.repeat(chunk_size, 1, 1)
    logits = table.new_empty(len(endpoints), len(bias))
    for chunk, output in zip(endpoints.split(chunk_size), logits.split(chunk_size), strict=True):
        hidden = embedding_bag(chunk, table, mode="sum").view(len(chunk), *bias.shape)
        hidden.add_(biases[: len(chunk)]).relu_()
        # A matrix product rounds its last rows differently, and those are all negatives.
        torch.sum(hidden.mul_(weights[: len(chunk)]), dim=2, out=output)
    return logits.T


def score_embeddings(
    x: Tensor, weight: Tensor, bias: Tensor, output: Tensor, pairs: PairIndex, rectifies: bool
) -> Tensor:
    """The kernel of `MLPPairScore.score_embeddings`, without the output's bias."""
    affine = torch.cat([weight, pad(bias, (0, bias.shape[1]))[:, :, None]], dim=2)
    blocks = pairs.get_blocks(len(x), x.shape[3])
    return torch.as_tensor(
        _PairMLP.apply(x, affine, output, blocks, rectifies, torch.is_grad_enabled())
    )


class _PairMLP(torch.autograd.Function):
    """`affine` is (trial, endpoint x hidden, dim + 1), and `output` is (trial, hidden).

    A logit is linear in `output` and, given the ReLU's mask, in `affine`. Every gradient therefore
    follows from one sum per node: that of its pairs' masks, weighted by their logits' gradients.
    """

    @staticmethod
    def forward(
        ctx: Any,
        x: Tensor,
        affine: Tensor,
        output: Tensor,
        blocks: list[_PairBlock],
        rectifies: bool,
        is_grad_enabled: bool,
    ) -> Tensor:
        num_trials, width = output.shape
        logits = x.new_empty(num_trials, sum(len(block.pair_index) for block in blocks))
        weights, tape = list(zip(affine.mT.contiguous(), output, strict=True)), []
        for block in blocks:
            # (trial or 1, step, dim + 1, node)
            operands = append_constant_feature(x[block.steps].transpose(0, 1), rectifies)
            block_logits = x.new_empty(num_trials, len(block.pair_index))
            if is_grad_enabled:
                tape.append(operands)
            for operand, (weight, vector), trial_logits in zip(
                operands.mT.expand(num_trials, -1, -1, -1), weights, block_logits, strict=True
            ):
                projected = torch.bmm(operand, weight.expand(len(operand), -1, -1))
                hidden = (block.incidence @ projected.view(-1, width)).relu_()
                if is_grad_enabled:
                    torch.mv(hidden, vector, out=trial_logits)
                    tape.append(hidden.sign_())
                else:  # as in `score_pairs`, equal pairs must get equal logits
                    torch.sum(hidden.mul_(vector), dim=1, out=trial_logits)
            logits.index_copy_(1, block.pair_index, block_logits)
        ctx.save_for_backward(affine, output, *tape)
        ctx.blocks, ctx.shape, ctx.rectifies = blocks, x.shape, rectifies
        return logits

    @staticmethod
    def backward(ctx: Any, grad_logits: Tensor) -> tuple[Tensor | None, ...]:
        affine, output, *saved = ctx.saved_tensors
        tape, num_trials, (_, num_input_trials, _, num_nodes) = iter(saved), len(output), ctx.shape
        outputs = output.repeat(1, 2)[:, :, None]  # (trial, endpoint x hidden, 1)
        input_weights = (affine[:, :, :-1] * outputs).mT
        products = affine.new_zeros(affine.mT.shape)
        grad_x = affine.new_empty(ctx.shape) if ctx.needs_input_grad[0] else None
        for block in ctx.blocks:
            operands, grad_inputs = next(tape), []
            grads = grad_logits.index_select(1, block.pair_index)
            for trial, operand in enumerate(operands.expand(num_trials, -1, -1, -1)):
                values = grads[trial].index_select(0, block.transposed.column_index)
                sums = block.transposed._replace(values=values) @ next(tape)
                sums = sums.view(len(operand), num_nodes, -1)
                products[trial] += torch.bmm(operand, sums).sum(0)
                if grad_x is not None:
                    weight = input_weights[trial].expand(len(sums), -1, -1)
                    grad_inputs.append(torch.bmm(weight, sums.mT))
            if grad_x is not None:
                if num_input_trials == 1:
                    grad_inputs = [sum(grad_inputs[1:], start=grad_inputs[0])]
                for trial, grad in enumerate(grad_inputs):
                    destination = grad_x[block.steps, trial]
                    if ctx.rectifies:
                        relu_backward(grad, operands[trial, :, :-1], 0, grad_input=destination)
                    else:
                        destination.copy_(grad)
        grad_output = (products.mT * affine).reshape(num_trials, 2, -1, affine.shape[2]).sum((1, 3))
        return grad_x, products.mT * outputs, grad_output, None, None, None
