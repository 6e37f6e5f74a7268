"""The encoder, model, decoder and head of a sequence task, and the table of node states."""

import torch
from torch import Tensor, nn

from dygbench.loaders.windows import SegmentBatch, WindowBatch
from dygbench.models.base import TrialModel
from dygbench.utils.tensor_trees import map_tensors


class SequenceNetwork(nn.Module):
    """`forward` applies `encoder` and `model`. The task applies `decoder` and `head`."""

    def __init__(
        self, encoder: nn.Module, model: TrialModel[object], decoder: nn.Module, head: nn.Module
    ) -> None:
        super().__init__()
        self.encoder, self.model, self.decoder, self.head = encoder, model, decoder, head

    def forward(self, window: WindowBatch, table: object) -> tuple[list[Tensor | None], object]:
        """Embed a window's segments, starting from the states in `table`.

        Returns:
            Each segment's embeddings (step, trial or 1, dim, row), or None if it is `state_only`,
            and the next state table.
        """
        embeddings: list[Tensor | None] = []
        for batch in window.segment_batches:
            state_only = batch.segment.state_only
            with torch.set_grad_enabled(torch.is_grad_enabled() and not state_only):
                x = self.encoder(batch.features)
                output, state = self.model(x, batch.graphs, self._read_state(table, batch))
            embeddings.append(None if state_only else output)
            table = self._write_state(table, batch, state)
        return embeddings, table

    def _read_state(self, table: object, batch: SegmentBatch) -> object:
        if batch.table_indices is None or not self.model.node_state:
            return table
        axis, (indices, _) = self.model.node_axis, batch.table_indices
        return map_tensors(lambda leaf: leaf.index_select(axis, indices), table)

    def _write_state(self, table: object, batch: SegmentBatch, state: object) -> object:
        if batch.table_indices is None or not self.model.node_state:
            return state
        axis, (_, indices) = self.model.node_axis, batch.table_indices

        def allocate_table(leaf: Tensor) -> Tensor:
            shape = list(leaf.shape)
            shape[axis] = batch.segment.table_size
            return leaf.new_zeros(shape)

        table = map_tensors(allocate_table, state) if table is None else table
        return map_tensors(lambda old, new: old.index_copy(axis, indices, new), table, state)
