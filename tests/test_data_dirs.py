import pytest
from helpers import audio_dir, fails, succeeds, write_files
from hypothesis import given
from hypothesis import strategies as st

from pyspk.kaldi.data_dir import DataDir
from pyspk.kaldi.data_tools import ids_by_speaker, split_evenly

KEYS = ("a-1", "a-2", "a-3", "b-1", "b-2", "c-1")


@pytest.fixture
def source(tmp_path):
    return audio_dir(tmp_path / "source", KEYS)


def keys_of(directory):
    succeeds("validate-data-dir", "--no-feats", directory)
    return " ".join(DataDir(directory).utt2spk)


@pytest.mark.parametrize(
    ("name", "old", "new", "message"),
    [
        ("text", "a-2 hello\n", "", "text lacks a-2"),
        ("text", "c-1 hello\n", "c-1 hello\nd-1 hello\n", "text has d-1"),
        ("text", "a-1 hello\na-2 hello\n", "a-2 hello\na-1 hello\n", "unique: a-1 follows a-2"),
        ("text", "a-2 hello\n", "a-2 hello\n" * 2, "unique: a-2 follows a-2"),
        ("utt2spk", "a-2 a\n", "a-1 b\n", "utt2spk:2: a-1 appears twice"),
        ("utt2spk", "a-2 a\n", "a-2 a b\n", "utt2spk:2: expected 2 columns"),
        ("spk2utt", " a-3", "", "disagree about a"),
    ],
)
def test_validation_names_the_fault(source, name, old, new, message):
    (source / name).write_text((source / name).read_text().replace(old, new))
    assert message in fails("validate-data-dir", "--no-feats", source)


def test_validation_asks_for_features_as_kaldi_does(source):
    assert "make_mfcc.sh makes it" in fails("validate-data-dir", source)


def test_ids_that_sort_differently_by_speaker(tmp_path):
    files = {"utt2spk": "13_1 13\n1_2 1\n", "spk2utt": "1 1_2\n13 13_1\n"}
    message = fails(
        "validate-data-dir", "--no-feats", "--no-text", "--no-wav", write_files(tmp_path, files)
    )
    assert "13_1 13\n  1_2 1" in message and "prefix_utterance_ids.sh" in message
    write_files(tmp_path, {"wav.scp": "13_1 b.wav\n1_2 a.wav\n", "text": "13_1 b\n1_2 a\n"})
    succeeds("prefix-utterance-ids", tmp_path, "out")
    assert keys_of(tmp_path / "out") == "1-1_2 13-13_1"
    assert (tmp_path / "out/wav.scp").read_text() == "1-1_2 a.wav\n13-13_1 b.wav\n"


@given(st.dictionaries(st.text("a1_-", min_size=1), st.text("a1_-", min_size=1, max_size=3)))
def test_new_ids_sort_as_any_speakers_do(utt2spk):
    ids = ids_by_speaker(utt2spk)
    speakers = [utt2spk[key] for key in sorted(ids, key=ids.get)]
    assert speakers == sorted(speakers) and len(set(ids.values())) == len(utt2spk)


def test_a_line_break_in_a_folders_name_never_becomes_a_command(source):
    assert "line break" in fails("add-noise", source, "x; touch sprung |\nnoisy")


def test_repair_tidies_files_as_people_save_them_and_keeps_a_backup(source):
    clean = (source / "text").read_bytes()
    lines = clean.decode().replace(" ", "\t").splitlines()
    untidy = ("\ufeff" + "\r\n\r\n".join(reversed(lines + lines[:1]))).encode()
    (source / "text").write_bytes(untidy)
    (source / "spk2utt").unlink()
    for _ in range(2):
        succeeds("fix-data-dir", source)
    assert keys_of(source) == " ".join(KEYS)
    assert (source / "text").read_bytes() == clean
    assert (source / ".backup/text").read_bytes() == untidy


def test_repair_names_what_it_drops_and_refuses_a_large_loss(source):
    (source / "text").write_text("".join(f"{key} hello\n" for key in KEYS[:2]))
    assert "drop 4 of 6" in fails("fix-data-dir", source)
    assert len(DataDir(source).utt2spk) == 6
    assert "c-1 (not in text)" in succeeds("fix-data-dir", "--max-loss", 1, source)
    assert keys_of(source) == "a-1 a-2"
    (source / "text").write_text("a-1 hello\n")
    succeeds("fix-data-dir", "--max-loss", 1, source)
    assert (source / "dropped").read_text() == "".join(f"{key} not in text\n" for key in KEYS[1:])
    assert len((source / ".backup/utt2spk.~1~").read_text().splitlines()) == len(KEYS)


@pytest.mark.parametrize(
    ("options", "count", "expected"),
    [
        (["--first"], [2], "a-1 a-2"),
        (["--last"], [2], "b-2 c-1"),
        (["--per-spk"], [1], "a-2 b-2 c-1"),
        ([], [2], "a-2 b-2"),
        (["--utt-list", "utterances"], [], "a-3 c-1"),
        (["--spk-list", "speakers"], [], "b-1 b-2"),
    ],
)
def test_subsets(source, tmp_path, options, count, expected):
    write_files(tmp_path, {"utterances": "c-1\na-3\n", "speakers": "b\n"})
    succeeds("subset-data-dir", *options, source, *count, "out")
    assert keys_of(tmp_path / "out") == expected


def test_a_subset_refuses_unknown_ids_and_its_own_source(source, tmp_path):
    write_files(tmp_path, {"list": "a-1\nz-9\n"})
    assert "z-9" in fails("subset-data-dir", "--utt-list", "list", source, "out")
    assert "also an input" in fails("subset-data-dir", source, 1, source)


def test_split_and_combine_restore_the_directory(source, tmp_path):
    succeeds("split-data", source, 2)
    parts = [source / "split2/1", source / "split2/2"]
    assert [keys_of(part) for part in parts] == ["a-1 a-2 a-3", "b-1 b-2 c-1"]
    succeeds("combine-data", "whole", *parts)
    for name in ("wav.scp", "utt2spk", "spk2utt", "text"):
        assert (tmp_path / "whole" / name).read_text() == (source / name).read_text()
    assert "a-1" in fails("combine-data", "twice", source, parts[0])
    assert "3 speakers" in fails("split-data", source, 4)


def test_subsets_keep_only_the_recordings_that_their_segments_use(source, tmp_path):
    files = {"segments": "x-1 a-1 0 0.2\nx-2 a-1 0.2 -1\ny-1 b-1 0 0.3\n"}
    write_files(source, files | {"utt2spk": "x-1 x\nx-2 x\ny-1 y\n", "text": "x-1\nx-2 a\ny-1 b\n"})
    succeeds("fix-data-dir", source)
    succeeds("subset-data-dir", "--first", source, 2, "out")
    assert list(DataDir(tmp_path / "out").table("wav.scp")) == ["a-1"]


@given(st.lists(st.integers(1, 30), min_size=1, max_size=12), st.integers(1, 12))
def test_splitting_loses_nothing_and_leaves_no_part_empty(sizes, parts):
    groups = [[f"{g}-{n}" for n in range(size)] for g, size in enumerate(sizes)]
    parts = min(parts, len(groups))
    result = split_evenly(groups, parts)
    assert len(result) == parts and all(result)
    assert [key for part in result for key in part] == [key for group in groups for key in group]
    assert all(part[0].endswith("-0") for part in result)
