"""The RK4 operator against finite differences and SciPy's solver."""

import numpy as np
import torch
from scipy.integrate import solve_ivp
from scipy.special import expit

from dygbench.models.blocks.stream.ode import GRUODE
from dygbench.ops import gru_ode
from dygbench.ops.gru_ode import integrate_gru_ode


def make_inputs(*leading_shape):
    torch.manual_seed(0)
    shapes = (2, 2, 7), (2, 1, 7), (2, 4, 2), (2, 2, 2)
    h, step_sizes, *weights = (torch.randn(*leading_shape, *shape).double() for shape in shapes)
    return h.requires_grad_(), step_sizes.abs(), *(each.requires_grad_() for each in weights)


def test_integrate_gru_ode_has_the_gradients_of_finite_differences_across_blocks(monkeypatch):
    monkeypatch.setattr(gru_ode, "_CPU_BLOCK_ELEMENTS", 16)
    assert torch.autograd.gradcheck(integrate_gru_ode, (*make_inputs(), 2), fast_mode=True)


def test_integrate_gru_ode_under_vmap_equals_a_loop_over_trials():
    h, [step_sizes, *_], *weights = make_inputs(3)
    actual = torch.func.vmap(integrate_gru_ode, (0, None, 0, 0, None))(h, step_sizes, *weights, 2)
    trials = zip(h, *weights, strict=True)
    expected = torch.stack([integrate_gru_ode(x, step_sizes, *rest, 2) for x, *rest in trials])
    gradients = [torch.autograd.grad(y.sin().sum(), [h, *weights]) for y in (actual, expected)]
    torch.testing.assert_close((actual, gradients[0]), (expected, gradients[1]))


@torch.no_grad()
def test_gru_ode_converges_to_the_solution_of_its_equation():
    torch.manual_seed(0)
    ode, h = GRUODE(1, 4, num_steps=32).double(), torch.randn(1, 1, 4).double()
    gate_weight, candidate_weight = ode.gates[0].numpy(), ode.candidate[0].numpy()

    def compute_slope(_, h):
        reset_gate, update_gate = np.split(expit(gate_weight @ h), 2)
        return 3 * (1 - update_gate) * (np.tanh(candidate_weight @ (reset_gate * h)) - h)

    expected = solve_ivp(compute_slope, (0, 1), h.flatten(), rtol=1e-10, atol=1e-12).y[:, -1]
    np.testing.assert_allclose(ode(h, torch.tensor([3.0]).double()).flatten(), expected, atol=1e-7)
