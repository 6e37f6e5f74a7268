"""The MLP-Mixer that summarizes a node's latest events."""

import math
from collections.abc import Iterable
from typing import Any

from torch import Tensor, nn

from dygbench.models.blocks.dropout import Dropout
from dygbench.ops.dense import DenseLinear

DROPOUT = 0.1


class MLPMixer(nn.Module):
    """Layers of a residual MLP across tokens and one across channels, then the mean over tokens."""

    def __init__(self, num_tokens: int, dim: int, num_layers: int) -> None:
        super().__init__()
        self.across_tokens = nn.ModuleList(
            MixerFeedForward(num_tokens, math.ceil(num_tokens / 2)) for _ in range(num_layers)
        )
        self.across_channels = nn.ModuleList(
            MixerFeedForward(dim, 4 * dim) for _ in range(num_layers)
        )

    def forward(self, x: Tensor) -> Tensor:
        """From (row, token, dim) to (row, dim)."""
        layers: Iterable[tuple[Any, Any]] = zip(
            self.across_tokens, self.across_channels, strict=True
        )
        for token_mlp, channel_mlp in layers:
            x = x + token_mlp.output(token_mlp.hidden(x.mT)).mT
            hidden = channel_mlp.hidden(x)
            if channel_mlp is self.across_channels[-1]:
                # The mean commutes with the last linear map, which then has one row per node.
                x, hidden = x.mean(dim=1), hidden.mean(dim=1)
            x = x + channel_mlp.output(hidden)
        return x


class MixerFeedForward(nn.Module):
    """The two halves of Linear(Dropout(GELU(Linear(LayerNorm(x)))))."""

    def __init__(self, width: int, hidden_width: int) -> None:
        super().__init__()
        # LayerNorm of a single value is constant.
        norm = nn.LayerNorm(width) if width > 1 else nn.Identity()
        self.hidden = nn.Sequential(
            norm, DenseLinear(width, hidden_width), nn.GELU(), Dropout(DROPOUT)
        )
        self.output = DenseLinear(hidden_width, width)
