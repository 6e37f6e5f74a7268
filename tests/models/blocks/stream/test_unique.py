"""Deduplication against Python's sets, with and without fused kernels."""

from contextlib import nullcontext

import pytest
import torch

from dygbench.models.blocks.stream.unique import find_unique_nodes, find_unique_rows
from dygbench.ops.dispatch import disable_fused_kernels


@pytest.mark.parametrize("is_fused", [True, False])
@pytest.mark.parametrize("num_nodes", [20, 100, 10_000])
def test_find_unique_nodes_locates_the_first_match_of_each_node(is_fused, num_nodes):
    nodes = torch.randint(15, (6, 5), generator=torch.Generator().manual_seed(0))
    with nullcontext() if is_fused else disable_fused_kernels():
        node_ids, index = (each.tolist() for each in find_unique_nodes(nodes, num_nodes))
    assert index == [[node_ids.index(node) for node in row] for row in nodes.tolist()]
    assert node_ids == sorted(node_ids)
    assert len(node_ids) == (len(nodes.unique()) if is_fused else min(num_nodes, nodes.numel()))


@pytest.mark.parametrize("scale", [1, 2**40], ids=["one key", "a key that would overflow"])
def test_find_unique_rows_groups_equal_rows_in_lexicographic_order(scale):
    table = scale * torch.randint(3, (100, 4), generator=torch.Generator().manual_seed(0))
    rows, groups = find_unique_rows(*table.unbind(1))
    assert list(map(tuple, table[rows].tolist())) == sorted(set(map(tuple, table.tolist())))
    assert table[rows][groups].equal(table)
