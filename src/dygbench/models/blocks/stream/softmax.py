"""A softmax over padded neighbors."""

from torch import Tensor

_MASKED_SCORE = -1e30  # finite, so that a row without a valid entry gets no NaN


def apply_masked_softmax(scores: Tensor, valid_mask: Tensor) -> Tensor:
    """The softmax over the valid entries of the last axis. All other entries are 0."""
    return scores.where(valid_mask, _MASKED_SCORE).softmax(dim=-1) * valid_mask
