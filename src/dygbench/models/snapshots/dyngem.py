"""DynGEM (Goyal et al., "DynGEM: Deep Embedding Method for Dynamic Graphs", 2017)."""

from typing import Any

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor, nn
from torch.nn.functional import linear, pad
from torch.optim.adam import adam

from dygbench.data.containers import Array
from dygbench.loaders.link_history import LinkHistory
from dygbench.models.blocks.limits import require_at_least
from dygbench.models.blocks.row_autoencoder import (
    EDGE_THRESHOLD,
    build_dense_layers,
    check_node_count,
    compute_weighted_error,
)
from dygbench.ops.sparse import SparseOperand, sparse_matmul

ALPHA = 1e-5  # the weight of the distances between linked nodes' codes
NU = 1e-6  # the weight of the L1 and L2 penalties
_BATCH_SIZE = 128
_ADAM_OPTIONS: dict[str, Any] = {
    "lr": 1e-3,
    "eps": 1e-3,  # a smaller one scales the penalties up, which erases the weights of idle nodes
    "beta1": 0.9,
    "beta2": 0.999,
    "weight_decay": 0.0,
    "amsgrad": False,
    "maximize": False,
    "fused": True,
}
_INPUT_INIT_BOUND = 0.1


class DynGEM(nn.Module):
    """An autoencoder of the rows s_i of the latest snapshot's symmetrized adjacency matrix, which
    starts from the previous fit's weights. The score of (i, j) is the mean of its reconstructions
    of s_ij and s_ji. `beta` weights the errors on edges.

    Departures: only the input and the output grow as nodes arrive; the hidden widths are 5, 3 and 1
    times `dim`. The output is linear, since a ReLU would tie most pairs at 0. It is trained with
    Adam on batches of the nodes that have an edge, not with SGD on batches of edges. Edge weights
    are ignored. `lr` and `weight_decay` apply only to the calibration of the score.
    """

    label = "DynGEM"
    kinds = ("snapshots",)
    extra_bytes = (0, 2e5)  # its first and last layers have weights for each node
    tasks = ("link",)
    grid = {
        "lr": [1e-2],
        "weight_decay": [0.0],
        "dim": [100],
        "beta": [5],
        "first_epochs": [30],
        "later_epochs": [5],
        "refit_every": [1],
    }

    def __init__(
        self,
        nodes: int,
        dim: int,
        beta: float,
        first_epochs: int,
        later_epochs: int,
        refit_every: float,
    ) -> None:
        super().__init__()
        require_at_least(
            self.label, 1, dim=dim, first_epochs=first_epochs, later_epochs=later_epochs
        )
        check_node_count(self.label, nodes)
        self.dim, self.beta, self.refit_every = dim, beta, refit_every
        self.first_epochs, self.later_epochs = first_epochs, later_epochs

    def refit(
        self, history: LinkHistory, previous: tuple[Tensor, RowAutoencoder] | None
    ) -> tuple[Tensor, RowAutoencoder]:
        autoencoder = RowAutoencoder(self.dim) if previous is None else previous[1]
        autoencoder.add_nodes(history.num_nodes)
        adjacency = history.build_adjacency(history.num_batches - 1, symmetric=True)
        adjacency.setdiag(0)
        adjacency.eliminate_zeros()
        autoencoder.run_epochs(
            adjacency, self.first_epochs if previous is None else self.later_epochs, self.beta
        )
        return autoencoder.factorize_reconstruction(adjacency), autoencoder

    def score_pairs(self, source: Tensor, target: Tensor) -> Tensor:
        (source_row, source_column), (target_row, target_column) = (
            embeddings.chunk(2, dim=1) for embeddings in (source, target)
        )
        products = (source_row * target_column).addcmul_(target_row, source_column)
        return products.sum(dim=1) / 2 - EDGE_THRESHOLD


class RowAutoencoder(nn.Module):
    """`input_weight`, `output_weight` and `output_bias` have a row per node."""

    def __init__(self, dim: int) -> None:
        super().__init__()
        self.input_weight = nn.Parameter(torch.empty(0, 5 * dim))
        self.input_bias = nn.Parameter(torch.zeros(5 * dim))
        self.encoder = nn.Sequential(nn.ReLU(), *build_dense_layers(5 * dim, 3 * dim, dim))
        self.decoder = build_dense_layers(dim, 3 * dim, 5 * dim)
        self.output_weight = nn.Parameter(torch.empty(0, 5 * dim))
        self.output_bias = nn.Parameter(torch.empty(0))

    @torch.no_grad()
    def add_nodes(self, num_nodes: int) -> None:
        """Grow to `num_nodes` nodes. The new ones are reconstructed as 0, and change no other."""
        num_new, width = num_nodes - len(self.input_weight), len(self.input_bias)
        new_rows = torch.empty(num_new, width).uniform_(-_INPUT_INIT_BOUND, _INPUT_INIT_BOUND)
        self.input_weight = nn.Parameter(torch.cat([self.input_weight, new_rows]))
        self.output_weight = nn.Parameter(pad(self.output_weight, (0, 0, 0, num_new)))
        self.output_bias = nn.Parameter(pad(self.output_bias, (0, num_new)))

    def run_epochs(self, adjacency: csr_array, num_epochs: int, beta: float) -> None:
        """Train on the nodes that have an edge, from a new optimizer state."""
        linked_nodes = np.flatnonzero(np.diff(adjacency.indptr))
        weights: list[Any] = list(self.parameters())
        exp_avgs, exp_avg_sqs = ([torch.zeros_like(w) for w in weights] for _ in range(2))
        steps = [torch.zeros(()) for _ in weights]
        for _ in range(num_epochs):
            nodes = linked_nodes[torch.randperm(len(linked_nodes)).numpy()]
            for start in range(0, len(nodes), _BATCH_SIZE):
                batch = nodes[start : start + _BATCH_SIZE]
                self.compute_loss(adjacency, batch, beta).backward()
                self.add_penalty_gradients(len(batch) / len(nodes))
                gradients = [weight.grad for weight in weights]
                # `torch.optim.Adam` would import torch's compiler, which takes seconds.
                adam(weights, gradients, exp_avgs, exp_avg_sqs, [], steps, **_ADAM_OPTIONS)
                self.zero_grad()

    def encode_rows(self, rows: csr_array) -> Tensor:
        """The codes y, (row, dim), of `rows` (row, node)."""
        operand = SparseOperand.from_scipy(rows, self.input_bias)
        return self.encoder(sparse_matmul(operand, self.input_weight) + self.input_bias)

    def compute_loss(self, adjacency: csr_array, nodes: Array, beta: float) -> Tensor:
        """The sum over i in `nodes` of |(s'_i - s_i) b_i|^2 + `ALPHA` sum_j s_ij |y_i - y_j|^2."""
        row, column = adjacency[nodes].nonzero()
        encoded, index = np.unique(np.concatenate([nodes, column]), return_inverse=True)
        codes = self.encode_rows(adjacency[encoded])
        own_codes, neighbor_codes = codes[index].split([len(nodes), len(column)])
        outputs = linear(self.decoder(own_codes), self.output_weight, self.output_bias)
        error = compute_weighted_error(outputs.square().sum(), outputs[row, column], beta)
        distances = (own_codes[row] - neighbor_codes).square()
        return error + ALPHA * distances.sum()

    @torch.no_grad()
    def add_penalty_gradients(self, share: float) -> None:
        """Add the gradient of `share` x `NU` (|W| + W^2), summed over all weight matrices."""
        for weight in self.parameters():
            if weight.dim() == 2 and weight.grad is not None:
                weight.grad.add_(weight.sign().add_(weight, alpha=2), alpha=share * NU)

    @torch.no_grad()
    def factorize_reconstruction(self, adjacency: csr_array) -> Tensor:
        """Each node's two factors, concatenated: s'_ij is i's first times j's second."""
        hidden = self.decoder(self.encode_rows(adjacency))
        bias = self.output_bias[:, None]
        return torch.cat([hidden, torch.ones_like(bias), self.output_weight, bias], dim=1)
