"""Multi-head attention over each node's latest events (Eq. 26), with a trial axis."""

import math

import torch
from torch import Tensor, nn

from dygbench.errors import ModelError
from dygbench.loaders.event_history import StreamInfo
from dygbench.loaders.neighbor_sampling import MessageBlock, SampledSubgraph
from dygbench.models.blocks.stream.lookup import gather_rows
from dygbench.models.blocks.stream.time_code import TimeCode
from dygbench.models.blocks.trial import init_uniform
from dygbench.ops.attention import AttentionParameters, apply_fused_attention
from dygbench.ops.counter_random import get_counter_generator
from dygbench.ops.dispatch import has_fused_kernel

NUM_HEADS = 2
DROPOUT = 0.1
_MASKED_SCORE = -1e30  # finite, so that a node without neighbors gets no NaN


class AttentionLayer(nn.Module):
    """h' = tanh(softmax(Q K' / sqrt(d)) V + W h + b), with the heads concatenated.

    Q is linear in a node's h. K and V are linear in z = [edge features, neighbor's h, time code].
    """

    def __init__(self, input_width: int, event_width: int, head_width: int) -> None:
        super().__init__()
        z_width, output_width = input_width + event_width, NUM_HEADS * head_width
        bound, z_bound = input_width**-0.5, z_width**-0.5
        self.query = init_uniform(bound, output_width, input_width)
        self.skip = init_uniform(bound, output_width, input_width)
        self.query_bias = init_uniform(bound, output_width)
        self.skip_bias = init_uniform(bound, output_width)
        self.key = init_uniform(z_bound, NUM_HEADS, head_width, z_width)
        self.value = init_uniform(z_bound, NUM_HEADS, head_width, z_width)

    def forward(
        self,
        h: Tensor,
        edge_features: Tensor,
        time_codes: Tensor,
        block: MessageBlock,
        dropout_mask: Tensor | None,
    ) -> Tensor:
        """Embed the output nodes of `block`.

        Args:
            h: (trial, input node, input_width).
            edge_features: (event, feature).
            time_codes: (trial, node, neighbor, code), starting with the block's connected nodes.
            dropout_mask: (trial, head, connected node, neighbor) factors of the attention weights.

        Returns:
            (trial, output node, head x head_width)
        """
        if has_fused_kernel(h) and block.num_connected:
            parameters = AttentionParameters(
                self.query, self.query_bias, self.key, self.value, self.skip, self.skip_bias
            )
            return apply_fused_attention(
                h, edge_features, time_codes, block.kernel_index, dropout_mask, parameters
            )
        head_width = self.key.shape[2]
        h_self = h[:, : block.num_outputs]
        # Axes: t trial, h head, n connected node, k neighbor, c column of z, d column of a head.
        z = [
            ("nkc", block.select_features(edge_features)),
            ("tknc", gather_rows(h, block.neighbor_index.T, axis=1)),
            ("tnkc", time_codes[:, : block.num_connected]),
        ]
        widths = [part.shape[-1] for _, part in z]
        queries = torch.baddbmm(
            self.query_bias[:, None], h_self[:, block.num_isolated :], self.query.mT
        ).unflatten(2, (NUM_HEADS, head_width))

        # q . (W z) = (W' q) . z, and sum a (W z) = W sum a z, so no edge needs a matrix product.
        probes = torch.einsum("tnhd,thdc->tnhc", queries, self.key / math.sqrt(head_width))
        first_score, *other_scores = (
            torch.einsum(f"tnhc,{axes}->thnk", probe, part)
            for probe, (axes, part) in zip(probes.split(widths, dim=3), z, strict=True)
            if part.shape[-1]
        )
        scores = sum(other_scores, start=first_score).where(block.valid_mask, _MASKED_SCORE)
        attention_weights = scores.softmax(dim=3) * block.valid_mask
        if dropout_mask is not None:
            attention_weights = attention_weights * dropout_mask
        pooled = [
            torch.einsum(f"thnk,{axes}->thnc", attention_weights, part)
            for axes, part in z
            if part.shape[-1]
        ]
        heads = torch.einsum("thnc,thdc->tnhd", torch.cat(pooled, dim=3), self.value).flatten(2)

        if block.num_isolated:
            heads = nn.functional.pad(heads, (0, 0, block.num_isolated, 0))
        return torch.baddbmm(heads + self.skip_bias[:, None], h_self, self.skip.mT).tanh()


class TemporalAttention(nn.Module):
    """A stack of `AttentionLayer`s, each of which embeds only the nodes that the next one reads.

    Args:
        inputs: The width of the input embeddings.
        head_width: The width of each of the two heads.
        layers: The number of layers.
    """

    def __init__(self, stream: StreamInfo, inputs: int, head_width: int, layers: int) -> None:
        super().__init__()
        if layers < 1 or head_width < 1:
            raise ModelError("Attention needs `layers` and `dim` x `gnn_ratio` of at least 1.")
        self.time_code = TimeCode(log_gaps=stream.log_gaps)
        self.width = NUM_HEADS * head_width
        self.size = (self.width + stream.edge_features) * layers  # values read per neighbor
        self.layers = nn.ModuleList(
            AttentionLayer(input_width, stream.edge_features + self.time_code.width, head_width)
            for input_width in [inputs] + [self.width] * (layers - 1)
        )

    def forward(
        self, h: Tensor, hops: SampledSubgraph, generators: list[torch.Generator]
    ) -> Tensor:
        """From (trial or 1, `hops.nodes`, inputs) to (trial, `hops.asked.nodes`, width).

        In training, `generators` holds each trial's generator for dropout.
        """
        # (trial, node, neighbor, code), with the node axis contiguous for the fused kernel.
        time_codes = self.time_code.by_trial(hops.ages.T).permute(0, 3, 2, 1)
        h = h.expand(len(time_codes), -1, -1)
        masks = draw_dropout_masks(hops, generators) if self.training else [None] * len(self.layers)
        for layer, block, dropout_mask in zip(self.layers, hops.blocks, masks, strict=True):
            h = layer(h, hops.features, time_codes, block, dropout_mask)
        return h


def draw_dropout_masks(
    subgraph: SampledSubgraph, generators: list[torch.Generator]
) -> list[Tensor]:
    """For each layer, (trial, head, connected node, neighbor) factors: 0 or 1 / (1 - DROPOUT)."""
    shapes = [(NUM_HEADS, *reversed(block.valid_mask.shape)) for block in subgraph.blocks]
    sizes = [math.prod(shape) for shape in shapes]
    if counter_generator := get_counter_generator():
        factors = counter_generator.draw_dropout_factors([sum(sizes)], DROPOUT, subgraph.ages.dtype)
    else:
        # Each 64-bit draw gives four uniform 16-bit integers.
        draws = torch.empty(len(generators), sum(sizes) // 4 + 1, dtype=torch.int64)
        for trial_draws, generator in zip(draws, generators, strict=True):
            trial_draws.random_(-(2**63), None, generator=generator)
        uniform = draws.view(torch.int16)[:, : sum(sizes)].to(subgraph.ages)
        factors = uniform.ge_(round((DROPOUT - 0.5) * 2**16)).mul_(1 / (1 - DROPOUT))
    return [
        mask.unflatten(1, shape).mT
        for mask, shape in zip(factors.split(sizes, dim=1), shapes, strict=True)
    ]
