import json

import numpy as np
import pytest
from helpers import fails, succeeds, write_files
from hypothesis import given
from hypothesis import strategies as st

from pyspk.evaluation.detection import ScoredTrials
from pyspk.evaluation.wer import word_errors
from pyspk.kaldi.text import format_transcripts

score_lists = st.lists(st.integers(0, 6), min_size=1, max_size=12).map(np.array)


def measures(targets, nontargets):
    scores = np.r_[targets, nontargets]
    return ScoredTrials(scores, np.arange(len(scores)) < len(targets)).measures()


def eer(targets, nontargets):
    return round(measures(targets, nontargets)["eer_percent"] / 100, 10)


def test_eer_of_textbook_cases():
    assert eer([2, 3], [0, 1]) == 0
    assert eer([0, 1], [2, 3]) == 1
    assert eer([5] * 10, [5] * 10) == 0.5
    assert eer([1, 3, 4, 5], [-1, 0, 0.5, 2]) == 0.25


@given(score_lists, score_lists)
def test_detection_against_trying_every_threshold(targets, nontargets):
    rates = [((targets < t).mean(), (nontargets >= t).mean()) for t in range(8)]
    cost = measures(targets, nontargets)["min_dcf"]
    assert cost == pytest.approx(min(0.01 * miss + 0.99 * accept for miss, accept in rates) / 0.01)
    rate = eer(targets, nontargets)
    assert max(map(min, rates)) - 1e-9 <= rate <= min(map(max, rates)) + 1e-9
    assert rate == pytest.approx(eer(-nontargets, -targets))


def test_eer_agrees_with_kaldi_on_a_large_set(kaldi, tmp_path):
    random = np.random.default_rng(0)
    targets, nontargets = random.normal(2, 1, 4000), random.normal(0, 1, 20000)
    lines = [f"{s} target\n" for s in targets] + [f"{s} nontarget\n" for s in nontargets]
    theirs = float(
        kaldi.run("compute-eer scores", write_files(tmp_path, {"scores": "".join(lines)}))
    )
    assert 100 * eer(targets, nontargets) == pytest.approx(theirs, abs=0.05)


def test_word_errors_agree_with_kaldi(kaldi, tmp_path):
    random = np.random.default_rng(0)
    references, hypotheses = (
        {f"u{n:03d}": random.choice(list("abc"), random.integers(7)).tolist() for n in range(300)}
        for _ in range(2)
    )
    del hypotheses["u007"]
    write_files(
        tmp_path, {"ref": format_transcripts(references), "hyp": format_transcripts(hypotheses)}
    )
    theirs = kaldi.run("compute-wer --text --mode=all ark:ref ark:hyp", tmp_path)
    assert theirs.startswith(str(word_errors(references, hypotheses)))


def test_the_report_is_computed_from_the_files(tmp_path):
    files = {
        "text": "a one\nb two\nc three\nd four\n",
        "trials": "m a target\nm b nontarget\nm c target\n",
        "exp/recognition/mfcc_full/noisy_5.hyp": "a two\nb one\nc\nd\n",
        "exp/recognition/ica_smooth_full/noisy_5.hyp": "a one\nb two\nc three\nd five\n",
        "exp/verification/<b>/clean.scores": "m a -2\nm b -9\nm c -4\n",
    }
    write_files(tmp_path, files)
    command = ("report", "--text", "text", "--trials", "impostor", "trials", "exp")
    succeeds(*command)
    results = json.loads((tmp_path / "exp/results.json").read_text())
    smooth = results["recognition"]["ica_smooth_full"]["noisy"]["5"]
    assert (smooth["wer_percent"], smooth["error_reduction_percent"]) == (25, 75)
    assert results["verification"]["<b>"]["clean"]["impostor"]["mean_target_score"] == -3
    assert ">&lt;b&gt;</td>" in (tmp_path / "exp/report.html").read_text()
    write_files(tmp_path, {"text": "a one\n"})
    assert "text has b, c, d; decode again" in fails(*command)


def test_word_error_intervals_resample_speakers_and_pair_them(tmp_path):
    keys = [f"s{speaker:02d}-{n}" for speaker in range(40) for n in range(10)]

    def lines(is_wrong):
        return "".join(
            f"{key} {'no' if is_wrong(int(key[1:3]), int(key[4])) else 'yes'}\n" for key in keys
        )

    files = {
        "text": lines(lambda speaker, n: False),
        "utt2spk": "".join(f"{key} {key[:3]}\n" for key in keys),
        "exp/recognition/default/clean_0.hyp": lines(lambda speaker, n: n < 1 + speaker % 2 * 8),
        "exp/recognition/default/clean_5.hyp": lines(lambda speaker, n: n < speaker % 2 * 8),
    }
    write_files(tmp_path, files)
    succeeds("report", "--text", "text", "--utt2spk", "utt2spk", "exp")
    cell = json.loads((tmp_path / "exp/results.json").read_text())["recognition"]["default"][
        "clean"
    ]["5"]
    margin = 1.96 * 40 / 40**0.5  # speakers are at 0 or 80%
    assert cell["interval"] == pytest.approx([40 - margin, 40 + margin], abs=2)
    assert cell["change_interval"] == [-10, -10]
    assert (cell["worst_speaker"], cell["worst_speaker_percent"]) == ("s01", 80)
