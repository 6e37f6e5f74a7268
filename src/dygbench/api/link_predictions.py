"""The most likely destinations of sources, and the scores of pairs, after the data's end."""

import logging
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from dygbench.api.inference import BIPARTITE_PREFIXES, has_bipartite_prefixes, list_display_ids
from dygbench.api.inference_data import InferenceGraph, prepare_for_inference
from dygbench.data.containers import Array, EventData, SnapshotData
from dygbench.data.events import normalize_events
from dygbench.data.future import (
    append_placeholder_event,
    append_placeholder_snapshot,
    get_step_length,
)
from dygbench.data.links import MAX_RANKED_PAIRS, RANKED_ROWS, Score
from dygbench.data.prepared import PreparedData
from dygbench.errors import DataError, UserError
from dygbench.io.node_lists import read_node_list
from dygbench.io.tabular.timestamps import format_timestamp
from dygbench.tasks.definitions.base import take_names
from dygbench.training.inference import Ensemble

DEFAULT_TOP_K = 10
MAX_SCORED_PAIRS = 1_000_000_000

_logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class LinkQuery:
    """The arguments of `TrainedModel.predict_next` that concern links."""

    top_k: int | None = None
    sources: object = None
    pairs: object = None
    time: object = None

    def __post_init__(self) -> None:
        is_integer = isinstance(self.top_k, int | np.integer) and not isinstance(self.top_k, bool)
        if self.top_k is not None and not (is_integer and self.top_k > 0):
            raise UserError(f"`top_k` must be a positive integer, not {self.top_k!r}.")
        if self.pairs is not None and not (self.sources is None and self.top_k is None):
            raise UserError("`pairs` excludes `sources` and `top_k`: every given pair is scored.")


def predict_links(ensemble: Ensemble, source: InferenceGraph, query: LinkQuery) -> pd.DataFrame:
    """The columns source, target, rank and score."""
    data = _prepare_next_batch(ensemble, source, query.time)
    if query.pairs is not None:
        frame, nodes = _find_nodes(ensemble, data, source, query.pairs, ("source", "target"))
        return _score_pairs(ensemble, data, frame, nodes)
    links, history = data.links, slice(data.links.offsets[-2])
    endpoints = links.source[history], links.target[history]
    sources, targets = endpoints if links.directed else 2 * (np.concatenate(endpoints),)
    if query.sources is None:
        nodes = np.unique(sources)
        frame = pd.DataFrame({"source": take_names(list_display_ids(data.node_ids), nodes)})
    else:
        frame, node_columns = _find_nodes(ensemble, data, source, query.sources, ("source",))
        is_first = ~frame.duplicated().to_numpy()
        frame, nodes = frame[is_first], node_columns[is_first, 0]
    destinations, counts = np.unique(targets, return_counts=True)
    destinations = destinations[np.argsort(-counts, kind="stable")]  # this order breaks ties
    return _rank_destinations(ensemble, data, frame, nodes, destinations, query.top_k)


def _prepare_next_batch(ensemble: Ensemble, source: InferenceGraph, time: object) -> PreparedData:
    graph = source.graph
    if isinstance(graph, SnapshotData):
        if time is not None:
            raise UserError("`time` applies to events. On snapshots, the next one is predicted.")
        last_index, graph = len(graph.times) - 1, append_placeholder_snapshot(graph)
    else:
        assert isinstance(graph, EventData)
        graph = normalize_events(graph, ensemble.experiment.dataset.protocol)
        last_index = len(graph.times)
        graph = append_placeholder_event(graph, _resolve_query_time(graph, time))
    return prepare_for_inference(ensemble, replace(source, graph=graph), last_index)


def _resolve_query_time(graph: EventData, time: object) -> float:
    """By default, the median gap between events after the last one."""
    last_time = graph.times[-1].item()
    if time is None:
        return last_time + (get_step_length(graph.times).item() if np.ptp(graph.times) else 0)
    try:
        value = pd.to_datetime(str(time), utc=True).value if graph.dated else pd.to_numeric(time)
        is_valid = bool(last_time <= value < np.inf)
    except ValueError, TypeError, OverflowError:
        is_valid = False
    if not is_valid:
        raise UserError(
            f"`time` is {time!r}, but must be a {'date' if graph.dated else 'number'} at or after "
            f"the last event's, {format_timestamp(last_time, graph.dated)}."
        )
    return int(value) if value % 1 == 0 else float(value)


def _find_nodes(
    ensemble: Ensemble,
    data: PreparedData,
    source: InferenceGraph,
    table: object,
    roles: tuple[str, ...],
) -> tuple[pd.DataFrame, Array]:
    """The ids in `table`, and their indices (row, role), which are -1 for an unknown id."""
    node_ids, dataset = data.node_ids, ensemble.experiment.dataset
    prefixes = BIPARTITE_PREFIXES if has_bipartite_prefixes(node_ids) else ("", "")
    columns = read_node_list(
        table, roles, list_display_ids(node_ids), dataset, ensemble.training_data.metadata.columns
    )
    frame, index = pd.DataFrame(columns, dtype="str"), pd.Index(node_ids)
    nodes = np.column_stack(
        [
            index.get_indexer(prefix + frame[role])
            for prefix, role in zip(prefixes, roles, strict=False)
        ]
    )
    nodes[~source.is_present[nodes]] = -1
    if (is_unknown := (nodes < 0).any(axis=1)).any():
        example = frame.to_numpy()[nodes < 0][0]
        if is_unknown.all():
            raise DataError(f"No given id can be scored: {example!r}, for one, is not in the data.")
        _logger.warning(
            "%d rows have an id that is not in the data, such as %r. Their scores are empty.",
            *(is_unknown.sum(), example),
        )
    return frame, nodes


def _score_pairs(
    ensemble: Ensemble, data: PreparedData, frame: pd.DataFrame, nodes: Array
) -> pd.DataFrame:
    """`rank` is a pair's position among the given pairs of its source."""
    scores, rows = np.full(len(frame), np.nan, np.float32), np.flatnonzero((nodes >= 0).all(axis=1))
    with ensemble.open_link_scorer(data) as score:
        for chunk in np.split(rows, range(RANKED_ROWS, len(rows), RANKED_ROWS)):
            scores[chunk] = _score_block(score, data, nodes[chunk, 0], nodes[chunk, 1:])[:, 0]
    ranks = pd.Series(scores).groupby(frame["source"]).rank(method="first", ascending=False)
    return frame.assign(rank=ranks.astype("Int64"), score=scores)


def _rank_destinations(
    ensemble: Ensemble,
    data: PreparedData,
    frame: pd.DataFrame,
    sources: Array,
    destinations: Array,
    top_k: int | None,
) -> pd.DataFrame:
    """A source without any destination to rank, such as an unknown one, gets one empty row."""
    rows = np.flatnonzero(sources >= 0)
    if len(rows) * len(destinations) > MAX_SCORED_PAIRS:
        raise UserError(
            f"{len(rows):,} sources x {len(destinations):,} destinations exceed the limit of "
            f"{MAX_SCORED_PAIRS:,} pairs. Give fewer `sources`."
        )
    top_k = min(top_k or DEFAULT_TOP_K, len(destinations))
    targets = np.full((len(sources), top_k), -1)
    scores = np.full(targets.shape, np.nan, np.float32)
    chunk_size = min(RANKED_ROWS, MAX_RANKED_PAIRS // len(destinations) or 1)
    with ensemble.open_link_scorer(data) as score:
        for chunk in np.split(rows, range(chunk_size, len(rows), chunk_size)):
            candidates = np.tile(destinations, (len(chunk), 1))
            logits = _score_block(score, data, sources[chunk], candidates)
            logits[candidates == sources[chunk, None]] = np.nan  # sorted last
            order = np.argsort(-logits, axis=1, kind="stable")[:, :top_k]
            targets[chunk], scores[chunk] = (
                destinations[order],
                np.take_along_axis(logits, order, 1),
            )
    is_scored = ~np.isnan(scores)
    row, column = np.divmod(np.flatnonzero(is_scored | (np.arange(top_k) == 0)), top_k)
    return pd.DataFrame(
        {
            "source": frame["source"].array[row],
            "target": take_names(
                list_display_ids(data.node_ids), np.where(is_scored, targets, -1)[row, column]
            ),
            "rank": pd.arrays.IntegerArray(column + 1, ~is_scored[row, column]),
            "score": scores[row, column],
        }
    )


def _score_block(score: Score, data: PreparedData, sources: Array, candidates: Array) -> Array:
    """Logits (row, k), from calls of at most `MAX_RANKED_PAIRS` candidates."""
    links = np.full(len(sources), len(data.links.source) - 1)
    starts = range(MAX_RANKED_PAIRS, candidates.shape[1], MAX_RANKED_PAIRS)
    return np.hstack([score(sources, block, links) for block in np.hsplit(candidates, starts)])
