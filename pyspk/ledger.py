"""What the steps of one stage read and wrote, by which a recipe tells that the stage is stale.

Each step leaves an entry in the folder that $PYSPK_LEDGER names, if that is set.
"""

import functools
import json
import os
import stat
import zlib
from collections.abc import Iterable, Mapping
from pathlib import Path

VARIABLE = "PYSPK_LEDGER"

FileState = list[int] | None  # None where there is no such file


def file_state(path: str | Path) -> FileState:
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return None
    if stat.S_ISDIR(status.st_mode):  # whose time also changes with every hidden file
        names = sorted(name for name in os.listdir(path) if not name.startswith("."))
        return [zlib.crc32(os.fsencode("/".join(names)))]
    return [status.st_size, status.st_mtime_ns, status.st_ino]


def enter(name: str, inputs: Mapping[str, FileState], outputs: Iterable[Path]) -> None:
    if folder := os.environ.get(VARIABLE):
        place = os.path.realpath(folder)
        entry = {"place": place, "inputs": inputs, "outputs": list(map(str, outputs))}
        Path(folder, name).write_text(json.dumps(entry))


def what_changed(folder: Path) -> str | None:
    """An output that was edited does not count: the stages that read it will notice."""
    entries = [json.loads(path.read_bytes()) for path in sorted(folder.glob("*"))]
    if any(entry["place"] != os.path.realpath(folder) for entry in entries):
        return "it ran in another work directory, of which this is a copy"
    for name in (name for entry in entries for name in entry["outputs"]):
        if not os.path.exists(name):
            return f"its output {name} is missing"
    state_of = functools.cache(file_state)
    for name, state in (each for entry in entries for each in entry["inputs"].items()):
        if state_of(name) != state:
            return f"its input {name} {'has changed' if state_of(name) else 'is missing'}"
    return None
