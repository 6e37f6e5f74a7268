"""The trained part of a model that defines `refit`: a score of two frozen embeddings."""

import inspect
from typing import Any

import torch
from torch import Tensor, nn

from dygbench.errors import ModelError
from dygbench.models.hooks import (
    check_hook_output,
    check_hooks,
    defines_method,
    list_hook_arguments,
)
from dygbench.ops.row_padding import apply_rowwise

_PAIR_ARGUMENTS = ("source", "target")
_HIDDEN_WIDTH = 32
_MIN_NORM_PRODUCT = 1e-12


def defines_refit(model_class: object) -> bool:
    return isinstance(model_class, type) and defines_method(model_class, "refit")


def check_refit_class(model_class: Any) -> None:
    """Raise `ModelError` unless `model_class` implements the interface in docs/embeddings.md."""
    name = model_class.__name__
    if not issubclass(model_class, nn.Module):
        raise ModelError(f"{name} must be a subclass of torch.nn.Module.")
    check_hooks(model_class, ("refit", "score_pairs"))
    if defines_method(model_class, "forward"):
        raise ModelError(
            f"{name} defines `refit`, so its `forward` would be ignored. A pair score of its own "
            "is `score_pairs(self, source, target)`."
        )
    pair_arguments = list_hook_arguments(model_class, "score_pairs", _PAIR_ARGUMENTS)
    if pair_arguments not in (None, _PAIR_ARGUMENTS):
        raise ModelError(f"{name}.score_pairs must take (self, source, target).")
    signature = inspect.signature(model_class.refit)
    try:
        signature.bind(None, None, None)
    except TypeError:
        raise ModelError(
            f"{name}.refit must take (self, history, previous), not {signature}."
        ) from None


class RefitNetwork(nn.Module):
    """Maps the embeddings of sources and targets, each (pair, dim), to logits (pair,).

    Attributes:
        refit_seed: (1,) the seed of the fits. It is a buffer, so stored weights reproduce them.
    """

    refit_seed: Tensor

    def __init__(self, module: Any, refit_seed: Tensor) -> None:
        super().__init__()
        self.register_buffer("refit_seed", refit_seed)
        has_score = defines_method(type(module), "score_pairs")
        is_trainable = any(parameter.requires_grad for parameter in module.parameters())
        if is_trainable and not has_score:
            raise ModelError(
                f"{type(module).__name__} has parameters, but no `score_pairs` to train them. "
                "Create what `refit` trains inside `refit`, and return it with the embeddings."
            )
        self.score: Any = module if has_score else InvariantPairScore()
        self.calibration = Calibration() if has_score and not is_trainable else nn.Identity()

    def forward(self, source: Tensor, target: Tensor) -> Tensor:
        scores = self.score.score_pairs(source, target)
        return self.calibration(
            check_hook_output(self.score, "score_pairs", scores, (len(source),))
        )


class InvariantPairScore(nn.Module):
    """An MLP on what a rotation of all embeddings preserves, so that fits need no alignment."""

    def __init__(self) -> None:
        super().__init__()
        self.mlp = nn.Sequential(
            nn.Linear(5, _HIDDEN_WIDTH), nn.ReLU(), nn.Linear(_HIDDEN_WIDTH, 1)
        )

    def score_pairs(self, source: Tensor, target: Tensor) -> Tensor:
        product = (source * target).sum(dim=1)
        source_norm, target_norm = source.norm(dim=1), target.norm(dim=1)
        cosine = product / (source_norm * target_norm).clamp(min=_MIN_NORM_PRODUCT)
        distance = (source - target).norm(dim=1)
        features = torch.stack([product, cosine, source_norm, target_norm, distance], dim=1)
        # asinh is logarithmic in large values, whose scale is the model's choice.
        return apply_rowwise(lambda rows: self.mlp(rows.asinh()), features)[:, 0]


class Calibration(nn.Module):
    """exp(a) x + b: turns a score into a logit, and preserves the order of the pairs."""

    def __init__(self) -> None:
        super().__init__()
        self.log_scale = nn.Parameter(torch.zeros(1))
        self.bias = nn.Parameter(torch.empty(1).uniform_(-0.01, 0.01))

    def forward(self, scores: Tensor) -> Tensor:
        return self.log_scale.exp() * scores + self.bias
