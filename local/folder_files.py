"""A user's recordings, and whose and what they are, from the names of their files and folders."""

import os
import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path, PurePath
from typing import NamedTuple

from pyspk.errors import InputError, listing, suggestion
from pyspk.kaldi.data_dir import Segment
from pyspk.kaldi.text import composed
from pyspk.output import depend_on

TREE = "{speaker}/{phrase}/{take}"
# Also some that cannot be decoded, so that their owner is told how to convert them.
AUDIO_SUFFIXES = re.compile(
    r"\.(wave?|flac|og[ga]|opus|mp[234]|m4a|webm|mk[av]|mov|sph|nist|wv[12]?|aif[fc]?|au|caf|w64"
    r"|rf64|3gp|aac|amr|wma|gsm|shn|raw|pcm)$",
    re.IGNORECASE,
)
# Only the phrase is greedy, so it gets the separators that are left over: `ann_open_up_2`.
_FIELDS = {"speaker": "(?P<speaker>[^/]+?)", "phrase": "(?P<phrase>[^/]+)", "take": r"[^/]*?\d+"}
# Control characters, and the marks in text that is copied or that runs from right to left.
_INVISIBLE = re.compile(r"[\0-\x1f\x7f-\x9f\ufeff\u200b\u200e\u200f\u202a-\u202e]")
_LONGEST_ID_PART = 40
_UNFIT_FOR_IDS = re.compile(r"[\s\0-\-/_]+")  # what sorts before the hyphen would upset Kaldi


@dataclass(frozen=True)
class Take:
    id: str
    name: str  # by which its owner knows it: a file, or an id
    speaker: str
    phrase: str  # empty if it is not known
    entry: str  # of wav.scp
    segment: Segment


@dataclass(frozen=True)
class Found:
    origin: str  # for the summary: "as ...", "in ..."
    takes: Sequence[Take]  # each speaker's in the order in which they were recorded
    left_out: Mapping[str, str] = field(default_factory=dict)  # why, by file


class Label(NamedTuple):
    speaker: str
    phrase: str


def walk(folder: Path, ours: Collection[Path], above: tuple[Path, ...] = ()) -> Iterator[Path]:
    """Every file that is not hidden. Links are followed, but not in circles or into `ours`."""
    if (real := folder.resolve()) in (*ours, *above):
        return
    depend_on(folder)  # for the files that come or go
    for entry in os.scandir(folder):
        if not entry.name.startswith("."):
            yield from walk(Path(entry), ours, (*above, real)) if entry.is_dir() else [Path(entry)]


def natural_order(name: str) -> list[str | int]:
    """Take 2 comes before take 10, whatever their formats."""
    parts = re.split(r"(\d{1,18})", composed(AUDIO_SUFFIXES.sub("", name)))
    return [int(part) if n % 2 else part for n, part in enumerate(parts)]


def by_pattern(corpus: Path, files: Sequence[Path], pattern: str) -> Found:
    audio = {path: path.relative_to(corpus) for path in files if AUDIO_SUFFIXES.search(path.name)}
    if not audio:
        raise InputError(
            f"{corpus} has no audio files, no wav.scp and no table with a header line of path, "
            "speaker and text"
        )
    expression = _expression(pattern or TREE, "(?:.*/)?" if pattern else _root(corpus, audio))
    labels, left_out = {}, {}
    for path, name in audio.items():
        if match := expression.fullmatch(composed(name.with_suffix("").as_posix())):
            labels[path] = Label(match["speaker"], match.groupdict().get("phrase", ""))
        else:
            left_out[path] = f"is not named like {pattern or TREE}"
    if not labels:
        raise InputError(
            f"no file in {corpus} is named like {pattern}; "
            f"there are {listing(sorted(audio.values()))}"
        )
    return as_takes(corpus, f"named like {pattern or TREE}", labels, left_out)


def joined(phrase: str) -> str:
    return "_".join(phrase.split())


def name_in(corpus: Path, path: Path) -> str:
    return str(path).removeprefix(f"{corpus}/")


def as_takes(
    corpus: Path, origin: str, labels: Mapping[Path, Label], left_out: Mapping[Path, str]
) -> Found:
    """Ids are `speaker-phrase-take`, where takes count from 1 in the order of the file names."""
    unfit = {path: reason for path in labels if (reason := _unfit_for_tables(str(path)))}
    tidy = {
        path: Label(*map(_tidied, label)) for path, label in labels.items() if path not in unfit
    }
    groups = {path: Label(speaker, joined(phrase)) for path, (speaker, phrase) in tidy.items()}
    speakers, phrases = (id_parts({group[n] for group in groups.values()}) for n in range(2))
    takes, counts = [], Counter[Label]()
    for path in sorted(tidy, key=lambda path: (natural_order(str(path)), path)):
        counts[group := groups[path]] += 1
        parts = speakers[group.speaker], phrases[group.phrase], f"{counts[group]:02d}"
        key = "-".join(filter(None, parts))
        takes.append(
            Take(key, name_in(corpus, path), parts[0], tidy[path].phrase, str(path), Segment(key))
        )
    return Found(
        origin, takes, {name_in(corpus, path): why for path, why in {**left_out, **unfit}.items()}
    )


def id_parts(names: Collection[str]) -> dict[str, str]:
    """A short word for each name. Names that differ keep apart."""
    plain = {name: _UNFIT_FOR_IDS.sub("_", name)[:_LONGEST_ID_PART] for name in names}
    taken: dict[str, str] = {}
    for name in sorted(names, key=lambda name: (plain[name] != name, name)):
        part, number = plain[name], 1
        while part in taken:
            part = f"{plain[name]}.{(number := number + 1)}"
        taken[part] = name
    return {name: part for part, name in taken.items()}


def _tidied(name: str) -> str:
    return " ".join(_INVISIBLE.sub("", " ".join(composed(name).split())).split())


def _unfit_for_tables(path: str) -> str | None:
    if re.search("[\ud800-\udfff]", path):
        return "has a name that is not UTF-8; rename it"
    if re.search(r"[\r\n]|[\s|]$", path):  # wav.scp would take the last for a command
        return "has a line break in its name, or a space or | at the end; rename it"
    return None


def _root(corpus: Path, audio: Mapping[Path, PurePath]) -> str:
    """The folders, if any, that wrap the speakers' own. Anything else needs a pattern."""
    depths = Counter(len(name.parts) for name in audio.values())
    depth = max(depths, key=lambda depth: (depths[depth], depth == 3, depth))
    usual = sorted(name for name in audio.values() if len(name.parts) == depth)
    if depth < 3 or len({name.parts[:-3] for name in usual}) > 1:
        example = {1: "{speaker}_{phrase}_{take}", 2: "{speaker}/{phrase}_{take}"}.get(depth, TREE)
        raise InputError(
            f"the recordings in {corpus} are not at {TREE}: one is {usual[0]}. Say how they are "
            f"named, as in --pattern '{example}', or add a .csv or .tsv table, in UTF-8, "
            "with a header line of path, speaker and text"
        )
    return re.escape(composed("".join(f"{part}/" for part in usual[0].parts[:-3])))


def _expression(pattern: str, start: str) -> re.Pattern[str]:
    stem = re.sub(r"\.(\*|\{ext\})$", "", AUDIO_SUFFIXES.sub("", composed(pattern)))
    parts, seen = [], set[str]()
    # A take that is a whole name may be any name; within one, it ends in a number.
    for n, piece in enumerate(re.split(r"(\{\w*\}|\*)", re.sub(r"(^|/)\{take\}$", r"\1*", stem))):
        if n % 2 == 0 or piece == "*":
            parts.append("[^/]*?" if piece == "*" else re.escape(piece))
        elif (name := piece[1:-1]) not in _FIELDS:
            hint = suggestion(name, _FIELDS)
            raise InputError(f"the pattern has {piece}; its fields are {listing(_FIELDS)}{hint}")
        else:
            parts.append(f"(?P={name})" if name in seen - {"take"} else _FIELDS[name])
            seen.add(name)
    if "speaker" not in seen:
        raise InputError(f"the pattern {pattern} has no {{speaker}}")
    return re.compile(start + "".join(parts), re.DOTALL)
