"""Confidence intervals for a verifier, by resampling its speakers."""

from collections.abc import Mapping

import numpy as np

from pyspk.arrays import Ints
from pyspk.evaluation.detection import ScoredTrials

REPLICATES = 400
COVERAGE = 0.95


def speaker_intervals(
    trials: ScoredTrials, claimed: Ints, speaking: Ints, threshold: float
) -> Mapping[str, tuple[float, float]]:
    """An interval for each of the measures, where trials are between numbered speakers.

    Trials of one speaker go wrong together, so speakers are drawn, with replacement. A trial
    between two speakers counts once for each pair of their copies.
    """
    random, count = np.random.default_rng(0), max(claimed.max(), speaking.max()) + 1
    replicates = []
    for _ in range(REPLICATES):
        copies = np.bincount(random.integers(count, size=count), minlength=count)
        weights = copies[claimed] * np.where(claimed == speaking, 1, copies[speaking])
        if weights[trials.is_target].any() and weights[~trials.is_target].any():
            replicates.append(trials.measures(threshold, weights))
    tails = (1 - COVERAGE) / 2, (1 + COVERAGE) / 2
    bounds = {name: np.quantile([r[name] for r in replicates], tails) for name in replicates[0]}
    return {name: (float(low), float(high)) for name, (low, high) in bounds.items()}
