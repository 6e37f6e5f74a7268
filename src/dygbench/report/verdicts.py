"""Whether two models differ significantly, are tied, or the comparison is inconclusive."""

from dataclasses import dataclass
from typing import Literal

from dygbench.evaluation.metrics import is_higher_better
from dygbench.report.results import DatasetResults, ExperimentResult
from dygbench.report.statistics import DatasetStatistics, ScoreDifference

type Verdict = Literal["significant", "tied", "inconclusive"]

# The largest difference of means that is a tie: absolute for scores, relative for errors.
SCORE_TOLERANCE = 0.01
ERROR_TOLERANCE = 0.02


@dataclass(frozen=True)
class PairResult:
    """The comparison of two models; `better` has the better mean score."""

    better: ExperimentResult
    worse: ExperimentResult
    difference: ScoreDifference
    verdict: Verdict


def classify_pairs(
    results: DatasetResults, statistics: DatasetStatistics, metric: str, better: ExperimentResult
) -> list[PairResult]:
    """`better` against each compared model that is ranked below it, in rank order.

    Ties come first in this order: no model is tied once one with a better mean is not.
    """
    ranked = results.rank_results(metric)
    better_mean = better.compute_mean(metric)
    tolerance = SCORE_TOLERANCE if is_higher_better(metric) else ERROR_TOLERANCE * better_mean
    pairs, tie_allowed = [], True
    for worse in ranked[[result.name for result in ranked].index(better.name) + 1 :]:
        if difference := statistics.find_difference(metric, better.name, worse.name):
            is_close = abs(worse.compute_mean(metric) - better_mean) <= tolerance
            tie_allowed = tie_allowed and is_close and not difference.is_significant
            verdict: Verdict = "tied" if tie_allowed else "inconclusive"
            pairs.append(
                PairResult(
                    better,
                    worse,
                    difference,
                    "significant" if difference.is_significant else verdict,
                )
            )
    return pairs


def classify_pair(
    results: DatasetResults,
    statistics: DatasetStatistics,
    metric: str,
    first: ExperimentResult,
    second: ExperimentResult,
) -> PairResult | None:
    """The result for two models in either order; None if they were not compared."""
    ranked = [r for r in results.rank_results(metric) if r.name in (first.name, second.name)]
    pairs = classify_pairs(results, statistics, metric, ranked[0])
    return next((pair for pair in pairs if pair.worse is ranked[-1]), None)


type Standing = Literal["best", "tied", "inconclusive"]


def compute_standings(
    results: DatasetResults, statistics: DatasetStatistics, metric: str
) -> dict[str, Standing]:
    """By model name. Omits models that are significantly worse than the best or not compared."""
    ranked = results.rank_results(metric)
    if not ranked:
        return {}
    standings: dict[str, Standing] = {
        pair.worse.name: pair.verdict
        for pair in classify_pairs(results, statistics, metric, ranked[0])
        if pair.verdict != "significant"
    }
    best_mean = ranked[0].compute_mean(metric)
    return standings | {r.name: "best" for r in ranked if r.compute_mean(metric) == best_mean}
