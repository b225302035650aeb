"""No step succeeds with fewer utterances than it was given, unless asked; then it lists them."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import soundfile
from helpers import PYSPK, audio_dir, fails, feature_dir, features_of, succeeds, voiced, write_files

from pyspk.kaldi.table import read_archive
from pyspk.kaldi.text import read_keyed
from pyspk.kaldi.trials import read_scores
from pyspk.verification.passphrase import REJECTED

KEYS = [f"{speaker}-{take}" for speaker in "ab" for take in range(4)]
SKIP = ("--skip-bad", "true")


@pytest.fixture
def spoilt(tmp_path):
    """A data directory, and a word of the reason for each utterance that cannot be read."""
    data = audio_dir(tmp_path / "data", KEYS, 16000)
    (data / "a-0.wav").unlink()
    soundfile.write(data / "b-1.wav", voiced(0, rate=4000), 4000)
    scp = (data / "wav.scp").read_text().replace(f"{data}/b-3.wav", "echo oops >&2; exit 7 |")
    write_files(data, {"wav.scp": scp})
    return {"a-0": "No such file", "b-1": "4000 Hz", "b-3": "exit 7` ended with status 7"}


def assert_named(text, reasons):
    lines = {line.split()[0].rstrip(":"): line for line in text.splitlines()}
    assert all(reason in lines[key] for key, reason in reasons.items())


@pytest.mark.parametrize(
    ("step", "out", "made"),
    [
        (("make-mfcc", "data"), "data", "feats.scp"),
        (("make-lpcc", "--nj", 1, "data"), "data", "feats.scp"),
        (("add-noise", "--sample-frequency", 8000, "data", "noisy"), "noisy", "utt2spk"),
    ],
)
def test_audio_that_cannot_be_read(spoilt, step, out, made):
    assert_named(fails(*step), spoilt)
    assert not Path(out, made).exists()
    succeeds(step[0], *SKIP, *step[1:])
    assert_named(Path(out, "skipped").read_text(), spoilt)
    assert sorted([*read_keyed(Path(out, made)), *read_keyed(Path(out, "skipped"))]) == KEYS


def test_the_list_goes_once_the_fault_is_mended(tmp_path):
    data = audio_dir(tmp_path / "data", KEYS, 16000)
    (data / "a-0.wav").rename("away")
    succeeds("make-mfcc", *SKIP, data)
    Path("away").rename(data / "a-0.wav")
    succeeds("make-mfcc", *SKIP, data)
    assert list(features_of(data)) == KEYS and not (data / "skipped").exists()
    for path in data.glob("*.wav"):
        path.unlink()
    assert "8 of 8 utterances cannot be used" in fails("make-mfcc", *SKIP, data)


def test_a_skipped_test_recording_is_rejected_and_counted(spoilt):
    assert_named(fails("enroll-data", "data", "models"), spoilt)
    write_files(Path("data"), {"utt2model": "".join(f"{key} {key}\n" for key in KEYS)})
    succeeds("enroll-data", *SKIP, "data", "models")
    write_files(Path(), {"trials": "1 a-1 a-1\n1 a-1 a-0\n0 a-1 b-2\n"})
    assert "a-0: cannot read" in fails("verify-trials", "models", "data", "trials", "out")
    succeeds("verify-trials", *SKIP, "models", "data", "trials", "out")
    scores = read_scores(Path("out/scores"))
    assert scores["a-1", "a-1"] > scores["a-1", "a-0"] == REJECTED
    assert '"unscored_targets": 1' in Path("out/metrics.json").read_text()
    assert list(read_keyed(Path("out/skipped"))) == ["a-0"]


@pytest.mark.parametrize("step", ["train-mono", "train-deltas", "align-si", "adapt"])
def test_takes_that_are_too_short_or_have_unknown_words(step, data, exp, tmp_path):
    train, lang = data / "fold0/train", data / "lang"
    matrices = {key: m for key, m in features_of(train).items() if key.startswith("s01-fish")}
    matrices["s01-fish-01"] = matrices["s01-fish-01"][:8]  # three phones of three states
    matrices["s01-fish-02"] = matrices["s01-fish-02"][:9]
    source = feature_dir(tmp_path / "data", matrices, "fish", like=train)
    arguments = {
        "train-mono": ("--num-iters", 1, source, lang),
        "train-deltas": ("--num-iters", 1, 50, 0, source, lang, exp / "mono_ali"),
    }.get(step, (source, lang, exp / "mono"))
    if step == "train-deltas":
        succeeds("align-si", *SKIP, source, lang, exp / "mono", "ali")
        arguments = (*arguments[:-1], "ali")
    message = fails(step, *arguments, "out")
    assert "s01-fish-01;" in message and "--skip-bad" in message
    write_files(source, {"text": (source / "text").read_text().replace("03 fish", "03 fish chips")})
    assert "chips (in s01-fish-03)" in fails(step, *arguments, "out")
    succeeds(step, *SKIP, *arguments, "out")
    assert read_keyed(Path("out/skipped")) == {
        "s01-fish-01": "has 8 frames, and its transcript needs 9",
        "s01-fish-03": "chips is not in the lexicon",
    }
    if step != "adapt":
        assert [key[-1] for key, _ in read_archive(Path("out/ali.1.gz"))] == list("245")


@pytest.mark.skipif(sys.platform != "linux", reason="the memory cap is Linux's")
@pytest.mark.parametrize(
    ("lengths", "message"),
    [([100_000] * 2, "a-0 has over 6,000 frames"), ([5900] * 80, "a has over 60,000 frames")],
)
def test_enrolment_past_its_limits_is_refused_within_little_memory(tmp_path, lengths, message):
    random = np.random.default_rng(0)
    takes = {f"a-{n}": random.normal(size=(length, 3)) for n, length in enumerate(lengths)}
    command = [
        PYSPK,
        "enroll-data",
        "--method",
        "energy_weighted",
        feature_dir(tmp_path / "d", takes),
        "m",
    ]
    capped = ["bash", "-c", 'ulimit -v 1500000; exec "$@"', "-", *command]
    result = subprocess.run(capped, capture_output=True, text=True, timeout=120)
    assert result.returncode == 2 and message in result.stderr


def test_too_many_takes_are_refused_before_any_is_read(tmp_path):
    keys = [f"a-{n}" for n in range(21)]
    files = {"wav.scp": "".join(f"{k} touch read |\n" for k in keys)}
    write_files(tmp_path, files | {"utt2spk": "".join(f"{k} a\n" for k in keys)})
    assert "a: has 21 takes" in fails("enroll-data", ".", "models") and not Path("read").exists()
