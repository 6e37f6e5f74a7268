"""The time encoding of Eq. 27."""

import torch
from torch import Tensor, nn

DEFAULT_WIDTH = 16


class TimeCode(nn.Module):
    """[cos(w t), sin(w t)] with learned frequencies w, for a time gap t from `Past.gap`.

    Args:
        width: Twice the number of frequencies.
        log_gaps: `stream.log_gaps`, which selects the initial frequencies.
    """

    def __init__(self, width: int = DEFAULT_WIDTH, *, log_gaps: bool) -> None:
        super().__init__()
        self.width = width
        # Scaled log gaps span about 6, or one period at frequency 1. At higher frequencies, a gap
        # longer than any in training wraps around and gets the code of a short one.
        exponents = (-3, 0) if log_gaps else (-2, 2)
        self.frequency = nn.Parameter(torch.logspace(*exponents, width // 2, base=2).view(1, -1, 1))

    def forward(self, gap: Tensor) -> Tensor:
        """From (...) to (..., width), for a model without a trial axis."""
        return self.by_trial(gap).squeeze(0).movedim(0, -1)

    def by_trial(self, gap: Tensor) -> Tensor:
        """From (...) to (trial, width, ...)."""
        angles = self.frequency * gap.flatten()
        codes = torch.cat([angles.cos(), angles.sin()], dim=1)
        return codes.view(len(codes), self.width, *gap.shape)
