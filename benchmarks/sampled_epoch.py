"""Estimates the time of the engine's epoch from the batches on which the peer is timed."""

import time
from copy import copy
from unittest.mock import patch

import numpy as np
from run_sampling import TIMED_BATCHES, sample_stream_runs, sample_windows

from dygbench.evaluation.scoring import compute_selection_score
from dygbench.training.cohort import TrialCohort
from dygbench.training.trial_state import TrialState


class SampledEpoch:
    """A cohort whose models see only a sample of the batches.

    The loader and the negative sampler still go through every batch, and the validation score is
    computed on predictions of the full length, so only the models' time is scaled up.

    Args:
        max_windows: The number of windows per split of a series or of snapshots.
    """

    def __init__(self, task, trials, max_windows):
        self.task, self.max_windows = task, max_windows
        definition = task.data.metadata.task_spec.load_definition()
        self.num_predictions = len(definition.list_items(task.data, "validation")["period"])
        self.skipped_seconds = 0.0
        sampled_task = copy(task)
        sampled_task.iter_batches = lambda split, epoch=0: self._iter_sample(
            task.iter_batches(split, epoch), split
        )
        sampled_task.iter_warmup_batches = lambda split: self._iter_sample(
            task.iter_warmup_batches(split), "train"
        )
        self.cohort = TrialCohort(sampled_task, [TrialState(task, trial) for trial in trials])

    def estimate_seconds(self):
        """The CPU time of one whole epoch per trial."""
        members, self.skipped_seconds = self.cohort.members, 0.0
        with patch("dygbench.training.loops.compute_selection_score", self._compute_score):
            start_time = time.process_time()
            self.cohort.run_epoch()
            seconds = time.process_time() - start_time
        assert len(self.cohort.list_running()) == len(members), "a trial diverged and left early"
        return (seconds + self.skipped_seconds) / len(members)

    def _compute_score(self, data, metric, predictions):
        resized = {
            name: np.resize(values, self.num_predictions) for name, values in predictions.items()
        }
        return compute_selection_score(data, metric, resized)

    def _iter_sample(self, batches, split):
        factors = self._compute_scale_factors(split)
        for index, batch in enumerate(batches):
            if index in factors:
                start_time = time.process_time()
                yield batch
                self.skipped_seconds += (factors[index] - 1) * (time.process_time() - start_time)

    def _compute_scale_factors(self, split):
        """By the index of a sampled batch, how often its time counts: 0 for a warm-up batch."""
        loader = self.task.loader
        if not self.task.data.metadata.kind_spec.is_stream:
            sizes = [len(steps) for steps in loader.list_windows(split)]
            indices = sample_windows(len(sizes), self.max_windows)
            return dict.fromkeys(indices, sum(sizes) / sum(sizes[index] for index in indices))
        num_batches = len(loader.links.get_batch_range(split))
        runs = [range(num_batches)[run] for run in sample_stream_runs(num_batches)]
        timed = [index for run in runs for index in run[-TIMED_BATCHES:]]
        factors = {index: 0 for run in runs for index in run}
        return factors | dict.fromkeys(timed, num_batches / len(timed))
