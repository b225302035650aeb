"""The one way that steps write: atomically, with a record of what the result came from.

Readers report each file they open to `depend_on`, so no step lists its own inputs and none can
forget one. A result is current while its settings, the program, those inputs and the written
files are all unchanged.
"""

import fcntl
import filecmp
import functools
import hashlib
import itertools
import json
import logging
import os
import shutil
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO, ClassVar, Self

from pyspk import ledger
from pyspk.errors import InputError
from pyspk.ledger import FileState, file_state

log = logging.getLogger(__name__)

RECORD_DIRECTORY = ".pyspk"
BACKUP_DIRECTORY = ".backup"
STAMP_VERSION = 1


def digest(content: object) -> str:
    encoded = content if isinstance(content, bytes) else repr(content).encode()
    return hashlib.sha256(encoded).hexdigest()[:16]


class Inputs:
    """The files that are read while its block runs."""

    running: ClassVar["Inputs | None"] = None

    def __init__(self) -> None:
        self.paths: dict[str, FileState] = {}  # with the state of each when it was read
        self.reusable = True

    def __enter__(self) -> Self:
        Inputs.running = self
        return self

    def __exit__(self, *failure: Any) -> None:
        Inputs.running = None

    def add(self, path: str) -> None:
        if path not in self.paths:
            self.keep(path, file_state(path))

    def keep(self, path: str, state: FileState) -> None:
        self.paths.setdefault(path, state)

    def merge(self, other: "Inputs") -> None:
        """Takes over what another process of this machine has read."""
        self.reusable &= other.reusable
        for path, state in other.paths.items():
            self.keep(path, state)


def depend_on(path: str | Path) -> None:
    """Notes that the running step's result depends on `path`, or on its absence."""
    if Inputs.running:
        Inputs.running.add(os.path.abspath(path))


def depend_on_unknown() -> None:
    """Notes an input that cannot be checked later, such as a pipe: the step will always rerun."""
    if Inputs.running:
        Inputs.running.reusable = False


def is_present(path: Path) -> bool:
    depend_on(path)
    return path.exists()


def read_bytes(path: Path) -> bytes:
    depend_on(path)
    return path.read_bytes()


@contextmanager
def whole_file(path: Path) -> Iterator[BinaryIO]:
    """A single file that appears only when it is whole, and so may also be one that is read."""
    path = path.resolve()
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        with partial.open("wb") as file:
            yield file
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def lock(descriptor: int, directory: Path) -> None:
    """It lasts until the file is closed, so a run that is killed leaves none behind."""
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        log.info("waiting for another run to finish with %s", directory)
        fcntl.flock(descriptor, fcntl.LOCK_EX)


def _is_same(first: Path, second: Path) -> bool:
    return first.exists() and filecmp.cmp(first, second, shallow=False)


@functools.cache
def _program_digest() -> str:
    sources = sorted(Path(__file__).parent.rglob("*.py"))
    return digest(b"".join(source.read_bytes() for source in sources))


class Output(Inputs):
    """The files that one step writes under `directory`. They appear when its block ends well."""

    def __init__(self, directory: Path, step: str, settings: Mapping[str, object]) -> None:
        super().__init__()
        self.directory = Path(os.path.abspath(directory))
        self.keeps_older_backups = False
        self._settings = {name: str(value) for name, value in settings.items()}
        self._records = self.directory / RECORD_DIRECTORY
        self._stamp = self._records / f"{step}.json"
        self._unfinished = self._records / f"{step}.unfinished"
        self._checked_directories: set[str] = set()
        self._staged: dict[Path, Path] = {}
        self._superseded: list[str] = []
        self._kept: set[Path] = set()

    def __enter__(self) -> Self:
        self._records.mkdir(parents=True, exist_ok=True)
        self._lock = (self._records / "lock").open("w")
        lock(self._lock.fileno(), self.directory)
        return super().__enter__()

    def __exit__(self, *failure: Any) -> None:
        super().__exit__()
        try:
            if failure[0] is None and self._staged:
                self._commit()
            elif isinstance(error := failure[1], OSError) and error.errno and not error.filename:
                error.filename = self.directory  # a failed write does not say where
        finally:
            for partial in self._staged.values():
                partial.unlink(missing_ok=True)
            self._lock.close()

    def is_current(self) -> bool:
        stamp = self._previous_stamp()
        if not stamp or self._unfinished.exists():
            return False
        inputs = {path: file_state(path) for path in stamp["inputs"]}
        if stamp["fingerprint"] != self._fingerprint(inputs) or any(
            file_state(self.directory / name) != state for name, state in stamp["files"].items()
        ):
            return False
        ledger.enter(digest(self._stamp), inputs, map(self.directory.joinpath, stamp["files"]))
        return True

    def stage(self, name: str | Path) -> Path:
        """Returns the path to write to, in place of `directory / name`."""
        final = self.directory / name
        final.parent.mkdir(parents=True, exist_ok=True)
        return self._staged.setdefault(final, final.with_name(f".{final.name}.partial"))

    def write(self, name: str | Path, content: str | bytes) -> None:
        self.stage(name).write_bytes(content.encode() if isinstance(content, str) else content)

    def keep_as(self, staged: str | Path, name: str | Path) -> None:
        """Renames a staged file, and spares it when a later run no longer writes it."""
        self._staged[self.directory / name] = self._staged.pop(self.directory / staged)
        self._kept.add(self.directory / name)

    def supersede(self, names: Iterable[str]) -> None:
        """Names files that a changed result replaces or outdates. `.backup` keeps them."""
        self._superseded += names

    @functools.cached_property
    def scratch(self) -> Path:
        """An empty folder for work in progress. What a killed run left in it is gone."""
        folder = self._records / "scratch"
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(exist_ok=True)
        return folder

    def keep(self, path: str, state: FileState) -> None:
        super().keep(path, state)
        directory = path.rpartition(os.sep)[0] or os.sep
        if directory not in self._checked_directories:
            self._checked_directories.add(directory)
            for marker in Path(directory, RECORD_DIRECTORY).glob("*.unfinished"):
                if marker != self._unfinished:
                    raise InputError(f"{directory}: {marker.stem} did not finish; run it again")

    def _fingerprint(self, inputs: Mapping[str, FileState]) -> str:
        place = [os.getcwd(), str(self.directory)]  # scp files may hold relative paths
        return digest([_program_digest(), place, self._settings, sorted(inputs.items())])

    def _previous_stamp(self) -> dict[str, Any]:
        try:
            stamp = json.loads(self._stamp.read_bytes())
        except (FileNotFoundError, ValueError):
            return {}
        return stamp if stamp.get("version") == STAMP_VERSION else {}

    def _commit(self) -> None:
        # An identical file is left alone, so that the results made from it stay current.
        changed = {final for final, partial in self._staged.items() if not _is_same(final, partial)}
        self._unfinished.touch()
        self._remove_leftovers()
        if changed:
            self._back_up_superseded(changed)
        for final, partial in self._staged.items():
            if final in changed:
                partial.replace(final)
            else:
                partial.unlink()
        self._write_stamp()
        self._unfinished.unlink()
        ledger.enter(digest(self._stamp), self.paths, self._staged)

    def _remove_leftovers(self) -> None:
        """Deletes what this step wrote here last time and not now, unless it was edited since."""
        stamp = self._previous_stamp()
        for name in stamp.get("disposable", ()):
            path = self.directory / name
            if path not in self._staged and file_state(path) == stamp["files"][name]:
                path.unlink()
        ours = set(self._staged.values())
        for folder in {path.parent for path in ours if path.is_relative_to(self.directory)}:
            for abandoned in set(folder.glob(".*.partial")) - ours:  # by a run that was killed
                abandoned.unlink()

    def _back_up_superseded(self, changed: set[Path]) -> None:
        for name in self._superseded:
            path, backup = self.directory / name, self.directory / BACKUP_DIRECTORY / name
            if not path.exists() or (path in self._staged and path not in changed):
                continue
            backup.parent.mkdir(parents=True, exist_ok=True)
            if self.keeps_older_backups and backup.exists() and not _is_same(path, backup):
                names = (backup.with_name(f"{backup.name}.~{n}~") for n in itertools.count(1))
                backup.rename(next(older for older in names if not older.exists()))
            Path(shutil.copyfile(path, self._records / "backup")).replace(backup)
            if path not in self._staged:
                path.unlink()
                log.info("moved the outdated %s to %s", name, backup.parent)

    def _write_stamp(self) -> None:
        prefix = os.path.join(self.directory, "")
        names = {path: str(path).removeprefix(prefix) for path in self._staged}
        stamp = {
            "version": STAMP_VERSION,
            "settings": self._settings,
            "fingerprint": self._fingerprint(self.paths) if self.reusable else None,
            "files": {name: file_state(path) for path, name in names.items()},
            "disposable": [
                name
                for path, name in names.items()
                if path not in self._kept and not os.path.isabs(name)
            ],
            "inputs": sorted(self.paths),
        }
        with whole_file(self._stamp) as file:
            file.write(json.dumps(stamp).encode())
