"""The index structures of the fused attention kernel, built once per batch and layer."""

import numpy as np
import torch

from dygbench.data.containers import Array
from dygbench.ops.neighbor_index import NeighborIndex


class AttentionIndex:
    """A layer's neighbors. Its outputs are `num_isolated` nodes without any, then the connected.

    Args:
        neighbor_index: (connected node, neighbor) indices into the `num_inputs` input nodes.
        event_index: (connected node, neighbor) indices into the `num_events` feature rows.
        valid_mask: (connected node, neighbor), false in padding.
    """

    def __init__(
        self,
        neighbor_index: Array,
        event_index: Array,
        valid_mask: Array,
        num_isolated: int,
        num_inputs: int,
        num_events: int,
    ) -> None:
        self.num_outputs = num_isolated + len(valid_mask)
        self.connected_rows = slice(num_isolated, self.num_outputs)
        self.neighbor_index = NeighborIndex(neighbor_index, valid_mask, num_inputs)
        self.event_index = NeighborIndex(event_index, valid_mask, num_events)
        # These three are (neighbor, connected node).
        self.neighbors = torch.from_numpy(neighbor_index.T.copy())
        self.events = torch.from_numpy(event_index.T.copy())
        self.score_mask = torch.from_numpy(np.where(valid_mask.T.copy(), 0, np.float32("-inf")))
