import pytest

from dygbench.training.static.graphs import RecordedGraph


@pytest.fixture
def replays(monkeypatch):
    """The graph of each replay."""
    graphs, replay = [], RecordedGraph.replay
    monkeypatch.setattr(RecordedGraph, "replay", lambda self: (graphs.append(self), replay(self)))
    return graphs
