"""Sparse products against the same products with gathered rows."""

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from dygbench.ops.neighbor_index import NeighborIndex


@pytest.mark.parametrize("is_table_shared", [False, True])
@pytest.mark.parametrize("seed", range(10))
def test_neighbor_index_products_equal_dense_formulas(seed, is_table_shared):
    rng = np.random.default_rng(seed)
    sizes = rng.integers(1, 7, size=6).tolist()
    num_trials, num_nodes, num_heads, num_neighbors, num_rows, num_columns = sizes
    rows = rng.integers(num_rows, size=(num_nodes, num_neighbors))
    valid_mask = rng.random(rows.shape) < 0.7
    index = NeighborIndex(rows, valid_mask, num_rows)

    def draw_normal(*shape):
        return torch.from_numpy(rng.normal(size=shape))

    table = draw_normal(1 if is_table_shared else num_trials, num_rows, num_columns)
    vectors = draw_normal(num_trials, num_nodes, num_heads, num_columns)
    weights = draw_normal(num_trials, num_heads, num_neighbors, num_nodes)
    weights *= torch.from_numpy(valid_mask.T)
    tables = table.expand(num_trials, -1, -1).clone().requires_grad_()
    gathered = tables.unflatten(2, (-1, num_columns)).expand(-1, -1, num_heads, -1)[:, rows]
    products = torch.einsum("tnkhc,tnhc->thkn", gathered, vectors)
    sums = torch.einsum("tnkhc,thkn->tnhc", gathered, weights)

    assert_close(index.sddmm(vectors, table), products)
    assert_close(index.spmm(weights, table), sums)
    [grad_tables] = torch.autograd.grad(products, tables, weights)
    assert_close(index.spmm_transposed(weights, vectors), grad_tables)
