"""The trials of one `train` or `assess` job, from the leak check to their records."""

import logging
import math
from collections.abc import Mapping
from contextlib import nullcontext
from functools import partial
from pathlib import Path

from dygbench.config.plan import Experiment, Trial
from dygbench.config.source_hash import clear_source_cache
from dygbench.data.prepared import PreparedData
from dygbench.errors import UserError
from dygbench.evaluation.records import SelectedConfig, TrialRecord
from dygbench.pipeline.job_progress import ProgressWriter
from dygbench.pipeline.jobs import ExperimentJob
from dygbench.pipeline.log_labels import label_messages
from dygbench.pipeline.resources import uses_gpu
from dygbench.pipeline.tensorboard_events import CurveWriter
from dygbench.search.checkpoints import TrialHistory
from dygbench.store.generations import Generation, read_generation
from dygbench.store.paths import format_config_name
from dygbench.training.scheduler import run_concurrently
from dygbench.types import ModelConfig

_logger = logging.getLogger(__name__)


class TrialRunner:
    """Checks a user's model at each of `model_configs` for leaks, and raises `LeakError` if so.

    The checks fork, so the constructor runs them all before CUDA is initialized or a thread starts.
    """

    def __init__(self, job: ExperimentJob, model_configs: list[ModelConfig], assess: bool) -> None:
        self._job, self._model_configs, self._assess = job, model_configs, assess
        self._data_directory = job.paths.get_data_directory(job.dataset)
        self._checks: list[Generation] = []
        self._trial_directories: set[Path] = set()
        self._curves = CurveWriter(job) if job.plan.tensorboard else None
        if job.experiment.model.check_leaks and not job.experiment.model.is_built_in:
            from dygbench.pipeline.leak_check import check_for_leaks

            data = PreparedData(self._data_directory)
            self._checks = [
                check_for_leaks(job.experiment, model_config, data, job.paths.store, job.forced_by)
                for model_config in model_configs
            ]

    def run_trials(self, trials: list[Trial]) -> list[TrialRecord]:
        """The records of `trials` for each of the model configurations."""
        return self._run_architectures([trials] * len(self._model_configs), math.inf)

    def run_halving(self) -> list[TrialRecord]:
        from dygbench.search.halving import list_rungs, run_successive_halving

        experiment = self._job.experiment
        grid, all_trials = list_grid_points(experiment), experiment.list_selection_trials()

        def run_rung(points: list[SelectedConfig], until: float) -> list[TrialRecord]:
            goal = f"epoch {until}" if math.isfinite(until) else "the end"
            message = f"halving: {len(points)} of {len(grid)} configurations go on to {goal}"
            _logger.info("%s", message)
            trials = []
            for model_config in self._model_configs:
                chosen = {(p.lr, p.weight_decay) for p in points if p.architecture == model_config}
                trials.append([t for t in all_trials if (t.lr, t.weight_decay) in chosen])
            rungs = list_rungs(experiment.dataset.training, len(grid))
            return self._run_architectures(trials, until, sum(epoch >= until for epoch in rungs))

        return run_successive_halving(
            experiment.dataset.select_by, experiment.dataset.training, grid, run_rung
        )

    def list_unchanged_model_files(self) -> list[Path]:
        """The user's files that the trials depend on, apart from the model's own.

        Raises:
            UserError: One of them has changed since this process read it.
        """
        model = self._job.experiment.model
        used = (read_generation(directory, model) for directory in self._trial_directories)
        generations = [*self._checks, *filter(None, used)]
        clear_source_cache()
        for path in (path for each in generations for path in each.list_changed_dependencies()):
            raise UserError(f"{path.name} changed during the run. Run the study again.")
        files = {path for each in generations for path in each.list_dependencies()}
        # The job's key covers the model's own file, unless a helper can use more of it.
        has_helpers = any(path.suffix == ".py" for path in files - {model.path})
        return sorted(files if has_helpers else files - {model.path})

    def _run_architectures(
        self, trials: list[list[Trial]], until: float, num_later_rungs: int = 0
    ) -> list[TrialRecord]:
        """`trials` has a list for each model configuration. On a GPU they train concurrently."""
        indexed = [(index, trial) for index, each in enumerate(trials) for trial in each]
        progress = ProgressWriter(self._job, indexed, until, num_later_rungs)
        functions = [
            partial(self._run_architecture, index, architecture_trials, until, progress)
            for index, architecture_trials in enumerate(trials)
            if architecture_trials
        ]
        try:
            results = run_concurrently(functions, "cuda" if uses_gpu(self._job) else "cpu")
        finally:
            progress.remove_file()
            if self._curves:
                self._curves.flush()
        return [record for records in results for record in records]

    def _run_architecture(
        self, index: int, trials: list[Trial], until: float, progress: ProgressWriter
    ) -> list[TrialRecord]:
        from dygbench.training.trials import train_trials

        job, model_config = self._job, self._model_configs[index]
        label = format_config_name(model_config)

        def publish_epoch(histories: Mapping[Trial, TrialHistory]) -> None:
            progress.update_trials(index, histories)
            if self._curves:
                for trial, each in histories.items():
                    self._curves.add_epochs(model_config, trial, each.train_loss, each.validation)
                self._curves.flush_if_due()

        with label_messages(label) if len(self._model_configs) > 1 else nullcontext():
            records = train_trials(
                job.experiment,
                model_config,
                trials,
                self._data_directory,
                job.paths.store,
                job.plan.device,
                self._assess,
                until,
                job.forced_by,
                self._checks[index].list_dependencies() if self._checks else None,
                publish_epoch,
            )
        progress.finish_trials(index, trials)
        if self._curves:
            self._curves.write_records(records)  # those from the store had no epoch to publish
        self._trial_directories |= {(job.paths.store / each.key).parent for each in records}
        return records


def list_grid_points(experiment: Experiment) -> list[SelectedConfig]:
    return [
        SelectedConfig.model_validate({"architecture": model_config, **optimizer_config})
        for model_config in experiment.list_model_configs()
        for optimizer_config in experiment.list_optimizer_configs()
    ]
