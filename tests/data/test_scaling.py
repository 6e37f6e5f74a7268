"""Z-scores against scikit-learn."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn import preprocessing

from dygbench.data.scaling import StandardScaler

seeded = settings(max_examples=40, derandomize=True, deadline=None)


@seeded
@given(st.integers(0, 1000))
def test_standard_scaler_equals_scikit_learn(seed):
    random = np.random.default_rng(seed)
    values = random.normal(1000, 3, (50, 3)).astype(np.float32)
    values[:, 2] = 0.1
    values[random.random(values.shape) < 0.2] = np.nan
    expected = preprocessing.StandardScaler().fit_transform(values.astype(float))
    np.testing.assert_allclose(StandardScaler.fit(values).transform(values), expected, atol=1e-5)
