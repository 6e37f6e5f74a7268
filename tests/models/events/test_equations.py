"""The event models' fused paths against their definitions and an independent dense reference."""

import numpy as np
import pytest
import torch
from helpers.dense_event_models import DenseReference, score_link
from helpers.event_data import (
    MODELS,
    REFIT_MODELS,
    TRAINED,
    build_event_dataset,
    build_event_task,
    build_events,
    make_random_events,
    prepare_event_data,
)
from torch.testing import assert_close

from dygbench.config.plan import Trial
from dygbench.loaders.event_history import Queries
from dygbench.ops.dispatch import disable_fused_kernels
from dygbench.training.trial_stack import build_stacks
from dygbench.training.trial_state import TrialState
from dygbench.utils.tensor_trees import map_tensors

EMBEDDING_MODELS = ["jodie", "dyrep", "tgat", "tgn", "graphmixer", "ctan"]
REFERENCE_CASES = [
    ("jodie", {}),
    ("dyrep", {}),
    ("dyrep", {"neighbors": 2}),
    ("tgat", {"layers": 3, "neighbors": 2}),
    ("tgn", {"layers": 1}),
    ("tgn", {"dim": 4}),
    ("tgn", {"layers": 2, "gnn_ratio": 0.5}),
]


def create_low_degree_events():
    """Few nodes have had a second neighbor, or even a second event. Node features are wide."""
    rng = np.random.default_rng(0)
    source = rng.integers(12, size=48)
    target = np.where(np.arange(48) % 20 == 19, 12, source + 12)
    features = rng.normal(size=(24, 12)).astype(np.float32)
    return build_events(source, target, np.arange(48), nodes=24, node_features=features)


STREAMS = {
    "features": ("standard", make_random_events(events=60, nodes=16, span=40)),
    "no_features": (
        "published",
        make_random_events(events=60, nodes=16, features=0, span=40, bipartite=True),
    ),
    "low_degree": ("standard", create_low_degree_events()),
}


@pytest.fixture
def nan_filled_allocations():
    """In deterministic mode, torch fills new tensors with NaN."""
    torch.use_deterministic_algorithms(True)
    yield
    torch.use_deterministic_algorithms(False)


@pytest.mark.usefixtures("nan_filled_allocations")
@pytest.mark.parametrize("stream", STREAMS)
@pytest.mark.parametrize("name", [name for name in TRAINED if name not in REFIT_MODELS])
@pytest.mark.parametrize("route", ["oneDNN"], indirect=True)
def test_definition_equals_fused_kernels(route, tmp_path, name, stream):
    """In training mode, on stacked trials, and with the row padding that oneDNN needs."""
    protocol, raw = STREAMS[stream]
    dataset = build_event_dataset(protocol, batch_size=8)
    task = build_event_task(
        prepare_event_data(tmp_path, raw, dataset), MODELS[name], dataset, torch.float64
    )
    trials = [TrialState(task, Trial(seed=seed, lr=0.01, weight_decay=0)) for seed in range(3)]
    stack = build_stacks(task, trials)[0]
    network = stack.network.train()
    for module in network.modules():
        if isinstance(module, torch.nn.Dropout):  # its kernel draws other masks
            module.eval()

    def compute_logits_and_gradients():
        results, state = [], task.initial_state(network)
        for batch_index, batch in enumerate(task.iter_batches("train")):
            stack.seed_rng(0, batch_index)
            state = task.update_state(network, batch.past, map_tensors(torch.Tensor.detach, state))
            if len(batch.queries.sources):
                logits = task.compute_logits(network, state, batch.past, batch.queries)
                parameters = list(network.parameters())
                grads = torch.autograd.grad(logits.sin().sum(), parameters, materialize_grads=True)
                results.append((logits, grads))
        return results

    fused = compute_logits_and_gradients()
    with disable_fused_kernels():
        definition = compute_logits_and_gradients()
    assert len(fused) > 2
    assert_close(fused, definition, rtol=1e-9, atol=1e-11)


@pytest.mark.parametrize("stream", STREAMS)
@pytest.mark.parametrize("name", EMBEDDING_MODELS)
def test_embed_nodes_returns_the_embeddings_that_forward_scores(tmp_path, name, stream):
    protocol, raw = STREAMS[stream]
    dataset = build_event_dataset(protocol, batch_size=8)
    task = build_event_task(
        prepare_event_data(tmp_path, raw, dataset), MODELS[name], dataset, torch.float64
    )
    network = task.build_model().double().eval()
    model = next(module for module in network.modules() if hasattr(module, "score"))
    state = task.initial_state(network)
    for batch in task.iter_batches("train"):
        past, queries = batch.past, batch.queries
        state = task.update_state(network, past, state)
        if not len(queries.sources):
            continue
        endpoints = torch.column_stack([queries.sources, queries.candidates])
        times = queries.times.repeat_interleave(3)
        embeddings = model.embed_nodes(state, past, endpoints.flatten(), times)
        if name != "graphmixer":  # a plain module has no trial axis
            [embeddings] = embeddings
        rows = embeddings.unflatten(0, endpoints.shape)
        logits = [torch.cat([score_link(model.score, u, v) for v in others]) for u, *others in rows]
        assert_close(torch.stack(logits), task.compute_logits(network, state, past, queries)[0])


@pytest.mark.usefixtures("nan_filled_allocations")
@pytest.mark.parametrize("stream", STREAMS)
@pytest.mark.parametrize(("name", "hyperparameters"), REFERENCE_CASES)
def test_model_equals_dense_reference(tmp_path, name, hyperparameters, stream):
    protocol, raw = STREAMS[stream]
    dataset = build_event_dataset(protocol, batch_size=8)
    data = prepare_event_data(tmp_path, raw, dataset)
    task = build_event_task(data, MODELS[name], dataset, torch.float64, **hyperparameters)
    torch.manual_seed(0)
    network = task.build_model().double().eval()
    parameters = list(network.parameters())
    reference = DenseReference(name, network, data, hyperparameters.get("neighbors", 5))
    state = task.initial_state(network)
    for batch in task.iter_batches("train"):
        loss, state = task.compute_loss(network, batch, state)
        past, queries = batch.past, batch.queries
        reference.observe_events(past.latest.position.tolist())
        if not len(batch.samples):
            assert loss is None
            state = map_tensors(torch.Tensor.detach, state)
            continue
        rows = zip(queries.sources, queries.candidates, queries.times, strict=True)
        expected = torch.stack(
            [reference.score_candidates(int(u), vs.tolist(), t, past.now) for u, vs, t in rows]
        )
        with torch.no_grad():
            assert_close(task.compute_logits(network, state, past, queries)[0], expected)
        expected_loss = -(
            expected[:, 0].sigmoid().log() + (1 - expected[:, 1].sigmoid()).log()
        ).mean()
        assert_close(loss[0], expected_loss)
        gradients = [
            torch.autograd.grad(value, parameters, materialize_grads=True)
            for value in (loss, expected_loss)
        ]
        assert_close(*gradients)
        state = map_tensors(torch.Tensor.detach, state)


@pytest.mark.parametrize("name", ["jodie", "dyrep", "tgat", "tgn"])
def test_model_in_float32_agrees_with_float64(route, tmp_path, name):
    """At a size at which the products can dispatch to oneDNN."""
    dataset = build_event_dataset(batch_size=256)
    data = prepare_event_data(
        tmp_path, make_random_events(events=1100, nodes=500, features=20), dataset
    )
    results = []
    for dtype in (torch.float32, torch.float64):
        task = build_event_task(data, MODELS[name], dataset, dtype, dim=96)
        torch.manual_seed(0)
        network = task.build_model().to(dtype).eval()
        state = task.initial_state(network)
        for batch in task.iter_batches("train"):
            loss, state = task.compute_loss(network, batch, map_tensors(torch.Tensor.detach, state))
        results.append((loss, *torch.autograd.grad(loss, list(network.parameters()))))
    assert_close(*results, check_dtype=False, atol=1e-6, rtol=1e-3)


@pytest.mark.parametrize("name", EMBEDDING_MODELS)
def test_model_gives_identical_candidates_exactly_equal_logits(route, tmp_path, name):
    """At any row index of a product, since otherwise rounding would decide their ranks."""
    raw = make_random_events(events=300, nodes=40, features=0)
    raw = build_events(
        raw.source, raw.target, raw.times, nodes=300, node_features=np.ones((300, 1))
    )
    task = build_event_task(prepare_event_data(tmp_path, raw), MODELS[name], dim=96)
    network, past = task.build_model().eval(), task.get_past(0)
    state = task.initial_state(network)
    for count in (3, 37, 101, 259):
        candidates = torch.arange(40, 40 + count).expand(3, -1)
        queries = Queries(past, torch.arange(3), candidates, past.now.expand(3))
        with torch.no_grad():
            logits = task.compute_logits(network, state, past, queries)
        assert logits.equal(logits[..., :1].expand_as(logits))
