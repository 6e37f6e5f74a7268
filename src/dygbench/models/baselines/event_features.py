"""The inputs of the baselines for event classification."""

import numpy as np

from dygbench.data.containers import UNLABELED, Array
from dygbench.data.event_labels import EventLabels
from dygbench.data.links import LinkDataset
from dygbench.data.prepared import PreparedData
from dygbench.models.baselines.link_features import compute_link_features
from dygbench.models.baselines.link_history import NO_LINK, LinkHistory, LinkIndex

# The features of each endpoint are averaged over this many of its latest events.
NUM_RECENT_EVENTS = 5


class EventFeatures:
    """An event's own features, and those of its endpoints' earlier batches. No label is read."""

    def __init__(self, data: PreparedData) -> None:
        self._events, self._links = data.events, data.links
        self._history = LinkHistory(LinkDataset(data))

    def compute_features(self, events: Array) -> Array:
        """(event, feature); NaN where undefined."""
        history, view = self._history, self._events
        source, target = self._links.source[events], self._links.target[events]
        blocks = [view.features[events]]
        blocks.append(compute_link_features(history, source, target[:, None], events))
        link_stops = history.get_link_stops(events)
        for nodes, index in ((source, history.roles[0]), (target, history.roles[-1])):
            entries = index.find_entries(nodes[:, None], link_stops)
            ranks = range(1, NUM_RECENT_EVENTS + 1)
            recent = np.hstack([index.get_latest_link(entries, rank) for rank in ranks])
            blocks += [view.node_features[nodes], *self._summarize_events(recent, events)]
        return np.hstack(blocks)

    def _summarize_events(self, recent: Array, events: Array) -> tuple[Array, Array]:
        """The time since the first of `recent` (event, rank), and the mean of their features."""
        times, valid_mask = self._events.times, recent != NO_LINK
        gaps = np.where(valid_mask[:, :1], times[events, None] - times[recent[:, :1]], np.nan)
        sums = np.einsum("er,erf->ef", valid_mask, self._events.features[recent])
        return gaps, sums / np.where(valid_mask[:, :1], valid_mask.sum(1, keepdims=True), np.nan)


def find_last_labels(data: PreparedData, events: Array) -> Array:
    """For each of `events`, its source's latest label in an earlier batch, or `UNLABELED`."""
    labels, links = EventLabels(data).values, data.links
    labeled_events = np.flatnonzero(labels != UNLABELED)
    index = LinkIndex(links.source[labeled_events, None])
    batch_starts = links.offsets[links.offsets.searchsorted(events, side="right") - 1]
    entries = index.find_entries(links.source[events], labeled_events.searchsorted(batch_starts))
    latest = index.get_latest_link(entries)
    return np.where(latest == NO_LINK, UNLABELED, labels[labeled_events[latest]])
