"""The stored graphs."""

import numpy as np
import pytest
from helpers import sequence_data

from dygbench.data.prepare import prepare_graph


def test_graph_norm_is_the_geometric_mean_of_training_singular_values(tmp_path):
    graphs = sequence_data.make_random_graphs(10, 150, 400)
    raw = sequence_data.build_snapshot_data(graphs, 150)
    norms = []
    for graph in filter(None, graphs[:6]):
        adjacency = np.zeros((150, 150))
        adjacency[tuple(np.array(list(graph)).T)] = 1
        norms.append(np.linalg.norm(adjacency, 2))
    data = prepare_graph(raw, sequence_data.build_sequence_dataset(raw), tmp_path)
    assert data.graph.norm == pytest.approx(np.exp(np.log(norms).mean()), rel=1e-5)
