"""The leak check of a model that reads the earlier events of the batch that it scores."""

import numpy as np
import torch

from dygbench.checks.kind_profiles import EventProfile, Perturbation
from dygbench.checks.samples import EVENTS, NODES, TIED_EVENTS
from dygbench.config.specs import TASK_SPECS
from dygbench.data.containers import Array
from dygbench.data.prepared import PreparedData
from dygbench.loaders.event_history import Queries
from dygbench.models.base import StreamTrialModel
from dygbench.tasks.events import StreamTask
from dygbench.training.trial_stack import TrialStack
from dygbench.types import TaskName


class QueryHistoryProfile(EventProfile):
    """A row is computed from an event's source and time alone.

    It holds the logits of every node as the target, or the source's embedding if the task has
    labels. The rows of the `TIED_EVENTS` count as past, although their own targets and features
    are resampled, so a model fails if it reads an event at its query's time.
    """

    leak_message = (
        "Under `history: query`, a prediction depends on an event that is not earlier than its "
        "query. Pass `queries.points.before` to each call of `past.neighbors` and `past.degrees`, "
        "and share nothing between the rows of a batch."
    )

    def __init__(self, task: TaskName) -> None:
        self.main_task, self.has_queries = task, not TASK_SPECS[task].has_node_labels

    def get_future_range(self, data: PreparedData) -> range:
        return range(TIED_EVENTS.start, EVENTS)

    def count_past_items(self, data: PreparedData) -> int:
        return super().count_past_items(data) + len(TIED_EVENTS)

    @torch.no_grad()
    def compute_outputs(
        self, stack: TrialStack, node_indices: Array, perturbation: Perturbation
    ) -> Array:
        task, network = stack.task, stack.network.eval()
        assert isinstance(task, StreamTask) and isinstance(network, StreamTrialModel)
        state = self._replay_history(stack)
        nodes = torch.as_tensor(node_indices[:NODES])
        columns = torch.arange(len(nodes))
        columns = columns.flip(0) if perturbation.reverse_columns else columns
        outputs = []
        for index, batch in enumerate(task.iter_batches("test")):
            state, past = task.update_state(network, batch.past, state), batch.past
            sources, times = batch.queries.sources, batch.queries.times
            stack.seed_rng(index)
            if self.has_queries:
                queries = Queries(past, sources, nodes[columns].repeat(len(sources), 1), times)
                outputs.append(task.compute_logits(network, state, past, queries)[0][:, columns])
            else:
                outputs.append(network.embed_nodes(state, past, sources, times)[0])
        return np.asarray(torch.cat(outputs).numpy())
