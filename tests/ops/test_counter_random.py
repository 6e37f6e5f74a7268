import numpy as np
import pytest
import torch
from scipy import stats

from dygbench.ops.counter_random import CounterGenerator, draw_odd_integers, use_counter_generator

KEYS = torch.from_numpy(draw_odd_integers(5, 2000))


@pytest.mark.parametrize(
    ("sample", "distribution"), [(torch.rand, "uniform"), (torch.randn, "norm")]
)
def test_draws_have_torchs_distribution(sample, distribution):
    with use_counter_generator(CounterGenerator(KEYS[:1])):
        values = sample(100, 200)
    assert values.shape == (100, 200)
    assert stats.kstest(values.flatten(), distribution).pvalue > 0.01


def test_elements_and_draws_are_uncorrelated_across_keys():
    generator = CounterGenerator(KEYS)
    draws = torch.cat([generator.draw_uniform([10], torch.float64) for _ in range(3)], dim=1)
    assert np.abs(np.corrcoef(draws.T) - np.eye(30)).max() < 0.1
    assert (draws.mean(dim=0) - 0.5).abs().max() < 0.03


def test_dropout_zeroes_the_given_fraction_and_keeps_the_mean():
    layer, x = torch.nn.Dropout(0.3), torch.ones(50_000)
    with use_counter_generator(CounterGenerator(KEYS[:1])):
        first, second, evaluated = layer(x), layer(x), layer.eval()(x)
    assert (first == 0).float().mean() == pytest.approx(0.3, abs=0.01)
    assert first.mean() == pytest.approx(1, abs=0.015)
    assert ((first == 0) & (second == 0)).float().mean() == pytest.approx(0.09, abs=0.01)
    assert evaluated.equal(x)
