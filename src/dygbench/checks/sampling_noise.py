"""Separates a systematic change in a model's outputs from its sampling noise."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from torch.overrides import TorchFunctionMode

from dygbench.data.containers import Array

NUM_DIFFERENCES = 64
# Limits the false positive rate of `has_nonzero_mean` to 2 / 20,000.
_NUM_SIGN_PATTERNS = 20_000


class DisableDropout(TorchFunctionMode):
    """Within this context, torch's dropout functions return their input, whatever `training` is."""

    def __torch_function__(
        self,
        func: Callable[..., Any],
        types: Any,
        args: tuple[Any, ...] = (),
        kwargs: dict[str, Any] | None = None,
    ) -> Any:
        kwargs = kwargs or {}
        name = getattr(func, "__name__", "").removeprefix("feature_").removeprefix("alpha_")
        if name in ("dropout", "dropout_", "dropout1d", "dropout2d", "dropout3d"):
            return args[0] if args else kwargs["input"]
        if "dropout_p" in kwargs:  # scaled_dot_product_attention
            kwargs = kwargs | {"dropout_p": 0.0}
        return func(*args, **kwargs)


def has_nonzero_mean(differences: Sequence[Array]) -> bool:
    """A sign-flip test on `NUM_DIFFERENCES` independent arrays (row, column).

    If the arrays are symmetric about zero, flipping their signs at random leaves the distribution
    of their sum unchanged. The test rejects that if every random flip makes the sum's norm smaller.
    It is repeated on the column means, which reveal a smaller shift if all rows share it.
    """
    samples = np.stack(differences).astype(np.float64)
    signs = np.random.default_rng(0).choice([-1.0, 1.0], (_NUM_SIGN_PATTERNS, len(samples)))
    for vectors in (samples.reshape(len(samples), -1), samples.mean(axis=1)):
        gram = vectors @ vectors.T
        if gram.sum() > (signs @ gram * signs).sum(axis=1).max():
            return True
    return False
