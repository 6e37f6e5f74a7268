"""The GPU engine, emulated on the CPU, against the fused kernels and its own eager steps."""

import numpy as np
import pytest
from helpers import event_data, sequence_data, static_cases
from helpers.static_cases import MODELS, list_data_names, prepare_case, train_cohort

from dygbench.training.runtime import emulate_gpu
from dygbench.training.static.engine import StaticEngine

PAPER_MODELS = [
    *("a3tgcn", "dcrnn", "gcrn_gru", "gcrn_lstm", "tgcn"),
    *("dyngesn", "evolvegcn_h", "evolvegcn_o", "gclstm", "lrgcn"),
    *("jodie", "dyrep", "tgat", "tgn"),
]
EXAMPLES = [name for name in MODELS if name.endswith("_example")]
CASES = [
    (model, data, protocol)
    for model in PAPER_MODELS + EXAMPLES
    for index, data in enumerate(list_data_names(MODELS[model]))
    for protocol in (["standard", "published"] if index in (0, 2) else ["standard"])
]
CASES += [
    (model, list_data_names(spec)[0], "standard")
    for model, spec in MODELS.items()
    if model not in (*PAPER_MODELS, *EXAMPLES, *static_cases.EAGER_MODELS)
]
# Each window of snapshots and each size of a batch of events needs its own capture, which is slow.
SHORT_DATA = {
    "classes": lambda: sequence_data.make_labeled_snapshots(3, presence=0.7, steps=14),
    "featured_links": lambda: sequence_data.make_featured_links(steps=14),
    # Rounding would break tied logits: every node occurs in training, and no validation pair is
    # both positive and negative.
    "events": lambda: event_data.make_random_events(seed=2, events=72, nodes=20, span=36),
}


def prepare_short_case(model, data, protocol="standard"):
    raw = SHORT_DATA[data]() if data in SHORT_DATA else None
    return prepare_case(model, data, protocol=protocol, raw=raw)


@pytest.mark.parametrize(("model", "data", "protocol"), CASES)
def test_recorded_steps_match_the_fused_kernels(
    model, data, protocol, monkeypatch, caplog, replays
):
    static_cases.disable_randomness(monkeypatch)
    case = prepare_short_case(model, data, protocol)
    expected = train_cohort(case)
    with emulate_gpu():
        actual = train_cohort(case)
    assert not caplog.messages
    assert len(replays) > len(set(replays)) > 0
    static_cases.assert_same_results(actual, expected)


@pytest.mark.parametrize("model", PAPER_MODELS + EXAMPLES)
def test_replayed_epochs_equal_eager_ones_with_dropout(model, monkeypatch, replays):
    case = prepare_short_case(model, list_data_names(MODELS[model])[0])
    with emulate_gpu():
        replayed = static_cases.collect_results(train_cohort(case))
        assert replays
        monkeypatch.setattr(StaticEngine, "_make_pool", lambda self: None)
        eager = static_cases.collect_results(train_cohort(case))
    for name, expected in eager.items():
        np.testing.assert_allclose(replayed[name], expected, 1e-11, 1e-11, err_msg=name)
