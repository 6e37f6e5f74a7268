"""How the checks evaluate a model that defines `refit`."""

import math

import numpy as np
import torch

from dygbench.checks.kind_profiles import KindProfile, Perturbation
from dygbench.checks.samples import NODES
from dygbench.data.containers import Array
from dygbench.data.links import LinkDataset
from dygbench.data.prepared import PreparedData
from dygbench.models.refit import RefitNetwork
from dygbench.tasks.refit import RefitTask
from dygbench.training.trial_stack import TrialStack

# Replaces a model's `refit_every`: it gives few fits, of which some precede each split's end.
SAMPLE_REFIT_EVERY = 1 / 3


class RefitProfile(KindProfile):
    """A row holds one test link's logits: of its true target, then of every node.

    Args:
        kind_profile: The profile of the data's kind, which selects the data that is resampled.
    """

    main_task = "link"
    has_queries = True
    row_description = "pairs"
    constant_loss = 2 * math.log(2)
    max_relative_loss = 0.8

    def __init__(self, kind_profile: KindProfile) -> None:
        self._kind_profile = kind_profile
        self.edge_case_description = kind_profile.edge_case_description

    def get_future_range(self, data: PreparedData) -> range:
        return self._kind_profile.get_future_range(data)

    def count_past_items(self, data: PreparedData) -> int:
        return self._kind_profile.count_past_items(data)

    def count_past_rows(self, data: PreparedData) -> int:
        links, start = LinkDataset(data), self.get_future_range(data).start
        first_link = start if data.metadata.kind_spec.is_stream else int(links.offsets[start])
        return first_link - int(links.get_split_span("test").start)

    @torch.no_grad()
    def compute_outputs(
        self, stack: TrialStack, node_indices: Array, perturbation: Perturbation
    ) -> Array:
        """With `reverse_columns`, each column is scored in a call of its own, last row first."""
        task, network = stack.task, stack.network.eval()
        assert isinstance(task, RefitTask) and isinstance(network, RefitNetwork)
        links, state, outputs = task.links, task.initial_state(network), []
        for index in links.get_batch_range("test"):
            stack.seed_rng(index)
            scorer = task.make_scorer(network, index, state)
            span = links.get_link_span(index)
            sources = links.source[span]
            columns = [links.target[span], *node_indices[:NODES, None].repeat(len(sources), 1)]
            if perturbation.reverse_columns:
                logits = torch.cat(
                    [scorer.compute_logits(sources[::-1], each[::-1]).flip(0) for each in columns]
                )
            else:
                pairs = np.tile(sources, len(columns)), np.concatenate(columns)
                logits = scorer.compute_logits(*pairs)
            outputs.append(logits.view(len(columns), -1).T)
        return np.asarray(torch.cat(outputs).numpy())
