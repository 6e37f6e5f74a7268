"""Adam and AdamW on a (trial, parameter) matrix, with every setting in a device tensor."""

import torch
from torch import Tensor

_BETAS, _EPSILON = (0.9, 0.999), 1e-8


class StackedAdam:
    """Torch's defaults. A trial whose learning rate is 0 keeps its weights.

    Args:
        weights: (trial, parameter), like the two moments. All three are updated in place.
        num_steps: The number of steps that the trials have taken.
        decoupled_decay: Whether it is AdamW, and not Adam with an L2 penalty.
    """

    def __init__(
        self,
        weights: Tensor,
        exp_avg: Tensor,
        exp_avg_sq: Tensor,
        num_steps: int,
        decoupled_decay: bool,
    ) -> None:
        self.weights, self.exp_avg, self.exp_avg_sq = weights, exp_avg, exp_avg_sq
        self.num_steps = torch.tensor(num_steps, device=weights.device)
        self._decoupled_decay = decoupled_decay
        self._betas = weights.new_tensor(_BETAS)
        self._settings = weights.new_zeros(3, len(weights), 1)

    def list_tensors(self) -> list[Tensor]:
        return [self.weights, self.exp_avg, self.exp_avg_sq, self.num_steps, self._settings]

    def configure_trials(self, lr: list[float], weight_decay: list[float]) -> None:
        factors = [1 - rate * decay for rate, decay in zip(lr, weight_decay, strict=True)]
        self._settings.copy_(self._settings.new_tensor([lr, weight_decay, factors])[..., None])

    @torch.no_grad()
    def step(self, gradient: Tensor) -> None:
        lr, weight_decay, decay_factor = self._settings
        first_correction, second_correction = 1 - self._betas ** self.num_steps.add_(1)
        if self._decoupled_decay:
            self.weights.mul_(decay_factor)
        else:
            gradient = torch.addcmul(gradient, weight_decay, self.weights)
        self.exp_avg.lerp_(gradient, 1 - _BETAS[0])
        self.exp_avg_sq.lerp_(gradient.square(), 1 - _BETAS[1])
        denominator = (self.exp_avg_sq / second_correction).sqrt_().add_(_EPSILON)
        self.weights.addcdiv_(self.exp_avg * (lr / first_correction), denominator, value=-1)
