"""Random numbers that are a function of a trial's key, and so can be replayed in a CUDA graph.

Element i of draw d is the 32-bit product a_i c_d k of two fixed random odd integers and the key.
For any odd key the elements are independent and uniform, and no other trial affects them.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

_MIN_TABLE_SIZE = 1 << 16
_active_generator: ContextVar[CounterGenerator | None] = ContextVar("generator", default=None)


class CounterGenerator:
    """The draws of one step.

    Args:
        keys: (trial,) odd int32 values.
        is_random: If False, every dropout factor is 1, and every uniform value is 0.5.
    """

    def __init__(self, keys: Tensor, is_random: bool = True) -> None:
        self.keys, self.is_random = keys, is_random
        self._num_draws = 0

    def draw_bits(self, shape: Sequence[int]) -> Tensor:
        """(trial, *shape) int32."""
        size = math.prod(shape)
        table = _get_table(max(1 << size.bit_length(), _MIN_TABLE_SIZE), self.keys.device)
        self._num_draws += 1
        keys = self.keys * (_get_draw_multiplier(self._num_draws) if self.is_random else 0)
        return (keys[:, None] * table[:size]).view(len(keys), *shape)

    def draw_uniform(self, shape: Sequence[int], dtype: torch.dtype) -> Tensor:
        """(trial, *shape), strictly between 0 and 1."""
        return (self.draw_bits(shape) >> 9).to(dtype) * 2**-23 + (0.5 + 2**-24)

    def draw_dropout_factors(self, shape: Sequence[int], p: float, dtype: torch.dtype) -> Tensor:
        """(trial, *shape): 0 with the probability `p` < 1, else 1 / (1 - `p`)."""
        p = p if self.is_random else 0
        return (self.draw_bits(shape) >= int((p - 0.5) * 2**32)).to(dtype) / (1 - p)


def get_counter_generator() -> CounterGenerator | None:
    return _active_generator.get()


@contextmanager
def use_counter_generator(generator: CounterGenerator) -> Iterator[None]:
    """Draw from `generator` in dropout, `rand`, `randn` and their `_like` forms."""
    token = _active_generator.set(generator)
    try:
        with _CounterRandomMode(generator):
            yield
    finally:
        _active_generator.reset(token)


class _CounterRandomMode(TorchFunctionMode):
    """Torch's functions know no trial axis, so they use the first key. `vmap` passes only one."""

    def __init__(self, generator: CounterGenerator) -> None:
        super().__init__()
        self._generator = generator

    def __torch_function__(
        self,
        func: Callable[..., Any],
        types: Any,
        args: tuple[Any, ...] = (),
        kwargs: dict[str, Any] | None = None,
    ) -> Any:
        kwargs = kwargs or {}
        if func in (torch.nn.functional.dropout, torch.dropout):
            return self._apply_dropout(*args, **kwargs)
        if func in _SAMPLERS and kwargs.keys() <= {"device", "dtype"}:
            return self._sample_tensor(func, args, kwargs)
        return func(*args, **kwargs)

    def _apply_dropout(
        self,
        input: Tensor,
        p: float,
        train: bool = True,
        training: bool = True,
        inplace: bool = False,
    ) -> Tensor:
        if not (train and training and p):
            return input
        factors = (
            self._generator.draw_dropout_factors(input.shape, p, input.dtype) if p < 1 else [0]
        )
        return input.mul_(factors[0]) if inplace else input * factors[0]

    def _sample_tensor(self, func: Callable[..., Any], args: Any, kwargs: dict[str, Any]) -> Tensor:
        if isinstance(args[0], Tensor):
            shape, dtype = args[0].shape, args[0].dtype
        else:
            shape, dtype = args if isinstance(args[0], int) else args[0], torch.get_default_dtype()
        uniform = self._generator.draw_uniform(shape, kwargs.get("dtype") or dtype)[0]
        return _SAMPLERS[func](uniform)


def _to_normal(uniform: Tensor) -> Tensor:
    return (2 * uniform - 1).erfinv() * math.sqrt(2)


_SAMPLERS: dict[Callable[..., Any], Callable[[Tensor], Tensor]] = {
    **dict.fromkeys([torch.rand, torch.rand_like], lambda uniform: uniform),
    **dict.fromkeys([torch.randn, torch.randn_like], _to_normal),
}


def draw_odd_integers(seed: int | Sequence[int], count: int) -> np.ndarray:
    """(count,) int32. A lower `count` gives a prefix of the same values."""
    return np.random.PCG64(seed).random_raw(count).astype(np.int32) | 1


@cache
def _get_table(size: int, device: torch.device) -> Tensor:
    """It is never freed, because captured graphs hold its address."""
    return torch.from_numpy(draw_odd_integers(0, size)).to(device)


@cache
def _get_draw_multiplier(draw_index: int) -> int:
    return int(draw_odd_integers(draw_index, 1)[0])
