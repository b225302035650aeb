import io
import pickle
import re
import struct

import numpy as np
import pytest
from helpers import assert_tables_close

from pyspk.errors import InputError
from pyspk.kaldi.table import one_by_one, read_archive, read_locations, read_table, write_archive
from pyspk.output import Output

MATRIX = np.arange(60, dtype=np.float32).reshape(12, 5) / 7
ENTRIES = {
    "double": MATRIX.astype(np.float64),
    "integers": np.array([3, -1, 2**31 - 1], np.int32),
    "matrix": MATRIX,
    "none": np.array([], np.int32),
    "벡터": MATRIX[0],
}


def write(directory, entries, name="x.ark"):
    with Output(directory, "test", {}) as output:
        write_archive(output, name, entries.items())
    locations, written = {}, 0
    for (key,), content, (start,) in one_by_one(entries.items()):
        locations[key], written = f"{directory / name}:{written + start}", written + len(content)
    return locations


@pytest.mark.parametrize("name", ["x.ark", "x.gz"])
def test_round_trip(tmp_path, name):
    locations = write(tmp_path, ENTRIES, name)
    for found in (read_archive(tmp_path / name), read_locations(locations)):
        found = dict(found)
        assert_tables_close(found, ENTRIES, 0)
        assert [v.dtype for v in found.values()] == [v.dtype for v in ENTRIES.values()]


def test_a_pickle_is_never_loaded(tmp_path):
    class Trap:
        def __reduce__(self):
            return open, (str(tmp_path / "sprung"), "w")

    (tmp_path / "x.ark").write_bytes(b"key PKL" + pickle.dumps(Trap()))
    for entries in (read_table("ark:x.ark"), read_locations({"key": "x.ark:4"})):
        with pytest.raises(InputError, match=r"key.*holds a pickle"):
            list(entries)
    assert not (tmp_path / "sprung").exists()


@pytest.mark.parametrize("key", ["integers", "matrix", "벡터"])
def test_every_truncation_is_noticed(tmp_path, key):
    write(tmp_path, {key: ENTRIES[key]})
    whole = (tmp_path / "x.ark").read_bytes()
    for size in range(1, len(whole)):
        (tmp_path / "cut.ark").write_bytes(whole[:size])
        with pytest.raises(InputError, match=r"cut\.ark"):
            list(read_table("ark:cut.ark"))


@pytest.mark.parametrize(
    "header",
    [
        b"FM " + struct.pack("<bibi", 4, 2**31 - 1, 4, 2**31 - 1),
        b"CM " + struct.pack("<ffii", 0, 1, 2**30, 99),
    ],
)
def test_a_huge_declared_size_is_refused(tmp_path, header):
    (tmp_path / "x.ark").write_bytes(b"key \0B" + header)
    with pytest.raises(InputError, match=r"x\.ark: key: .* over the limit"):
        list(read_table("ark:x.ark"))


def test_pipes(tmp_path):
    write(tmp_path, ENTRIES)
    assert_tables_close(dict(read_table("ark,s,cs:cat x.ark |")), ENTRIES, 0)
    with pytest.raises(InputError, match=r"`cat missing\.ark \| cat` ended with status 1"):
        read_table("ark:cat missing.ark | cat |")


def test_ranges(tmp_path):
    location = write(tmp_path, {"m": MATRIX})["m"]
    found = dict(read_locations({"a": f"{location}[2:4]", "b": f"{location}[:,1:2]"}))
    assert_tables_close(found, {"a": MATRIX[2:5], "b": MATRIX[:, 1:3]}, 0)
    with pytest.raises(InputError, match="outside"):
        list(read_locations({"a": f"{location}[2:40]"}))


@pytest.mark.parametrize("entries", [{"two words": MATRIX}, {"nan": MATRIX * np.nan}])
def test_bad_entries_are_not_written(tmp_path, entries):
    with pytest.raises(InputError, match=next(iter(entries))):
        write(tmp_path, entries)
    assert not list(tmp_path.glob("*x.ark*"))


@pytest.mark.parametrize("method", [2, 3, 5])
def test_compressed_matrices_read_as_in_kaldi(kaldi, tmp_path, method):
    write(tmp_path, {"a": MATRIX, "b": -MATRIX})
    kaldi.run(
        f"copy-feats --compress --compression-method={method} ark:x.ark ark,scp:c.ark,c.scp",
        tmp_path,
    )
    assert b"\0BCM" in (tmp_path / "c.ark").read_bytes()
    expected = kaldi.table("copy-feats ark:c.ark ark:-", tmp_path, tmp_path)
    assert_tables_close(dict(read_table("scp:c.scp")), expected, 1e-5)


@pytest.mark.parametrize(
    ("tool", "key"),
    [("copy-matrix", "matrix"), ("copy-vector", "벡터"), ("copy-int-vector", "integers")],
)
@pytest.mark.parametrize("form", ["ark", "ark,t"])
def test_kaldi_reads_ours_and_we_read_its_copy(kaldi, tmp_path, tool, key, form):
    entries = {"a": ENTRIES[key], "b": ENTRIES[key][:1]}
    write(tmp_path, entries)
    assert_tables_close(
        kaldi.table(f"{tool} ark:x.ark {form}:-", tmp_path, tmp_path), entries, 1e-5
    )


@pytest.mark.parametrize(
    "specifier",
    [
        "ark,s,cs:x.ark",
        "ark,t:text.ark",
        "b,o,bg,ark:x.ark",
        "ark,ns,ncs,no,np:gunzip -c x.ark.gz |",
        "ark:-",
        "scp,p:x.scp",
        "scp:cat text.scp |",
        "scp:piped.scp",
        "scp:files.scp",
    ],
)
def test_specifiers_read_as_in_kaldi(kaldi, tmp_path, monkeypatch, specifier):
    kaldi.run(
        """printf 'a [\\n 1.5 2 \\n 3 4e-3 ]\\nb [\\n 5 6 ]\\n' |
          copy-feats ark:- ark,scp:x.ark,x.scp
        copy-feats ark:x.ark ark,t,scp:text.ark,text.scp; gzip -k x.ark
        awk '{ print $1, "copy-matrix " $2 " - |[0:0,1:1]" }' x.scp > piped.scp
        printf 'a a.mat\\nb b.mat\\n' > files.scp; copy-feats --compress ark:x.ark scp:files.scp""",
        tmp_path,
    )
    monkeypatch.setenv("PATH", kaldi.environment["PATH"])
    monkeypatch.setattr(
        "sys.stdin", io.TextIOWrapper(io.BytesIO((tmp_path / "x.ark").read_bytes()))
    )
    theirs = kaldi.table(f"copy-feats '{specifier}' ark:- < x.ark", tmp_path, tmp_path)
    assert_tables_close(dict(read_table(specifier)), theirs, 1e-6)


def test_the_permissive_option_skips_what_kaldi_skips_and_says_so(kaldi, tmp_path, caplog):
    kaldi.run(
        """printf 'a [\\n 1 ]\\nc [\\n 2 ]\\n' | copy-feats ark:- ark,scp:x.ark,x.scp
        echo 'b gone.ark:2' | sort - x.scp > gap.scp; head -c -2 x.ark > short.ark""",
        tmp_path,
    )
    for specifier, lost in (("scp,p:gap.scp", "b (gone"), ("ark,p:short.ark", "short.ark: c")):
        theirs = kaldi.table(f"copy-feats {specifier} ark:-", tmp_path, tmp_path)
        assert_tables_close(dict(read_table(specifier)), theirs, 0)
        assert f"left out: {lost}" in caplog.text
        with pytest.raises(InputError, match=re.escape(lost)):
            list(read_table(specifier.replace(",p", "")))
