"""A model on generated data, and the dense matrices of its equations, as (target, source)."""

import torch
from helpers.model_cases import build_case, build_case_dataset

from dygbench.checks.samples import NODES, SampleVariant, generate_sample

NUM_STEPS = 15  # three windows
EYE = torch.eye(NODES, dtype=torch.float64)


class SequenceCase:
    def __init__(self, name, kind, directory, lags=None, **hyperparameters):
        self.raw = generate_sample(kind, "node_regression", SampleVariant())
        dataset = build_case_dataset(kind, lags=lags)
        self.task, self.network = build_case(name, self.raw, dataset, directory, **hyperparameters)
        self.model = getattr(self.network.model, "module", self.network.model)
        self.x = (
            torch.tensor(self.task.data["inputs"][:NUM_STEPS]).double().mT
        )  # (step, node, feature)

    def build_adjacency(self, step=0):
        """(target, source)"""
        raw, matrix = self.raw, torch.zeros_like(EYE)
        span = slice(*raw.offsets[step : step + 2]) if hasattr(raw, "offsets") else slice(None)
        matrix[raw.target[span], raw.source[span]] = torch.tensor(raw.weight[span]).double()
        return matrix

    def read_window(self, step, lags):
        return self.x[[max(earlier, 0) for earlier in range(step - lags + 1, step + 1)]]

    def compute_embeddings(self):
        state, outputs = None, []
        for window in list(self.task.iter_batches("train"))[:3]:
            [output], state = self.network(window, state)
            outputs.append(self.network.decoder(output, None)[:, 0].mT)
        return torch.cat(outputs)


def invert_nonzero(values):
    return torch.where(values > 0, 1 / values, 0)


def build_chebyshev_terms(adjacency, k):
    adjacency = adjacency * (1 - EYE)
    inverse_sqrt = invert_nonzero(adjacency.sum(0).sqrt())
    terms = [EYE, -inverse_sqrt[:, None] * adjacency * inverse_sqrt]
    while len(terms) < k:
        terms.append(2 * terms[1] @ terms[-1] - terms[-2])
    return terms[:k]


def build_gcn_matrix(adjacency):
    adjacency = adjacency * (1 - EYE) + EYE
    inverse_sqrt = adjacency.sum(1) ** -0.5
    return inverse_sqrt[:, None] * adjacency * inverse_sqrt


def apply_linear(layer, x):
    return x @ layer.weight.T + layer.bias
