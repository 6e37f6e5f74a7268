"""The check of whether a model gets the full speed of the GPU engine. It needs no GPU."""

from dygbench.checks.model_under_test import ModelUnderTest
from dygbench.training.runtime import emulate_gpu
from dygbench.training.static.probe import probe_task


class SlowOnGPU(Exception):
    """The model is correct. The message says what it lacks on a GPU, and which line causes that."""


def check_capture(subject: ModelUnderTest) -> None:
    """On a GPU, its trials are stacked and each step is one CUDA graph"""
    with emulate_gpu():
        support = probe_task(subject.build_task(), is_trusted=False)
    if obstacles := support.describe_obstacles():
        raise SlowOnGPU(f"It gives the same results more slowly, because {'; '.join(obstacles)}.")
