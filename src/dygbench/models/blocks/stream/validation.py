"""Checks of the hyperparameters that only one model has, whose range a grid does not know."""

import math

from dygbench.errors import ModelError


def require_count(name: str, value: float) -> None:
    if not (isinstance(value, int) and value >= 1):
        raise ModelError(f"`{name}` must be an integer of at least 1, not {value!r}.")


def require_positive(name: str, value: float, allow_zero: bool = False) -> None:
    if not (0 < value < math.inf or (allow_zero and value == 0)):
        expected = "at least 0" if allow_zero else "greater than 0"
        raise ModelError(f"`{name}` must be a finite number {expected}, not {value!r}.")
