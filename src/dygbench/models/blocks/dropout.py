"""Dropout."""

from torch import Tensor, nn

from dygbench.ops.dispatch import has_fused_kernel
from dygbench.ops.dropout import apply_dropout


class Dropout(nn.Dropout):
    """`torch.nn.Dropout`. The fused kernel draws other masks from the same distribution."""

    def forward(self, x: Tensor) -> Tensor:
        if has_fused_kernel(x):
            return apply_dropout(x, self.p, self.training)
        return nn.functional.dropout(x, self.p, self.training)
