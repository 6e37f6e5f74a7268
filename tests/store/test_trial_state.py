from hypothesis import given, settings
from hypothesis import strategies as st

from dygbench.config.plan import TrainingConfig
from dygbench.store.trial_state import TrialCheckpoint, TrialHistory


def simulate_training(scores, max_epochs, patience):
    """The scores that a trial sees before it stops, and its best epoch."""
    seen = []
    for score in scores[:max_epochs]:
        seen.append(score)
        if len(seen) - 1 - seen.index(max(seen)) >= patience:
            break
    return seen, seen.index(max(seen)) + 1


@settings(max_examples=300, derandomize=True, deadline=None)
@given(st.lists(st.integers(0, 5), min_size=1, max_size=12), st.integers(1, 14), st.integers(1, 5))
def test_truncate_to_equals_a_run_under_the_limits_or_refuses(scores, max_epochs, patience):
    best_epoch = scores.index(max(scores)) + 1
    stored = TrialCheckpoint({}, TrialHistory(scores, scores, best_epoch))
    expected_scores, expected_best_epoch = simulate_training(scores, max_epochs, patience)
    state = stored.truncate_to(TrainingConfig(max_epochs=max_epochs, patience=patience), True)
    if expected_best_epoch == best_epoch:
        assert state.history.validation == expected_scores
    else:
        assert state is None
