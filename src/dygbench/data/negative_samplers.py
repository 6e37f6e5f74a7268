"""The negative samplers of link prediction. A protocol setting selects one by name."""

from abc import ABC, abstractmethod
from typing import ClassVar

import numpy as np

from dygbench.data.containers import Array
from dygbench.data.dyglib_negatives import prepare_dyglib_negatives
from dygbench.data.event_labels import EventLabels
from dygbench.data.positives import PositiveLinks
from dygbench.data.prepared import PreparedData, PreparedTargets
from dygbench.data.sampling import (
    ExclusionSampler,
    RandomStream,
    is_run_start,
    make_generator,
    sort_unique,
)
from dygbench.errors import DataError
from dygbench.types import Split

# The stored name and dtype of each array of an `ExclusionSampler`.
_STORED_FIELDS = {
    "count": ("count", np.int32),
    "start": ("start", np.uint32),
    "excluded": ("holes", np.int64),
    "skipped": ("skipped", np.int32),
}


class NegativeSampler(ABC):
    """Gives each positive link one negative pair. No draw depends on a model or its seed.

    Attributes:
        name: The value of the protocol setting that selects it.
        replaces_source: Whether a negative's source can differ from its positive's.
        keeps_orientation: Whether an undirected link keeps the source that the data gives it.
        depends_on_epoch: Whether the training negatives are drawn anew in each epoch.
    """

    name: ClassVar[str]
    replaces_source: ClassVar[bool] = False
    keeps_orientation: ClassVar[bool] = False
    depends_on_epoch: ClassVar[bool] = True

    def __init__(self, data: PreparedData) -> None:
        self.data = data

    @classmethod
    @abstractmethod
    def prepare_negatives(cls, positives: PositiveLinks) -> PreparedTargets:
        """The arrays that an instance reads, among them the fixed evaluation negatives."""

    def has_negative(self, links: slice) -> Array:
        """(link,) bool. A link without a negative is not scored."""
        return np.ones(links.stop - links.start, bool)

    @abstractmethod
    def sample_pairs(
        self, links: Array, source: Array, split: Split, epoch: int
    ) -> tuple[Array, Array]:
        """The negatives' sources and targets, each (link,).

        Args:
            links: (link,) the indices of all links of `split` that are scored.
            source: (link,) their sources.
            epoch: Seeds the training negatives. It has no effect on the other splits.
        """


class DestinationSampler(NegativeSampler):
    """Keeps the source, and draws the target from each link's set of allowed destinations.

    Training negatives are drawn anew in each epoch.
    """

    @classmethod
    def build_arrays(cls, ranks: ExclusionSampler) -> dict[str, Array]:
        """The stored form of `ranks`, the allowed destination ranks of each link."""
        return {
            f"link_{cls.name}_{name}": array.astype(dtype, copy=False)
            for field, (name, dtype) in _STORED_FIELDS.items()
            if (array := getattr(ranks, field)) is not None
        }

    @classmethod
    def _build_all_arrays(
        cls, positives: PositiveLinks, ranks: ExclusionSampler
    ) -> dict[str, Array]:
        links = positives.list_links("validation", "test")
        negatives = positives.sample_targets(ranks, links, RandomStream.EVALUATION)
        return cls.build_arrays(ranks) | {"link_negative": negatives}

    def __init__(self, data: PreparedData) -> None:
        super().__init__(data)
        arrays = {
            field: data[key]
            for field, (name, _) in _STORED_FIELDS.items()
            if (key := f"link_{self.name}_{name}") in data
        }
        self._ranks = ExclusionSampler(span=data.metadata.nodes, **arrays)

    def has_negative(self, links: slice) -> Array:
        return self._ranks.count[links] > 0

    def sample_pairs(
        self, links: Array, source: Array, split: Split, epoch: int
    ) -> tuple[Array, Array]:
        if split != "train":
            return source, read_fixed_negatives(self.data, "link_negative", links)
        ranks = self._ranks.sample(links, make_generator(RandomStream.TRAINING, epoch))
        return source, self.data.links.destinations[ranks]

    def sample_distinct_targets(self, links: Array, max_count: int) -> tuple[Array, Array]:
        """(link, max_count) distinct targets, and the mask of those that are not padding."""
        generator = make_generator(RandomStream.RANKING, int(links[0]))
        ranks, valid_mask = self._ranks.sample_distinct(links, max_count, generator)
        return self.data.links.destinations[ranks], valid_mask


class CandidateSampler(DestinationSampler):
    """A destination with the target's history status: see `PositiveLinks.candidates`."""

    name = "candidates"

    @classmethod
    def prepare_negatives(cls, positives: PositiveLinks) -> PreparedTargets:
        num_unscored = {
            split: cls.count_unscored_links(positives, split) for split in positives.split_ranges
        }
        arrays = cls._build_all_arrays(positives, positives.candidates)
        return PreparedTargets(arrays, statistics={"unscored_links": num_unscored["test"]})

    @staticmethod
    def count_unscored_links(positives: PositiveLinks, split: Split) -> int:
        """How many links of `split` have no candidate. Raises `DataError` if none has one."""
        counts = positives.candidates.count[slice(*positives.split_ranges[split])]
        if not counts.any():
            raise DataError(
                f"{positives.dataset_name}: no negative can be drawn for any of the "
                f"{len(counts):,} links of the {split} split, so none can be scored. A negative "
                "needs another destination that the source is not linked to at that time: an "
                "earlier one if the true target was a destination before, else one that is new in "
                "the same split. Add data or change `split`."
            )
        return int(np.count_nonzero(counts == 0))


class NeverLinkedSampler(DestinationSampler):
    """A destination that occurs by the split's end, and is not linked to the source by then."""

    name = "never_linked"
    keeps_orientation = True

    @classmethod
    def prepare_negatives(cls, positives: PositiveLinks) -> PreparedTargets:
        num_nodes = positives.num_nodes
        stops, split_index = positives.index_splits()
        pairs = [
            sort_unique(positives.encode_pairs(*positives.list_directed_pairs(slice(stop))))
            for stop in stops
        ]
        groups = [index * num_nodes + keys // num_nodes for index, keys in enumerate(pairs)]
        ranks = ExclusionSampler.from_exclusions(
            split_index * num_nodes + positives.source,
            positives.count_destinations_before(stops)[split_index],
            np.concatenate(groups),
            positives.destination_rank[np.concatenate(pairs) % num_nodes],
            num_nodes,
        )
        cls._require_negatives(positives, ranks, positives.list_links("validation", "test"))
        if not ranks.count[slice(*positives.split_ranges["train"])].any():
            cls._require_negatives(positives, ranks, positives.list_links("train"))
        return PreparedTargets(cls._build_all_arrays(positives, ranks))

    @staticmethod
    def _require_negatives(positives: PositiveLinks, ranks: ExclusionSampler, links: Array) -> None:
        unscored = links[ranks.count[links] == 0]
        if len(unscored):
            node_id = positives.node_ids[positives.source[unscored[0]]]
            raise DataError(
                f"{positives.dataset_name}: no negative can be drawn for {len(unscored):,} links. "
                f"Node {node_id!r}, for example, is linked to every destination that could "
                "replace its target."
            )


class UniformSampler(NegativeSampler):
    """Two different nodes that the snapshot does not link, drawn once for all epochs."""

    name = "uniform"
    replaces_source = True
    depends_on_epoch = False

    @classmethod
    def prepare_negatives(cls, positives: PositiveLinks) -> PreparedTargets:
        links, num_partners = positives.list_links("train", "test"), positives.num_nodes - 1
        num_pairs = positives.num_nodes * num_partners
        generator, group = make_generator(RandomStream.EVALUATION), np.zeros(1, np.int64)
        sampled = []
        starts = np.flatnonzero(is_run_start(positives.batch_index[links]))
        for batch in np.split(links, starts[1:]):
            nodes, partners = positives.list_directed_pairs(batch)
            linked = nodes.astype(np.int64) * num_partners + partners - (partners > nodes)
            linked = linked[nodes != partners]
            pairs = ExclusionSampler.from_exclusions(
                group, group + num_pairs, np.zeros_like(linked), linked, num_pairs
            )
            if not pairs.count[0]:
                raise DataError(
                    f"{positives.dataset_name}: no negative can be drawn, because snapshot "
                    f"{positives.batch_index[batch[0]]} links every pair of nodes."
                )
            sampled.append(pairs.sample(np.zeros_like(batch), generator))
        source, target = np.divmod(np.concatenate(sampled), num_partners)
        source, target = source.astype(np.int32), (target + (target >= source)).astype(np.int32)
        return PreparedTargets({"link_negative_source": source, "link_negative": target})

    def sample_pairs(
        self, links: Array, source: Array, split: Split, epoch: int
    ) -> tuple[Array, Array]:
        return (
            read_fixed_negatives(self.data, "link_negative_source", links),
            read_fixed_negatives(self.data, "link_negative", links),
        )


class UnfilteredSampler(NegativeSampler):
    """Keeps the source, and draws any of a fixed set of destinations, even the true target."""

    keeps_orientation = True

    def sample_pairs(
        self, links: Array, source: Array, split: Split, epoch: int
    ) -> tuple[Array, Array]:
        if split != "train":
            return source, read_fixed_negatives(self.data, "link_negative", links)
        generator = make_generator(RandomStream.TRAINING, epoch)
        return source, generator.choice(self.data["link_training_destinations"], len(links))


class DyGLibSampler(UnfilteredSampler):
    """The destinations of the training events in training, and otherwise DyGLib's own draws."""

    name = "dyglib"

    @classmethod
    def prepare_negatives(cls, positives: PositiveLinks) -> PreparedTargets:
        return prepare_dyglib_negatives(positives)


class TGBSampler(UnfilteredSampler):
    """Every node from the least to the greatest destination."""

    name = "tgb"

    @classmethod
    def prepare_negatives(cls, positives: PositiveLinks) -> PreparedTargets:
        destinations = np.arange(positives.target.min(), positives.target.max() + 1, dtype=np.int32)
        count = len(positives.list_links("validation", "test"))
        negatives = make_generator(RandomStream.EVALUATION).choice(destinations, count)
        return PreparedTargets(
            {"link_training_destinations": destinations, "link_negative": negatives}
        )


class LabeledEventSampler(NegativeSampler):
    """For event classification: it selects the predicted events, and gives each no negative."""

    name = "none"
    keeps_orientation = True
    depends_on_epoch = False

    @classmethod
    def prepare_negatives(cls, positives: PositiveLinks) -> PreparedTargets:
        return PreparedTargets({})

    def has_negative(self, links: slice) -> Array:
        return EventLabels(self.data).mask_predicted(links)

    def sample_pairs(
        self, links: Array, source: Array, split: Split, epoch: int
    ) -> tuple[Array, Array]:
        """Each is (link, 0)."""
        negatives = np.empty((len(links), 0), source.dtype)
        return negatives, negatives


NEGATIVE_SAMPLERS: dict[str, type[NegativeSampler]] = {
    CandidateSampler.name: CandidateSampler,
    NeverLinkedSampler.name: NeverLinkedSampler,
    UniformSampler.name: UniformSampler,
    DyGLibSampler.name: DyGLibSampler,
    TGBSampler.name: TGBSampler,
    LabeledEventSampler.name: LabeledEventSampler,
}


def read_fixed_negatives(data: PreparedData, name: str, links: Array) -> Array:
    """The entries for `links` of the stored array `name`, which ends with the last link."""
    negatives = data[name]
    return negatives.take(links + (len(negatives) - len(data.links.source)))
