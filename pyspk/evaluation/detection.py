"""Error rates of a verifier."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from pyspk.arrays import Floats
from pyspk.errors import InputError
from pyspk.kaldi.trials import Trial
from pyspk.verification.passphrase import REJECTED

TARGET_PRIOR = 0.01  # for the detection cost; both kinds of error cost 1


@dataclass(frozen=True)
class Detection:
    targets: int
    nontargets: int
    eer_percent: float
    min_dcf: float
    mean_target_score: float | None  # leaves out the unscored targets
    unscored_targets: int


def error_curve(targets: Floats, nontargets: Floats) -> tuple[Floats, Floats]:
    """Miss and false-accept rates, from accepting all to rejecting all. Ties move together."""
    thresholds = np.unique(np.concatenate([targets, nontargets]))
    misses, rejections = (
        np.append(0, np.searchsorted(np.sort(scores), thresholds, "right")) / len(scores)
        for scores in (targets, nontargets)
    )
    return misses, 1 - rejections


def equal_error_rate(misses: Floats, false_accepts: Floats) -> float:
    """Where the curve, joined by straight lines, has both rates equal."""
    return float(np.interp(0.0, misses - false_accepts, misses))


def minimum_detection_cost(misses: Floats, false_accepts: Floats) -> float:
    """Scaled so that rejecting everything costs 1."""
    return float(np.min(misses + (1 - TARGET_PRIOR) / TARGET_PRIOR * false_accepts))


def evaluate(trials: Mapping[Trial, bool | None], scores: Mapping[Trial, float]) -> Detection:
    """A trial with no score counts as rejected."""
    is_target = np.array([bool(label) for label in trials.values()])
    values = np.array([scores.get(trial, REJECTED) for trial in trials])
    targets, nontargets = values[is_target], values[~is_target]
    if not len(targets) or not len(nontargets):
        raise InputError("error rates need both target and nontarget trials")
    curve = error_curve(targets, nontargets)
    scored = targets[targets > REJECTED]
    return Detection(
        targets=len(targets),
        nontargets=len(nontargets),
        eer_percent=100 * equal_error_rate(*curve),
        min_dcf=minimum_detection_cost(*curve),
        mean_target_score=float(scored.mean()) if len(scored) else None,
        unscored_targets=len(targets) - len(scored),
    )
