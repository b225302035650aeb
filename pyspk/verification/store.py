"""The voiceprint store: one SQLite file, for its atomic writes and its locking."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from pyspk.errors import InputError, concerning
from pyspk.kaldi.stream import Reader
from pyspk.kaldi.table import encode_matrix
from pyspk.output import digest
from pyspk.records import require_version
from pyspk.verification.background import Background
from pyspk.verification.voiceprint import Voiceprint

FILE_NAME = "voiceprints.sqlite"
FORMAT_VERSION = 2
LOCK_TIMEOUT_SECONDS = 60
MAX_ID_LENGTH = 256
_SCHEMA = (
    "CREATE TABLE background (digest TEXT NOT NULL, content BLOB NOT NULL)",
    "CREATE TABLE voiceprints (id TEXT PRIMARY KEY, takes INTEGER NOT NULL, matrix BLOB NOT NULL)",
    f"PRAGMA user_version = {FORMAT_VERSION}",
)


def is_valid_id(name: str) -> bool:
    return 0 < len(name) <= MAX_ID_LENGTH and name.isprintable() and name == name.strip()


class Transaction:
    """One consistent view of a store."""

    def __init__(self, connection: sqlite3.Connection, background: Background) -> None:
        self._connection = connection
        self.background = background

    def takes_by_id(self) -> dict[str, int]:
        return dict(self._connection.execute("SELECT id, takes FROM voiceprints ORDER BY id"))

    def get(self, name: str) -> Voiceprint | None:
        query = "SELECT matrix FROM voiceprints WHERE id = ?"
        row = self._connection.execute(query, [name]).fetchone() if is_valid_id(name) else None
        if row is None:
            return None
        reader = Reader(row[0])
        reader.begin_object()
        with concerning(name):
            return Voiceprint.from_matrix(reader.array(), self.background.design)

    def put(self, name: str, voiceprint: Voiceprint) -> None:
        row = (name, voiceprint.num_takes, encode_matrix(voiceprint.as_matrix()))
        self._connection.execute("INSERT OR REPLACE INTO voiceprints VALUES (?, ?, ?)", row)

    def delete(self, name: str) -> bool:
        query = "DELETE FROM voiceprints WHERE id = ?"
        return is_valid_id(name) and self._connection.execute(query, [name]).rowcount > 0

    def set_background(self, background: Background) -> None:
        content = background.encode()
        self._connection.execute("DELETE FROM background")
        self._connection.execute("INSERT INTO background VALUES (?, ?)", (digest(content), content))


class Store:
    """Each transaction opens the file anew, so it suits any thread and sees every other process."""

    def __init__(self, directory: Path) -> None:
        self.path = directory.absolute() / FILE_NAME
        self._uri = f"{self.path.as_uri()}?mode=rw"
        self._decoded: tuple[str, Background] | None = None

    def exists(self) -> bool:
        return self.path.exists() and self.path.stat().st_size > 0

    def create(self, background: Background) -> None:
        """Does nothing if the store is there already."""
        if self.path.parent.is_file():
            raise InputError(f"{self.path.parent} is a file; a store is a directory")
        self.path.parent.mkdir(0o700, parents=True, exist_ok=True)
        if not self.path.exists():
            self.path.touch(0o600)  # SQLite gives its journal the same permissions
        with self._connect(writes=True) as connection:
            if not connection.execute("SELECT 1 FROM sqlite_master").fetchone():
                for statement in _SCHEMA:
                    connection.execute(statement)
                Transaction(connection, background).set_background(background)

    @contextmanager
    def transaction(self, writes: bool = False) -> Iterator[Transaction]:
        with self._connect(writes) as connection:
            (version,) = connection.execute("PRAGMA user_version").fetchone()
            if version == 0:
                raise InputError(f"{self.path.parent} is not a voiceprint store")
            with concerning(self.path):
                require_version(version, FORMAT_VERSION)
            (current,) = connection.execute("SELECT digest FROM background").fetchone()
            decoded = self._decoded
            if decoded is None or decoded[0] != current:
                (content,) = connection.execute("SELECT content FROM background").fetchone()
                with concerning(self.path):
                    decoded = self._decoded = current, Background.decode(content)
            yield Transaction(connection, decoded[1])

    @contextmanager
    def _connect(self, writes: bool) -> Iterator[sqlite3.Connection]:
        if not os.path.exists(self.path):
            raise InputError(f"{self.path.parent} is not a voiceprint store; enrolling makes one")
        try:
            connection = sqlite3.connect(
                self._uri, LOCK_TIMEOUT_SECONDS, uri=True, isolation_level=None
            )
            with closing(connection):
                if writes:
                    connection.execute("PRAGMA secure_delete = ON")  # removal leaves no trace
                connection.execute("BEGIN IMMEDIATE" if writes else "BEGIN")
                yield connection
                connection.execute("COMMIT")
        except sqlite3.Error as error:
            raise InputError(f"{self.path}: {error}") from None
