import re
import shlex

import numpy as np
import pytest
import soundfile
from helpers import (
    assert_tables_close,
    attempt,
    audio_dir,
    fails,
    feature_dir,
    features_of,
    succeeds,
    voiced,
    write_files,
)
from hypothesis import given
from hypothesis import strategies as st

from pyspk.features.audio import Audio, encode_wav, read_audio, read_channels
from pyspk.features.endpoints import find_endpoints
from pyspk.features.noise import add_noise, generator_for
from pyspk.kaldi.data_dir import DataDir
from pyspk.kaldi.table import read_table
from pyspk.kaldi.text import read_keyed

MFCC_TOLERANCE = 5e-3


@pytest.fixture
def source(tmp_path):
    write_files(tmp_path, {"conf/mfcc.conf": "--sample-frequency=8000  # Hz\n--dither=0\n"})
    return audio_dir(tmp_path / "source")


@pytest.mark.parametrize(
    ("rate", "options"),
    [
        (8000, ""),
        (16000, ""),
        (22050, ""),
        (8000, "--frame-shift=8 --frame-length=32 --window-type=hamming --use-energy=false"),
        (8000, "--window-type=blackman --blackman-coeff=0.4 --htk-compat=false --vtln-warp=0.9"),
        (16000, "--window-type=sine --vtln-warp=1.15 --vtln-low=200 --vtln-high=-700"),
        (8000, "--snip-edges=false --raw-energy=false --energy-floor=1e6 --window-type=hanning"),
        (
            16000,
            "--num-mel-bins=40 --num-ceps=40 --low-freq=40 --high-freq=-400 --cepstral-lifter=0",
        ),
        (
            8000,
            "--remove-dc-offset=false --preemphasis-coefficient=0",
        ),
    ],
)
def test_mfcc_agrees_with_kaldi(kaldi, tmp_path, rate, options):
    source = audio_dir(tmp_path / "source", rate=rate)
    lines = [f"--sample-frequency={rate}", "--dither=0", *options.split()]
    write_files(tmp_path, {"my.conf": "\n".join(lines)})
    succeeds("make-mfcc", "--mfcc-config", "my.conf", source)
    for config in ("my.conf", "source/conf/mfcc.conf"):
        line = f"compute-mfcc-feats --config={config} scp:source/wav.scp ark:-"
        assert_tables_close(
            features_of(source), kaldi.table(line, tmp_path, tmp_path), MFCC_TOLERANCE
        )


def test_no_option_of_kaldis_is_ignored(kaldi, tmp_path):
    """Each is moved off its default. Then it is refused by name, or does what it does in Kaldi."""
    source = audio_dir(tmp_path / "source", keys=["a-1"], rate=16000)
    usage = kaldi.run("compute-mfcc-feats --help 2>&1", tmp_path)
    defaults = dict(re.findall(r"  (--[\w-]+) +:.*default = (.*)\)", usage))
    others = {"true": "false", "false": "true", "0": "1", "-1": "0", '"povey"': "hamming"}
    # Dither is random, and Kaldi resamples by another filter.
    del defaults["--dither"], defaults["--sample-frequency"]
    honoured = 0
    for name, usual in defaults.items():
        is_text = usual.startswith('"')
        value = others.get(usual) or ("x" if is_text else f"{float(usual) * 0.8:.2g}")
        value = {"--num-ceps": 9, "--high-freq": -900, "--energy-floor": 1e6}.get(name, value)
        write_files(tmp_path, {"my.conf": f"--dither=0\n{name}={value}\n"})
        status, messages = attempt("make-mfcc", "--mfcc-config", "my.conf", source)
        if status:
            assert f"my.conf:2: {name}" in messages and "supported" in messages
            continue
        line = "compute-mfcc-feats --config=my.conf scp:source/wav.scp ark:-"
        theirs = kaldi.table(line, tmp_path, tmp_path)
        assert_tables_close(features_of(source), theirs, MFCC_TOLERANCE)
        honoured += 1
    assert (len(defaults), honoured) == (35, 21)


@pytest.mark.parametrize("table", ["spk2warp", "utt2warp"])
def test_warps_in_the_data_directory_apply_as_in_kaldi(kaldi, source, tmp_path, table):
    warps = {"spk2warp": "a 0.9\nb 1.1\n", "utt2warp": "a-1 0.9\na-2 1\nb-1 1.1\n"}
    succeeds("make-mfcc", "--write-utt2dur", "true", write_files(source, {table: warps[table]}))
    by_speaker = "--utt2spk=ark:source/utt2spk" * (table == "spk2warp")
    line = (
        f"compute-mfcc-feats --config=conf/mfcc.conf --vtln-map=ark:source/{table} {by_speaker} "
        "--write-utt2dur=ark,t:utt2dur scp:source/wav.scp ark:-"
    )
    assert_tables_close(features_of(source), kaldi.table(line, tmp_path, tmp_path), MFCC_TOLERANCE)
    assert (source / "utt2dur").read_text().split() == (tmp_path / "utt2dur").read_text().split()


def test_channels_of_segments_in_an_archive_of_waves(kaldi, source, tmp_path):
    soundfile.write(source / "a-2.wav", np.column_stack([voiced(5), voiced(6)]), 8000)
    kaldi.run(
        "wav-copy scp:source/wav.scp ark,scp:waves.ark,w.scp; mv w.scp source/wav.scp", tmp_path
    )
    segments = "x-1 a-2 0.1 0.5 0\nx-2 a-2 0.1 0.5 1\nx-3 b-1 0 -1\n"
    write_files(source, {"segments": segments, "utt2spk": "x-1 x\nx-2 x\nx-3 x\n"})
    (source / "text").unlink()
    succeeds("make-mfcc", source)
    line = (
        "extract-segments scp:source/wav.scp source/segments ark:- | "
        "compute-mfcc-feats --config=conf/mfcc.conf ark:- ark:-"
    )
    assert_tables_close(features_of(source), kaldi.table(line, tmp_path, tmp_path), MFCC_TOLERANCE)
    assert "has a-1, which segments lacks" in fails("validate-data-dir", "--no-text", source)
    succeeds("trim-to-endpoints", source, "trimmed")
    succeeds("segment", "trimmed", "cut")
    line = "extract-segments --min-segment-length=0 scp:source/wav.scp cut/segments"
    kaldi.run(f"{line} ark,scp:p.ark,p.scp", tmp_path)
    pieces = read_keyed(tmp_path / "cut/segments")
    assert list(pieces) == list(read_keyed(tmp_path / "p.scp")) and pieces["x-2-001"].endswith(" 1")
    write_files(source, {"segments": segments.replace("-1\n", "-1 1\n")})
    assert "x-3: waves.ark:" in fails("make-mfcc", source)


def test_mfcc_agrees_with_kaldi_on_real_speech(kaldi, asc_dir, tmp_path):
    paths = sorted(asc_dir.glob("dataset/*/*_NO_01.*"))[::7]
    for number, path in enumerate(paths):
        (tmp_path / f"{number:04d}.wav").write_bytes(
            encode_wav(read_audio(str(path)).resampled(8000))
        )
    files = {
        "wav.scp": "".join(f"{n:04d} {n:04d}.wav\n" for n in range(len(paths))),
        "utt2spk": "".join(f"{n:04d} s\n" for n in range(len(paths))),
        "my.conf": "--sample-frequency=8000\n--frame-shift=8\n--dither=0\n",
    }
    succeeds("make-mfcc", "--mfcc-config", "my.conf", write_files(tmp_path, files))
    theirs = kaldi.table(
        "compute-mfcc-feats --config=my.conf scp:wav.scp ark:-", tmp_path, tmp_path
    )
    assert_tables_close(features_of(tmp_path), theirs, MFCC_TOLERANCE)


def test_segments_are_cut_as_kaldi_cuts_them(kaldi, source, tmp_path):
    segments = "x-1 a-1 0.10007 0.3333\nx-2 b-1 0.2 -1\nx-3 a-1 0.4 0.9\nx-4 a-2 0 0.2\n"
    write_files(source, {"segments": segments, "utt2spk": "x-1 x\nx-2 x\nx-3 x\nx-4 x\n"})
    succeeds("make-mfcc", source)
    line = (
        "extract-segments scp:source/wav.scp source/segments ark:- | "
        "compute-mfcc-feats --config=conf/mfcc.conf ark:- ark:-"
    )
    assert_tables_close(features_of(source), kaldi.table(line, tmp_path, tmp_path), MFCC_TOLERANCE)
    write_files(source, {"segments": segments.replace("0.9", "1.2")})
    assert "x-3: the segment from 0.4 to 1.2 s lies outside a-1" in fails("make-mfcc", source)


@pytest.mark.parametrize("options", ["", "--vad-energy-mean-scale=0.7\n--vad-frames-context=2"])
def test_cmvn_and_vad_agree_with_kaldi(kaldi, source, tmp_path, options):
    write_files(tmp_path, {"conf/vad.conf": options})
    for step in ("make-mfcc", "compute-cmvn-stats", "compute-vad-decision"):
        succeeds(step, source, "logs", "archives")
    lines = {
        "cmvn": "compute-cmvn-stats --spk2utt=ark:source/spk2utt scp:source/feats.scp ark:-",
        "vad": "compute-vad --config=conf/vad.conf scp:source/feats.scp ark:-",
    }
    for name, line in lines.items():
        ours = dict(read_table(f"scp:source/{name}.scp"))
        assert_tables_close(ours, kaldi.table(line, tmp_path, tmp_path), 1e-2)


def test_pipes_flac_and_stereo_give_the_same_features(source):
    succeeds("make-mfcc", source)
    expected = features_of(source)
    soundfile.write("two words.FLAC", voiced(1), 8000)
    soundfile.write("stereo.wav", np.column_stack([voiced(2)] * 2), 8000, subtype="PCM_24")
    pipe = f"cat {shlex.quote(str(source / 'a-1.wav'))} |"
    write_files(source, {"wav.scp": f"a-1 {pipe}\na-2 two words.FLAC\nb-1 stereo.wav\n"})
    succeeds("make-mfcc", source)
    assert_tables_close(features_of(source), expected, 1e-4)


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ("gone.wav", "b-1: cannot read gone.wav: No such file"),
        ("conf/mfcc.conf", "b-1: cannot decode conf/mfcc.conf"),
        ("exit 3 |", "b-1: the command `exit 3` ended with status 3"),
        ("slow.wav", "b-1: sampled at 4000 Hz, below the 8000 Hz"),
        ("cut.wav", "b-1: cut.wav is cut short: it has 1956 of its 9600 bytes"),
        ("short.wav", "b-1: lasts 10 ms"),
    ],
)
def test_bad_audio_is_named_and_nothing_is_written(source, entry, message):
    (source.parent / "cut.wav").write_bytes((source / "a-1.wav").read_bytes()[:2000])
    soundfile.write("slow.wav", voiced(0), 4000)
    soundfile.write("short.wav", voiced(0)[:80], 8000)
    write_files(source, {"wav.scp": f"a-1 source/a-1.wav\na-2 source/a-2.wav\nb-1 {entry}\n"})
    assert message in fails("make-mfcc", source)
    assert not (source / "feats.scp").exists()
    assert message in (source / "log/make_mfcc_source.log").read_text()


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (
            "--num-cep=13",
            "mfcc.conf:1: --num-cep: not a supported option; did you mean --num-ceps?",
        ),
        ("--dither=some", "expected a number"),
        ("--num-ceps=30", "--num-ceps is 1 to --num-mel-bins"),
    ],
)
def test_bad_options_are_refused_by_name(source, tmp_path, line, message):
    write_files(tmp_path, {"conf/mfcc.conf": line})
    assert message in fails("make-mfcc", source)


@pytest.mark.parametrize("step", ["make-mfcc", "make-lpcc"])
def test_dither_depends_on_the_utterance_alone(tmp_path, step):
    whole = audio_dir(tmp_path / "whole", rate=16000)
    succeeds("subset-data-dir", "--last", whole, 1, "part")
    succeeds(step, "--nj", 3, whole)
    succeeds(step, "--nj", 1, "part")
    np.testing.assert_array_equal(features_of(whole)["b-1"], features_of("part")["b-1"])


def test_new_features_retire_the_old_statistics_and_leave_subsets_alone(source, tmp_path):
    succeeds("make-mfcc", source)
    succeeds("compute-cmvn-stats", source)
    assert "up to date" in succeeds("make-mfcc", source)
    succeeds("subset-data-dir", source, 3, "subset")
    before = features_of("subset")
    soundfile.write(source / "a-1.wav", voiced(9, seconds=1), 8000)
    succeeds("make-mfcc", source)
    assert len(features_of(source)["a-1"]) == 98
    assert not (source / "cmvn.scp").exists()
    assert_tables_close(features_of("subset"), before, 0)


def test_resampling_keeps_the_band_and_removes_what_is_above():
    time = np.arange(16000) / 16000
    tones = np.float32(np.sin(2 * np.pi * 1000 * time) + np.sin(2 * np.pi * 6500 * time))
    expected = np.sin(2 * np.pi * 1000 * time[::2])
    found = Audio(tones, 16000).resampled(8000).samples
    np.testing.assert_allclose(found[200:-200], expected[200:-200], atol=1e-3)


def snr(clean, noisy):
    return 10 * np.log10(np.mean(clean**2) / np.mean((noisy - clean) ** 2))


@given(st.floats(-20, 50), st.sampled_from([None, 100, 4800, 20000]))
def test_noise_has_the_asked_snr(decibels, noise_length):
    clean = voiced(0).astype(np.float32)
    recording = noise_length and np.sin(np.arange(noise_length, dtype=np.float32))
    noisy = add_noise(clean, decibels, generator_for("a", "noise"), recording)
    assert snr(clean, noisy) == pytest.approx(decibels, abs=1e-3)


@pytest.mark.parametrize("options", [[], ["--noise", "hum.wav"]])
def test_the_noise_step(source, tmp_path, options):
    soundfile.write("hum.wav", 0.1 * np.sin(np.arange(30000) * 2 * np.pi * 500 / 16000), 16000)
    succeeds("make-mfcc", source)
    succeeds("add-noise", "--snr", 5, *options, source, "noisy")
    succeeds("validate-data-dir", "--no-feats", "noisy")
    assert not (tmp_path / "noisy/feats.scp").exists()
    for key, path in DataDir(tmp_path / "noisy").table("wav.scp").items():
        clean, noisy = read_audio(f"source/{key}.wav").samples, read_audio(path).samples
        assert snr(clean, noisy) == pytest.approx(5, abs=0.01)
        power = abs(np.fft.rfft(noisy - clean)) ** 2
        assert (power[295:306].sum() > 0.9 * power.sum()) == bool(options)  # 500 Hz is bin 300


def test_loud_audio_is_scaled_and_not_clipped(tmp_path):
    (tmp_path / "x.wav").write_bytes(encode_wav(Audio(np.float32([65534, -20000, 2000]), 8000)))
    assert read_audio("x.wav").samples.tolist() == [32767, -10000, 1000]


def test_endpoints():
    energy = np.float32([2] * 10 + [4, 9, 12, 3, 8] + [2] * 3)
    assert find_endpoints(energy, 0.3) == slice(11, 15)
    assert find_endpoints(energy, 0.1, margin=5) == slice(5, 18)
    assert find_endpoints(np.zeros(4), 0.3) == slice(0, 4)


def test_trimmed_segments_give_the_trimmed_features(source, tmp_path):
    succeeds("make-mfcc", source)
    succeeds("trim-to-endpoints", "--margin", 0.02, source, "trimmed")
    trimmed = features_of("trimmed")
    assert all(len(f) < 58 and f[:, 0].max() == 0 for f in trimmed.values())
    succeeds("make-mfcc", "trimmed")
    again = {key: frames[:, 1:] for key, frames in features_of("trimmed").items()}
    assert_tables_close({key: frames[:, 1:] for key, frames in trimmed.items()}, again, 1e-4)


def test_features_of_uneven_size_are_named(tmp_path):
    source = feature_dir(tmp_path / "source", {"a-1": np.ones((5, 3)), "a-2": np.ones((5, 4))})
    assert "a-2 has 4 dimensions" in fails("compute-cmvn-stats", source)


@pytest.mark.parametrize("channels", [1, 2])
@pytest.mark.parametrize("length", [1, 1001, 140_000])
def test_wav_files_read_as_in_libsndfile(channels, length):
    samples = np.random.default_rng(0).integers(-(2**15), 2**15, (length, channels), np.int16)
    with soundfile.SoundFile("x.wav", "w", 22050, channels, "PCM_16") as file:
        file.title = "odd"  # a chunk before the samples
        file.write(samples)
    found = read_channels("x.wav")
    assert found.rate == 22050
    np.testing.assert_array_equal(found.samples, soundfile.read("x.wav", always_2d=True)[0])


@pytest.mark.parametrize("front_end", ["make-mfcc", "make-lpcc"])
def test_digital_silence_does_not_move_the_endpoints(tmp_path, front_end):
    data = audio_dir(tmp_path / "data", ("a-1", "a-2"), 16000)
    plain = np.int16(voiced(0, 1, 16000) + np.random.default_rng(0).normal(0, 100, 16000))
    soundfile.write(data / "a-1.wav", plain, 16000)
    soundfile.write(data / "a-2.wav", np.pad(plain, (32000, 8000)), 16000)
    succeeds(front_end, data)
    succeeds("trim-to-endpoints", data, "trimmed")
    succeeds("segment", "--num-segments", 1, data, "cut")
    for folder in ("trimmed", "cut"):
        plain, padded = np.loadtxt(f"{folder}/segments", usecols=(2, 3))
        assert plain[0] > 0 and plain == pytest.approx(padded - 2, abs=0.011)
