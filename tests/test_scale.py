"""What keeps large data and short commands cheap. Times belong to bench/."""

import os
import select
import shutil
import signal
import subprocess
import sys

import numpy as np
import pytest
import soundfile
from helpers import (
    PYSPK,
    ROOT,
    audio_dir,
    fails,
    feature_dir,
    features_of,
    succeeds,
    voiced,
    write_files,
)

from pyspk.acoustic.model_dir import read_transforms
from pyspk.cli import ica, training
from pyspk.features import source
from pyspk.kaldi.data_dir import DataDir
from pyspk.kaldi.table import read_archive, read_matrix

needs_forks = pytest.mark.skipif(
    sys.platform != "linux" or len(os.sched_getaffinity(0)) < 2, reason="needs two cores of Linux"
)


def imports_of(*arguments):
    environment = os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}
    command = [PYSPK, *map(str, arguments)]
    result = subprocess.run(command, env=environment, capture_output=True, text=True, check=True)
    return {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}


def test_the_data_tools_load_no_compiler_even_for_compressed_features(tmp_path):
    data = audio_dir(tmp_path / "data", rate=16000)
    assert "numba" in imports_of("make-mfcc", "--nj", 1, "--compress", "true", data)
    for command in (
        ("--help",),
        ("validate-data-dir", data),
        ("fix-data-dir", data),
        ("split-data", data, 2),
        ("subset-data-dir", "--shortest", data, 1, "short"),
        ("combine-data", "all", data / "split2/1", data / "split2/2"),
        ("add-noise", "--nj", 1, data, "noisy"),
    ):
        assert "numba" not in imports_of(*command)


def test_a_read_only_installation_compiles_once_and_says_so(tmp_path):
    package = tmp_path / "site/pyspk"
    shutil.copytree(ROOT / "pyspk", package, ignore=shutil.ignore_patterns("__pycache__"))
    (package / "kernels/__pycache__").touch()  # which stops root from writing there too
    (tmp_path / "x.ark").write_text("a [\n 1 2 ]\n")
    environment = {"PYTHONPATH": str(package.parent), "HOME": str(tmp_path)}
    command = [sys.executable, "-P", "-m", "pyspk", "copy-feats", "ark:x.ark", "ark:y.ark"]
    first, second = (
        subprocess.run(command, env=environment, capture_output=True, text=True, check=True).stderr
        for _ in range(2)
    )
    assert first.count("compiling kernels") == 1 and "compiling" not in second
    assert list(tmp_path.rglob("*write_matrices*.nbc"))


def test_training_from_files_gives_the_model_of_training_in_memory(
    data, exp, tmp_path, monkeypatch
):
    given = ("--num-iters", 3, 60, 90, data / "fold0/train", data / "lang", exp / "tri_mfcc")
    succeeds("train-sat", *given, "memory")
    monkeypatch.setattr(training, "MOST_FRAMES_IN_MEMORY", 0)
    succeeds("train-sat", *given, "files")
    for name in ("final.mdl", "final.alimdl", "trans.1", "ali.1.gz"):
        assert (tmp_path / "files" / name).read_bytes() == (tmp_path / "memory" / name).read_bytes()
    assert not list(tmp_path.glob("files/.pyspk/scratch/*"))


def test_speakers_with_much_speech_are_taken_in_pieces(data, exp, tmp_path, monkeypatch):
    train, test, model = data / "fold0/train", data / "fold0/test_clean", exp / "tri_mfcc"
    monkeypatch.setattr(source, "MOST_FRAMES_AT_ONCE", 500)
    whole = source.FeatureSource.open(DataDir(train))
    assert len(pieces := whole.pieces()) > 2 * len(whole.spk2utt)
    assert [key for piece in pieces for key in piece.keys] == whole.keys
    succeeds("train-sat", "--num-iters", 2, 60, 90, train, data / "lang", model, "sat")
    assert read_transforms(tmp_path / "sat", 39).keys() == whole.spk2utt.keys()
    assert len(dict(read_archive(tmp_path / "sat/ali.1.gz"))) == len(whole.keys)
    succeeds("decode", "--model", model / "final.mdl", model / "graph", test, "out")
    assert (tmp_path / "out/ctm").read_text() == (
        model / "decode_unadapted_clean_0/ctm"
    ).read_text()


def test_ica_learns_from_a_sample_of_much_speech(data, exp, tmp_path, monkeypatch):
    monkeypatch.setattr(ica, "MOST_FRAMES", 3000)
    frames = int(succeeds("train-ica", data / "fold0/train", "ica").split(" frames")[0].split()[-1])
    assert 2500 < frames < 3500 and read_matrix(tmp_path / "ica/ica.mat").shape == (13, 13)


def test_a_recording_is_read_once_for_all_its_segments(tmp_path):
    soundfile.write("long.wav", voiced(0, seconds=30, rate=16000), 16000)
    keys = [f"{speaker}-{n:03d}" for speaker in "ab" for n in range(150)]
    files = {
        "wav.scp": "long echo >>reads; cat long.wav |\n",
        "segments": "".join(
            f"{key} long {n / 11:.2f} {n / 11 + 1:.2f}\n" for n, key in enumerate(keys)
        ),
        "utt2spk": "".join(f"{key} {key[0]}\n" for key in keys),
    }
    succeeds("make-mfcc", "--nj", 2, write_files(tmp_path / "data", files))
    assert list(features_of(tmp_path / "data")) == keys and (tmp_path / "reads").read_text() == "\n"


def test_ten_minutes_are_segmented(tmp_path):
    random = np.random.default_rng(0)
    lengths = random.integers(2, 11, 10_000)
    frames = np.repeat(random.normal(size=(10_000, 11)), lengths, axis=0)
    frames += random.normal(0, 0.01, frames.shape)
    data = feature_dir(tmp_path / "data", {"a-1": frames})
    succeeds("segment", "--endpoint-threshold", 0, "--num-segments", 10_000, data, "out")
    ((_, boundaries),) = read_archive(tmp_path / "out/boundaries.ark")
    assert np.diff(boundaries)[3:-3].tolist() in (
        lengths[first : first + len(boundaries) - 7].tolist() for first in range(8)
    )


@needs_forks
def test_a_worker_that_is_killed_fails_the_step(tmp_path):
    files = {"utt2spk": "a a\nb b\n", "wav.scp": "a kill -9 $PPID |\nb kill -9 $PPID |\n"}
    data = write_files(tmp_path / "data", files)
    assert "a worker was killed" in fails("make-mfcc", "--nj", 2, data)
    assert not (data / "feats.scp").exists()


@needs_forks
@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGTERM])
def test_workers_end_with_their_step(tmp_path, stop):
    os.mkfifo(tmp_path / "fifo")
    data = write_files(tmp_path / "data", {"utt2spk": "a a\nb b\n", "wav.scp": "a fifo\nb fifo\n"})
    with (
        subprocess.Popen([PYSPK, "make-mfcc", "--nj", "2", data], stderr=subprocess.PIPE) as step,
        open("fifo", "w"),  # returns once a worker waits for its audio
    ):
        step.send_signal(stop)
        # Workers share the step's standard error, which ends when the last of them does.
        assert select.select([step.stderr], [], [], 20)[0] and not step.stderr.read()
