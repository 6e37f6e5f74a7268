"""Skip-gram with negative sampling (Mikolov et al., 2013) on walks, for a model's `refit`.

The loss of a node u and a node v in its window is -ln s(z_u . c_v) - sum of ln s(-z_u . c_n) over
`NUM_NEGATIVES` nodes n, drawn by frequency^0.75. s is the sigmoid.

The positions of the walks are divided into blocks, and all pairs of a block are scored by one
matrix product. A block shares `_NEGATIVES_PER_BLOCK` negatives, weighted so that the expected loss
is the one above.
"""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad

from dygbench.loaders.walks import WAIT, Walks
from dygbench.models.blocks.limits import require_at_most

NUM_NEGATIVES = 5
MAX_POSITIONS = 50_000_000  # a fit takes up to about 60 bytes for each
_BLOCK_SIZE = 20
_NEGATIVES_PER_BLOCK = 8
_MAX_BLOCKS_PER_STEP = 48  # larger steps take longer per position
_MIN_STEPS = 32
_INITIAL_LEARNING_RATE = 0.025
# The limit on a node's learning rate times its number of loss terms in one step. Unlike in
# sequential SGD, those terms are evaluated at the same weights, so a hub would overshoot.
_MAX_TOTAL_RATE = 2.0


class PairBlocks(NamedTuple):
    """The loss terms of one step.

    Attributes:
        centers: (block, center) nodes.
        contexts: (block, context) nodes, of which the last are the negatives.
        labels: (block, center, context) 1 for a pair within the window, else 0.
        weights: (block, center, context) the weight of each pair's binary cross-entropy.
    """

    centers: Tensor
    contexts: Tensor
    labels: Tensor
    weights: Tensor


class BlockedWalks:
    """Walks as blocks of centers, each with the `window` positions before and after it."""

    def __init__(self, walks: Walks, window: int) -> None:
        nodes, walk_index = map(torch.from_numpy, walks)
        padding = window, window + -len(nodes) % _BLOCK_SIZE
        width = _BLOCK_SIZE + 2 * window
        self._nodes = pad(nodes.clamp(min=0), padding).unfold(0, width, _BLOCK_SIZE)
        walk_index = pad(walk_index.masked_fill(nodes == WAIT, -1), padding, value=-1)
        self._walk_index = walk_index.int().unfold(0, width, _BLOCK_SIZE)
        self._center_span = slice(window, window + _BLOCK_SIZE)
        distance = (torch.arange(width) - torch.arange(width)[self._center_span, None]).abs()
        self._in_window = ((distance > 0) & (distance <= window)).float()

    def __len__(self) -> int:
        return len(self._nodes)

    def build_pairs(self, blocks: Tensor, negatives: Tensor) -> PairBlocks:
        """`blocks` is (block,) and `negatives` is (block, negative)."""
        nodes, walk_index = self._nodes[blocks], self._walk_index[blocks]
        center_walks = walk_index[:, self._center_span, None]
        center_walks = center_walks.masked_fill(center_walks < 0, -2)  # so that no two waits pair
        labels = (center_walks == walk_index[:, None]) * self._in_window
        num_shared = negatives.shape[1]
        negative_weights = labels.sum(dim=2, keepdim=True) * (NUM_NEGATIVES / num_shared)
        return PairBlocks(
            centers=nodes[:, self._center_span],
            contexts=torch.cat([nodes, negatives], dim=1),
            labels=pad(labels, (0, num_shared)),
            weights=torch.cat([labels, negative_weights.expand(-1, -1, num_shared)], dim=2),
        )


def check_corpus_size(label: str, max_positions: int) -> None:
    """Raise `ModelError` if the walks of the model `label` could exceed `MAX_POSITIONS`."""
    advice = "Lower `walks` or `length`."
    require_at_most(label, "positions in its walks", max_positions, MAX_POSITIONS, advice)


@torch.no_grad()
def train_skip_gram(walks: Walks, num_nodes: int, dim: int, window: int) -> Tensor:
    """The vectors z, (node, dim), after one epoch of SGD with a linearly decaying learning rate.

    A node that is in no walk gets zeros.

    Args:
        window: The maximum distance between the two positions of a pair.
    """
    counts = torch.from_numpy(walks.nodes[walks.nodes != WAIT]).bincount(minlength=num_nodes)
    z = torch.empty(num_nodes, dim).uniform_(-0.5 / dim, 0.5 / dim) * (counts > 0)[:, None]
    if not counts.any():
        return z
    c, corpus = torch.zeros_like(z), BlockedWalks(walks, window)
    negatives = sample_negatives(counts, len(corpus) * _NEGATIVES_PER_BLOCK).view(len(corpus), -1)
    blocks_per_step = max(1, min(len(corpus) // _MIN_STEPS, _MAX_BLOCKS_PER_STEP))
    batches = torch.randperm(len(corpus)).split(blocks_per_step)
    for step, blocks in enumerate(batches):
        learning_rate = _INITIAL_LEARNING_RATE * (1 - step / len(batches))
        apply_sgd_step(z, c, corpus.build_pairs(blocks, negatives[blocks]), learning_rate)
    return z


def sample_negatives(counts: Tensor, num_samples: int) -> Tensor:
    """(sample,) nodes, drawn in proportion to `counts`^0.75."""
    return torch.multinomial(counts.double() ** 0.75, num_samples, replacement=True)


def apply_sgd_step(z: Tensor, c: Tensor, pairs: PairBlocks, learning_rate: float) -> None:
    """Update `z` and `c`, each (node, dim), in place by the gradient of the summed loss."""
    centers, contexts = pairs.centers.flatten(), pairs.contexts.flatten()
    z_block = z.index_select(0, centers).unflatten(0, pairs.centers.shape)
    c_block = c.index_select(0, contexts).unflatten(0, pairs.contexts.shape)
    errors = pairs.labels.addcmul(pairs.weights, (z_block @ c_block.mT).sigmoid_(), value=-1)
    for table, nodes, direction, term_counts in (
        (z, centers, errors @ c_block, pairs.weights.sum(dim=2)),
        (c, contexts, errors.mT @ z_block, pairs.weights.sum(dim=1)),
    ):
        totals = nodes.bincount(term_counts.flatten())[nodes]
        rates = (_MAX_TOTAL_RATE / totals).clamp_(max=learning_rate)
        table.index_add_(0, nodes, direction.flatten(0, 1).mul_(rates[:, None]))
