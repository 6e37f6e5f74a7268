import numpy as np
import torch
from scipy.sparse import csr_array

from dygbench.loaders.link_history import LinkHistory
from dygbench.models.snapshots import dyngem
from dygbench.models.snapshots.dyngem import DynGEM, RowAutoencoder


def build_autoencoder(node_count):
    torch.manual_seed(0)
    autoencoder = RowAutoencoder(dim=3)
    autoencoder.add_nodes(node_count)
    for parameter in autoencoder.double().parameters():
        parameter.data.normal_(0, 0.5)
    return autoencoder


def make_adjacency(node_count):
    upper = np.triu(np.random.default_rng(0).random((node_count, node_count)) < 0.3, 1)
    return torch.tensor(upper | upper.T).double()


def compute_dense_outputs(autoencoder, s):
    """The codes and the reconstruction."""
    h = (s @ autoencoder.input_weight + autoencoder.input_bias).relu()
    layers = [layer for layer in autoencoder.modules() if isinstance(layer, torch.nn.Linear)]
    activations = [h := (h @ layer.weight.T + layer.bias).relu() for layer in layers]
    return activations[1], h @ autoencoder.output_weight.T + autoencoder.output_bias


def test_batch_gradients_sum_to_those_of_the_dense_loss(monkeypatch):
    monkeypatch.setattr(dyngem, "ALPHA", 0.3)
    monkeypatch.setattr(dyngem, "NU", 0.2)
    autoencoder, s, beta = build_autoencoder(9), make_adjacency(9), 5
    parameters = list(autoencoder.parameters())
    y, reconstruction = compute_dense_outputs(autoencoder, s)
    loss = ((reconstruction - s) * (1 + (beta - 1) * s)).square().sum()
    loss = loss + 0.3 * (s * (y[:, None] - y).square().sum(dim=2)).sum()
    loss = loss + 0.2 * sum((w.abs() + w.square()).sum() for w in parameters if w.dim() == 2)
    for batch in np.array([7, 0, 3]), np.array([8, 1, 2, 6, 5, 4]):
        autoencoder.compute_loss(csr_array(s.numpy()), batch, beta).backward()
        autoencoder.add_penalty_gradients(len(batch) / 9)
    expected = torch.autograd.grad(loss, parameters)
    assert all(gradient.any() for gradient in expected)
    torch.testing.assert_close([parameter.grad for parameter in parameters], expected)


def test_score_is_the_symmetrized_reconstruction_which_new_nodes_do_not_change():
    autoencoder, s = build_autoencoder(9), make_adjacency(9)
    _, reconstruction = compute_dense_outputs(autoencoder, s)
    autoencoder.add_nodes(11)
    padded = csr_array(np.pad(s.numpy(), (0, 2)))
    embeddings = autoencoder.factorize_reconstruction(padded)
    u, v = torch.cartesian_prod(torch.arange(9), torch.arange(9)).T
    scores = DynGEM(11, 3, 5, 1, 1, 1).score_pairs(embeddings[u], embeddings[v]).view(9, 9)
    torch.testing.assert_close(scores, (reconstruction + reconstruction.T) / 2 - 0.5)


def test_refit_reconstructs_the_latest_snapshot_and_continues_from_its_weights():
    source, target = np.array([[0, 1, 2, 0, 3, 4], [1, 2, 3, 2, 1, 4]])

    def build_history(offsets):
        span = slice(offsets[-1])
        ones = np.ones(offsets[-1])
        return LinkHistory(5, source[span], target[span], ones, ones, np.array(offsets), True)

    torch.manual_seed(0)
    model = DynGEM(5, dim=16, beta=2, first_epochs=120, later_epochs=1, refit_every=1)
    embeddings, autoencoder = model.refit(build_history([0, 3, 6]), None)
    u, v = torch.cartesian_prod(torch.arange(4), torch.arange(5)).T
    is_edge = model.score_pairs(embeddings[u], embeddings[v]) > 0
    assert torch.stack([u, v], 1)[is_edge].tolist() == [[0, 2], [1, 3], [2, 0], [3, 1]]
    # An empty snapshot takes no step, and node 4, with only a loop, had an empty row before too.
    later, _ = model.refit(build_history([0, 3, 6, 6]), (embeddings, autoencoder))
    torch.testing.assert_close(later[4], embeddings[4])
