import pytest

from dygbench.models.blocks.cells import GraphGRU
from dygbench.models.blocks.filters import GCN, Diffusion


def test_graph_gru_rejects_an_input_filter_that_differs_from_the_state_filter():
    with pytest.raises(ValueError, match="`input_filter` must be Identity"):
        GraphGRU(2, 3, input_filter=GCN(), state_filter=Diffusion(2))
