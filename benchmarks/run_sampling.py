"""Selects the parts of a split on which a long epoch is timed."""

# A stream is timed on this many runs of consecutive batches per phase.
SAMPLED_RUNS, WARMUP_BATCHES, TIMED_BATCHES = 3, 2, 4


def sample_runs(num_items, run_length, num_runs):
    """Slices of `run_length` items at the centers of `num_runs` equal parts of a sequence.

    A sequence that has no more items than the runs would is returned whole, as one slice.
    """
    if num_items <= run_length * num_runs:
        return [slice(0, num_items)]
    centers = ((2 * index + 1) * num_items // (2 * num_runs) for index in range(num_runs))
    starts = (center - run_length // 2 for center in centers)
    return [slice(start, start + run_length) for start in starts]


def sample_windows(num_windows, max_windows):
    """The indices of at most `max_windows` evenly spaced windows."""
    indices = range(num_windows)
    return [index for run in sample_runs(num_windows, 1, max_windows) for index in indices[run]]


def sample_stream_runs(num_batches):
    """Runs of batches. The last `TIMED_BATCHES` of each are timed; the others fill the memory."""
    return sample_runs(num_batches, WARMUP_BATCHES + TIMED_BATCHES, SAMPLED_RUNS)
