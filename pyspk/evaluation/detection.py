"""Error rates of a verifier."""

import numpy as np

from pyspk.arrays import Bools, Floats, Ints
from pyspk.errors import InputError
from pyspk.verification.passphrase import REJECTED

TARGET_PRIOR = 0.01  # for the detection cost; both kinds of error cost 1
COST_RATIO = (1 - TARGET_PRIOR) / TARGET_PRIOR
# Cllr would be all but infinite if one true trial went unscored, so ratios count up to this.
LARGEST_LOG_RATIO = 15.0


class ScoredTrials:
    def __init__(self, scores: Floats, is_target: Bools) -> None:
        if is_target.all() or not is_target.any():
            raise InputError("error rates need both target and nontarget trials")
        self.scores, self.is_target = scores, is_target
        self._levels, self._level_of = np.unique(scores, return_inverse=True)

    def measures(
        self, threshold: float | None = None, weights: Ints | None = None
    ) -> dict[str, float]:
        """With a `threshold`, scores are taken to be log-likelihood ratios, and judged as such.

        Detection costs are scaled so that rejecting everything costs 1.
        """
        targets, others = self._shares(weights)
        misses, accepts = _error_rates(targets, others)
        costs = misses + COST_RATIO * accepts
        measures = {
            "eer_percent": 100 * np.interp(0.0, misses - accepts, misses),
            "min_dcf": costs.min(),
        }
        if threshold is not None:
            chosen, bayes = np.searchsorted(self._levels, [threshold, np.log(COST_RATIO)], "right")
            ratios = self._levels.clip(-LARGEST_LOG_RATIO, LARGEST_LOG_RATIO)
            loss = targets @ np.logaddexp(0, -ratios) + others @ np.logaddexp(0, ratios)
            measures |= {
                "actual_dcf": costs[bayes],
                "cllr": loss / (2 * np.log(2)),
                "false_accept_percent": 100 * accepts[chosen],
                "false_reject_percent": 100 * misses[chosen],
            }
        return {name: float(value) for name, value in measures.items()}

    def error_rates(self) -> tuple[Floats, Floats]:
        """Of false rejects and of false accepts, at every threshold."""
        return _error_rates(*self._shares(None))

    def equal_error_threshold(self) -> float:
        misses, accepts = self.error_rates()
        return float(self._levels[np.searchsorted(misses - accepts, 0) - 1])

    def _shares(self, weights: Ints | None) -> list[Floats]:
        """Of the targets and of the others, at each score."""
        counted = np.ones(len(self.scores)) if weights is None else weights
        sides = self.is_target, ~self.is_target
        return [np.bincount(self._level_of, counted * side) / (counted @ side) for side in sides]

    def summary(self, threshold: float | None = None) -> dict[str, float | None]:
        targets = self.scores[self.is_target]
        scored = targets[targets > REJECTED]
        return {
            "targets": len(targets),
            "nontargets": len(self.scores) - len(targets),
            "unscored_targets": len(targets) - len(scored),
            "mean_target_score": float(scored.mean()) if len(scored) else None,
            **self.measures(threshold),
        }


def _error_rates(targets: Floats, others: Floats) -> tuple[Floats, Floats]:
    """From accepting all to rejecting all. Tied scores move together."""
    return np.append(0, targets.cumsum()), np.append(others[::-1].cumsum()[::-1], 0)
