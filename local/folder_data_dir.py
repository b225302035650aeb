"""A user's recordings, from a Kaldi data directory."""

import os
import shlex
from collections.abc import Sequence
from pathlib import Path

from folder_files import Found, Take, natural_order

from pyspk.kaldi.data_dir import DataDir
from pyspk.kaldi.data_tools import ids_by_speaker, misordered
from pyspk.kaldi.pipes import is_pipe, split_offset
from pyspk.kaldi.text import composed
from pyspk.output import is_present


def is_data_dir(corpus: Path) -> bool:
    return is_present(corpus / "wav.scp") or is_present(corpus / "utt2spk")


def from_data_dir(corpus: Path, called_from: Path) -> Found:
    data, origin = DataDir(corpus), "in a Kaldi data directory"
    text, segments = data.transcripts() if data.has("text") else {}, data.segments()
    bases = [called_from, corpus, *corpus.parents]
    entries = {name: _anchored(entry, bases) for name, entry in data.table("wav.scp").items()}
    ids = {key: key for key in data.utt2spk}
    if misordered(data.utt2spk):
        ids = ids_by_speaker(data.utt2spk)
        origin += ", whose ids now begin with their speakers' so that both sort alike"
    takes, is_cut = [], data.has("segments")
    for key in sorted(ids, key=natural_order):
        phrase, segment = composed(" ".join(text.get(key, ()))), segments[key]
        entry = entries[segment.recording]
        if not is_cut:
            segment = segment._replace(recording=ids[key])
        takes.append(Take(ids[key], key, data.utt2spk[key], phrase, entry, segment))
    return Found(origin, takes)


def _anchored(entry: str, bases: Sequence[Path]) -> str:
    """Relative paths are relative to the recipe that wrote them, which is not this one."""
    words = [word.strip("'\"") for word in entry.split()] if is_pipe(entry) else [entry]
    names = [split_offset(word)[0] for word in words if not os.path.isabs(word)]
    holding = (base for base in bases if any(os.path.isfile(base / name) for name in names))
    base = next(holding, bases[0])
    return f"cd {shlex.quote(str(base))} && {entry}" if is_pipe(entry) else str(base / entry)
