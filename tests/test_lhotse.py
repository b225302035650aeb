"""Data directories to and from lhotse, which runs in an environment of its own."""

import json
import subprocess

import numpy as np
import pytest
from helpers import assert_tables_close, audio_dir, features_of, succeeds, write_files

IMPORT = """
import json, sys
from lhotse import CutSet
from lhotse.kaldi import load_kaldi_data_dir

found = {}
for directory in sys.argv[1:]:
    recordings, supervisions, features = load_kaldi_data_dir(directory, 8000, frame_shift=0.01)
    CutSet.from_manifests(recordings, supervisions)
    stored = {each.storage_key: each.load().tolist() for each in features}
    heard = {each.id: each.load_audio().size for each in recordings}
    found[directory] = {
        s.id: [s.speaker, s.text, s.start, heard[s.recording_id], stored[s.id]]
        for s in supervisions
    }
print(json.dumps(found))
"""
EXPORT = """
from lhotse import Recording, RecordingSet, SupervisionSegment, SupervisionSet
from lhotse.kaldi import export_to_kaldi, load_kaldi_data_dir

recordings, supervisions, _ = load_kaldi_data_dir("source", 8000)
spare = Recording.from_file("spare/z-1.wav")  # has no supervision
export_to_kaldi(recordings + RecordingSet.from_recordings([spare]), supervisions, "exported")
"""


@pytest.fixture
def source(tmp_path):
    write_files(tmp_path, {"conf/mfcc.conf": "--sample-frequency=8000\n"})
    return audio_dir(tmp_path / "source")


def test_lhotse_imports_our_data_directories(lhotse_python, source):
    succeeds("add-noise", source, "noisy")
    succeeds("make-mfcc", "noisy")
    succeeds("trim-to-endpoints", "--margin", 0.02, "noisy", "trimmed")
    found = json.loads(subprocess.check_output([lhotse_python, "-c", IMPORT, "noisy", "trimmed"]))
    for directory, utterances in found.items():
        theirs = {key: np.array(fields[-1]) for key, fields in utterances.items()}
        assert_tables_close(features_of(directory), theirs, 0)
        for key, (speaker, text, start, samples, _) in utterances.items():
            assert (speaker, text, samples) == (key[0], "hello", 4800)
            assert (start > 0) == (directory == "trimmed")


def test_our_steps_run_on_what_lhotse_exports(lhotse_python, source, tmp_path):
    audio_dir(tmp_path / "spare", keys=["z-1"])
    entries = (source / "wav.scp").read_text().replace(f"{source}/b-1.wav", "cat source/b-1.wav |")
    write_files(source, {"wav.scp": entries})
    subprocess.run([lhotse_python, "-c", EXPORT], check=True)
    assert "z-1" in (tmp_path / "exported/reco2dur").read_text()
    for directory in ("source", "exported"):
        succeeds("make-mfcc", directory)
    assert_tables_close(features_of("exported"), features_of("source"), 0)
    succeeds("compute-cmvn-stats", "exported")
    succeeds("make-whole-word-dict", "exported", "dict")
    succeeds("prepare-lang", "dict", "", "tmp", "lang")
    succeeds("train-mono", "--num-iters", 2, "exported", "lang", "mono")
    succeeds("fix-data-dir", "exported")
    assert "3 utterances of 2 speakers" in succeeds("validate-data-dir", "exported")
