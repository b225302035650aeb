"""From scores to log-likelihood ratios, and from a false-accept rate to a threshold."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from pyspk.arrays import Bools, Floats
from pyspk.errors import InputError
from pyspk.verification.passphrase import REJECTED

DEFAULT_FALSE_ACCEPT_RATE = 0.01
MAX_FALSE_ACCEPT_RATE = 0.2  # more is likely a percentage given for a fraction
RATES = (0.5, 0.2, 0.1, 0.05, 0.02, 0.01, 0.005, 0.002, 0.001)
LEAST_FALSE_ACCEPTS = 5  # a rate is measured only if so many trials lie above its threshold
LEAST_SCALE = 0.05
NEWTON_STEPS = 30


def logistic_regression(inputs: Floats, is_target: Bools, penalty: float) -> tuple[Floats, float]:
    """Weights and a bias that turn (N, D) inputs into log-likelihood ratios.

    Both classes count equally. `penalty` shrinks the weights of the standardised inputs.
    """
    centre, spread = inputs.mean(axis=0), inputs.std(axis=0) + 1e-6
    design = np.column_stack([(inputs - centre) / spread, np.ones(len(inputs))])
    shares = np.where(is_target, 0.5 / is_target.sum(), 0.5 / (~is_target).sum())
    penalties = np.append(np.full(len(centre), penalty), 1e-6)
    weights = np.zeros(design.shape[1])
    for _ in range(NEWTON_STEPS):
        chance = 0.5 + 0.5 * np.tanh(design @ weights / 2)
        curvature = (design.T * (shares * chance * (1 - chance))) @ design + np.diag(penalties)
        step = np.linalg.solve(
            curvature, design.T @ (shares * (chance - is_target)) + penalties * weights
        )
        weights -= step
        if np.abs(step).max() < 1e-6:
            break
    return weights[:-1] / spread, float(weights[-1] - centre @ (weights[:-1] / spread))


@dataclass(frozen=True)
class Calibration:
    scale: float
    offset: float
    rates: Sequence[float]  # falling
    thresholds: Sequence[float]  # at those false-accept rates

    @classmethod
    def fit(cls, targets: Floats, nontarget_sets: Sequence[Floats]) -> Self:
        """From raw scores. Each threshold holds for the hardest set of non-target trials."""
        scores = np.concatenate([targets, *nontarget_sets])
        is_target, is_scored = np.arange(len(scores)) < len(targets), scores > REJECTED
        if len(set(is_target[is_scored])) < 2:
            raise InputError("too few of the recordings resemble each other to calibrate on them")
        (scale,), offset = logistic_regression(
            scores[is_scored, None], is_target[is_scored], penalty=0.1 / len(targets)
        )
        if scale < LEAST_SCALE:
            raise InputError("true trials score hardly better than the others; check the labels")
        thresholds = np.full(len(RATES), -np.inf)
        for each in filter(len, nontarget_sets):
            rates = [rate for rate in RATES if rate * len(each) >= LEAST_FALSE_ACCEPTS] or [
                RATES[0]
            ]
            raw = np.quantile(np.maximum(each, scores[is_scored].min()), 1 - np.array(rates))
            alone = cls(float(scale), offset, rates, scale * raw + offset)
            thresholds = np.maximum(thresholds, [alone.threshold(rate) for rate in RATES])
        return cls(float(scale), offset, RATES, thresholds.tolist())

    @functools.cached_property
    def default_raw_threshold(self) -> float:
        return (self.threshold(DEFAULT_FALSE_ACCEPT_RATE) - self.offset) / self.scale

    def threshold(self, false_accept_rate: float) -> float:
        """Below the measured rates it rises by the log of the shortfall.

        Calibrated ratios make that safe: each step of 1 in the threshold cuts false accepts by a
        factor of e or more. A scale above 1 may be luck on few trials, so it is not trusted there.
        """
        wanted, measured = -np.log(false_accept_rate), -np.log(self.rates)
        shortfall = max(wanted - measured[-1], 0) * max(self.scale, 1)
        return float(np.interp(wanted, measured, self.thresholds) + shortfall)
