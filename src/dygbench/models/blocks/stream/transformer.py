"""A pre-norm Transformer encoder, followed by weighted means of its tokens."""

import math

import torch
from torch import Tensor, nn

from dygbench.models.blocks.dropout import Dropout
from dygbench.ops.dense import DenseLinear
from dygbench.ops.dispatch import has_fused_kernel

NUM_HEADS = 2
DROPOUT = 0.1


class SelfAttention(nn.Module):
    """Multi-head attention with dropout on its weights."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.head_width = math.ceil(width / NUM_HEADS)
        self.projection = DenseLinear(width, 3 * NUM_HEADS * self.head_width)
        self.output = DenseLinear(NUM_HEADS * self.head_width, width)
        self.dropout = Dropout(DROPOUT)

    def forward(self, x: Tensor, key_bias: Tensor) -> Tensor:
        """`x` is (row, token, width). `key_bias` (row, 1, 1, token) is -inf in padding, else 0."""
        projected = self.projection(x).unflatten(2, (3, NUM_HEADS, self.head_width))
        query, key, value = (part.transpose(1, 2) for part in projected.unbind(2))
        if has_fused_kernel(x) and not self.training:
            heads = nn.functional.scaled_dot_product_attention(query, key, value, key_bias)
        else:
            scores = torch.add(key_bias, query @ key.mT, alpha=self.head_width**-0.5)
            heads = self.dropout(scores.softmax(dim=3)) @ value  # (row, head, token, head_width)
        return torch.as_tensor(self.output(heads.transpose(1, 2).flatten(2)))


class TransformerLayer(nn.Module):
    """x += Attention(LayerNorm(x)), then x += Linear(GELU(Linear(LayerNorm(x))))."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.attention_norm = nn.LayerNorm(width)
        self.attention = SelfAttention(width)
        self.hidden = nn.Sequential(
            nn.LayerNorm(width), DenseLinear(width, 4 * width), nn.GELU(), Dropout(DROPOUT)
        )
        self.output = DenseLinear(4 * width, width)
        self.dropout = Dropout(DROPOUT)

    def forward(self, x: Tensor, key_bias: Tensor, pooling: Tensor | None = None) -> Tensor:
        """The new tokens or, with `pooling` (row, mean, token), their weighted means."""
        x = x + self.dropout(self.attention(self.attention_norm(x), key_bias))
        if pooling is None:
            return x + self.dropout(self.output(self.hidden(x)))
        # A mean commutes with the last linear map, whose output therefore has no dropout.
        return pooling @ x + self.output(pooling @ self.hidden(x))


class PooledTransformer(nn.Module):
    """`num_layers` Transformer layers without a position code."""

    def __init__(self, width: int, num_layers: int) -> None:
        super().__init__()
        self.layers = nn.ModuleList(TransformerLayer(width) for _ in range(num_layers))

    def forward(self, x: Tensor, membership: Tensor) -> Tensor:
        """From `x` (row, token, width) to each segment's mean token, (row, segment, width).

        Args:
            membership: (row, segment, token), boolean. A token in no segment is padding.
        """
        key_bias = membership.any(dim=1)[:, None, None].to(x.dtype).log()
        for layer in self.layers[:-1]:
            x = layer(x, key_bias)
        pooling = membership.to(x.dtype)
        return torch.as_tensor(self.layers[-1](x, key_bias, pooling / pooling.sum(2, keepdim=True)))
