"""The figure of test forecasts against actual values."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from dygbench.report.forecasts import ERROR_PERCENTILES, ForecastSample
from dygbench.report.formatting import format_count, format_list
from dygbench.report.plot_style import (
    LineStyle,
    abbreviate_name,
    add_legend,
    create_stacked_figure,
    set_time_axis,
)
from dygbench.report.results import DatasetResults

_ACTUAL_STYLE: LineStyle = {"color": "#222222", "linewidth": 0.8, "marker": ".", "markersize": 1.5}
_FORECAST_STYLE: LineStyle = {**_ACTUAL_STYLE, "color": "#0072b2", "linewidth": 1.0}
_INTERVAL_STYLE: LineStyle = {"color": "#bcdcef", "linewidth": 6}


def plot_forecasts(
    results: DatasetResults, sample: ForecastSample, level: float
) -> tuple[Figure, str]:
    """The figure, with a panel per node, and its caption."""
    figure, panels = create_stacked_figure(len(sample.nodes))
    times: Any = set_time_axis(panels[-1], sample.times, results.is_dated)
    [label] = (result.label for result in results if result.name == sample.model)
    legend = {"Actual values": _ACTUAL_STYLE, label: _FORECAST_STYLE}
    for axes, node in zip(panels, sample.nodes, strict=True):
        actual, forecast = np.array([node.actual, node.forecast], dtype=float)
        if node.half_width is not None:
            bounds = forecast - node.half_width, forecast + node.half_width
            axes.fill_between(times, *bounds, color=_INTERVAL_STYLE["color"], linewidth=0)
            legend[f"{level:.0%} interval"] = _INTERVAL_STYLE
        axes.plot(times, actual, **_ACTUAL_STYLE)
        axes.plot(times, forecast, **_FORECAST_STYLE)
        axes.set_title(f"Node {abbreviate_name(node.node, 40)}", loc="left", fontsize=8, pad=2)
        axes.yaxis.set_major_locator(MaxNLocator(4))
    figure.supylabel(abbreviate_name(sample.channel), fontsize=8.5)
    add_legend(figure, legend)
    caption = (
        f"{label}, which has the best validation score: its mean forecast over seeds, "
        f"{format_count(sample.horizon, 'step')} ahead, in the last "
        f"{format_count(len(sample.times), 'test step')}."
    )
    if len(sample.nodes) == len(ERROR_PERCENTILES):
        percentiles = format_list(f"{percentile}th" for percentile in ERROR_PERCENTILES)
        caption += f" The nodes are those at the {percentiles} percentile of the MAE."
    return figure, caption
