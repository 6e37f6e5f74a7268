"""The size, style, colors and encoding that all figures share."""

import io
import itertools
import math
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import matplotlib.style
import numpy as np
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from dygbench.data.containers import Array
from dygbench.report.results import ExperimentResult

type LineStyle = dict[str, Any]
FIGURE_WIDTH = 4.8  # inches
NUM_COLUMNS = 3  # of panels, and of the legend
# Okabe and Ito's colorblind-safe palette, and two colors of Paul Tol's.
_COLORS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#332288", "#882255")
_GRAYS = ("#222222", "#777777", "#aaaaaa")
_RC_PARAMS = {
    "font.size": 8.5,
    "text.parse_math": False,  # a dollar sign in a name is text
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "grid.color": "#ececec",
    "lines.linewidth": 1.1,
    "lines.markersize": 4,
    "pdf.fonttype": 42,  # publishers reject Type 3 fonts
    "svg.fonttype": "none",
    "svg.hashsalt": "dygbench",  # makes the output deterministic
}


@contextmanager
def use_plot_style() -> Iterator[None]:
    with matplotlib.style.context(["default", _RC_PARAMS]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        yield


def assign_line_styles(results: list[ExperimentResult]) -> dict[str, LineStyle]:
    """By model name: colored for models, gray and dashed for baselines, with distinct markers."""
    models = zip(itertools.cycle(_COLORS), itertools.cycle("osD^vPX"), itertools.repeat("-"))
    baselines = zip(itertools.cycle(_GRAYS), itertools.cycle("x+*<>"), itertools.cycle(["--", ":"]))
    styles = {r.name: next(baselines if r.experiment.model.baseline else models) for r in results}
    keys = ("color", "marker", "linestyle")
    return {name: dict(zip(keys, style, strict=True)) for name, style in styles.items()}


def create_figure(
    num_panels: int = 1, num_legend_entries: int = 0, height: float = 2.2, left: float = 0.7
) -> tuple[Figure, list[Axes]]:
    """Create a figure and its axes, which share their y axis.

    Args:
        num_panels: The number of axes.
        num_legend_entries: Determines the space that is reserved below the axes.
        height: Of the axes in inches, if they fit in one row.
        left: The left margin in inches.
    """
    num_rows, num_columns = math.ceil(num_panels / NUM_COLUMNS), min(num_panels, NUM_COLUMNS)
    height, gap = height if num_rows == 1 else 1.2, 0.55
    bottom = 0.55 + 0.18 * math.ceil(num_legend_entries / NUM_COLUMNS)
    total_height = bottom + num_rows * height + (num_rows - 1) * gap + 0.15
    figure = Figure((FIGURE_WIDTH, total_height))
    grid = figure.add_gridspec(
        num_rows,
        num_columns,
        left=left / FIGURE_WIDTH,
        right=0.96,
        bottom=bottom / total_height,
        top=1 - 0.15 / total_height,
        hspace=gap / height,
        wspace=0.1,
    )
    axes: list[Axes] = []
    for index in range(num_panels):
        axes.append(figure.add_subplot(grid[index], sharey=axes[0] if axes else None))
        axes[-1].tick_params(labelleft=index % NUM_COLUMNS == 0)
    return figure, axes


def create_stacked_figure(num_panels: int) -> tuple[Figure, list[Axes]]:
    """Create a figure with one column of axes, which share their x axis, above a legend."""
    height, gap, bottom, top = 0.75, 0.25, 0.73, 0.2  # inches
    total_height = bottom + num_panels * (height + gap) - gap + top
    figure = Figure((FIGURE_WIDTH, total_height))
    grid = figure.add_gridspec(
        num_panels,
        left=0.7 / FIGURE_WIDTH,
        right=0.96,
        bottom=bottom / total_height,
        top=1 - top / total_height,
        hspace=gap / height,
    )
    return figure, list(grid.subplots(sharex=True, squeeze=False)[:, 0])


def set_time_axis(axes: Axes, times: list[float], is_dated: bool) -> Array:
    """Label the x axis with times, and return `times` as its coordinates."""
    axes.set_xlabel("Time (UTC)" if is_dated else "Time")
    if not is_dated:
        return np.array(times)
    axes.xaxis.set_major_locator(locator := AutoDateLocator("UTC", minticks=3, maxticks=7))
    axes.xaxis.set_major_formatter(ConciseDateFormatter(locator, "UTC"))
    return np.array(times).astype(np.int64).astype("datetime64[ns]")


def add_legend(figure: Figure, styles: dict[str, LineStyle]) -> None:
    figure.legend(
        [Line2D([], [], **style) for style in styles.values()],
        [abbreviate_name(label) for label in styles],
        loc="lower center",
        ncols=NUM_COLUMNS,
        fontsize=7.5,
        frameon=False,
        borderaxespad=0.1,
        columnspacing=1.0,
    )


def abbreviate_name(label: str, max_length: int = 20) -> str:
    """Elide the middle of a long `label`, since model variants often differ only in the suffix."""
    label, half = " ".join(label.split()), max_length // 2
    return label if len(label) <= max_length else f"{label[:half]}\u2026{label[1 - half :]}"


def encode_figure(figure: Figure, suffix: str) -> bytes:
    buffer = io.BytesIO()
    no_date = {"CreationDate" if suffix == "pdf" else "Date": None}
    figure.savefig(buffer, format=suffix, metadata=no_date)
    return buffer.getvalue()
