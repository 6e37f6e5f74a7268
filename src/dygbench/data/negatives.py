"""Preparing link prediction: the positives, their negatives and the hard negatives of the test."""

from typing import Any

import numpy as np

from dygbench.config.link_settings import RANK_METRIC
from dygbench.config.plan import DatasetConfig
from dygbench.data.containers import Array, EventData, SnapshotData, SplitRanges
from dygbench.data.negative_samplers import (
    NEGATIVE_SAMPLERS,
    CandidateSampler,
    DyGLibSampler,
    TGBSampler,
)
from dygbench.data.positives import PositiveLinks
from dygbench.data.prepared import PreparedTargets
from dygbench.data.ranking import prepare_listed_candidates
from dygbench.data.sampling import ExclusionSampler, RandomStream, make_generator


def prepare_links(
    raw: SnapshotData | EventData, offsets: Array, splits: SplitRanges, dataset: DatasetConfig
) -> PreparedTargets:
    """The links of `raw`, with the negatives of the sampler that the protocol selects.

    Args:
        offsets: (batch + 1,) the index of the first edge of each snapshot or batch.
        splits: Each split's range of input steps or batches.
    """
    protocol = dataset.protocol
    name = protocol.event_negatives if dataset.kind_spec.is_stream else protocol.snapshot_negatives
    sampler_class = NEGATIVE_SAMPLERS[name]
    positives = PositiveLinks(raw, offsets, splits, dataset, sampler_class.keeps_orientation)
    arrays = {
        "link_source": positives.source,
        "link_target": positives.target,
        "link_offsets": positives.offsets,
        "link_times": raw.times,
        "link_destinations": positives.destinations,
    }
    # Settings at their default are left out, because the data's fingerprint covers `details`.
    details: dict[str, Any] = {"directed": positives.directed, "negatives": name}
    details |= {
        name: True for name in ("batch_average", "joint_stopping") if getattr(protocol, name)
    }
    targets = PreparedTargets(arrays, {"links": details}, {"unscored_links": 0})
    if raw.is_for_inference:
        is_withheld = raw.is_withheld if isinstance(raw, EventData) else None
        return targets | PreparedTargets(
            {} if is_withheld is None else {"link_withheld": is_withheld}
        )
    targets |= sampler_class.prepare_negatives(positives)
    if not protocol.hard_negatives or sampler_class is DyGLibSampler:
        return targets
    ranks_validation = dataset.select_by == RANK_METRIC
    if ranks_validation or sampler_class is TGBSampler:
        details["ranked"] = ["validation", "test"] if ranks_validation else ["test"]
    if sampler_class is TGBSampler:
        return targets | prepare_listed_candidates(positives)
    if ranks_validation:
        CandidateSampler.count_unscored_links(positives, "validation")
    return targets | _prepare_hard_negatives(positives)


def _prepare_hard_negatives(positives: PositiveLinks) -> PreparedTargets:
    """The candidates for ranking, and a historical negative for each test link.

    A link without a historical negative gets a random candidate.
    """
    num_unscored = CandidateSampler.count_unscored_links(positives, "test")
    candidates, links = positives.candidates, positives.list_links("test")
    fallback = positives.sample_targets(candidates, links, RandomStream.FALLBACK)
    historical, has_historical = _sample_historical_targets(positives, links)
    arrays = CandidateSampler.build_arrays(candidates)
    arrays["link_historical"] = np.where(has_historical, historical, fallback)
    share = float(has_historical[candidates.count[links] > 0].mean())
    return PreparedTargets(
        arrays, statistics={"unscored_links": num_unscored, "historical_share": share}
    )


def _sample_historical_targets(positives: PositiveLinks, links: Array) -> tuple[Array, Array]:
    """For each link, a candidate that its source was linked to in an earlier batch.

    Returns:
        The targets (link,), and the mask of the links that have such a candidate.
    """
    num_nodes, num_directions = positives.num_nodes, positives.num_directions
    pairs, first_index = np.unique(
        positives.encode_pairs(*positives.list_directed_pairs()), return_index=True
    )
    node, partner = np.divmod(pairs, num_nodes)
    # Sort each node's partners by the batch of their first link. A self-loop follows all batches.
    stride = len(positives.offsets)
    first_batch = positives.batch_index[first_index // num_directions]
    keys = node * stride + np.where(node == partner, stride - 1, first_batch)
    order = np.argsort(keys, kind="stable")
    keys, partner = keys[order], partner[order]
    node_start = np.searchsorted(keys, np.arange(num_nodes) * stride)
    partner_rank = np.argsort(order) - node_start[node]

    nodes, partners = positives.list_directed_pairs(links)
    groups = positives.group_pairs(links, nodes)
    source = positives.source[links].astype(np.int64)
    start = node_start[source]
    num_earlier = np.searchsorted(keys, source * stride + positives.batch_index[links]) - start
    excluded = partner_rank[np.searchsorted(pairs, positives.encode_pairs(nodes, partners))]
    ranks = ExclusionSampler.from_exclusions(
        groups[::num_directions], num_earlier, groups, excluded, num_nodes
    )
    # An earlier partner was a destination before, so it is no candidate for a new target.
    target_rank = positives.destination_rank[positives.target[links]]
    valid_mask = (target_rank < positives.count_known_destinations(links)) & (ranks.count > 0)
    sampled = ranks.sample(np.arange(len(links)), make_generator(RandomStream.HISTORICAL))
    return partner[np.where(valid_mask, start + sampled, 0)], valid_mask
