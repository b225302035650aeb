import itertools
import json

import numpy as np
import pytest
from helpers import fails, feature_dir, succeeds, write_files
from scipy import stats

from pyspk.arrays import Utterances, offsets_of
from pyspk.kaldi.table import read_archive
from pyspk.kaldi.trials import read_scores
from pyspk.verification import segmentation
from pyspk.verification.methods import METHODS
from pyspk.verification.passphrase import REJECTED, Passphrase
from pyspk.verification.takes import prepare_take

LEVELS = np.random.default_rng(0).normal(size=(4, 5)).astype(np.float32)


def steps(*lengths):
    return np.repeat(LEVELS[: len(lengths)], lengths, axis=0)


def test_each_change_of_spectrum_is_one_peak():
    assert segmentation.count_segments(steps(5, 8, 4, 6)) == 3
    assert segmentation.count_segments(steps(9)) == segmentation.count_segments(steps(1)) == 1
    only_louder = steps(12)
    only_louder[4:8, 0] += 5
    assert not segmentation.spectral_variation(only_louder).any()


@pytest.mark.parametrize("method", METHODS)
def test_every_method_finds_the_same_sounds_in_takes_of_different_pace(method, monkeypatch):
    monkeypatch.setattr(segmentation, "count_segments", lambda take: 4)
    lengths = [(5, 8, 4, 6), (7, 6, 6, 9), (4, 6, 5, 4)]
    takes = [steps(*take) for take in lengths]
    boundaries = METHODS[method].segment(takes)
    assert [b.tolist() for b in boundaries] == [offsets_of(take).tolist() for take in lengths]
    model = Passphrase.estimate(takes, boundaries)
    np.testing.assert_allclose(model.means, LEVELS, atol=1e-6)
    np.testing.assert_allclose(model.variance, np.concatenate(takes).var(axis=0), rtol=1e-5)


def test_the_reference_is_the_take_nearest_to_the_others():
    takes = [steps(6, 6, 6) + np.float32(shift) for shift in (-1, 1, 0)]
    for take in takes[:2]:
        take[2, 1] += 0.1  # two more peaks
    assert [segmentation.count_segments(take) for take in takes] == [4, 4, 2]
    for order in itertools.permutations(takes):
        assert len(segmentation.by_level_building_and_dtw(order)[0]) == 3


def test_weights_apply_to_the_score_and_not_to_the_path():
    random = np.random.default_rng(1)
    model = Passphrase(random.normal(size=(3, 4)), random.uniform(0.5, 2, 4))
    for _ in range(30):
        take = random.normal(0.5, 1, (8, 4))
        loglikes = stats.norm.logpdf(take[:, None], model.means, np.sqrt(model.variance)).sum(
            axis=2
        )
        paths = (
            np.searchsorted(cut, range(8), "right")
            for cut in itertools.combinations(range(1, 8), 2)
        )
        best = max((loglikes[range(8), path] for path in paths), key=sum)
        weighted = np.average(best, weights=np.where(take[:, 0] >= 0.5, 1, 0.5))
        scores = [model.score(Utterances.stack({"a": take}), flag)[0] for flag in (False, True)]
        assert scores == pytest.approx([best.mean(), weighted], abs=1e-4)


def test_a_test_shorter_than_the_model_is_rejected_however_well_it_fits():
    model = Passphrase(LEVELS, np.ones(5))
    tests = Utterances.stack({"start": LEVELS[:3], "all": LEVELS, "far": steps(4, 4) + 50})
    start, whole, far = model.score(tests, energy_weighted=True)
    assert start == REJECTED < far < whole


def test_takes_are_endpointed_and_do_not_depend_on_level():
    features = np.ones((20, 3), np.float32)
    features[5:10, 0] = [5, 9, 13, 7, 6]
    for gain in (0, 4):
        take, first = prepare_take(features + np.float32([gain, 0, 0]))
        assert (first, take[:, 0].tolist()) == (5, [0, 0.5, 1, 0.25, 0.125])


@pytest.fixture
def enrolled(tmp_path):
    """Speakers with features from elsewhere and no utt2model; b has one constant take."""
    random = np.random.default_rng(0)
    takes = {f"a-{n}": steps(9, 9, 9, 9) + random.normal(0, 0.1, (36, 5)) for n in range(3)}
    feature_dir(tmp_path / "speech", takes | {"b-0": np.ones((1, 5))})
    succeeds(
        "enroll-data", "--method", "energy_weighted", "--endpoint-threshold", 0, "speech", "models"
    )


def test_scores_follow_the_order_of_the_trials(enrolled, tmp_path):
    write_files(
        tmp_path, {"trials": "b a-0 nontarget\na a-1 target\na b-0 nontarget\nb b-0 target\n"}
    )
    assert "2 rejected" in succeeds("verify-trials", "models", "speech", "trials", "out")
    scores = read_scores(tmp_path / "out/scores")
    assert list(scores) == [("b", "a-0"), ("a", "a-1"), ("a", "b-0"), ("b", "b-0")]
    assert scores["a", "b-0"] == scores["b", "b-0"] == REJECTED
    assert json.loads((tmp_path / "out/metrics.json").read_text())["unscored_targets"] == 1

    write_files(tmp_path, {"trials": "a a-1\n"})
    succeeds("verify-trials", "models", "speech", "trials", "out")
    assert read_scores(tmp_path / "out/scores") == {("a", "a-1"): scores["a", "a-1"]}
    assert not (tmp_path / "out/metrics.json").exists()


@pytest.mark.parametrize(
    ("trials", "message"),
    [
        ("c a-0\n", "has no model c"),
        ("a c-0\n", "has no utterance c-0"),
        ("a a-0 target\na a-1 yes\n", "trials:2: expected"),
        ("a a-0 target\na a-1\n", "trials:2: expected"),
    ],
)
def test_bad_trials_are_named(enrolled, tmp_path, trials, message):
    write_files(tmp_path, {"trials": trials})
    assert message in fails("verify-trials", "models", "speech", "trials", "out")


def test_models_of_another_format_version_or_front_end_are_refused(enrolled, tmp_path):
    write_files(tmp_path, {"trials": "a a-0\n"})
    feature_dir(tmp_path / "other", {"a-0": np.ones((30, 7))})
    assert "7 dimensions, not 5" in fails("verify-trials", "models", "other", "trials", "out")
    record = tmp_path / "models/enrolment.json"
    record.write_text(record.read_text().replace('"version": 1', '"version": 2'))
    assert "format version 2" in fails("verify-trials", "models", "speech", "trials", "out")


def test_segments_are_in_the_time_of_the_recording(tmp_path):
    features = np.vstack([np.full((10, 5), -20), steps(5, 8, 4), np.full((10, 5), -20)])
    write_files(
        feature_dir(tmp_path / "speech", {"a-1": features}), {"segments": "a-1 tape 2 -1\n"}
    )
    succeeds("segment", "--num-segments", 3, "speech", "out")
    expected = "a-1-001 tape 2.100 2.150\na-1-002 tape 2.150 2.230\na-1-003 tape 2.230 2.270\n"
    assert (tmp_path / "out/segments").read_text() == expected
    assert "a-1: cannot cut 17 frames" in fails("segment", "--num-segments", 18, "speech", "out")
    assert "is a data directory" in fails("segment", "speech", "speech")
    succeeds("enroll-data", "--method", "energy_weighted", "speech", "models")
    assert dict(read_archive(tmp_path / "models/boundaries.ark"))["a-1"][[0, -1]].tolist() == [
        10,
        27,
    ]
