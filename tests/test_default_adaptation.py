"""steps/adapt.sh as it comes, and adapting from Python."""

import shutil

import numpy as np
import pytest
import soundfile
from helpers import fails, feature_dir, features_of, succeeds

from pyspk import InputError, Plan, Recogniser
from pyspk.acoustic.model_dir import ModelDir
from pyspk.acoustic.statistics import accumulate
from pyspk.adaptation.adapt_dir import read_speakers
from pyspk.adaptation.estimator import Estimator
from pyspk.adaptation.speaker import Speaker
from pyspk.kaldi.data_dir import DataDir
from pyspk.kaldi.text import read_transcripts


@pytest.fixture
def model(exp, tmp_path):
    return shutil.copytree(exp / "sat", tmp_path / "sat", ignore=shutil.ignore_patterns("*_*_*"))


@pytest.fixture
def vts(data):
    return data / "fold0/vts"


def summary(directory):
    header, *rows = map(str.split, (directory / "summary.txt").read_text().splitlines())
    return {row[0]: dict(zip(header, row, strict=True)) for row in rows}


def drawn_from(mixtures, random, length):
    gaussians = random.choice(len(mixtures.weights), length, p=mixtures.weights / mixtures.num_pdfs)
    frames = random.normal(mixtures.means[gaussians], mixtures.variances[gaussians] ** 0.5)
    return frames.astype("f"), mixtures.pdfs[gaussians]


@pytest.mark.parametrize(
    "plan", [Plan(), Plan(variances=True, classes=5), Plan(fmllr=None), Plan().feature_only()]
)
def test_more_speech_always_explains_new_speech_better(exp, plan):
    model_dir, random = ModelDir.read(exp / "sat"), np.random.default_rng(0)
    frames, pdfs = drawn_from(model_dir.model.mixtures, random, 105_000)
    frames = np.float32(frames @ (np.eye(40) + random.normal(0, 0.03, (40, 40))) + 0.2)
    estimator, fits = Estimator(model_dir, [1], plan), []
    for length in (100, 1000, 100_000):
        speaker = estimator.estimate(estimator.gather(Speaker(), frames[:length], pdfs[:length]))
        transform = np.eye(40, 41) if plan.fmllr is None else speaker.feature_transform
        heard = np.float32(frames[-5000:] @ transform[:, :-1].T + transform[:, -1])
        fit = accumulate(speaker.model(model_dir).mixtures, heard, pdfs[-5000:]).log_likelihood
        fits.append(fit / 5000 + np.linalg.slogdet(transform[:, :-1])[1])
    assert fits == sorted(fits)


def test_map_moves_a_mean_by_its_share_of_the_frames(exp):
    model_dir = ModelDir.read(exp / "tri_mfcc")
    means = model_dir.model.mixtures.means
    estimator = Estimator(model_dir, [1], Plan(fmllr=None, mllr=None, map_frames=10))
    frames = np.tile(means[7] + 1, (30, 1)).astype("f")
    speaker = estimator.estimate(estimator.gather(Speaker(), frames, np.full(30, 7)))
    moved = speaker.model(model_dir).mixtures.means - means
    np.testing.assert_allclose(moved, np.outer(np.eye(len(means))[7], np.full(39, 0.75)), atol=1e-4)


def test_the_chance_mean_of_a_few_words_is_not_learned(data, vts, exp, tmp_path):
    arguments = ("--cmvn-scope", "speaker", 60, 0, vts / "train", data / "lang", exp / "mono_vts")
    succeeds("train-deltas", *arguments, "tri")
    model_dir = ModelDir.read(tmp_path / "tri")
    frames, pdfs = drawn_from(model_dir.model.mixtures, np.random.default_rng(0), 100)
    estimator = Estimator(model_dir, [1], Plan(fmllr=None, map_frames=None))
    offset = np.r_[2 * model_dir.model.mixtures.variances.mean(axis=0)[:13] ** 0.5, np.zeros(26)]
    plain, shifted = (
        estimator.estimate(estimator.gather(Speaker(), np.float32(x), pdfs)).model(model_dir)
        for x in (frames, frames + offset)
    )
    change = (shifted.mixtures.means - plain.mixtures.means).mean(axis=0)
    assert abs(change[:13] / offset[:13]).mean() < 0.1


def test_long_pauses_change_neither_the_words_nor_the_transform(data, vts, exp):
    recogniser = Recogniser(exp / "sat", data / "lang", vts_dir=exp / "vts")
    plain, paused = recogniser.new_speaker(), recogniser.new_speaker()
    for key, path in list(DataDir(vts / "adapt4_clean").table("wav.scp").items())[:4]:
        samples, rate = soundfile.read(path)
        pause = np.random.default_rng(0).normal(0, samples[:400].std(), 3 * rate)
        padded, word = (np.r_[pause, samples, pause], rate), key.split("-")[1]
        assert recogniser.recognise(padded) == [word]
        plain.add(path, word), paused.add(padded, word)
    assert paused.frames < 1.5 * plain.frames  # of 6.4 times as many
    ours, theirs = (s.transforms.feature_transform - np.eye(40, 41) for s in (paused, plain))
    assert np.linalg.norm(ours - theirs) < 0.5 * np.linalg.norm(theirs)


def test_final_mdl_serves_only_the_transform_that_it_was_trained_with(exp):
    own_ica, sat = ModelDir.read(exp / "tri_ica_sat"), ModelDir.read(exp / "sat")
    with_ica = Speaker(w_smooth=np.eye(13))
    assert with_ica.model(own_ica) is own_ica.model
    assert with_ica.model(sat) is Speaker().model(sat) is sat.speaker_independent


def test_the_summary_says_what_each_speaker_got(data, vts, model, tmp_path):
    speech = (vts / "adapt4_noisy", data / "lang", model)
    available = sum(len(m) for key, m in features_of(speech[0]).items() if key.startswith("s06"))
    succeeds("adapt", "--variances", "--mllr", "block", "--classes", 3, *speech, "all")
    row = summary(tmp_path / "all")["s06"]
    assert available / 2 < int(row["frames"]) <= available < 500
    assert list(row.values())[1:-1] == ["4", row["frames"], "-", "full", "block", "3", "scaled"]
    assert 0 < int(row["map_gaussians"]) <= 200
    assert read_speakers(tmp_path / "all")["s06"].mean_transforms.shape == (3, 40, 41)
    succeeds("decode", "--adapt-dir", "all", model / "graph", vts / "test_noisy", model / "decode")

    succeeds("adapt", "--feature-only", "true", "--prior-frames", 0, *speech, "all")
    assert set(list(summary(tmp_path / "all")["s06"].values())[3:]) == {"-"}
    assert not (tmp_path / "all/mean_offsets.ark").exists()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--feature-only", "--mllr", "diag"], "do not go with --feature-only"),
        (["--feature-only", "--fmllr", "none"], "nothing to estimate"),
        (["--alpha", 0.5], "apply_ica.sh"),
        (["--map-frames", 0], "a number above 0"),
    ],
)
def test_contradictory_options_are_refused(data, vts, exp, options, message):
    assert message in fails(
        "adapt", *options, vts / "adapt4_noisy", data / "lang", exp / "sat", "x"
    )


def test_without_transcripts_it_goes_by_what_it_recognises(data, vts, model, tmp_path):
    matrices = features_of(vts / "adapt8_clean")
    matrices["short-1"] = matrices["s03-fish-01"][:2]
    source = feature_dir(tmp_path / "source", dict(sorted(matrices.items())), like=vts / "train")
    messages = succeeds("adapt", source, data / "lang", model, "blind")
    assert "unsupervised" in messages and "not used: short-1" in messages
    assert summary(tmp_path / "blind")["short"]["frames"] == "0"

    succeeds("adapt", "--feature-only", vts / "adapt8_clean", data / "lang", model, "told")
    blind, told = read_speakers(tmp_path / "blind"), read_speakers(tmp_path / "told")
    assert blind.keys() == told.keys()
    for name in told:
        ours, theirs = (s[name].feature_transform - np.eye(40, 41) for s in (blind, told))
        assert np.linalg.norm(ours - theirs) < 0.15 * np.linalg.norm(theirs)
    succeeds("decode", "--adapt-dir", "blind", model / "graph", source, model / "decode")
    assert (model / "decode/unadapted").read_text() == "short\n"
    shutil.rmtree(model / "graph")
    assert "give --graph-dir" in fails("adapt", source, data / "lang", model, "blind")


def test_adding_utterances_one_by_one_agrees_with_the_step(data, vts, exp, model, tmp_path):
    recogniser = Recogniser(model, data / "lang")
    speakers = {name: recogniser.new_speaker() for name in DataDir(vts / "test_noisy").spk2utt}
    for key, frames in features_of(vts / "adapt8_noisy").items():
        speakers[key[:3]].add(frames, key.split("-")[1])
    batch = exp / "sat/adapt_default_noisy_8"
    for name, theirs in read_speakers(batch).items():
        assert speakers[name].frames == pytest.approx(int(summary(batch)[name]["frames"]), rel=0.05)
        ours, change = (
            speakers[name].transforms.feature_transform,
            theirs.feature_transform - np.eye(40, 41),
        )
        assert np.linalg.norm(ours - theirs.feature_transform) < 0.4 * np.linalg.norm(change)

    recogniser.save("saved", speakers)
    succeeds("decode", "--adapt-dir", "saved", model / "graph", vts / "test_noisy", model / "out")
    heard = {k: speakers[k[:3]].recognise(x) for k, x in features_of(vts / "test_noisy").items()}
    assert heard == read_transcripts(model / "out/hyp.txt")


def test_python_takes_audio_and_names_what_is_wrong(data, vts, exp):
    paths, directories = DataDir(vts / "test_clean").table("wav.scp"), (exp / "sat", data / "lang")
    recogniser = Recogniser(*directories, vts_dir=exp / "vts")
    speaker = recogniser.new_speaker().add(paths["s03-fish-02"]).add(paths["s03-moon-02"], "moon")
    assert recogniser.recognise(paths["s03-lemon-02"]) == ["lemon"]
    assert speaker.recognise(paths["s03-lemon-03"]) == ["lemon"]

    assert speaker.recognise(soundfile.read(paths["s03-lemon-03"])) == ["lemon"]

    before = speaker.frames
    for arguments, message in [
        ((paths["s03-fish-03"], "fishes"), "not in the lexicon: fishes"),
        ((np.zeros((2, 13)), "fish"), "too few frames"),
        ((np.zeros((2, 13)),), "no word to adapt on"),
        ((paths["s03-fish-03"], ""), "no word to adapt on"),
        ((np.zeros(8000),), r"shape \(frames, 13\)"),
        (("nowhere.wav",), "cannot read"),
    ]:
        with pytest.raises(InputError, match=message):
            speaker.add(*arguments)
    assert speaker.frames == before > 0
    with pytest.raises(InputError, match="give vts_dir"):
        Recogniser(*directories).recognise(paths["s03-fish-02"])
    with pytest.raises(InputError, match="one word"):
        recogniser.save("saved", {"two words": speaker})
