import itertools

import numpy as np
import pytest
from helpers import assert_tables_close, fails, feature_dir, features_of, succeeds

from pyspk.acoustic.model_dir import ModelDir
from pyspk.acoustic.search import Aligner
from pyspk.adaptation import ica
from pyspk.adaptation.adapter import Adapter, supervised
from pyspk.adaptation.estimator import Estimator, Plan
from pyspk.kaldi.data_dir import DataDir
from pyspk.kaldi.lang import read_lang
from pyspk.kaldi.table import read_archive, read_matrix


def mixed_sources(seed, length=30000, dim=6):
    """Frames of an energy column and mixed heavy-tailed sources, and the mixing matrix."""
    random = np.random.default_rng(seed)
    mixing = random.normal(size=(dim, dim)) * random.uniform(0.1, 30, (dim, 1))
    sources = random.laplace(size=(length, dim)) ** (1 + seed % 2 * 2)
    return np.column_stack([random.normal(size=length), sources @ mixing.T]).astype("f"), mixing


@pytest.mark.parametrize("solver", ica.SOLVERS)
@pytest.mark.parametrize("seed", range(4))
def test_infomax_unmixes_known_sources_and_reaches_its_fixed_point(seed, solver):
    frames, mixing = mixed_sources(seed)
    w_si = ica.learn_w_si(frames, solver=solver)
    np.testing.assert_array_equal([w_si[0], w_si[:, 0]], np.eye(7)[[0, 0]])
    gains = abs(w_si[1:, 1:] @ mixing)
    assert sorted(gains.argmax(axis=1)) == list(range(6))
    assert (np.sort(gains)[:, -2] < 0.05 * gains.max(axis=1)).all()
    sources = (frames - frames.mean(axis=0, dtype=float))[:, 1:] @ w_si[1:, 1:].T
    np.testing.assert_allclose(2 * np.tanh(sources).T @ sources / len(frames), np.eye(6), atol=2e-4)


def test_the_iteration_limit_is_not_convergence(monkeypatch, caplog):
    monkeypatch.setattr(ica, "MAX_ITERATIONS", 3)
    frames, _ = mixed_sources(0)
    scales = np.r_[1, 1 / frames[:, 1:].std(axis=0)]
    np.testing.assert_allclose(ica.learn_w_si(frames), np.diag(scales), rtol=1e-4)
    assert "did not converge" in caplog.text


def test_w_sd_keeps_the_order_and_signs_of_w_si():
    frames, _ = mixed_sources(0)
    w_si = ica.learn_w_si(frames)
    scales = np.diag([1, 2, 0.5, 1, 3, 1, 0.7])
    speaker = np.float32(frames @ (np.linalg.inv(w_si) @ scales @ w_si).T)
    change = ica.learn_w_sd(speaker, w_si) @ np.linalg.inv(w_si)
    np.testing.assert_allclose(change @ scales, np.eye(7), atol=0.08)


def test_too_little_or_constant_speech_backs_off_to_w_si():
    frames, _ = mixed_sources(0)
    w_si = ica.learn_w_si(frames)
    for poor in (frames[:10], np.ones_like(frames), frames[:, [0, 1, 1, 2, 3, 4, 5]]):
        assert ica.learn_w_sd(poor, w_si) is w_si


@pytest.mark.parametrize(("scale", "lowest", "highest"), [(1, 0, 0.5), (0.2, 0.5, 1), (5, 1, 1)])
def test_alpha_grows_with_the_mismatch(data, exp, scale, lowest, highest):
    """Shrunk cepstra lie nearer to every mean, so only the Jacobian argues for restoring them."""
    model_dir, lang = ModelDir.read(exp / "tri_ica"), read_lang(data / "lang")
    train = DataDir(data / "fold0/train")
    source, transcripts = (
        model_dir.open(train).speakers()[0],
        lang.encode_transcripts(train.transcripts()),
    )
    speech = source.read()
    speech.frames[:, 1:] *= scale
    plan = Plan(fmllr=None, mllr="diag", classes=1, map_frames=None, prior_frames=500)
    adapter = Adapter(Estimator(model_dir, lang.context_independent, plan, with_ica=True))
    label = supervised(Aligner(model_dir.compiler(lang)), [transcripts[key] for key in speech.keys])
    assert lowest <= adapter.fit_with_ica(speech, label, model_dir.chain.w_si).alpha <= highest


def test_apply_ica_interpolates_between_w_si_and_w_sd(data, exp, tmp_path):
    source = data / "fold0/test_clean"
    for alpha in (0, 0.3, 1):
        succeeds("apply-ica", "--alpha", alpha, source, exp / "ica", f"at{alpha}")
    w_si, w_smooth, w_sd = (dict(read_archive(tmp_path / f"at{a}/ica.ark")) for a in (0, 0.3, 1))
    succeeds("validate-data-dir", "at0.3")
    for speaker in w_si:
        np.testing.assert_array_equal(w_si[speaker], read_matrix(exp / "ica/ica.mat"))
        assert abs(w_sd[speaker] - w_si[speaker]).max() > 1e-3
        np.testing.assert_allclose(
            w_smooth[speaker], 0.7 * w_si[speaker] + 0.3 * w_sd[speaker], atol=1e-6
        )
    transformed = features_of("at0.3")
    for key, frames in itertools.islice(features_of(source).items(), 0, None, 20):
        frames[:, 1:] -= frames[:, 1:].mean(axis=0)
        np.testing.assert_allclose(transformed[key], frames @ w_smooth[key[:3]].T, atol=1e-4)


@pytest.mark.parametrize(
    "options",
    [[], ["--cmvn-scope", "utterance"], ["--cmvn-opts", "--norm-vars=true --skip-dims=0"]],
)
def test_going_back_to_cepstra_at_alpha_0_changes_nothing(data, options):
    succeeds("subset-data-dir", data / "mfcc/clean", 60, "source")
    succeeds("compute-cmvn-stats", "source")
    succeeds("train-ica", *options, "source", "ica")
    succeeds("apply-ica", "--alpha", 0, "--back-to-cepstra", "source", "ica", "back")
    assert_tables_close(features_of("back"), features_of("source"), 1e-4)


def test_ica_is_refused_for_a_model_trained_without_it(data, exp):
    speech, lang, model = data / "fold0/adapt8_clean", data / "lang", exp / "tri_mfcc"
    assert "without --ica-dir" in fails("adapt", "--alpha", 0.5, speech, lang, model, "out")
    succeeds("apply-ica", speech, exp / "ica", "transformed")
    assert "do not suit the model: ica is" in fails("adapt", "transformed", lang, model, "out")
    foreign = exp / "tri_ica/adapt_ica_smooth_full_clean_8"
    message = fails("decode", "--adapt-dir", foreign, model / "graph", speech, model / "refused")
    assert "estimated for another model" in message


def test_a_speaker_without_adaptation_is_decoded_and_named(data, exp, tmp_path):
    model, test = exp / "tri_ica_sat", data / "fold0/test_noisy"
    succeeds("subset-data-dir", "--first", data / "fold0/adapt8_noisy", 1, "one_word")
    succeeds("adapt", "one_word", data / "lang", model, "adapt")
    assert len((tmp_path / "adapt/summary.txt").read_text().splitlines()) == 2
    assert "s06, s09, s12" in succeeds(
        "decode", "--adapt-dir", "adapt", model / "graph", test, model / "some"
    )
    partly, unadapted = (
        (model / name / "hyp.txt").read_text().splitlines()
        for name in ("some", "decode_unadapted_noisy_0")
    )
    assert partly[32:] == unadapted[32:] and len(partly) == 128


def test_mean_transforms_are_not_exported_as_feature_transforms(data, exp):
    adapt_dir = exp / "tri_ica/adapt_ica_smooth_full_clean_8"
    assert "--feature-only" in fails(
        "export-transforms", adapt_dir, data / "fold0/test_clean", "out"
    )


def test_an_alpha_that_cannot_be_used_is_reported(data, exp, tmp_path):
    source = feature_dir(
        tmp_path / "source",
        {"a-1": features_of(data / "fold0/train")["s01-fish-01"][:40]},
        "fish",
        data / "fold0/train",
    )
    assert "alpha is 0 for a" in succeeds("apply-ica", source, exp / "ica", "out")
    assert "alpha is 0 for a" in succeeds(
        "adapt", "--alpha", 1, source, data / "lang", exp / "tri_ica", "adapt"
    )
