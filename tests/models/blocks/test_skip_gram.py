from itertools import permutations

import numpy as np
import pytest
import torch
from torch.nn.functional import logsigmoid

from dygbench.loaders.walks import WAIT, Walks
from dygbench.models.blocks.skip_gram import (
    NUM_NEGATIVES,
    BlockedWalks,
    apply_sgd_step,
    sample_negatives,
    train_skip_gram,
)


@pytest.mark.parametrize("window", [1, 4, 30])
def test_apply_sgd_step_follows_the_gradient_of_the_pairwise_loss(window):
    random = np.random.default_rng(window)
    walks = Walks(random.integers(WAIT, 6, 70), np.sort(random.integers(5, size=70)))
    torch.manual_seed(0)
    z, c = (torch.randn(6, 3, requires_grad=True) for _ in range(2))
    negatives = torch.tensor([0, 3, 3])
    u, v = torch.tensor(
        [
            walks.nodes[[i, j]].tolist()
            for i, j in permutations(range(70), 2)
            if abs(i - j) <= window
            and walks.walk_index[i] == walks.walk_index[j]
            and WAIT not in walks.nodes[[i, j]]
        ]
    ).T
    negative_terms = NUM_NEGATIVES * logsigmoid(-z[u] @ c[negatives].T).mean(dim=1)
    loss = -(logsigmoid((z[u] * c[v]).sum(dim=1)) + negative_terms).sum()

    corpus, rate = BlockedWalks(walks, window), 5e-4
    pairs = corpus.build_pairs(torch.arange(len(corpus)), negatives.expand(len(corpus), -1))
    updated = z.detach().clone(), c.detach().clone()
    apply_sgd_step(*updated, pairs, rate)
    for old, new, gradient in zip((z, c), updated, torch.autograd.grad(loss, (z, c)), strict=True):
        torch.testing.assert_close((old - new) / rate, gradient, rtol=1e-3, atol=1e-2)


def test_sample_negatives_follows_the_smoothed_frequencies():
    torch.manual_seed(0)
    shares = sample_negatives(torch.tensor([1, 0, 16, 81]), 50_000).bincount() / 50_000
    assert shares.tolist() == pytest.approx([1 / 36, 0, 8 / 36, 27 / 36], abs=0.007)


def test_train_skip_gram_separates_communities_and_zeroes_absent_nodes():
    table = np.random.default_rng(0).integers(8, size=(600, 6)) + np.arange(600)[:, None] % 3 * 8
    torch.manual_seed(0)
    z = train_skip_gram(Walks.from_table(table), 25, 16, window=3)
    cosines = torch.cosine_similarity(z[:24, None], z[:24], dim=2)
    is_same = torch.arange(24)[:, None] // 8 == torch.arange(24) // 8
    assert cosines[is_same].min() > cosines[~is_same].max()
    assert not z[24].any()


def test_train_skip_gram_stays_bounded_on_a_star():
    table = np.random.default_rng(0).integers(1, 4, size=(4000, 12))
    table[:, ::2] = 0
    assert train_skip_gram(Walks.from_table(table), 4, 4, window=10).norm(dim=1).max() < 3


def test_train_skip_gram_returns_zeros_without_walks():
    z = train_skip_gram(Walks.from_table(np.array([[0, WAIT]])), 2, 4, window=1)
    assert torch.equal(z, torch.zeros(2, 4))
