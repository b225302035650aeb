"""Confidence intervals by resampling speakers."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike

from pyspk.arrays import Ints
from pyspk.evaluation.detection import ScoredTrials

REPLICATES = 400
RATE_REPLICATES = 2000
COVERAGE = 0.95
LEAST_SPEAKERS = 3  # fewer can be drawn in so few ways that an interval may have no width


def speaker_intervals(
    trials: ScoredTrials, claimed: Ints, speaking: Ints, threshold: float
) -> Mapping[str, tuple[float, float]]:
    """An interval for each of the measures, where trials are between numbered speakers.

    Trials of one speaker go wrong together, so speakers are drawn, with replacement. A trial
    between two speakers counts once for each pair of their copies. Too few speakers give none.
    """
    random, count = np.random.default_rng(0), max(claimed.max(), speaking.max()) + 1
    if count < LEAST_SPEAKERS:
        return {}
    replicates = []
    for _ in range(REPLICATES):
        copies = np.bincount(random.integers(count, size=count), minlength=count)
        weights = copies[claimed] * np.where(claimed == speaking, 1, copies[speaking])
        if weights[trials.is_target].any() and weights[~trials.is_target].any():
            replicates.append(trials.measures(threshold, weights))
    return {name: _interval([r[name] for r in replicates]) for name in replicates[0]}


def rate_interval(counts: Ints, totals: Ints) -> tuple[float, float] | None:
    """Of `sum(counts) / sum(totals)` in percent, where each speaker has one entry."""
    if len(counts) < LEAST_SPEAKERS:
        return None
    drawn = np.random.default_rng(0).integers(len(counts), size=(RATE_REPLICATES, len(counts)))
    return _interval(100 * counts[drawn].sum(axis=1) / np.maximum(totals[drawn].sum(axis=1), 1))


def _interval(replicates: ArrayLike) -> tuple[float, float]:
    low, high = np.quantile(np.asarray(replicates), [(1 - COVERAGE) / 2, (1 + COVERAGE) / 2])
    return float(low), float(high)
