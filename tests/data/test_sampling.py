"""Sampling from ranges with exclusions."""

from collections import Counter

import numpy as np
from scipy.stats import chisquare

from dygbench.data.sampling import ExclusionSampler


def test_sample_distinct_is_uniform_over_subsets():
    one = np.zeros(1, np.int64)
    sampler = ExclusionSampler.from_exclusions(
        one, one + 8, np.zeros(3, int), np.array([0, 4, 4]), 8
    )
    sampled, valid_mask = sampler.sample_distinct(np.zeros(4000, int), 3, np.random.default_rng(0))
    subsets = Counter(frozenset(row) for row in sampled)
    assert valid_mask.all() and len(subsets) == 20 and set(sampled.ravel()) == {1, 2, 3, 5, 6, 7}
    assert chisquare(list(subsets.values())).pvalue > 0.001
