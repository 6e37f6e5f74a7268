"""DyGLib's held-out nodes, whose training events no model sees while it trains."""

import random

import numpy as np

from dygbench.config.plan import DatasetConfig
from dygbench.data.containers import Array, EventData
from dygbench.errors import DataError

_SEED = 2020


def sample_held_out_nodes(raw: EventData, num_training_events: int, share: float) -> Array:
    """`share` of all nodes, drawn from those with a later event, or all of those if they are fewer.

    DyGLib samples from a `set` of ids that count from 1, so the result depends on that set's
    iteration order, which is not always ascending.
    """
    sources, targets = (
        set((nodes[num_training_events:] + 1).tolist()) for nodes in (raw.source, raw.target)
    )
    population = tuple(sources.union(targets))
    count = min(int(share * len(raw.node_ids)), len(population))
    return np.array(random.Random(_SEED).sample(population, count), np.int64) - 1


def find_withheld_events(raw: EventData, num_training_events: int, dataset: DatasetConfig) -> Array:
    """(event,) the mask of the training events that have a held-out endpoint."""
    is_held_out = np.zeros(len(raw.node_ids), bool)
    share = dataset.protocol.held_out_share
    is_held_out[sample_held_out_nodes(raw, num_training_events, share)] = True
    is_withheld: Array = is_held_out[raw.source] | is_held_out[raw.target]
    is_withheld[num_training_events:] = False
    if is_withheld[:num_training_events].all():
        raise DataError(
            f"{dataset.name}: every training event has a held-out node. Lower the protocol's "
            f"`held_out_share`, which is {share}."
        )
    return is_withheld


def find_new_node_events(source: Array, target: Array, training_events: Array) -> Array:
    """(event,) the mask of the events with an endpoint that `training_events` (indices) lack."""
    is_seen = np.zeros(max(source.max(), target.max()) + 1, bool)
    is_seen[source[training_events]] = is_seen[target[training_events]] = True
    return np.asarray(~(is_seen[source] & is_seen[target]))
