"""Audio files as users bring them: every format, streamed, cut short, too long, or padded."""

import io
import json
import os
import shlex
import struct
import subprocess
import sys
from pathlib import Path

import av
import numpy as np
import pytest
import soundfile
import soxr
from helpers import assert_tables_close, attempt, fails, features_of, succeeds, voiced, write_files

from pyspk import InputError, Verifier
from pyspk.features import codecs
from pyspk.features.audio import decode_channels, read_channels
from pyspk.features.recordings import load
from pyspk.kaldi import pipes

RATE = 16000


def phrase(seed, rate=RATE):
    """Three syllables over a little noise, between -1 and 1."""
    clean = np.concatenate([voiced(syllable, 0.4) for syllable in range(3)])
    noisy = clean + np.random.default_rng(seed).normal(0, 30, len(clean))
    return np.float32(np.rint(soxr.resample(noisy, 8000, rate)) / 32768)


CLEAN = phrase(0)


class Pipe(io.BytesIO):
    """A muxer cannot go back in it to fill in a length."""

    def seekable(self):
        return False


def by_libsndfile(kind, subtype=None, **options):
    def encode(samples, rate=RATE):
        soundfile.write(file := io.BytesIO(), samples, rate, subtype, format=kind, **options)
        return file.getvalue()

    return encode


def by_ffmpeg(container, codec, sink=io.BytesIO, **options):
    def encode(samples, rate=RATE):
        frame = av.AudioFrame.from_ndarray(samples[None], "flt", "mono")
        frame.sample_rate, frame.pts = rate, 0
        with av.open(file := sink(), "w", container, options) as media:
            stream = media.add_stream(codec, rate=rate, layout="mono")
            stream.bit_rate = 64000
            media.mux(stream.encode(frame) + stream.encode(None))
        return file.getvalue()

    return encode


def tagged(encode):
    """With an ID3 tag at each end; the first is as large as cover art."""
    tag = b"ID3\3\0\0\0\x14\0\0" + bytes(0x14 << 14)
    return lambda samples, rate=RATE: tag + encode(samples, rate) + b"TAG" + bytes(125)


def without_xing(samples, rate=RATE):
    return FORMATS["mp3"][0](samples, rate).replace(b"Xing", bytes(4), 1)


def through_a_pipe(content):
    return decode_channels(io.BytesIO(content), "the output", is_piped=True)


def from_a_file(content):
    Path("x.bin").write_bytes(content)
    return read_channels("x.bin")


WAV = by_libsndfile("WAV", "PCM_16")
EXACT, COARSE, LOSSY = 1e-4, 0.06, 0.15  # error, as a share of the signal
FORMATS = {
    "wav": (WAV, EXACT),
    "wav8": (by_libsndfile("WAV", "PCM_U8"), LOSSY),
    "wav24": (by_libsndfile("WAV", "PCM_24"), EXACT),
    "wav32": (by_libsndfile("WAV", "PCM_32"), EXACT),
    "float": (by_libsndfile("WAV", "FLOAT"), EXACT),
    "double": (by_libsndfile("WAV", "DOUBLE"), EXACT),
    "ulaw": (by_libsndfile("WAV", "ULAW"), COARSE),
    "alaw": (by_libsndfile("WAV", "ALAW"), COARSE),
    "extensible": (by_libsndfile("WAVEX", "PCM_24"), EXACT),
    "big_endian": (by_libsndfile("WAV", endian="BIG"), EXACT),
    "rf64": (by_libsndfile("RF64"), EXACT),
    "aiff": (by_libsndfile("AIFF"), EXACT),
    "sphere": (by_libsndfile("NIST"), EXACT),
    "sphere_ulaw": (by_libsndfile("NIST", "ULAW"), COARSE),
    "flac": (by_libsndfile("FLAC"), EXACT),
    "flac_tagged": (tagged(by_libsndfile("FLAC")), EXACT),
    "flac_streamed": (by_ffmpeg("flac", "flac", Pipe), EXACT),
    "vorbis": (by_libsndfile("OGG", "VORBIS"), LOSSY),
    "opus": (by_ffmpeg("ogg", "libopus"), LOSSY),
    "mp3": (by_libsndfile("MP3"), LOSSY),
    "mp3_tagged": (tagged(by_ffmpeg("mp3", "libmp3lame")), LOSSY),
    "m4a": (by_ffmpeg("mp4", "aac"), LOSSY),
    "webm": (by_ffmpeg("webm", "libopus"), LOSSY),
    "webm_live": (by_ffmpeg("webm", "libopus", Pipe, live="1"), LOSSY),
}
# These do not say how long the encoder's delay is, so it stays in front of the audio.
DELAYED = {
    "mp3_bare": without_xing,
    "m4a_fragments": by_ffmpeg("mp4", "aac", Pipe, movflags="empty_moov", frag_duration="300000"),
}
ENCODERS = {name: encode for name, (encode, _) in FORMATS.items()} | DELAYED


def error_of(samples):
    return np.linalg.norm(samples - CLEAN) / np.linalg.norm(CLEAN)


def data_dir(entries):
    files = {
        "wav.scp": "".join(f"{key} {entry}\n" for key, entry in sorted(entries.items())),
        "utt2spk": "".join(f"{key} s\n" for key in sorted(entries)),
        "mfcc.conf": "--sample-frequency=8000\n--dither=0\n",
    }
    return "--mfcc-config", "data/mfcc.conf", write_files(Path("data"), files)


@pytest.fixture
def verifier():
    verifier = Verifier("store")
    verifier.enroll("ada", [(phrase(1), RATE)])
    return verifier


@pytest.mark.parametrize("read", [from_a_file, through_a_pipe])
@pytest.mark.parametrize("name", FORMATS)
def test_each_format_gives_the_clean_samples(name, read):
    encode, tolerance = FORMATS[name]
    assert error_of(read(encode(CLEAN)).audio().resampled(RATE).samples / 32768) < tolerance


@pytest.mark.parametrize("name", DELAYED)
def test_files_without_a_length_are_whole(name):
    # A loud start makes a guess from the first frame's bit rate too short.
    samples = np.r_[np.random.default_rng(0).normal(0, 0.2, 4000), np.zeros(40000), CLEAN]
    found = from_a_file(DELAYED[name](np.float32(samples))).samples[-len(CLEAN) - 2500 :, 0]
    delay = np.correlate(found, CLEAN).argmax()
    assert error_of(found[delay : delay + len(CLEAN)]) < LOSSY


def test_the_commands_take_any_format_rate_and_extension(verifier, capsys):
    contents = {name: encode(CLEAN) for name, (encode, _) in FORMATS.items()}
    contents |= {f"at{rate}": WAV(phrase(0, rate), rate) for rate in (11025, 44100, 48000)}
    contents["stereo"] = WAV(np.column_stack([CLEAN * 1.5, CLEAN * 0.5]))
    paths = {name: f"{name}.{('WAV', 'mp3', 'raw')[len(name) % 3]}" for name in contents}
    for name, path in paths.items():
        Path(path).write_bytes(contents[name])
    succeeds("make-mfcc", *data_dir(paths))
    features, expected = features_of("data"), verifier.verify("ada", paths["wav"]).score
    loud = features["wav"][:, 0] > features["wav"][:, 0].max() - 3
    for name, path in paths.items():
        is_exact = FORMATS.get(name, (WAV, EXACT))[1] == EXACT
        difference = np.abs(features[name] - features["wav"])[loud].mean()
        assert difference < (0.2 if is_exact else 4), name
        attempt("verify", "--store", "store", "--id", "ada", "--json", path)
        score = json.loads(capsys.readouterr().out)["score"]
        assert score == pytest.approx(expected, abs=0.1 if is_exact else 2), name


def with_sizes(wav, size):
    place = wav.index(b"data") + 4
    riff = struct.pack("<I", min(size + place - 4, 2**32 - 1))
    return wav[:4] + riff + wav[8:place] + struct.pack("<I", size) + wav[place + 4 :]


@pytest.mark.parametrize("size", [0, 960, 0x7FFF0000, 0x7FFFF000, 2**31 - 1, 2**31, 2**32 - 1])
@pytest.mark.parametrize("name", ["wav", "wav8", "wav24", "float", "alaw", "extensible"])
def test_wav_with_no_true_length_is_whole(name, size):
    wav = ENCODERS[name](np.column_stack([CLEAN, -CLEAN]))
    for read in (from_a_file, through_a_pipe):
        np.testing.assert_array_equal(read(with_sizes(wav, size)).samples, read(wav).samples)


def test_pipes_large_and_small_give_the_features_of_the_file(monkeypatch):
    streamed = {
        "clean": WAV(CLEAN),
        "zero": with_sizes(WAV(CLEAN), 0),
        "sox": with_sizes(WAV(CLEAN), 0x3FFFF800),  # its placeholder, after resampling
        "ffmpeg": by_ffmpeg("wav", "pcm_s16le", Pipe)(CLEAN),
        "rf64": by_ffmpeg("wav", "pcm_s16le", Pipe, rf64="always")(CLEAN),
        "flac": ENCODERS["flac_streamed"](CLEAN),
        "sox_flac": with_length(ENCODERS["flac_streamed"](CLEAN), 0x3FFFF800, md5=bytes(16)),
    }
    for name, content in streamed.items():
        Path(name).write_bytes(content)
    for most_in_memory in (2**20, 100):
        monkeypatch.setattr(pipes, "MOST_BYTES_IN_MEMORY", most_in_memory)
        succeeds("make-mfcc", *data_dir({name: f"cat {name} |" for name in streamed}))
        features = features_of("data")
        assert_tables_close(features, dict.fromkeys(features, features["clean"]), 1e-3)
    with subprocess.Popen(["cat", "zero"], stdout=subprocess.PIPE) as process:
        assert len(read_channels(f"/dev/fd/{process.stdout.fileno()}").samples) == len(CLEAN)


@pytest.mark.parametrize("tail", [b"LIST\xd0\7\0\0" + bytes(2000), b"TAG" + bytes(125), b"\r\n"])
def test_what_follows_the_audio_is_not_audio(tail):
    for name in ("wav", "wav24", "flac", "vorbis", "mp3", "m4a", "webm"):
        encode, tolerance = FORMATS[name]
        found = from_a_file(encode(CLEAN) + tail).audio().resampled(RATE).samples
        # After a long tail, FFmpeg leaves the encoder's padding in an MP3.
        assert error_of(found[: len(CLEAN) if name == "mp3" else None] / 32768) < tolerance


@pytest.mark.parametrize("name", ENCODERS)
def test_a_file_cut_short_is_an_error(name):
    content = ENCODERS[name](CLEAN)
    for lost in (len(content) // 2 + 1, 1501, 301):
        with pytest.raises(InputError, match=r"x\.bin.* cut short"):
            from_a_file(content[:-lost])


@pytest.mark.parametrize(
    "name", ["flac", "flac_streamed", "vorbis", "opus", "mp3", "m4a", "webm", "webm_live"]
)
def test_a_hole_is_an_error(name):
    content = ENCODERS[name](np.tile(CLEAN, 3))
    middle = len(content) // 2
    with pytest.raises(InputError, match=r"x\.bin.* cut short"):
        from_a_file(content[:middle] + bytes(1500) + content[middle + 1500 :])


@pytest.mark.parametrize("name", ["wav", "rf64", "flac", "sphere", "vorbis", "mp3", "m4a", "webm"])
def test_a_damaged_header_gives_audio_or_an_input_error(name):
    content, random = ENCODERS[name](CLEAN[:4000]), np.random.default_rng(0)
    for place in random.integers(0, [60] * 20 + [len(content)] * 10):
        damaged = content[:place] + bytes([random.choice([0, 127, 255])]) + content[place + 1 :]
        try:
            assert from_a_file(damaged).samples.ndim == 2
        except InputError as error:
            assert "x.bin" in str(error)


def test_an_m4a_index_that_loses_frames_is_an_error():
    m4a = ENCODERS["m4a"](CLEAN)
    place = m4a.rindex(b"stsz") + 16 + 4 * 9  # the size of the tenth frame
    with pytest.raises(InputError, match="cut short"):
        from_a_file(m4a[:place] + b"\xff" + m4a[place + 1 :])


def test_ends_that_may_be_whole_are_read_with_a_warning(caplog):
    opus, vorbis = (ENCODERS[name](np.tile(CLEAN, 3)) for name in ("opus", "vorbis"))
    assert len(from_a_file(opus[: opus.rindex(b"OggS")]).samples) > len(CLEAN)
    assert "x.bin may be cut short" in caplog.text
    assert len(through_a_pipe(WAV(CLEAN)[:-2000]).samples) == len(CLEAN) - 1000
    assert "the output is cut short" in caplog.text
    with pytest.raises(InputError, match="breaks off"):
        from_a_file(vorbis[: vorbis.rindex(b"OggS")])


@pytest.mark.parametrize("name", ["wav", "vorbis"])
def test_joined_files_do_not_pass_for_the_first(name):
    with pytest.raises(InputError, match="several"):
        from_a_file(ENCODERS[name](CLEAN) * 2)


@pytest.mark.parametrize(("path", "cause"), [("a\0.wav", "NUL"), (".", "Is a directory")])
def test_paths_that_are_no_file(path, cause):
    with pytest.raises(InputError, match=f"cannot read .*{cause}"):
        read_channels(path)


def shortened(samples):
    sphere = ENCODERS["sphere"](samples)
    header = sphere[:1024].replace(b"-s3 pcm", b"-s26 pcm,embedded-shorten-v2.00")
    return header[:1024] + b"ajkg" + sphere[1024:9000]


@pytest.mark.parametrize(
    ("path", "encode", "before_path"),
    [
        ("it's $my.wma", by_ffmpeg("asf", "wmav2"), "ffmpeg -v error -i "),
        ("12:30.aac", by_ffmpeg("adts", "aac"), "ffmpeg -v error -i ./"),
        ("tagged.aac", tagged(by_ffmpeg("adts", "aac")), "ffmpeg -v error -i "),
        ("a b.amr", lambda _: b"#!AMR\n" + b"\x7c" * 99, "ffmpeg -v error -i "),
        ("a.RAW", lambda x: WAV(x)[44:], "ffmpeg -v error -f s16le -ar 16000 -ac 1 -i "),
        ("a b.sph", shortened, "sph2pipe -f wav -p "),
    ],
)
def test_other_formats_get_a_pipe_to_paste(path, encode, before_path):
    Path(path).write_bytes(encode(CLEAN))
    message = fails("make-mfcc", *data_dir({"a": path}))
    assert "wav.scp" in message and before_path + shlex.quote(path) in message
    assert message.rstrip().endswith("|")


def sparse_wav(path, seconds, rate, channels=1, is_streamed=False):
    size = seconds * rate * channels
    header = by_libsndfile("WAV", "PCM_U8")(np.zeros((0, channels)), rate)
    Path(path).write_bytes(with_sizes(header, 0 if is_streamed else size))
    os.truncate(path, len(header) + size)


def hours_of_silence(path, container, codec, **options):
    """The rate is low, so that it is quick to make."""
    frame = av.AudioFrame.from_ndarray(np.zeros((1, 2**14), np.int16), "s16", "mono")
    frame.sample_rate, frame.pts = 1000, 0
    with av.open(file := Pipe(), "w", container, options) as media:
        stream = media.add_stream(codec, rate=1000, layout="mono")
        stream.codec_context.options = {"frame_size": str(2**14)}
        for number in range(7 * 3600 * 1000 // 2**14):
            frame.pts = number * 2**14
            media.mux(stream.encode(frame))
    Path(path).write_bytes(file.getvalue())


def with_length(flac, length, md5=b"\1" * 16):
    return flac[:22] + length.to_bytes(4) + md5 + flac[42:]


UNDER_A_MEMORY_CAP = """
import resource, sys
import av, soundfile
from pyspk.errors import InputError
from pyspk.features.audio import read_channels
used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + 2**26,) * 2)
for path in sys.argv[1:]:
    try:
        print(read_channels(path).samples.shape)
    except InputError as error:
        print(error)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="the memory cap is Linux's")
def test_limits_refuse_before_allocating_and_verify_reads_only_the_start(verifier):
    sparse_wav("long.wav", 6 * 3600 + 1, 8000)
    sparse_wav("streamed.wav", 7 * 3600, 8000, is_streamed=True)
    sparse_wav("wide.wav", 3 * 3600, 48000, channels=6)
    sparse_wav("fast.wav", 1, 400_000)
    hours_of_silence("streamed.flac", "flac", "flac")
    hours_of_silence("live.mka", "matroska", "flac", live="1")
    Path("long.flac").write_bytes(with_length(Path("streamed.flac").read_bytes(), 25_000_000))
    Path("lying.flac").write_bytes(with_length(ENCODERS["flac"](CLEAN), 5 * 3600 * RATE))
    too_long = ["long.wav", "streamed.wav", "long.flac", "streamed.flac", "live.mka"]
    expected = dict.fromkeys(too_long, "lasts more than 6 hours, which is the limit; split it") | {
        "wide.wav": f"has more than {2**31} samples",
        "fast.wav": "is sampled at 400000 Hz, and the limit is 384000 Hz",
        "lying.flac": "is cut short",
    }
    command = [sys.executable, "-c", UNDER_A_MEMORY_CAP, *expected]
    result = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert result.returncode == 0, result.stderr
    for line, (path, message) in zip(result.stdout.splitlines(), expected.items(), strict=True):
        assert line.startswith(f"{path} {message}")
    for path in [*too_long, "wide.wav"]:
        start = read_channels(path, 30)
        assert 30 < len(start.samples) / start.rate < 60
        assert verifier.verify("ada", path).reason == "too_long"


def test_limits_hold_for_arrays(verifier):
    endless = np.broadcast_to(np.int16(1), (2, 2**36)), RATE
    with pytest.raises(InputError, match="6 hours"):
        load(endless)
    with pytest.raises(InputError, match="384000 Hz"):
        load((CLEAN, 10**9))
    assert verifier.verify("ada", endless).reason == "too_long"


@pytest.mark.parametrize("name", ["flac", "opus", "vorbis"])
def test_reading_in_blocks_changes_nothing(name, monkeypatch):
    content = ENCODERS[name](np.tile(CLEAN, 3))
    whole = from_a_file(content).samples
    monkeypatch.setattr(codecs, "BLOCK_SAMPLES", 9600)
    np.testing.assert_array_equal(from_a_file(content).samples, whole)


@pytest.mark.parametrize("name", ["wav", "wav8", "alaw", "vorbis", "mp3", "m4a", "webm"])
def test_digital_silence_around_the_speech_changes_little(verifier, name):
    padded = np.pad(CLEAN, (2 * RATE, RATE))
    plain, found = (verifier.verify("ada", ENCODERS[name](x)) for x in (CLEAN, padded))
    assert found.accepted == plain.accepted
    tolerance = 0.05 if name in ("wav", "wav8", "alaw") else 1
    assert found.score == pytest.approx(plain.score, abs=tolerance)
