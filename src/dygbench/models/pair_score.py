"""The link head of a series or snapshot model that defines `score_pairs`."""

from collections.abc import Collection

import torch
from torch import Tensor

from dygbench.models.base import TrialModel
from dygbench.models.blocks.heads import PairScore
from dygbench.models.hooks import check_hook_output
from dygbench.ops.pairs import PairIndex

_MAX_GATHERED_ELEMENTS = 1 << 23  # per endpoint and call; it bounds the memory for ranking


class ModelPairScore(PairScore):
    """It needs the embeddings of all nodes.

    Args:
        model: It is not registered as a submodule, since the network already holds it.
        argument_names: The parameters of `model.score_pairs`.
        num_nodes: The length of the embeddings' node axis.
    """

    def __init__(
        self, model: TrialModel[object], argument_names: Collection[str], num_nodes: int
    ) -> None:
        super().__init__()
        self._models = (model,)
        self._argument_names, self._num_nodes = argument_names, num_nodes

    def count_trials(self, num_embedded_trials: int) -> int:
        """The length of the logits' trial axis, given that of the embeddings."""
        [model] = self._models
        lengths = (len(each) for each in model.parameters() if each.requires_grad)
        return next(lengths, num_embedded_trials) if model.has_trial_axis else 1

    def project_embeddings(self, embeddings: Tensor) -> Tensor:
        """(trial or 1, step x node, dim)"""
        return embeddings.permute(1, 0, 3, 2).flatten(1, 2)

    def forward(self, projected: Tensor, pairs: PairIndex) -> Tensor:
        size = max(1, _MAX_GATHERED_ELEMENTS // projected.shape[2])
        chunks = zip(pairs.source.split(size), pairs.target.split(size), strict=True)
        return torch.cat([self._score_chunk(projected, *chunk) for chunk in chunks], dim=1)

    def _score_chunk(self, projected: Tensor, source: Tensor, target: Tensor) -> Tensor:
        [model] = self._models
        arguments = {}
        for name, index in (("source", source), ("target", target)):
            if name in self._argument_names:
                arguments[name] = projected.index_select(1, index)
            if f"{name}_nodes" in self._argument_names:
                arguments[f"{name}_nodes"] = index % self._num_nodes
        shape = self.count_trials(len(projected)), len(source)
        return check_hook_output(model, "score_pairs", model.score_pairs(**arguments), shape)
