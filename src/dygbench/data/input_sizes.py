"""The sizes of prepared data that a model may depend on."""

from dygbench.data.node_features import NodeFeatureReader
from dygbench.data.prepared import PreparedData


def get_input_sizes(data: PreparedData) -> dict[str, int]:
    """Return `num_nodes`, `num_features` and, if edges can have any, `num_edge_features`."""
    sizes = {"num_nodes": data.metadata.nodes}
    if not data.metadata.kind_spec.is_stream:
        if data.graph.features is not None:
            sizes["num_edge_features"] = data.graph.features.shape[1]
        return sizes | {"num_features": NodeFeatureReader(data).width}
    return sizes | {
        "num_features": data.events.node_features.shape[1],
        "num_edge_features": data.events.features.shape[1],
    }
