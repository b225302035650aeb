"""Finding the recordings of a public corpus from their file names."""

import logging
import re
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from pyspk.errors import InputError, listing
from pyspk.output import depend_on, is_present

log = logging.getLogger("pyspk.recipe")

DIGITS = ("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine")


class Recording(NamedTuple):
    speaker: str
    word: str
    take: int

    @property
    def model_id(self) -> str:
        return f"{self.speaker}-{self.word}"

    @property
    def id(self) -> str:
        return f"{self.model_id}-{self.take:02d}"


class Layout(NamedTuple):
    description: str
    files: str
    name: str  # a pattern for the file's name without its extension
    recording: Callable[[Path, re.Match[str]], Recording]


ASC = Layout(
    "dataset/<word>/<speaker>_NO_<take>",
    "dataset/*/[!.]*",
    r"(\d+)_NO_(\d+)",
    lambda path, m: Recording(f"s{int(m[1]):02d}", "_".join(path.parent.name.split()), int(m[2])),
)
FSDD = Layout(
    "recordings/<digit>_<speaker>_<take>",
    "recordings/[!.]*",
    r"(\d)_([a-z]+)_(\d+)",
    lambda path, m: Recording(m[2], DIGITS[int(m[1])], int(m[3])),
)
LAYOUTS = {"asc": ASC, "fsdd": FSDD}


def find_recordings(corpus: Path, layout: Layout) -> dict[Recording, Path]:
    found: dict[Recording, Path] = {}
    strays = []
    for folder in [
        corpus / layout.files.partition("/")[0],
        *corpus.glob(str(Path(layout.files).parent)),
    ]:
        depend_on(folder)  # for the files that come or go
    for path in sorted(corpus.glob(layout.files)):
        if not (match := re.fullmatch(rf"{layout.name}\.(?:wav|flac)", path.name, re.IGNORECASE)):
            strays.append(path)
            continue
        recording = layout.recording(path, match)
        if recording in found:
            raise InputError(f"{found[recording]} and {path} are the same take; keep one")
        found[recording] = path
    if not found:
        raise InputError(
            f"{corpus} has no {layout.description}.wav or .flac; "
            "give --corpus-dir, or start from --stage 0"
        )
    if strays:
        log.warning("not named like recordings, and left out: %s", listing(strays))
    return found


def find_audio(directory: Path, name: str) -> Path:
    """`name` may lack its extension, which differs between copies of a corpus."""
    for extension in ("", ".wav", ".flac"):
        if is_present(path := directory.resolve() / f"{name}{extension}") and path.is_file():
            return path
    raise InputError(f"the recording {directory / name} does not exist")
