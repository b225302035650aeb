"""Features in batches: against the general reader, and against Kaldi's copy-feats."""

import contextlib
import subprocess

import numpy as np
import pytest
from helpers import PYSPK, assert_tables_close, audio_dir, fails, features_of, succeeds
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from pyspk.errors import InputError
from pyspk.kaldi.batches import read_batches
from pyspk.kaldi.table import encode_entry, read_table

RANDOM = np.random.default_rng(0)
SHAPES = [(1, 1), (8, 13), (9, 13), (98, 13), (300, 13), (17, 16), (129, 40), (6000, 13), (20, 3)]
MATRICES = {
    **{f"벡터{n}": RANDOM.normal(3, 9, shape).astype("f") for n, shape in enumerate(SHAPES)},
    "constant": np.full((30, 3), -7, "f"),
    "ties": RANDOM.integers(2, size=(50, 3)).astype("f"),
}


def archive(path, matrices):
    path.write_bytes(b"".join(encode_entry(key, matrix) for key, matrix in matrices.items()))
    return path


def in_batches(specifier):
    return dict(entry for batch in read_batches(specifier) for entry in batch.items())


@pytest.mark.parametrize("compress", ["false", "true"])
def test_a_copy_is_what_kaldi_would_write(kaldi, tmp_path, compress):
    archive(tmp_path / "x.ark", MATRICES)
    kaldi.run(f"copy-feats --compress={compress} ark:x.ark ark,scp:their.ark,their.scp", tmp_path)
    succeeds("copy-feats", f"--compress={compress}", "ark:x.ark", "ark,scp:our.ark,our.scp")
    assert (tmp_path / "our.scp").read_text() == (
        (tmp_path / "their.scp").read_text().replace("their", "our")
    )
    ours, theirs = (np.fromfile(f"{name}.ark", np.uint8).astype(int) for name in ("our", "their"))
    assert abs(ours - theirs).max() <= (compress == "true") and np.mean(ours != theirs) < 0.005
    read_by_kaldi = kaldi.table("copy-feats scp:our.scp ark:-", tmp_path, tmp_path)
    for specifier in ("scp:our.scp", "ark:our.ark", "ark:cat our.ark |"):
        assert_tables_close(in_batches(specifier), read_by_kaldi, 2e-5)


def test_text_doubles_and_ranges_may_stand_among_the_rest(tmp_path):
    plain = MATRICES["벡터3"]
    path = archive(tmp_path / "x.ark", {"a": plain, "b": plain.astype(float)})
    path.write_bytes(path.read_bytes() + b"c [\n 1 2 ]\n" + encode_entry("d", plain))
    (tmp_path / "x.scp").write_text("a x.ark:2\nb x.ark:2[3:5]\nc x.ark:2\n")
    for specifier in ("ark:x.ark", "scp:x.scp"):
        assert_tables_close(in_batches(specifier), dict(read_table(specifier)), 0)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=150)
@given(st.booleans(), st.integers(0, 10**6), st.binary(max_size=3))
def test_damage_is_met_as_the_general_reader_meets_it(tmp_path, compress, position, garbage):
    archive(
        tmp_path / "x.ark",
        {key: MATRICES["벡터2"][:rows, :1] for key, rows in {"a": 9, "b": 2}.items()},
    )
    succeeds("copy-feats", "--compress", str(compress).lower(), "ark:x.ark", "ark:y.ark")
    content = bytearray((tmp_path / "y.ark").read_bytes())
    position %= len(content)
    content[position : position + len(garbage) if garbage else None] = garbage
    (tmp_path / "bad.ark").write_bytes(content)
    with contextlib.suppress(InputError):
        found = in_batches("ark:bad.ark")
        try:
            np.testing.assert_equal([*found.values()], [m for _, m in read_table("ark:bad.ark")])
        except InputError as error:
            pytest.fail(f"only the general reader noticed: {error}")


def test_a_failed_copy_leaves_the_old_file_and_one_in_place_works(tmp_path):
    path = archive(tmp_path / "x.ark", MATRICES)
    whole = path.read_bytes()
    (tmp_path / "cut.ark").write_bytes(whole[:-1])
    assert "cut.ark: ties: cut short" in fails("copy-feats", "ark:cut.ark", "ark:x.ark")
    (tmp_path / "nan.ark").write_text("odd [\n 1 nan ]\n")
    assert "odd: refusing" in fails("copy-feats", "ark:nan.ark", "ark:x.ark")
    assert "expected ark:FILE" in fails("copy-feats", "ark:x.ark", "ark,t:-")
    assert path.read_bytes() == whole and not list(tmp_path.glob(".*partial"))
    succeeds("copy-feats", "--compress", "ark:x.ark", "ark:x.ark")
    assert list(in_batches("ark:x.ark")) == list(MATRICES) and path.stat().st_size < len(whole) / 3


def test_the_permissive_option_goes_on_after_an_empty_matrix(tmp_path):
    one = MATRICES["ties"]
    archive(tmp_path / "x.ark", {"a": one, "b": one[:0, :0], "c": one})
    assert "x.ark: the features of b are empty" in fails("copy-feats", "ark:x.ark", "ark:y.ark")
    assert "left out: x.ark: the features of b" in succeeds(
        "copy-feats", "ark,p:x.ark", "ark:y.ark"
    )
    assert list(in_batches("ark:y.ark")) == ["a", "c"]


def test_it_serves_in_a_pipe(tmp_path):
    content = archive(tmp_path / "x.ark", MATRICES).read_bytes().replace(b"ties", b"caf\xe9")
    result = subprocess.run(
        [PYSPK, "copy-feats", "ark:-", "ark:-"], input=content, capture_output=True
    )
    assert result.stdout == content


def test_the_front_end_compresses_on_request(tmp_path):
    exact, small = (audio_dir(tmp_path / name, rate=16000) for name in ("exact", "small"))
    succeeds("make-mfcc", exact)
    succeeds("make-mfcc", "--compress", "true", small)
    assert_tables_close(features_of(small), features_of(exact), 0.5)
    assert b"\0BCM " in next(small.glob("data/*.ark")).read_bytes()
