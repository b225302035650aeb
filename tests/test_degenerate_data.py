"""Too little data, or constant data: steps floor or back off, and write only finite numbers."""

import json
from pathlib import Path

import numpy as np
import pytest
import soundfile
from helpers import audio_dir, fails, feature_dir, features_of, succeeds, write_files

from pyspk.acoustic.search import MAX_FRAMES
from pyspk.kaldi.model import read_model
from pyspk.kaldi.table import read_archive, read_matrix
from pyspk.kaldi.text import format_keyed, read_transcripts
from pyspk.verification.calibration import Calibration
from pyspk.verification.methods import METHODS
from pyspk.verification.passphrase import REJECTED

SOUNDS = np.random.default_rng(0).normal(0, 10, (8, 13))
KEYS = ("a-1", "a-2", "b-1", "b-2")
QUICK = ("--num-iters", 2)


def spoken(seed, frames_each=15):
    sounds = np.repeat(SOUNDS, frames_each, axis=0)
    return sounds + np.random.default_rng(seed).normal(size=sounds.shape)


def speech(name, change=lambda take: take, keys=KEYS, like=None):
    takes = {key: change(spoken(seed)) for seed, key in enumerate(keys)}
    succeeds("compute-cmvn-stats", feature_dir(Path(name).resolve(), takes, "hello", like))


@pytest.fixture(scope="module")
def lang(tmp_path_factory):
    """With a grammar, and a word that nobody says."""
    root = tmp_path_factory.mktemp("words")
    dictionary = {
        "lexicon.txt": "hello h o\nunsaid u\n",
        "nonsilence_phones.txt": "h\no\nu\n",
        "silence_phones.txt": "sil\n",
        "optional_silence.txt": "sil\n",
    }
    write_files(root / "dict", dictionary)
    succeeds("prepare-lang", root / "dict", "unsaid", root / "tmp", root / "plain")
    succeeds("make-word-grammar", root / "plain", root / "lang")
    return root / "lang"


def assert_finite_outputs():
    for path in Path().rglob("*"):
        if path.suffix in (".mdl", ".alimdl"):
            assert np.isfinite(read_model(path).mixtures.kernel_form[0]).all(), path
        elif path.suffix == ".mat":
            assert np.isfinite(read_matrix(path)).all(), path
        elif path.suffix == ".ark" or path.name == "trans.1":
            assert all(np.isfinite(matrix).all() for _, matrix in read_archive(path)), path


DEGENERATE = {
    "one utterance": (lambda take: take, KEYS[:1]),
    "a frame for each state": (lambda take: take[::20], KEYS[:1]),
    "zeros": (np.zeros_like, KEYS),
    "constant in each utterance": (lambda take: 0 * take + take[0], KEYS),
    "a constant column": (lambda take: np.where(np.arange(13) == 3, 5, take), KEYS),
    "copied columns": (lambda take: take[:, [0, 1] * 6 + [1]], KEYS),
    "tiny": (lambda take: take * 1e-30, KEYS),
    "huge and constant": (lambda take: take + 1e11, KEYS),
}


def train_everything(case, lang):
    # Without a record of their making, features are judged by their scale.
    succeeds("make-mfcc", audio_dir(Path("audio").resolve(), KEYS[:1], rate=16000))
    speech("data", *DEGENERATE[case], like=Path("audio"))
    raw, tied = "--cmvn-opts=--norm-means=false", (20, 40, "data", lang)
    succeeds("train-ica", "--cmvn-opts=--norm-vars=true", "data", "ica")
    succeeds("train-mono", *QUICK, raw, "data", lang, "mono")
    succeeds("train-deltas", *QUICK, "--ica-dir", "ica", "--ica-alpha", 0.5, *tied, "mono", "tri")
    for method in ("mllt", "ica"):
        succeeds("train-lda-mllt", *QUICK, "--decorrelation", method, *tied, "mono", f"by_{method}")
    succeeds("train-sat", *QUICK, *tied, "by_mllt", "sat")


@pytest.mark.parametrize("case", DEGENERATE)
def test_every_model_can_be_trained(case, lang):
    train_everything(case, lang)
    assert_finite_outputs()


@pytest.mark.parametrize("case", ["zeros", "huge and constant"])
def test_kaldi_accepts_the_models(case, lang, kaldi, tmp_path):
    train_everything(case, lang)
    text = kaldi.run("for m in */final.*mdl; do gmm-copy --binary=false $m -; done", tmp_path)
    assert text.count("<TransitionModel>") == 7
    assert not {"nan", "-nan", "inf", "-inf"} & set(text.split())


@pytest.mark.parametrize("case", ["a frame for each state", "a constant column", "copied columns"])
def test_ica_backs_off_to_scaling_what_varies(case):
    speech("data", *DEGENERATE[case])
    assert "ICA only scales the 12 features" in succeeds("train-ica", "data", "ica")
    succeeds("apply-ica", "data", "ica", "out")
    matrix, frames = read_matrix(Path("ica/ica.mat")), np.vstack([*features_of("out").values()])
    np.testing.assert_array_equal(matrix, np.diag(matrix.diagonal()))
    is_constant = (np.arange(13) == 3) & (case == "a constant column")
    np.testing.assert_allclose(frames.std(axis=0)[1:], ~is_constant[1:], atol=1e-4)
    assert (matrix.diagonal()[is_constant] == 1).all()


def test_training_says_what_it_has_too_little_speech_for(lang):
    speech("data")
    assert "to train all the states of u\n" in succeeds("train-mono", "data", lang, "mono")
    messages = succeeds("train-lda-mllt", *QUICK, 20, 40, "data", lang, "mono", "lda")
    assert "LDA wants 1690 frames and has 480" in messages


@pytest.fixture
def mono(lang):
    speech("data")
    succeeds("train-mono", "--num-iters", 4, "data", lang, "mono")
    succeeds("mkgraph", lang, "mono", "mono/graph")


@pytest.mark.parametrize(
    "options", [[], ["--prior-frames", 0, "--variances"], ["--graph-dir", "mono/graph"]]
)
def test_constant_utterances_are_not_adapted_on(mono, lang, options, tmp_path):
    flat = np.tile(SOUNDS[3], (40, 1))
    takes = {"a-1": spoken(7), "a-2": flat, "a-3": spoken(8), "b-1": flat}
    succeeds("compute-cmvn-stats", feature_dir(tmp_path / "new", takes, "hello"))
    assert "not used: a-2, b-1" in succeeds("adapt", *options, "new", lang, "mono", "adapt")
    succeeds("decode", "--adapt-dir", "adapt", "mono/graph", "data", "mono/decode")
    assert Path("mono/decode/unadapted").read_text() == "b\n"
    assert set(map(tuple, read_transcripts(Path("mono/decode/hyp.txt")).values())) == {("hello",)}
    assert_finite_outputs()


def test_an_utterance_of_over_an_hour_is_refused(mono, lang, tmp_path):
    takes = {"a-1": spoken(0), "a-2": np.resize(np.float32(spoken(1)), (MAX_FRAMES + 1, 13))}
    succeeds("compute-cmvn-stats", feature_dir(tmp_path / "long", takes, "hello"))
    for message in (
        fails("decode", "mono/graph", "long", "mono/decode"),
        fails("align-si", "long", lang, "mono", "ali"),
    ):
        assert "360,000 frames" in message and ": a-2; cut" in message and "`segments`" in message


@pytest.mark.parametrize("samples", [np.zeros(4000), np.tile([0, 9000, 0, -9000], 1000)])
def test_noise_compensation_takes_audio_that_never_changes(samples, tmp_path):
    for path in audio_dir(tmp_path / "data").glob("*.wav"):
        soundfile.write(path, np.int16(samples), 8000)
    write_files(tmp_path, {"conf": "--sample-frequency=8000\n--use-energy=false\n--dither=0\n"})
    succeeds("make-mfcc", "--mfcc-config", "conf", "data")
    succeeds("train-vts", "data", "vts")
    succeeds("apply-vts", "data", "vts", "out")
    assert abs(np.vstack([*features_of("out").values()])).max() < 0.1


@pytest.mark.parametrize("method", METHODS)
def test_a_click_among_the_takes_does_not_shrink_the_passphrase(method, tmp_path):
    takes = {f"a-{n}": spoken(n) for n in (1, 2)}
    feature_dir(tmp_path / "sound", takes)
    feature_dir(tmp_path / "spoilt", {"a-0": spoken(0)[60:62], **takes})
    enrol = ("enroll-data", "--method", method, "--endpoint-threshold", 0)
    succeeds(*enrol, "sound", "good")
    assert "only 2 frames of speech" in succeeds(*enrol, "spoilt", "saved")
    good, saved = (dict(read_archive(tmp_path / m / "means.ark"))["a"] for m in ("good", "saved"))
    assert len(saved) == len(good) > 8
    assert_finite_outputs()


def test_a_long_tone_is_one_segment(tmp_path):
    feature_dir(tmp_path / "tone", {"a-1": np.tile(SOUNDS[:5], (400, 1))})
    assert "1 segments of 1" in succeeds("segment", "--endpoint-threshold", 0, "tone", "out")
    assert len(Path("out/segments").read_text().splitlines()) == 1


@pytest.mark.parametrize("method", METHODS)
def test_a_steady_take_is_rejected(method, tmp_path):
    steady = SOUNDS.mean(axis=0) + np.random.default_rng(0).normal(0, 0.05, (200, 13))
    feature_dir(tmp_path / "enrol", {"a-1": spoken(1), "a-2": spoken(2)})
    feature_dir(tmp_path / "test", {"a-3": spoken(3), "b-1": steady})
    write_files(tmp_path, {"trials": "a a-3\na b-1\n"})
    succeeds("enroll-data", "--method", method, "enrol", "models")
    succeeds("verify-trials", "models", "test", "trials", "out")
    true, junk = np.loadtxt("out/scores", usecols=2)
    assert true > junk == REJECTED


@pytest.mark.parametrize("step", [("compute-cmvn-stats", "data"), ("segment", "data", "out")])
@pytest.mark.parametrize("scale", [1e15, 1e30])
def test_huge_features_are_named(step, scale, tmp_path):
    feature_dir(tmp_path / "data", {"a-1": spoken(1), "a-2": scale * spoken(2)})
    assert "a-2 hold NaN or infinity, or a number beyond 1e+12" in fails(*step)


def test_calibration_passes_over_an_empty_set_of_trials():
    targets, others = np.random.default_rng(0).normal([[3], [0]], 1, (2, 200))
    assert Calibration.fit(targets, [others[:0], others]) == Calibration.fit(targets, [others])


@pytest.mark.parametrize("speakers", ["a", "ab", "abc"])
@pytest.mark.parametrize("score", [0, REJECTED])
def test_tied_scores_are_chance_and_few_speakers_get_no_interval(speakers, score, tmp_path):
    keys = {f"{name}-{n}": name for name in speakers for n in (1, 2)}
    trials = {f"{m} {key}": key == f"{m}-1" for m in speakers for key in keys}
    files = {
        "utt2spk": format_keyed(keys),
        "text": format_keyed(dict.fromkeys(keys, "yes")),
        "trials": "".join(f"{t} {'non' * (not is_true)}target\n" for t, is_true in trials.items()),
        "exp/recognition/x/clean_0.hyp": format_keyed(dict.fromkeys(keys, "no")),
        "exp/verification/x/clean.scores": "".join(f"{t} {score}\n" for t in trials),
        "exp/verification/x/threshold": "0\n",
    }
    write_files(tmp_path, files)
    succeeds("report", "--text", "text", "--utt2spk", "utt2spk", "--trials", "k", "trials", "exp")
    results = json.loads((tmp_path / "exp/results.json").read_text())
    words, voices = results["recognition"]["x"]["clean"]["0"], results["verification"]["x"]["clean"]
    assert (voices["k"]["eer_percent"], voices["k"]["false_accept_percent"]) == (50, 0)
    assert bool(words["interval"]) == bool(voices["k"]["intervals"]) == (len(speakers) == 3)
