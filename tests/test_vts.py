import numpy as np
import pytest
from helpers import audio_dir, fails, feature_dir, features_of, succeeds, write_files

from pyspk.acoustic.clean_speech import train_compensator
from pyspk.arrays import Utterances
from pyspk.features.audio import Audio, read_audio
from pyspk.features.mfcc import MfccOptions, compute_mfcc, liftered_dct
from pyspk.features.vts_dir import VtsDir
from pyspk.kaldi.data_dir import DataDir


def distance(ours, theirs):
    """Of each utterance's mean: VTS takes out the shift that noise causes, not its jitter."""
    return np.mean([np.mean(ours[key] - theirs[key], axis=0) ** 2 for key in ours])


def test_compensation_brings_noisy_speech_towards_clean(data, exp):
    compensate = VtsDir.read(exp / "vts").compensator.compensate
    before = [features_of(data / f"fold0/cepstra/held_out_{name}") for name in ("clean", "noisy")]
    after = [{key: compensate(frames) for key, frames in table.items()} for table in before]
    assert distance(*after) < 0.6 * distance(*before)


@pytest.mark.parametrize("milliseconds", [30, 300])
def test_leading_zeros_are_not_taken_for_the_noise(data, exp, milliseconds):
    vts, options = VtsDir.read(exp / "vts"), MfccOptions(8000, use_energy=False, dither=0.1)
    audio = read_audio(DataDir(data / "audio/recognition_noisy").table("wav.scp")["s03-fish-02"])
    padded = Audio(np.pad(audio.samples, (8 * milliseconds, 0)), 8000)
    plain, shifted = (vts.apply(compute_mfcc(each, options)) for each in (audio, padded))
    assert np.std(shifted[-len(plain) :, 0] - plain[:, 0]) < 0.1 * plain[:, 0].std()
    assert shifted[:, 0].min() > plain[:, 0].min() - 2


@pytest.mark.parametrize("noise_level", [-30.0, -3.0])
def test_a_known_noise_is_taken_out_of_known_spectra(noise_level):
    """Two steady sounds and a pause, mixed with noise as the model assumes."""
    random, dct = np.random.default_rng(0), liftered_dct(MfccOptions(num_ceps=23))
    spectra = np.vstack([random.normal(0, 2, (2, 23)), np.full(23, -20.0)])
    logs = np.repeat(spectra, 200, axis=0) + random.normal(0, 0.02, (600, 23))
    noise = noise_level + random.normal(0, 0.02, logs.shape)
    clean, noisy = np.float32(logs @ dct), np.float32(2 * np.logaddexp(logs / 2, noise / 2) @ dct)
    compensated = train_compensator(Utterances.stack({"a": clean}), dct, 16).compensate(noisy)
    errors = [
        np.median(abs((frames - clean)[:400] @ np.linalg.inv(dct)))
        for frames in (compensated, noisy)
    ]
    assert errors[0] < max(errors[1] / 5, 0.05)


def test_the_recording_level_only_moves_c0(data, exp):
    compensate = VtsDir.read(exp / "vts").compensator.compensate
    cepstra, gain = (
        features_of(data / "fold0/cepstra/held_out_noisy")["s03-fish-01"],
        np.eye(13)[0] * 20,
    )
    louder = compensate((cepstra + gain).astype("f"))
    np.testing.assert_allclose(louder - gain, compensate(cepstra), atol=0.05)


@pytest.mark.parametrize("length", [1, 2, 500])
@pytest.mark.parametrize("scale", [0, 1, 300])
def test_any_frames_give_finite_features(exp, length, scale):
    frames = np.random.default_rng(0).normal(0, scale, (length, 13)).astype("f")
    assert np.isfinite(VtsDir.read(exp / "vts").apply(frames)).all()


def test_an_utterance_does_not_depend_on_the_others(data, exp):
    succeeds("subset-data-dir", "--last", data / "fold0/cepstra/held_out_noisy", 1, "one")
    succeeds("apply-vts", "one", exp / "vts", "out")
    succeeds("validate-data-dir", "out")
    ((key, alone),) = features_of("out").items()
    np.testing.assert_array_equal(alone, features_of(data / "fold0/vts/held_out_noisy")[key])


def test_unsuitable_features_are_refused(data, exp, tmp_path):
    plain, compensated = data / "fold0/cepstra/train", data / "fold0/vts/train"
    succeeds("make-mfcc", audio_dir(tmp_path / "energy", rate=16000))
    assert "--use-energy=false" in fails("train-vts", "energy", "vts")
    assert "not lpcc" in fails("train-vts", data / "lpcc/enroll", "vts")
    assert "from before vts" in fails("train-vts", compensated, "vts")
    assert "vts is the model" in fails("apply-vts", compensated, exp / "vts", "twice")
    assert "vts is not applied" in fails("decode", exp / "sat/graph", plain, exp / "sat/refused")


def test_features_from_elsewhere_need_their_options(data, tmp_path):
    feature_dir(tmp_path / "foreign", features_of(data / "fold0/cepstra/held_out_clean"))
    assert "give --mfcc-config" in fails("train-vts", "foreign", "vts")
    write_files(tmp_path, {"mfcc.conf": "--use-energy=false\n"})
    succeeds("train-vts", "--num-gauss", 20, "--mfcc-config", "mfcc.conf", "foreign", "vts")
    succeeds("apply-vts", "foreign", "vts", "out")
    assert len(VtsDir.read(tmp_path / "vts").compensator.transitions) == 20
