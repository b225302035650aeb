"""Kaldi's tools on every file that a whole run leaves."""

import json
from fnmatch import fnmatch

import numpy as np
import pytest
import soundfile
from helpers import shell_blocks, voiced

from pyspk.kaldi.table import read_archive, read_table
from pyspk.kaldi.text import read_keyed

# The first pattern that fits a file's name says what opens it, as ./file.
OBJECTS = {
    "*.*mdl": "gmm-copy file -",
    "final.dubm": "gmm-global-copy file -",
    "final.occs": "copy-vector file -",
    "tree": "copy-tree file -",
    "*.mat": "copy-matrix file -",
    "*.fst": "fstcopy ark:<(printf 'key '; cat file) ark:-",
    "*.fst.txt": "fstcompile file",
    "mfcc.conf": "compute-mfcc-feats --config=file 'scp:echo a a.wav |' ark:-",
    "cmvn_opts": "apply-cmvn $(cat file) 'ark:compute-cmvn-stats ark:x ark:- |' ark:x ark:-",
    "delta_opts": "add-deltas $(cat file) ark:x ark:-",
    "splice_opts": "splice-feats $(cat file) ark:x ark:-",
}
TABLES = {
    "ali.*.gz": "copy-int-vector 'ark:gunzip -c file |'",
    "boundaries.ark": "copy-int-vector ark:file",
    "variances.ark": "copy-vector ark:file",
    "*.ark": "copy-matrix ark:file",
    "trans.*": "copy-matrix ark:file",
    "feats.scp": "copy-feats scp:file",
    "cmvn.scp": "copy-matrix scp:file",
}


def test_every_file_is_plain_text_or_opens_in_kaldi(kaldi, demo, tmp_path):
    folders = [demo / "exp", *(demo / "data/demo").iterdir()]
    paths = [p for f in folders if f.name != "corpus" for p in f.rglob("*") if p.is_file()]
    seen, used = set(), set()
    (tmp_path / "x").write_text("a [\n 1 2\n 3 5 ]\n")
    soundfile.write(tmp_path / "a.wav", voiced(0), 8000)
    for path in paths:
        content = path.read_bytes()
        if path.suffix == ".wav" or content in seen:
            continue
        seen.add(content)
        pattern = next((each for each in OBJECTS | TABLES if fnmatch(path.name, each)), None)
        used.add(pattern)
        if pattern is None:
            assert "\0" not in content.decode(), path
            continue
        (tmp_path / "file").write_bytes(content)
        if pattern in OBJECTS:
            kaldi.run(f"{OBJECTS[pattern]} > /dev/null", tmp_path)
            continue
        theirs = kaldi.table(f"{TABLES[pattern]} ark:-", tmp_path, tmp_path)
        ours = dict(read_table(f"{'scp' if path.suffix == '.scp' else 'ark'}:{path}"))
        assert ours and list(ours) == list(theirs), path
        for key, value in ours.items():
            assert np.array_equal(value.astype(theirs[key].dtype), theirs[key]), (path, key)
    assert used == {None, *OBJECTS, *TABLES}


def test_the_commands_of_the_docs(kaldi, demo):
    lines = shell_blocks("docs/kaldi.md", "## Inspecting our outputs")
    kaldi.run(f"{{ {lines} }} > /dev/null", demo)


def test_kaldi_counts_the_same_errors(kaldi, demo):
    decodes = sorted(demo.glob("exp/demo/fold0/*/decode_*_noisy_0"))
    assert len(decodes) == 4
    for decode in decodes:
        tables = f"ark:data/demo/fold0/test_noisy/text ark:{decode.relative_to(demo)}/hyp.txt"
        assert kaldi.run(f"compute-wer --text {tables}", demo).startswith(
            (decode / "wer").read_text()
        )
    scores = "exp/demo/passphrases/kmeans/clean"
    line = f"paste -d' ' {scores}/scores data/demo/local/trials | cut -d' ' -f3,6 | compute-eer -"
    ours = json.loads((demo / scores / "metrics.json").read_text())
    assert ours["eer_percent"] == pytest.approx(
        float(kaldi.run(line, demo)), abs=100 / ours["targets"]
    )


@pytest.mark.parametrize("method", ["default", "energy_weighted"])
def test_boundaries_cut_the_speech_of_each_take_into_its_models_states(demo, data, method):
    models = demo / "exp/demo/passphrases" / method
    rows = dict(read_archive(models / ("voiceprints.ark" if method == "default" else "means.ark")))
    model_of, takes = (
        read_keyed(data / "lpcc/enroll/utt2model"),
        dict(read_table(f"scp:{data}/lpcc/enroll/feats.scp")),
    )
    boundaries = dict(read_archive(models / "boundaries.ark"))
    assert len(boundaries) > 0.95 * len(takes)
    for key, cuts in boundaries.items():
        assert len(cuts) - 1 == len(rows[model_of[key]]) - 2 * (method == "default")
        assert (np.diff(cuts) >= 0).all()
        energy = takes[key][:, 0]
        assert 0 < cuts[0] < energy.argmax() < cuts[-1] < len(energy)
