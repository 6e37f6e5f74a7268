"""One data set's figures. Margins are fixed, since automatic layout doubles the drawing time."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, NullLocator

from dygbench.config.plan import make_value_sort_key
from dygbench.report import captions
from dygbench.report.forecast_figure import plot_forecasts
from dygbench.report.formatting import (
    NumberFormat,
    format_hyperparameter_value,
    format_metric_with_unit,
    is_percentage,
)
from dygbench.report.plot_style import (
    abbreviate_name,
    add_legend,
    assign_line_styles,
    create_figure,
    set_time_axis,
)
from dygbench.report.results import DatasetResults, ExperimentResult
from dygbench.report.search_tables import compute_effects, find_best_scores, list_hyperparameters
from dygbench.report.statistics import DatasetStatistics
from dygbench.report.verdicts import compute_standings


@dataclass(frozen=True)
class CaptionedFigure:
    """A figure; `name` is the prefix of its file names."""

    name: str
    title: str
    caption: str
    figure: Figure


def iter_figures(
    results: DatasetResults, statistics: DatasetStatistics
) -> Iterator[CaptionedFigure]:
    """The figures of one data set. A figure without data is skipped."""
    plotter = _DatasetPlotter(results)
    if results.rank_results(results.metric):
        yield plotter.plot_seeds(statistics)
        if statistics.timeline:
            yield plotter.plot_timeline(statistics)
        if (forecasts := statistics.forecasts) and forecasts.sample:
            figure, caption = plot_forecasts(results, forecasts.sample, forecasts.level)
            yield CaptionedFigure("forecasts", "Forecasts and actual values", caption, figure)
        yield plotter.plot_cost()
    if trained := [r for r in results if r.scored and r.scored[0].validation_curve]:
        yield plotter.plot_curves(trained)
    if searched := [result for result in results if compute_effects(result)]:
        yield plotter.plot_effects(searched)


class _DatasetPlotter:
    def __init__(self, results: DatasetResults) -> None:
        self.results = results
        self.metric = results.metric
        self.factor = NumberFormat.from_metric(results, results.metric).factor
        self.styles = assign_line_styles(results.results)
        self.fold_note = " Training is that of the last fold." if results.folds else ""
        self.scored = [result for result in results if result.get_scores(results.metric)]

    def plot_seeds(self, statistics: DatasetStatistics) -> CaptionedFigure:
        ranked = self.results.rank_results(self.metric)
        standings = compute_standings(self.results, statistics, self.metric)
        labels = [abbreviate_name(result.label) for result in ranked]
        margin = 0.25 + 0.075 * max(map(len, labels))
        figure, [axes] = create_figure(height=max(1.2, 0.23 * len(ranked)), left=margin)
        box = axes.get_position()
        axes.set_position((box.x0, box.y0, 0.8 - box.x0, box.height))  # space for the standings
        for row, result in enumerate(ranked):
            scores = self._scale_scores(result.get_scores(self.metric))
            style = self._get_marker_style(result)
            axes.plot(scores, np.full(len(scores), row), **style, alpha=0.7)
            axes.plot(scores.mean(), row, marker="|", markersize=11, color="black")
            if standing := standings.get(result.name):
                axes.text(1.02, row, standing, transform=axes.get_yaxis_transform(), va="center")
        axes.set_yticks(range(len(ranked)), labels)
        axes.set(
            ylim=(len(ranked) - 0.5, -0.5), xlabel=f"Test {format_metric_with_unit(self.metric)}"
        )
        axes.xaxis.set_major_locator(MaxNLocator(5))
        caption = "One marker per seed; the bar is the mean."
        legends = {"tied": captions.TIE_LEGEND, "inconclusive": captions.INCONCLUSIVE_LEGEND}
        for label, legend in legends.items():
            if label in standings.values():
                caption += f" {legend.capitalize()}."
        return CaptionedFigure("seeds", "Scores per seed", caption, figure)

    def plot_timeline(self, statistics: DatasetStatistics) -> CaptionedFigure:
        plotted = [result for result in self.scored if result.name in statistics.timeline]
        figure, [axes] = self._create_with_legend(plotted)
        times = set_time_axis(axes, statistics.times, self.results.is_dated)
        for result in plotted:
            scores = self._scale_scores(statistics.timeline[result.name])
            axes.plot(times, scores, **self.styles[result.name], markersize=2)
        self._set_score_label(axes, "Test")
        caption = f"The mean over seeds in {len(times)} time intervals, plotted at their start."
        return CaptionedFigure("timeline", "Score over the test period", caption, figure)

    def plot_cost(self) -> CaptionedFigure:
        figure, [axes] = self._create_with_legend(self.scored)
        for result in self.scored:
            seconds = max(float(np.mean([run.cpu_seconds for run in result.scored])), 1e-3)
            score, spread = self._scale_scores(
                [result.compute_mean(self.metric), result.compute_std(self.metric)]
            )
            axes.errorbar(seconds, score, spread, **self._get_marker_style(result))
        axes.set(xscale="log", xlabel="CPU seconds per run")
        low, high = np.log10(axes.get_xlim())
        axes.set_xlim(10.0 ** math.floor(low), 10.0 ** math.ceil(high))
        axes.xaxis.set_major_formatter("{x:g}")
        axes.xaxis.set_minor_locator(NullLocator())
        self._set_score_label(axes, "Test")
        caption = "Mean and standard deviation over seeds." + self.fold_note
        return CaptionedFigure("cost", "Score against training cost", caption, figure)

    def plot_curves(self, trained: list[ExperimentResult]) -> CaptionedFigure:
        figure, [axes] = self._create_with_legend(trained)
        for result in trained:
            for run in result.scored:
                scores = self._scale_scores(run.validation_curve)
                first_epoch = run.epochs + 1 - len(scores)
                style = {**self.styles[result.name], "markevery": [run.best_epoch - first_epoch]}
                axes.plot(
                    np.arange(len(scores)) + first_epoch, scores, **style, linewidth=0.7, alpha=0.8
                )
        axes.set_xlabel("Epoch")
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
        self._set_score_label(axes, "Validation")
        if not is_percentage(self.metric):
            # The first epochs' errors would otherwise dominate the y range.
            best_errors = [min(run.validation_curve) for result in trained for run in result.scored]
            low, high = min(best_errors), min(axes.get_ylim()[1], 2 * max(best_errors))
            if high > low:
                axes.set_ylim(low - 0.05 * (high - low), high)
        caption = "One line per assessed seed; the marker is the epoch whose weights are tested."
        caption += self.fold_note
        return CaptionedFigure("curves", "Learning curves", caption, figure)

    def plot_effects(self, searched: list[ExperimentResult]) -> CaptionedFigure:
        effects_by_result = [(result, compute_effects(result)) for result in searched]
        names = [
            name
            for name in list_hyperparameters([self.results])
            if any(name in effects for _, effects in effects_by_result)
        ]
        figure, panels = self._create_with_legend(searched, len(names))
        for axes, name in zip(panels, names, strict=True):
            lines = [
                (result, effects[name]) for result, effects in effects_by_result if name in effects
            ]
            values = sorted({value for _, line in lines for value in line}, key=make_value_sort_key)
            for result, line in lines:
                scores = self._scale_scores(find_best_scores(self.metric, line))
                axes.plot([*map(values.index, line)], scores, **self.styles[result.name])
            ticks = [abbreviate_name(format_hyperparameter_value(value), 8) for value in values]
            axes.set_xticks(range(len(values)), ticks, fontsize=7, rotation=30 * (len(ticks) > 4))
            axes.set(xlim=(-0.4, len(values) - 0.6), xlabel=abbreviate_name(name))
        self._set_score_label(panels[0], "Validation")
        caption = "The best mean validation score among the configurations with each value."
        caption += self.fold_note
        return CaptionedFigure("effects", "Hyperparameter effects", caption, figure)

    def _create_with_legend(
        self, results: list[ExperimentResult], num_panels: int = 1
    ) -> tuple[Figure, list[Axes]]:
        figure, axes = create_figure(num_panels=num_panels, num_legend_entries=len(results))
        add_legend(figure, {r.label: self.styles[r.name] for r in results})
        return figure, axes

    def _set_score_label(self, axes: Axes, split: str) -> None:
        axes.set_ylabel(f"{split} {format_metric_with_unit(self.metric)}")

    def _get_marker_style(self, result: ExperimentResult) -> dict[str, Any]:
        return {**self.styles[result.name], "linestyle": "none", "markersize": 5}

    def _scale_scores(self, scores: Any) -> Any:
        return np.array(scores, dtype=float) * self.factor
