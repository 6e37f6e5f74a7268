"""`apply_dense` with operands of any strides."""

import pytest
import torch
from torch.testing import assert_close

from dygbench.ops import dense


@pytest.mark.parametrize(("input_width", "output_width"), [(97, 192), (200, 48)])
@pytest.mark.parametrize("layout", ["contiguous", "transposed", "sliced"])
def test_dense_equals_torch_linear(route, input_width, output_width, layout):
    torch.manual_seed(0)
    x, bias = torch.randn(640, input_width + 3)[:, 3:], torch.randn(output_width)
    weight = {
        "contiguous": torch.randn(output_width, input_width),
        "transposed": torch.randn(input_width, output_width).T,
        "sliced": torch.randn(output_width, input_width + 5)[:, 5:],
    }[layout].div_(10)
    leaves, grad_output = (
        [t.requires_grad_() for t in (x, weight, bias)],
        torch.randn(640, output_width),
    )
    product = dense.apply_dense(*leaves)
    assert ("_Affine" in product.grad_fn.name()) == (route == "oneDNN")
    actual, expected = product.tanh(), torch.nn.functional.linear(*leaves).tanh()
    results = [(y, *torch.autograd.grad(y, leaves, grad_output)) for y in (actual, expected)]
    assert_close(*results, atol=2e-4, rtol=1e-4)
