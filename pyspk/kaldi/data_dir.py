"""Kaldi data directories: reading, checking and writing them."""

import functools
import math
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from pyspk.errors import InputError, listing
from pyspk.kaldi.text import format_keyed, read_keyed
from pyspk.output import Output, is_present, read_bytes

Table = dict[str, str]

# What each table's keys are. Any other utt2*, spk2* or reco2* file is known by its prefix.
_KEY_KINDS = {
    "text": "utterance",
    "segments": "utterance",
    "feats.scp": "utterance",
    "vad.scp": "utterance",
    "utt2model": "utterance",
    "cmvn.scp": "speaker",
    "wav.scp": "recording",
}
_PREFIX_KINDS = {"utt2": "utterance", "spk2": "speaker", "reco2": "recording"}
_FIELD_COUNTS = {"utt2spk": 1, "utt2model": 1}
_UNKEYED_FILES = ("frame_shift",)
_MAKERS = {"feats.scp": "steps/make_mfcc.sh", "cmvn.scp": "steps/compute_cmvn_stats.sh"}
FEATURE_FILES = ("feats.scp", "cmvn.scp", "vad.scp", "utt2num_frames", *_UNKEYED_FILES)


class Segment(NamedTuple):
    """A stretch of a recording, in seconds. With no end it runs to the end of the recording."""

    recording: str
    start: float = 0.0
    end: float | None = None
    channel: int | None = None

    def part(self, start: float, end: float, digits: int) -> str:
        """For a `segments` file: the stretch between two times, counted from this one's start."""
        times = f"{self.start + start:.{digits}f} {self.start + end:.{digits}f}"
        return f"{self.recording} {times}" + ("" if self.channel is None else f" {self.channel}")


def parse_segment(utterance: str, value: str) -> Segment:
    recording, *numbers = value.split()
    channel = int(numbers.pop()) if len(numbers) == 3 and numbers[-1].isdecimal() else None
    try:
        start, end = map(float, numbers)
    except ValueError:
        raise InputError(
            f"segments: {utterance} {value}: expected `utterance recording start end [channel]`"
        ) from None
    if not (0 <= start < end < math.inf or (0 <= start < math.inf and end == -1)):
        raise InputError(f"segments: {utterance} {value}: needs 0 <= start < end, or an end of -1")
    return Segment(recording, start, None if end == -1 else end, channel)


def key_kind(name: str) -> str | None:
    """Whether the file `name` is keyed by utterance, speaker or recording."""
    prefix, digit, rest = name.partition("2")
    by_prefix = _PREFIX_KINDS.get(prefix + digit) if rest.isidentifier() else None
    return _KEY_KINDS.get(name, by_prefix)


def read_data_table(directory: Path, name: str) -> Table:
    path = directory / name
    if not is_present(path):
        hint = f"; {_MAKERS[name]} makes it" if name in _MAKERS else ""
        raise InputError(f"{path} is missing{hint}")
    return read_keyed(path, fields=_FIELD_COUNTS.get(name), allow_empty=name == "text")


def group_by_value(table: Mapping[str, str]) -> dict[str, list[str]]:
    """Inverts a table such as utt2spk. Groups and their members are sorted."""
    groups: dict[str, list[str]] = {}
    for key in sorted(table):
        groups.setdefault(table[key], []).append(key)
    return dict(sorted(groups.items()))


class DataDir:
    """A data directory on disk. utt2spk says which utterances it has, in sorted order."""

    def __init__(self, path: Path, part: Table | None = None) -> None:
        self.path, self._is_part = path, part is not None
        self.utt2spk = dict(sorted((part or read_data_table(path, "utt2spk")).items()))
        if not self.utt2spk:
            raise InputError(f"{path / 'utt2spk'} is empty")
        self.spk2utt = group_by_value(self.utt2spk)
        self._tables: dict[str, Table] = {}

    def part(self, keys: Iterable[str]) -> "DataDir":
        """The same directory, as if it had only those utterances."""
        return DataDir(self.path, {key: self.utt2spk[key] for key in keys})

    def has(self, name: str) -> bool:
        return is_present(self.path / name)

    def table(self, name: str) -> Table:
        """A table with exactly the keys that it should have, in sorted order."""
        if name not in self._tables:
            self._tables[name] = self._checked_table(name)
        return self._tables[name]

    def _checked_table(self, name: str) -> Table:
        table = read_data_table(self.path, name)
        kind = key_kind(name)
        expected: Collection[str] = self.spk2utt if kind == "speaker" else self.utt2spk
        source = "utt2spk"
        if kind == "recording" and self.has("segments"):
            expected = sorted({segment.recording for segment in self.segments().values()})
            source = "segments"
        advice = "utils/fix_data_dir.sh keeps what all files have"
        if missing := [key for key in expected if key not in table]:
            raise InputError(f"{self.path / name} lacks {listing(missing)} of {source}; {advice}")
        # A recording without segments holds no utterance, so nothing is lost with it.
        if len(table) > len(expected) and source == "utt2spk" and not self._is_part:
            extra = listing(sorted(set(table) - set(expected)))
            raise InputError(f"{self.path / name} has {extra}, which {source} lacks; {advice}")
        return {key: table[key] for key in expected}

    def segments(self) -> dict[str, Segment]:
        return self._segments

    @functools.cached_property
    def _segments(self) -> dict[str, Segment]:
        if not self.has("segments"):
            return {utterance: Segment(utterance) for utterance in self.utt2spk}
        return {key: parse_segment(key, value) for key, value in self.table("segments").items()}

    def transcripts(self) -> dict[str, list[str]]:
        return {key: value.split() for key, value in self.table("text").items()}

    def contents(self, without: Collection[str] = ()) -> "DataContents":
        """Every table, checked, for a step that derives another directory from this one."""
        tables = {name: self.table(name) for name in table_names(self.path, without)}
        return DataContents(tables, read_unkeyed_files(self.path, without))


def table_names(directory: Path, without: Collection[str] = ()) -> list[str]:
    """The tables in a directory, less spk2utt, which is always derived from utt2spk."""
    listed = {path.name for path in directory.iterdir()} | set(_KEY_KINDS)
    wanted = sorted(listed - {"spk2utt", *without})
    return [name for name in wanted if key_kind(name) and is_present(directory / name)]


def read_unkeyed_files(directory: Path, without: Collection[str] = ()) -> dict[str, bytes]:
    wanted = [directory / name for name in _UNKEYED_FILES if name not in without]
    return {path.name: read_bytes(path) for path in wanted if is_present(path)}


@dataclass(frozen=True)
class DataContents:
    """A data directory in memory."""

    tables: dict[str, Table]
    files: dict[str, bytes]

    def subset(self, utterances: Iterable[str]) -> "DataContents":
        kept = set(utterances)
        segments = self.tables.get("segments")
        keys = {
            "utterance": kept,
            "speaker": {self.tables["utt2spk"][key] for key in kept},
            "recording": {segments[key].split()[0] for key in kept} if segments else kept,
        }
        tables = {}
        for name, table in self.tables.items():
            wanted = keys[key_kind(name) or "utterance"]
            tables[name] = {key: table[key] for key in sorted(wanted) if key in table}
        return DataContents(tables, self.files)

    def write(self, output: Output, subdirectory: str = "") -> None:
        directory = output.directory / subdirectory
        speakers = group_by_value(self.tables["utt2spk"])
        spk2utt = {speaker: " ".join(keys) for speaker, keys in speakers.items()}
        for name, table in {**self.tables, "spk2utt": spk2utt}.items():
            output.write(directory / name, format_keyed(table))
        for name, content in self.files.items():
            output.write(directory / name, content)
        present = [path.name for path in directory.iterdir()]
        ours = [name for name in present if key_kind(name) or name in _UNKEYED_FILES]
        output.supersede(str(Path(subdirectory, name)) for name in ours)
