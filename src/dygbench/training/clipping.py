"""Gradient clipping for stacked trials."""

from collections.abc import Sequence

import torch
from torch import Tensor

_EPSILON = 1e-6  # as in torch.nn.utils.clip_grad_norm_


def clip_gradients(gradients: Sequence[Tensor], max_norm: float) -> list[Tensor]:
    """Scale each trial's gradient to an L2 norm of at most `max_norm`.

    Args:
        gradients: Matrices (trial, parameter). A trial's norm covers its row in all of them.
    """
    norms = torch.stack([torch.linalg.vector_norm(matrix, dim=1) for matrix in gradients], dim=1)
    total_norms = torch.linalg.vector_norm(norms, dim=1, keepdim=True)
    scales = (max_norm / (total_norms + _EPSILON)).clamp(max=1)
    return [matrix * scales for matrix in gradients]
