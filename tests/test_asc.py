"""The whole recipe on real speech, held to the figures that it must not fall below."""

import json

import pytest
from helpers import script, write_files


@pytest.fixture(scope="module")
def results(asc_dir, tmp_path_factory):
    work = tmp_path_factory.mktemp("asc")
    # Only the cells that are checked below, to save time.
    config = write_files(work, {"my.yaml": "{further_conditions: {}, mllr_forms: [full]}"})
    options = ("--corpus-dir", asc_dir, "--work", work, "--config", config / "my.yaml")
    script("run.sh", "--corpus", "asc", *options)
    return json.loads((work / "exp/asc/results.json").read_text())


def wer(results, system, condition, words=40):
    figures = results["recognition"][system][condition][str(words)]
    assert figures["words"] == 4800
    return figures["wer_percent"]


@pytest.mark.parametrize(
    ("words", "kaldis_best"),
    [(0, (3.23, 37.4)), (5, (3.23, 27.7)), (10, (2.65, 23.7)), (40, (1.19, 9.29))],
)
def test_the_default_recogniser_beats_kaldis_best(results, words, kaldis_best):
    for condition, limit in zip(("clean", "noisy"), kaldis_best, strict=True):
        assert wer(results, "default", condition, words) <= limit


@pytest.mark.parametrize("system", ["default", "default_feature_only"])
def test_a_few_words_do_no_harm_beyond_chance(results, system):
    for by_words in results["recognition"][system].values():
        assert all(by_words[words]["change_interval"][0] <= 0 for words in ("1", "2", "5", "10"))


def test_the_mfcc_baseline_matches_kaldis_with_the_same_kind_of_model(results):
    assert wer(results, "mfcc_full", "clean") <= 4.1
    assert wer(results, "mfcc_full", "noisy") <= 30.4


def test_smoothing_beats_both_of_its_ends_and_mfcc_in_noise(results):
    rivals = [
        wer(results, system, "noisy") for system in ("ica_si_full", "ica_sd_full", "mfcc_full")
    ]
    assert wer(results, "ica_smooth_full", "noisy") < min(rivals)


@pytest.mark.parametrize("system", ["mfcc_full", "ica_smooth_full"])
@pytest.mark.parametrize("condition", ["clean", "noisy"])
def test_more_adaptation_speech_helps(results, system, condition):
    rates = [wer(results, system, condition, words) for words in (0, 5, 10, 40)]
    assert rates == sorted(rates, reverse=True)


def test_energy_weighted_verification(results):
    figures = results["verification"]["energy_weighted"]["clean"]
    assert figures["impostor"]["eer_percent"] <= 9.5
    assert figures["impostor"]["targets"] == 1600
    assert [figures[kind]["nontargets"] for kind in ("impostor", "wrong_phrase")] == [30400, 62400]


@pytest.mark.parametrize(("condition", "limits"), [("clean", (3.4, 5.1)), ("noisy", (11.2, 9.3))])
def test_the_default_verifier_matches_the_best_classical_peers(results, condition, limits):
    figures = results["verification"]["default"][condition]
    for kind, limit in zip(("impostor", "wrong_phrase"), limits, strict=True):
        assert figures[kind]["eer_percent"] <= limit
        assert figures[kind]["false_accept_percent"] <= 1.5
