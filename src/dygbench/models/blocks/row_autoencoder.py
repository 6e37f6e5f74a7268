"""What the autoencoders of adjacency rows share. Their output layer has a unit per node."""

from itertools import pairwise

from torch import Tensor, nn

from dygbench.models.blocks.limits import require_at_most

MAX_NODES = 10_000
EDGE_THRESHOLD = 0.5  # subtracted from a reconstructed entry, so that its sign is the decision


def check_node_count(label: str, num_nodes: int) -> None:
    """Raise `ModelError` if `num_nodes` exceeds `MAX_NODES`."""
    advice = "It reconstructs the whole adjacency matrix; use it on a smaller graph."
    require_at_most(label, "nodes", num_nodes, MAX_NODES, advice)


def build_dense_layers(*widths: int, negative_slope: float = 0) -> nn.Sequential:
    """Linear layers, each followed by a leaky ReLU.

    With torch's default initialization, the differences between the rows would vanish in the depth
    of an autoencoder, so they get He's.
    """
    layers = nn.Sequential()
    for input_width, output_width in pairwise(widths):
        linear = nn.Linear(input_width, output_width)
        nn.init.kaiming_uniform_(linear.weight, negative_slope)
        layers.extend([linear, nn.LeakyReLU(negative_slope)])
    return layers


def compute_weighted_error(square_sum: Tensor, on_edges: Tensor, beta: float) -> Tensor:
    """|(a' - a) b|^2 for a binary a, where b is `beta` on edges and 1 elsewhere.

    Args:
        square_sum: |a'|^2, so that neither a nor b is needed as a dense matrix.
        on_edges: (edge,) the entries of a' at which a is 1.
    """
    return square_sum + ((beta * (on_edges - 1)).square() - on_edges.square()).sum()
