"""An event model after some batches, for comparison with its equations on the list of events."""

import math
from collections import Counter

import pytest
import torch
from helpers.model_cases import assert_equal_values_and_gradients, build_case, build_case_dataset

from dygbench.checks.samples import SampleVariant, generate_sample
from dygbench.loaders.event_history import Queries

RAW = generate_sample("events", "link", SampleVariant())
EVENTS = list(zip(RAW.source.tolist(), RAW.target.tolist(), RAW.times.tolist(), strict=True))
BATCH_SIZE = 25
SOURCES, CANDIDATES = [4, 0, 9, 22], [[1, 4, 7], [3, 2, 21], [0, 0, 15], [1, 5, 22]]


class StreamCase:
    def __init__(self, name, directory, num_batches, **axes):
        self.task, network = build_case(name, RAW, build_case_dataset("events"), directory, **axes)
        self.model = getattr(network, "module", network)
        self.model.pair_chunk_size = 5  # so that the queries take several chunks
        data, self.count = self.task.data, num_batches * BATCH_SIZE
        self.now, self.past = EVENTS[self.count][2], self.task.get_past(num_batches)
        self.nodes = torch.tensor(data.events.node_features).double()
        self.features = torch.tensor(data.events.features).double()
        self.duration = EVENTS[data.metadata.sizes["train"] - 1][2] - EVENTS[0][2]
        self.queries = Queries(self.past, *map(torch.tensor, (SOURCES, CANDIDATES, [self.now] * 4)))
        self.state = self.task.initial_state(network)
        for batch_index in range(num_batches + 1):
            self.state = self.task.update_state(
                network, self.task.get_past(batch_index), self.state
            )

    def list_history(self, node, before=None):
        """(event, neighbor, time), newest first."""
        earlier = enumerate(EVENTS[: self.count if before is None else before])
        return [(e, s + t - node, time) for e, (s, t, time) in earlier if node in (s, t)][::-1]

    def encode_time(self, gap, time_code=None):
        data = self.task.data
        scaled = (math.log1p(gap) - data.events.gap_mean) / data.events.gap_deviation
        angles = (time_code or self.model.time_code).frequency.flatten() * scaled
        return torch.cat([angles.cos(), angles.sin()])

    def assert_scores(self, score):
        torch.manual_seed(0)
        actual = self.model(self.state, self.past, self.queries).view(len(SOURCES), -1)
        rows = zip(SOURCES, CANDIDATES, strict=True)
        expected = torch.stack(
            [torch.cat([score(u, v) for v in candidates]) for u, candidates in rows]
        )
        assert_equal_values_and_gradients(actual, expected, self.model)

    def assert_walk_probabilities(self, walks, list_choices):
        """`walks` of two events start at `SOURCES`; `list_choices` gives (event, node, p)."""
        for start, nodes, events in zip(SOURCES, *walks, strict=True):
            expected = {
                (start, first, second, -1, first_event, second_event): p * q
                for first_event, first, p in list_choices(start, None)
                for second_event, second, q in list_choices(first, first_event)
            }
            drawn = Counter(map(tuple, torch.cat([nodes, events], dim=1).tolist()))
            assert drawn.keys() <= expected.keys()
            assert {walk: drawn[walk] / len(nodes) for walk in expected} == pytest.approx(
                expected, abs=0.01
            )


def pad_tokens(rows, length, width):
    return torch.stack([*rows, *torch.zeros(length - len(rows), width).double()])
