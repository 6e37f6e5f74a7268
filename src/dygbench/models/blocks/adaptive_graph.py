"""A dense adjacency matrix that is learned from node embeddings."""

from torch import Tensor

from dygbench.errors import ModelError

MAX_NODES = 10_000  # the matrix and its gradients then take about 2 GB


def require_node_limit(label: str, num_nodes: int) -> None:
    if num_nodes > MAX_NODES:
        raise ModelError(
            f"{label} learns a dense adjacency matrix, and takes at most {MAX_NODES:,} nodes; "
            f"the data has {num_nodes:,}."
        )


def compute_adaptive_adjacency(row_embeddings: Tensor, column_embeddings: Tensor) -> Tensor:
    """softmax(relu(E_1 E_2')), from two (node, width) tables. Each row sums to 1."""
    return (row_embeddings @ column_embeddings.T).relu().softmax(dim=1)


def propagate_dense(matrix: Tensor, x: Tensor) -> Tensor:
    """`matrix` (node, node) times `x` (node, ...), as one product."""
    return (matrix @ x.flatten(1)).view(x.shape)
