import numpy as np
import pytest
from scipy import stats

from pyspk.errors import InputError
from pyspk.evaluation.bootstrap import speaker_intervals
from pyspk.evaluation.detection import ScoredTrials
from pyspk.verification.calibration import Calibration

RANDOM = np.random.default_rng(0)


def test_gaussian_scores_become_their_true_likelihood_ratio():
    calibration = Calibration.fit(RANDOM.normal(3, 1, 50_000), [RANDOM.normal(0, 1, 50_000)])
    assert (calibration.scale, calibration.offset) == pytest.approx((3, -4.5), rel=0.03)
    rates = {
        r: stats.norm.sf((calibration.threshold(r) - calibration.offset) / calibration.scale)
        for r in (0.1, 0.03, 0.01, 1e-4, 1e-7)
    }
    assert [rates[r] for r in (0.1, 0.03, 0.01)] == pytest.approx([0.1, 0.03, 0.01], rel=0.1)
    assert rates[1e-4] < 1e-4 and rates[1e-7] < 1e-7


def test_thresholds_hold_for_the_hardest_set_and_are_cautious_on_few_trials():
    calibration = Calibration.fit(
        RANDOM.normal(4, 1, 200), [RANDOM.normal(-5, 1, 9000), RANDOM.normal(0, 1, 100)]
    )
    assert (
        stats.norm.sf((calibration.threshold(0.01) - calibration.offset) / calibration.scale) < 0.01
    )


def test_swapped_labels_are_refused():
    with pytest.raises(InputError, match="check the labels"):
        Calibration.fit(RANDOM.normal(0, 1, 200), [RANDOM.normal(2, 1, 200)])


def test_measures_of_calibrated_scores():
    targets, others = np.array([6.0, 3, 0, -1]), np.array([5.0, 0, -2, -4, -6])
    found = ScoredTrials(np.r_[targets, others], np.arange(9) < 4).measures(threshold=0)
    cllr = (np.log2(1 + np.exp(-targets)).mean() + np.log2(1 + np.exp(others)).mean()) / 2
    assert found["cllr"] == pytest.approx(cllr)
    assert found["actual_dcf"] == pytest.approx(0.75 + 99 * 0.2)
    assert (found["false_accept_percent"], found["false_reject_percent"]) == pytest.approx((20, 50))


def test_intervals_reflect_that_one_speakers_trials_fail_together():
    claimed, speaking = np.repeat(np.indices((10, 10)).reshape(2, -1), 50, axis=1)
    is_target = claimed == speaking
    widths = []
    for fails in (claimed == 0, np.arange(5000) % 10 == 0):
        trials = ScoredTrials(np.where(is_target & ~fails, 5.0, -5.0), is_target)
        low, high = speaker_intervals(trials, claimed, speaking, 0)["false_reject_percent"]
        assert low - 1e-9 <= 10 <= high + 1e-9
        widths.append(high - low)
    assert widths == pytest.approx([30, 0], abs=10)
