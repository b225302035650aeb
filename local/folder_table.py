"""A user's recordings, from a table of path, speaker and text."""

import csv
import io
import itertools
import os
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from folder_files import AUDIO_SUFFIXES, Found, Label, as_takes

from pyspk.errors import InputError, listing
from pyspk.kaldi.text import composed, read_text
from pyspk.output import read_bytes

SUFFIXES = (".csv", ".tsv")
_DELIMITERS = "\t,;|"
_LINES_ABOVE_HEADER = 10  # such as a title
_TITLES = {  # the likeliest first
    "path": ("path", "filepath", "audiopath", "file", "filename", "audio", "wav"),
    "speaker": ("speaker", "speakerid", "spk", "spkid", "clientid"),
    "text": ("text", "transcript", "transcription", "phrase", "sentence", "word"),
}


class _Shape(NamedTuple):
    delimiter: str
    first_line: int  # of the recordings, counted from 0
    width: int
    columns: Sequence[int]  # of the path, the speaker and the text


def find_table(corpus: Path, files: Sequence[Path]) -> Path | None:
    """The one that has the header. Others, such as a list of the speakers' ages, are strays."""
    tables = [path for path in files if path.parent == corpus and path.suffix.lower() in SUFFIXES]
    texts = {path: read_bytes(path).decode("utf-8-sig", "replace") for path in sorted(tables)}
    naming = [path for path in texts if _shape(texts[path].splitlines())]
    if len(naming) > 1:
        raise InputError(f"{listing(naming)} all name recordings; choose with the setting `table`")
    return naming[0] if naming else None


def by_table(corpus: Path, files: Sequence[Path], table: Path) -> Found:
    # macOS spells the names of files in other code points than people type them.
    on_disk = {composed(str(path)): path for path in files}
    bare_names = Counter(path.name for path in files)  # as in Common Voice, for files in clips/
    unique = {composed(str(corpus / p.name)): p for p in files if bare_names[p.name] == 1}
    on_disk = unique | on_disk
    labels: dict[Path, Label] = {}
    for number, (name, speaker, text) in _rows(table):
        if not (name and speaker):
            raise InputError(f"{table}:{number}: the {'speaker' if name else 'path'} is empty")
        spellings = (composed(str(corpus / each)) for each in (name, name.replace("\\", "/")))
        path = next(filter(None, map(on_disk.get, spellings)), corpus / name)
        if labels.setdefault(path, Label(speaker, text)) != (speaker, text):
            raise InputError(f"{table}:{number}: {name} appears twice, with different values")
    if not labels:
        raise InputError(f"{table} lists no recordings")
    listed = set(map(os.path.realpath, labels))
    unlisted = [
        path
        for path in files
        if AUDIO_SUFFIXES.search(path.name) and os.path.realpath(path) not in listed
    ]
    return as_takes(
        corpus, f"in {table.name}", labels, dict.fromkeys(unlisted, f"is not in {table.name}")
    )


def _shape(lines: Sequence[str]) -> _Shape | None:
    first_lines = enumerate(lines[: _LINES_ABOVE_HEADER + 1])
    for (number, line), delimiter in itertools.product(first_lines, _DELIMITERS):
        cells = line.split(delimiter)
        titles = ["".join(filter(str.isalnum, cell.casefold())) for cell in cells]
        columns = [[titles.index(t) for t in known if t in titles] for known in _TITLES.values()]
        if all(columns):
            return _Shape(delimiter, number + 1, len(cells), [found[0] for found in columns])
    return None


def _rows(table: Path) -> Iterator[tuple[int, list[str]]]:
    lines = list(io.StringIO(read_text(table), None))
    if not (shape := _shape(lines)):
        raise InputError(
            f"{table} needs a header line with the columns {listing(_TITLES)}, between commas, "
            "semicolons or tabs"
        )
    reader = csv.reader(
        lines[shape.first_line :], delimiter=shape.delimiter, skipinitialspace=True, strict=True
    )
    number = shape.first_line + 1
    try:
        for row in reader:
            cells = [cell.strip() for cell in row]
            if any(cells[shape.width :]) or (any(cells) and len(cells) <= max(shape.columns)):
                raise csv.Error(f"has {len(cells)} columns, and the header {shape.width}")
            if any(cells):
                yield number, [cells[column] for column in shape.columns]
            number = shape.first_line + reader.line_num + 1
    except csv.Error as error:
        raise InputError(
            f"{table}:{number}: {error}. Put a cell that has a {shape.delimiter!r} or a quote in "
            'quotes, and double its own: "say ""hi"", Ann"'
        ) from None
