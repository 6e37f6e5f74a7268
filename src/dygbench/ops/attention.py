"""The fused CPU kernel of `AttentionLayer`, which materializes no key or value per edge."""

from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from dygbench.ops.attention_index import AttentionIndex
from dygbench.ops.attention_projection import (
    BilinearTerms,
    BlockProjection,
    GatheredProjection,
    IndexedProjection,
)
from dygbench.ops.dense import TensorAccumulator, compute_weight_gradient, tanh_

MAX_NARROW_WIDTH = 8  # embeddings up to this width are gathered per neighbor, like the time codes


class AttentionParameters(NamedTuple):
    query: Tensor
    query_bias: Tensor
    key: Tensor
    value: Tensor
    skip: Tensor
    skip_bias: Tensor


def apply_fused_attention(
    h: Tensor,
    edge_features: Tensor,
    time_codes: Tensor,
    index: AttentionIndex,
    dropout_mask: Tensor | None,
    parameters: AttentionParameters,
) -> Tensor:
    """`AttentionLayer.forward`, for a layer with at least one connected node."""
    query, query_bias, key, value, skip, skip_bias = parameters
    # (trial, column, neighbor, connected node)
    gathered = time_codes.permute(0, 3, 2, 1)[..., : index.events.shape[1]]
    score_inputs: tuple[Tensor, ...] = (query, query_bias, key)
    if h.shape[2] <= MAX_NARROW_WIDTH:
        h_neighbors = h.mT.index_select(2, index.neighbors.flatten())
        h_neighbors = h_neighbors.unflatten(2, index.neighbors.shape)
        gathered = torch.cat([h_neighbors, gathered], dim=1)
        score_inputs = (_compute_narrow_scores(h, edge_features, gathered, index, parameters),)
    dropout_mask = None if dropout_mask is None else dropout_mask.mT
    return _FusedAttention.apply(
        index, dropout_mask, edge_features[None], gathered, h, skip, skip_bias, value, *score_inputs
    )


def _compute_narrow_scores(
    h: Tensor,
    edge_features: Tensor,
    gathered: Tensor,
    index: AttentionIndex,
    parameters: AttentionParameters,
) -> Tensor:
    """(Q x) . (K z) = x . (Q'K z), where Q'K has few rows because x = [h, 1] is narrow."""
    num_trials, num_heads = parameters.key.shape[:2]
    query = torch.cat([parameters.query, parameters.query_bias.unsqueeze(2)], dim=2)
    key = (query.unflatten(1, (num_heads, -1)).mT @ parameters.key).flatten(1, 2)
    feature_key, gathered_key = key.split([edge_features.shape[1], gathered.shape[1]], dim=2)
    keys = gathered_key @ gathered.flatten(2)
    if edge_features.shape[1]:
        event_keys = feature_key.contiguous() @ edge_features.T  # one product for all trials
        keys = keys + event_keys.gather(2, index.events.view(1, 1, -1).expand_as(keys))
    x = nn.functional.pad(h[:, index.connected_rows].mT, (0, 0, 0, 1), value=1)
    return (keys.view(num_trials, num_heads, -1, *index.events.shape) * x[:, None, :, None]).sum(2)


class _FusedAttention(torch.autograd.Function):
    """`score_inputs` is (query, query_bias, key), or (scores,) if `gathered` includes `h`."""

    @staticmethod
    def forward(
        ctx: Any,
        index: AttentionIndex,
        dropout_mask: Tensor | None,
        features: Tensor,
        gathered: Tensor,
        h: Tensor,
        skip: Tensor,
        skip_bias: Tensor,
        value: Tensor,
        *score_inputs: Tensor,
    ) -> Tensor:
        tables = {"gathered": gathered, "features": features}
        scorer, scores = None, score_inputs[0]
        if len(score_inputs) > 1:
            tables["h"] = h
            scorer = _QueryKeyProduct(index, tables, *score_inputs)
            scores = scorer.scores
        ctx.scale = value.shape[2] ** -0.5
        probabilities = torch.add(index.score_mask, scores, alpha=ctx.scale).softmax(2)
        weights = probabilities if dropout_mask is None else probabilities * dropout_mask

        blocks = _split_projection(value, tables, index)
        h_self = h[:, : index.num_outputs]
        output = h_self * skip.mT if h.shape[2] == 1 else torch.bmm(h_self, skip.mT)
        sums = {name: block.add_weighted_sums(output, weights) for name, block in blocks.items()}
        output = tanh_(output, skip_bias.unsqueeze(1))
        ctx.save_for_backward(h, gathered, skip, value, output)
        ctx.intermediates = scorer, blocks, probabilities, weights, sums
        return output

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        h, gathered, skip, value, output = ctx.saved_tensors
        scorer, blocks, probabilities, weights, sums = ctx.intermediates
        grad = torch.ops.aten.tanh_backward.default(grad, output).contiguous()
        tables = {"gathered": gathered} | ({"h": h} if ctx.needs_input_grad[4] else {})
        grad_tables = {name: TensorAccumulator(x, x.shape) for name, x in tables.items()}

        grad_scores, grad_value = torch.zeros_like(probabilities), value.new_empty(value.shape)
        # Cheap passes over `grad` come first, while it is in the cache.
        grad_skip_bias = grad.sum(1)
        for name, block in reversed(blocks.items()):
            projected = block.add_dot_products(grad_scores, grad)
            terms = BilinearTerms(grad, weights, projected, sums[name])
            block.backward(terms, grad_value, grad_tables.get(name))
        grad_scores *= weights  # through dropout and softmax
        grad_scores.addcmul_(probabilities, grad_scores.sum(2, keepdim=True), value=-1)
        grad_scores *= ctx.scale
        grad_score_inputs = scorer.backward(grad_scores, grad_tables) if scorer else [grad_scores]

        grad_h, output_rows = None, slice(grad.shape[1])
        if "h" in grad_tables:
            grad_tables["h"].add_product(grad, skip, output_rows)
            grad_h = grad_tables["h"].get_tensor()
        grad_skip = compute_weight_gradient(grad, h[:, output_rows])
        grads = grad_tables["gathered"].get_tensor(), grad_h, grad_skip, grad_skip_bias, grad_value
        return None, None, None, *grads, *grad_score_inputs


class _QueryKeyProduct:
    """The unscaled scores (trial, head, neighbor, connected node), and their backward pass."""

    def __init__(
        self,
        index: AttentionIndex,
        tables: dict[str, Tensor],
        query: Tensor,
        query_bias: Tensor,
        key: Tensor,
    ) -> None:
        h, self.rows, self.query, self.key = tables["h"], index.connected_rows, query, key
        self.h_self = h[:, self.rows]
        self.queries = h.new_empty(len(h), index.num_outputs, query.shape[1])
        # The other rows of `queries` are never read.
        self.queries[:, self.rows].copy_(query_bias.unsqueeze(1)).baddbmm_(self.h_self, query.mT)
        self.blocks = _split_projection(key, tables, index)
        self.scores = h.new_zeros(*key.shape[:2], *index.score_mask.shape)
        self.projected = {
            name: block.add_dot_products(self.scores, self.queries)
            for name, block in self.blocks.items()
        }

    def backward(
        self, grad_scores: Tensor, grad_tables: dict[str, TensorAccumulator]
    ) -> list[Tensor]:
        """Add to `grad_tables`, and return the gradients of `query`, `query_bias` and `key`."""
        grad_queries, grad_key = torch.zeros_like(self.queries), self.key.new_empty(self.key.shape)
        sums = {
            name: block.add_weighted_sums(grad_queries, grad_scores)
            for name, block in self.blocks.items()
        }
        grad_queries = grad_queries[:, self.rows]
        grad_bias = grad_queries.sum(1)
        for name, block in reversed(self.blocks.items()):
            terms = BilinearTerms(self.queries, grad_scores, self.projected[name], sums[name])
            block.backward(terms, grad_key, grad_tables.get(name))
        if "h" in grad_tables:
            grad_tables["h"].add_product(grad_queries, self.query, self.rows)
        return [compute_weight_gradient(grad_queries, self.h_self), grad_bias, grad_key]


def _split_projection(
    matrix: Tensor, tables: dict[str, Tensor], index: AttentionIndex
) -> dict[str, BlockProjection]:
    """The column blocks of `matrix` by table name."""
    gathered, features, rows = tables["gathered"], tables["features"], index.connected_rows
    start, stop = features.shape[2], matrix.shape[3] - gathered.shape[1]
    blocks: dict[str, BlockProjection] = {}
    if "h" in tables:
        columns = slice(start, stop)
        blocks["h"] = IndexedProjection(matrix, columns, tables["h"], rows, index.neighbor_index)
    if start:
        columns = slice(start)
        blocks["features"] = IndexedProjection(matrix, columns, features, rows, index.event_index)
    blocks["gathered"] = GatheredProjection(matrix, slice(stop, None), gathered, rows)
    return blocks
