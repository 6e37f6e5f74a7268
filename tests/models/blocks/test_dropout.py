from contextlib import nullcontext

import pytest
import torch

from dygbench.models.blocks.dropout import Dropout
from dygbench.ops.dispatch import disable_fused_kernels


@pytest.mark.parametrize("context", [nullcontext, disable_fused_kernels])
def test_dropout_zeroes_a_fraction_p_and_rescales_the_rest(context):
    x, dropout = torch.ones(100, 200, requires_grad=True), Dropout(0.25)
    torch.manual_seed(0)
    with context():
        y = dropout(x)
        assert dropout.eval()(x).equal(x)
    assert y.unique().tolist() == pytest.approx([0, 4 / 3])
    assert (y == 0).float().mean().item() == pytest.approx(0.25, abs=0.01)
    torch.testing.assert_close(torch.autograd.grad(y.sum(), x)[0], y)
