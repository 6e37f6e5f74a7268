"""What a model sees under `dyglib`, and how `tgb` ranks its candidates."""

import numpy as np
import pytest
import torch
from helpers import event_data
from helpers.api_study import run_in_process
from helpers.projects import Project
from torch import nn

from dygbench.config.models import resolve_model_class
from dygbench.config.plan import TrainingConfig, Trial
from dygbench.data.links import LinkDataset
from dygbench.data.prepare import prepare_graph
from dygbench.evaluation.scoring import JointScore
from dygbench.search.stopping import find_stop_point
from dygbench.training.trial_state import TrialState


class NeighborCounter(nn.Module):
    """Its logit is the candidate's number of visible events, and its state the events received."""

    query_history = True

    def __init__(self, stream):
        super().__init__()
        self.offset = nn.Parameter(torch.zeros(()))

    def initial_state(self):
        return torch.zeros(0, dtype=torch.long)

    def update(self, state, past):
        state = torch.cat([state, past.latest.position])
        visible = past.neighbors(torch.arange(len(past.node_features)), 100, before=10**9).events
        assert set(visible.flatten().tolist()) - {-1} == set(state.tolist())
        return state

    def forward(self, state, past, queries):
        points = queries.points
        return self.offset + past.degrees(points.nodes, points.before)[points.places[:, 1:]]


class BatchNeighborCounter(NeighborCounter):
    query_history = False


def build_task(model, protocol="dyglib", **settings):
    dataset = event_data.build_event_dataset(protocol, **settings)
    data = prepare_graph(event_data.make_random_events(events=400, span=150), dataset)
    spec = event_data.MODELS.get(model) or resolve_model_class(model, ["events"])
    return event_data.build_event_task(data, spec, dataset)


def make_trial_state(task):
    return TrialState(task, Trial(seed=0, lr=0, weight_decay=0))


@pytest.mark.parametrize("model_class", [NeighborCounter, BatchNeighborCounter])
@pytest.mark.parametrize(
    ("split", "pass_index"), [("train", 0), ("validation", 0), ("test", 0), ("test", 1)]
)
def test_forward_sees_the_events_before_its_query(model_class, split, pass_index):
    task = build_task(model_class)
    predictions = event_data.predict_event_split(task, make_trial_state(task), split)
    links, times = LinkDataset(task.data).list_passes(split)[pass_index], task.data.times
    events, expected = np.arange(len(times)), []
    for link in links.get_samples(split).link:
        is_visible = events < links.offsets[links.find_batch_index(link)]
        if model_class.query_history:
            is_visible = times < times[link]
        if split == "train":
            is_visible &= ~links.is_skipped
        node = links.target[link]
        expected.append((is_visible & ((links.source == node) | (links.target == node))).sum())
    assert predictions[f"positive{links.suffix}"].tolist() == expected


def test_state_receives_only_the_events_of_its_pass():
    task = build_task(NeighborCounter, batch_size=4)
    network, links = task.build_model(), LinkDataset(task.data)
    earlier = [links.get_samples(split).link for split in ("train", "validation")]
    for each in task.list_passes("test"):
        state = each.initial_state(network)
        for past in [
            *each.iter_warmup_batches("test"),
            *(b.past for b in each.iter_batches("test")),
        ]:
            state = each.update_state(network, past, state)
        own = each.loader.links
        last_batch = own.list_batch_links(own.get_batch_range("test")[-1])
        assert [*state.tolist(), *last_batch] == [
            *np.concatenate(earlier),
            *own.get_samples("test").link,
        ]


def test_withheld_events_read_as_padding_in_training():
    task = build_task(NeighborCounter)
    past = list(task.iter_batches("train"))[-1].past
    withheld = torch.as_tensor(np.flatnonzero(task.data.links.is_withheld[: past.count]))
    assert len(withheld) and (past.sources(withheld) == -1).all()
    assert not past.features(withheld).any()


@pytest.mark.parametrize("model", ["jodie", "tgn"])
def test_chunked_scoring_gives_the_same_ranks(model, monkeypatch):
    task = build_task(model, "tgb")
    member = make_trial_state(task)
    expected = event_data.predict_event_split(task, member)
    for name in ("_MAX_PAIRS", "_PAIRS_PER_CHUNK"):
        monkeypatch.setattr(f"dygbench.models.blocks.stream.score.{name}", 100)
    actual = event_data.predict_event_split(task, member)
    for name, values in expected.items():
        np.testing.assert_allclose(actual[name], values, atol=1e-6)


def test_joint_stopping_needs_both_scores_to_hold():
    scores = [(0.7, 0.7), (0.7, 0.7), (0.9, 0.6), (0.6, 0.9), (0.95, 0.95)]
    member, best_epochs = make_trial_state(build_task(NeighborCounter)), []
    for pair in scores:
        member.end_epoch(1.0, JointScore(*pair), higher_is_better=True)
        best_epochs.append(member.history.best_epoch)
    assert best_epochs == [1, 2, 2, 2, 5]
    history = member.history
    stop = find_stop_point(history.validation, TrainingConfig(patience=2), True, history.secondary)
    assert stop == (4, 2, "converged")


def test_report_covers_both_protocols(tmp_path):
    project = Project(tmp_path).create_files()
    entry = {"kind": "events", "path": "calls.csv"}
    study = {
        "name": "tiny",
        "datasets": [
            {"name": base, **entry, "protocol": {"base": base, "batch_size": 30}}
            for base in ("dyglib", "tgb")
        ],
        "models": [{"name": "jodie", "grid": {"dim": 4, "lr": 0.01, "weight_decay": 0}}],
        "seeds": {"selection": 1, "assessment": 1},
        "training": {"max_epochs": 1},
    }
    run_in_process(study, tmp_path)
    page = "".join(path.read_text() for path in project.report.glob("*.html"))
    assert "only whole earlier batches for JODIE" in page
    assert "among up to 31 negatives: all other destinations" in page
    assert "ap_historical_new_node" in "".join(p.read_text() for p in project.report.rglob("*.csv"))
