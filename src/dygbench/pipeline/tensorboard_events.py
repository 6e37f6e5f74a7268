"""Learning curves as TensorBoard event files, with a run directory per trial.

results/tensorboard/<study>/<data set>/<model>/<step>/<model configuration>/<trial>/
"""

import io
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from importlib.util import find_spec
from itertools import filterfalse
from pathlib import Path
from typing import Any

from dygbench.config.plan import Trial
from dygbench.errors import StudyError
from dygbench.evaluation.records import AssessOutput, TrainOutput, TrialRecord
from dygbench.pipeline.jobs import ExperimentJob, Job, TrainJob
from dygbench.pipeline.resources import is_training_job
from dygbench.store.paths import StudyPaths, format_config_name, slugify_name
from dygbench.types import ModelConfig
from dygbench.utils.throttle import Throttle

_FILE_PREFIX = "events.out.tfevents."
_CHECKSUM_BYTES = 4  # after each event


def get_event_directory(paths: StudyPaths) -> Path:
    return paths.root / "results" / "tensorboard" / slugify_name(paths.study)


def require_tensorboard() -> None:
    if find_spec("tensorboard") is None:
        raise StudyError("tensorboard: the package is not installed. `pip install tensorboard`.")


def export_finished_curves(jobs: Iterable[Job]) -> None:
    """Write the curves of finished `jobs` that ran without the option `tensorboard`."""
    for job in jobs:
        if isinstance(job, ExperimentJob) and is_training_job(job):
            content, writer = job.output.read_bytes(), CurveWriter(job)
            if isinstance(job, TrainJob):
                records = TrainOutput.model_validate_json(content).trials
            else:
                records = AssessOutput.model_validate_json(content).runs
            writer.write_records(filterfalse(writer.has_curve, records))


@dataclass
class _Curve:
    path: Path
    num_epochs: int = 0  # written or buffered
    # (wall time, epoch, training loss, validation score)
    buffer: list[tuple[float, int, float, float]] = field(default_factory=list)


class CurveWriter:
    """Appends each epoch of a job's trials once.

    A job replaces a trial's earlier files and starts at epoch 1, so that a resumed curve has
    neither a gap nor the epochs that were lost after its checkpoint. TensorBoard's own writers
    would keep a thread and an open file per trial.
    """

    def __init__(self, job: ExperimentJob) -> None:
        names = map(slugify_name, (job.dataset.name, job.experiment.model.name))
        self._directory = get_event_directory(job.paths).joinpath(*names, job.step)
        self._validation_tag = f"validation/{job.dataset.select_by}"
        self._curves: dict[tuple[str, Trial], _Curve] = {}
        self._throttle = Throttle(self.flush)

    def _get_directory(self, model_config: ModelConfig, trial: Trial) -> Path:
        trial_name = format_config_name(trial.model_dump(exclude_none=True))
        return self._directory / format_config_name(model_config) / trial_name

    def has_curve(self, record: TrialRecord) -> bool:
        """Whether the trial's file ends with the last epoch of `record`.

        A run without the option may have continued or retrained the trial since it was written.
        """
        if not (curve := record.validation_curve):
            return True
        # The wall time, which this event lacks, is the first field of the stored one.
        event = self._build_event(None, len(curve), record.train_loss[-1], curve[-1])
        paths = self._get_directory(record.architecture, record.trial).glob(f"{_FILE_PREFIX}*")
        suffix = event.SerializeToString()
        return any(path.read_bytes()[:-_CHECKSUM_BYTES].endswith(suffix) for path in paths)

    def add_epochs(
        self,
        model_config: ModelConfig,
        trial: Trial,
        train_loss: Sequence[float],
        validation: Sequence[float],
    ) -> None:
        """Buffer the epochs of these complete curves that have not been added before."""
        key, now = (repr(sorted(model_config.items())), trial), time.time()
        if key not in self._curves:
            file_name = f"{_FILE_PREFIX}{time.time_ns()}"
            self._curves[key] = _Curve(self._get_directory(model_config, trial) / file_name)
        curve = self._curves[key]
        for index in range(curve.num_epochs, len(validation)):
            curve.buffer.append((now, index + 1, train_loss[index], validation[index]))
        curve.num_epochs = max(curve.num_epochs, len(validation))

    def write_records(self, records: Iterable[TrialRecord]) -> None:
        for each in records:
            self.add_epochs(each.architecture, each.trial, each.train_loss, each.validation_curve)
        self.flush()

    def flush_if_due(self) -> None:
        self._throttle.call_if_due()

    def flush(self) -> None:
        for curve in self._curves.values():
            if curve.buffer:
                self._append_buffer(curve)

    def _build_event(self, wall_time: float | None, epoch: int, loss: float, score: float) -> Any:
        from tensorboard.compat.proto.event_pb2 import Event

        event = Event(wall_time=wall_time, step=epoch)
        event.summary.value.add(tag="train/loss", simple_value=loss)
        event.summary.value.add(tag=self._validation_tag, simple_value=score)
        return event

    def _append_buffer(self, curve: _Curve) -> None:
        from tensorboard.compat.proto.event_pb2 import Event, SessionLog
        from tensorboard.summary.writer.record_writer import RecordWriter

        events = []
        if not curve.path.exists():
            curve.path.parent.mkdir(parents=True, exist_ok=True)
            for path in curve.path.parent.glob(f"{_FILE_PREFIX}*"):
                path.unlink()
            # START makes a running TensorBoard discard the points of the deleted files.
            start, now = SessionLog(status=SessionLog.START), curve.buffer[0][0]
            events += [
                Event(wall_time=now, file_version="brain.Event:2"),
                Event(wall_time=now, session_log=start),
            ]
        events += [self._build_event(*point) for point in curve.buffer]
        content = io.BytesIO()
        for event in events:
            RecordWriter(content).write(event.SerializeToString())
        with curve.path.open("ab") as file:
            file.write(content.getvalue())
        curve.buffer.clear()
