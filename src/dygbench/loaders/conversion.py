"""Conversion of prepared arrays to tensors."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from dygbench.data.containers import Array


@dataclass(frozen=True)
class TensorConverter:
    """Creates tensors on `device`, without a copy where possible."""

    device: torch.device
    dtype: torch.dtype

    def to_tensor(self, array: Array) -> Tensor:
        """Floating-point values are cast to `dtype`; others keep their type."""
        dtype = self.dtype if array.dtype.kind == "f" else None
        return torch.as_tensor(array, dtype=dtype, device=self.device)

    def to_index(self, array: Array) -> Tensor:
        return torch.as_tensor(array.astype(np.int64, copy=False), device=self.device)
