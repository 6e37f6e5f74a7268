"""When each node first occurs, so that nodes of later steps can be excluded from statistics."""

import numpy as np

from dygbench.data.containers import Array, ptr_to_group_index
from dygbench.data.prepared import PreparedData


def find_first_steps(data: PreparedData) -> Array:
    """(node,) the first step with an edge, a feature row or a label of the node.

    A node that never occurs gets the number of steps.
    """
    first_steps = np.zeros(data.metadata.nodes, np.int64)
    graph, features = data.graph, data.node_features
    has_all_rows = features.dense is not None and len(features.dense) > 1
    # `uniform` negatives are drawn from all nodes, so they are all known from step 0.
    if has_all_rows or (data.has_links and data.links.sampler_name == "uniform"):
        return first_steps
    first_steps += len(data.times)
    occurrences = [(graph.offsets, graph.source), (graph.offsets, graph.target)]
    if features.rows is not None:
        occurrences.append((features.rows.offsets, features.rows.node))
    for offsets, nodes in occurrences:
        np.minimum.at(first_steps, nodes, ptr_to_group_index(offsets))
    if data.has_node_targets:
        is_labeled = ~np.isnan(data.node_targets.values[:, 0])
        first_labels = is_labeled.argmax(axis=0)
        np.minimum(first_steps, first_labels, out=first_steps, where=is_labeled.any(axis=0))
    return first_steps


def find_training_nodes(data: PreparedData, first_steps: Array) -> Array | None:
    """The nodes of the training inputs and targets; None if training computes no others."""
    in_training = first_steps < data.metadata.parts["train"][1] + data.metadata.task_spec.lead
    if data.graph.exists is not None or in_training.all():
        return None
    return np.flatnonzero(in_training)
