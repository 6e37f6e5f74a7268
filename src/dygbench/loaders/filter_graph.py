"""The `graph` argument of a plain module's `forward`."""

from torch import Tensor

from dygbench.errors import ModelError
from dygbench.loaders.graph_filters import GraphFilter
from dygbench.loaders.graph_window import GraphWindow


class FilterGraph:
    """The graph of one step, or those of several. Values on several have a leading step axis.

    Args:
        graphs: The window that contains the steps.
        step_indices: The indices of the steps in that window.
    """

    def __init__(self, graphs: GraphWindow, step_indices: range) -> None:
        assert graphs.sequence is not None
        self._sequence, self._rows = graphs.sequence, graphs.rows
        self._steps = graphs.steps[step_indices.start : step_indices.stop]

    def average_nodes(self, x: Tensor) -> Tensor:
        """From (..., node, feature) to (..., 1, feature), over the nodes that have occurred."""
        occurred = self._sequence.mask_occurred(self._steps, self._rows)
        if occurred is None:
            return x.mean(dim=-2, keepdim=True)
        weights = occurred.to(x).unsqueeze(1).squeeze(0)
        return weights / weights.sum(dim=-1, keepdim=True).clamp(min=1) @ x

    def terms(self, filter: GraphFilter, x: Tensor) -> list[Tensor]:
        """Each of a filter's terms applied to `x` (..., node, feature), shaped like `x`."""
        if any(relation.previous for relation, _ in filter.list_terms()):
            raise ModelError(f"`graph.terms` cannot apply {filter}, which reads an earlier graph.")
        steps = self._steps[:1] if self._sequence.static else self._steps
        node_major = x.flatten(0, 1) if len(steps) > 1 else x.movedim(-2, 0)
        columns = node_major.reshape(len(node_major), -1)
        terms = self._sequence.apply_terms(filter, steps, self._rows, columns)
        if len(steps) > 1:
            return [term.view(x.shape) for term in terms]
        return [term.view(node_major.shape).movedim(0, -2) for term in terms]
