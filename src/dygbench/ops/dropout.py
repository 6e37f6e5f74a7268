"""Dropout with a mask from NumPy's generator, because torch's CPU generator is not vectorized."""

import numpy as np
import torch
from torch import Tensor

_NUM_LEVELS = 1 << 16  # each element draws 16 bits


def apply_dropout(x: Tensor, p: float, training: bool) -> Tensor:
    """The kernel of `torch.nn.functional.dropout`. It takes its seed from torch's generator."""
    if not (training and 0 < p < 1):
        return torch.nn.functional.dropout(x, p, training)
    bits = np.random.SFC64(int(torch.randint(1 << 62, ()))).random_raw(x.numel() // 4 + 1)
    threshold = min(round(p * _NUM_LEVELS), _NUM_LEVELS - 1)
    mask = (bits.view(np.uint16)[: x.numel()] >= threshold).astype(np.float32)
    return x * torch.from_numpy(mask).to(x.dtype).view(x.shape).div_(1 - threshold / _NUM_LEVELS)
