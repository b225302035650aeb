"""Archives and scp files of matrices, vectors and integer vectors.

This reads and writes any entry, one at a time. `batches` is faster for features.
"""

import functools
import gzip
import hashlib
import io
import itertools
import logging
import os
import re
import struct
import sys
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pyspk import kernels
from pyspk.arrays import Floats, Ints
from pyspk.errors import InputError, concerning
from pyspk.kaldi.pipes import is_pipe, run_pipe, split_offset, spooled
from pyspk.kaldi.stream import (
    BINARY_MARK,
    MAX_TEXT_BYTES,
    MAX_TOKEN_BYTES,
    Buffer,
    Reader,
    buffer_of,
    count_values,
    encode,
    open_object,
    parse_integer,
)
from pyspk.kaldi.text import decode_text, numbered_lines, parse_keyed, read_text
from pyspk.output import Output, depend_on, depend_on_unknown

log = logging.getLogger(__name__)

Entry = tuple[str, NDArray[Any]]
Guard = Callable[[], AbstractContextManager[None]]

OPEN_ARCHIVES = 32
GZIP_BUFFER = 2**16
MAX_UNPACKED_BYTES = 2**32  # of a .gz archive
CHECKSUM_DIGITS = 12
ROWS_PAST_END_ALLOWED = 3  # as in Kaldi, whose ranges often come from rounded times
_SPAN = r"(\d{1,18}:\d{1,18}|:)"
_RANGE = re.compile(rf"(.+)\[{_SPAN}(?:,{_SPAN})?\]")
_KEY = re.compile(r"[^\0- \s]+")
# It must follow a space, or a stale offset that met a newline would give an empty vector.
_LINE_OF_INTEGERS = re.compile(rb"(?<!\S)[-+\d \t\r]{0,%d}\n" % MAX_TEXT_BYTES)
_INTEGERS_MARK, _INTEGERS_HEADER = BINARY_MARK + b"\x04", struct.Struct("<3si")
_SIZED_INTEGER = np.dtype([("size", "i1"), ("value", "<i4")])
# For each compressed format: bytes of header for each column, and bytes for each value.
_COMPRESSED_SIZES = {"CM": (8, 1), "CM2": (0, 2), "CM3": (0, 1)}
_OTHER_OPTIONS = {"b", "t", "s", "ns", "cs", "ncs", "o", "no", "bg", "p", "np"}


class Encoded(NamedTuple):
    """A run of an archive's entries."""

    keys: list[str]
    content: Any  # bytes, or an array of them
    starts: list[int]  # of each value in it


def read_table(specifier: str) -> Iterator[Entry]:
    """Reads `ark:` or `scp:`, then a file, `file:offset`, `command |`, or `-` for standard input.

    With Kaldi's option `p`, a bad entry is a warning: an scp goes on after it, an archive ends.
    """
    source, name, tolerate = open_table(specifier)
    if isinstance(source, Reader):
        return read_entries(source, name, tolerate)
    return read_locations(source, tolerate)


def open_table(specifier: str) -> tuple[Reader | dict[str, str], str, Guard]:
    """An archive or the lines of an scp file, its name, and what to do about a bad entry."""
    prefix, _, name = specifier.partition(":")
    options = set(prefix.split(","))
    kind = options - _OTHER_OPTIONS
    if kind not in ({"ark"}, {"scp"}):
        raise InputError(f"{specifier}: expected ark:NAME or scp:NAME, with Kaldi's options")
    reader, tolerate = _reader_of(name.strip()), _warning if "p" in options else nullcontext
    if kind == {"ark"}:
        return reader, name, tolerate
    if reader.buffer.find(b"\0", reader.position) >= 0:
        raise InputError(f"{name}: not text, as an scp file is; an archive is read with ark:")
    text = decode_text(reader.buffer[reader.position :], Path(name))
    return parse_keyed(numbered_lines(io.StringIO(text, None)), name), name, tolerate


def read_archive(path: Path) -> Iterator[Entry]:
    """One in which no key may appear twice."""
    return _each_once(read_entries(Reader(open_archive(str(path))), path), path)


def read_by_job(directory: Path, pattern: str) -> dict[str, NDArray[Any]]:
    """The archives that a step wrote with `num_jobs` jobs, such as `ali.{}.gz`."""
    with concerning(directory / "num_jobs"):
        if (count := parse_integer(read_text(directory / "num_jobs"))) < 1:
            raise InputError("expected 1 or more")
    paths = (str(directory / pattern.format(job)) for job in range(1, count + 1))
    entries = (each for path in paths for each in read_entries(Reader(open_archive(path)), path))
    return dict(_each_once(entries, directory / pattern.format("*")))


def _each_once(entries: Iterable[Entry], source: object) -> Iterator[Entry]:
    seen = set()
    for entry in entries:
        if entry[0] in seen:
            raise InputError(f"{source}: {entry[0]} appears twice")
        seen.add(entry[0])
        yield entry


def read_locations(
    locations: Mapping[str, str], guard: Guard = nullcontext, sizes_only: bool = False
) -> Iterator[Entry]:
    """Reads what the lines of an scp file point to: `file:offset[rows,columns]` or a pipe.

    With `sizes_only` a compressed matrix comes as zeros, which needs no kernel.
    """
    opened = functools.lru_cache(OPEN_ARCHIVES)(open_archive)
    for key, location in locations.items():
        with guard(), concerning(f"{key} ({location})"):
            match = _RANGE.fullmatch(location)
            value = _read_value(_reader_of(match[1] if match else location, opened), sizes_only)
            yield key, _cut(value, match[2], match[3] or ":") if match else value


def read_matrix(path: Path) -> Floats:
    with open_object(path) as reader:
        matrix = _read_value(Reader(reader.buffer))
        if matrix.ndim != 2 or not matrix.size or not np.isfinite(matrix).all():
            raise InputError("expected a matrix of finite numbers")
        return matrix.astype(np.float64)


def encode_matrix(matrix: Floats) -> bytes:
    return BINARY_MARK + encode(matrix.astype(np.float32))


def require_key(key: str) -> None:
    if not _KEY.fullmatch(key):
        raise InputError(f"the key {key!r} is empty, or holds white space or control characters")
    if len(key.encode(errors="surrogateescape")) > MAX_TOKEN_BYTES:
        raise InputError(f"the key {key[:40]}... is over the limit of {MAX_TOKEN_BYTES} bytes")


def encode_entry(key: str, value: NDArray[Any]) -> bytes:
    require_key(key)
    with concerning(key):
        if value.dtype.kind == "i":
            return encode(key, _encode_integers(value))
        return encode(key, BINARY_MARK, value)


def one_by_one(entries: Iterable[Entry]) -> Iterator[Encoded]:
    for key, value in entries:
        yield Encoded([key], encode_entry(key, value), [len(encode(key))])


def decode_archive(content: Buffer) -> dict[str, NDArray[Any]]:
    return dict(_each_once(read_entries(Reader(content), "the archive"), "the archive"))


def write_archive(output: Output, name: str | Path, entries: Iterable[Entry]) -> None:
    """Writes entries as they come."""
    with output.stage(name).open("wb") as file, ExitStack() as stack:
        archive: Any = file
        if Path(name).suffix == ".gz":
            # No name or time in the header, so that equal content gives an equal file.
            zipped = gzip.GzipFile("", "wb", 1, file, mtime=0)
            archive = stack.enter_context(io.BufferedWriter(zipped, GZIP_BUFFER))
        archive.writelines(itertools.starmap(encode_entry, entries))


def write_indexed_archive(
    output: Output, stem: str | Path, runs: Iterable[Encoded]
) -> dict[str, str]:
    """Writes `<stem>.<checksum>.ark`, and returns the lines of its scp file.

    Subsets copy those lines. They stay right when the step runs again, because other content
    gets another name and the old archive is left where it is.
    """
    provisional = f"{stem}.{os.getpid()}.ark"  # data directories may share a folder of archives
    checksum, offsets, written = hashlib.sha256(), dict[str, int](), 0
    with output.stage(provisional).open("wb") as file:
        for keys, content, starts in runs:
            offsets.update(zip(keys, [written + start for start in starts], strict=True))
            checksum.update(content)
            written += file.write(content)
    name = f"{stem}.{checksum.hexdigest()[:CHECKSUM_DIGITS]}.ark"
    output.keep_as(provisional, name)
    final = str(output.directory / name)
    return {key: f"{final}:{offset}" for key, offset in offsets.items()}


def open_archive(name: str) -> Buffer:
    if "\0" in name:
        raise InputError(f"cannot read {name!r}: a name cannot hold a NUL character")
    depend_on(name)
    try:
        with open(name, "rb") as file, concerning(name):
            if not name.endswith(".gz"):
                return buffer_of(file)
            if not file.peek(1):  # which gzip would take for an empty archive
                raise InputError("cut short: the file is empty")
            return buffer_of(spooled(gzip.GzipFile(fileobj=file), MAX_UNPACKED_BYTES))
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"cannot read {name}: {getattr(error, 'strerror', 0) or error}") from None


def _reader_of(name: str, opened: Callable[[str], Buffer] = open_archive) -> Reader:
    if is_pipe(name) and "\0" not in name:
        return Reader(buffer_of(run_pipe(name)))
    if name in ("-", ""):
        depend_on_unknown()
        return Reader(buffer_of(spooled(sys.stdin.buffer)))
    file_name, offset = split_offset(name)
    buffer = opened(file_name)
    if offset and offset >= len(buffer):
        raise InputError(f"{file_name} is cut short: it has nothing at byte {offset}")
    return Reader(buffer, offset)


@contextmanager
def _warning() -> Iterator[None]:
    try:
        yield
    except InputError as error:
        log.warning("left out: %s", error)


def read_entries(reader: Reader, source: object, guard: Guard = nullcontext) -> Iterator[Entry]:
    with guard():
        while not reader.at_end():
            try:
                key = reader.token()
            except InputError as error:
                raise InputError(f"{source}: {error}") from None
            with concerning(f"{source}: {key[:100]}"):
                yield key, _read_value(reader)


def _read_value(reader: Reader, sizes_only: bool = False) -> NDArray[Any]:
    if reader.peek(3) == _INTEGERS_MARK:  # first, because alignments are many and short
        _, count = _INTEGERS_HEADER.unpack(reader.take(_INTEGERS_HEADER.size))
        content = reader.take(count_values((count,)) * _SIZED_INTEGER.itemsize)
        if content[:: _SIZED_INTEGER.itemsize] != b"\4" * count:
            raise InputError("corrupt: expected 4-byte integers")
        return np.frombuffer(content, _SIZED_INTEGER)["value"].copy()
    reader.begin_object()
    if reader.peek(3) == b"PKL":
        raise InputError("holds a pickle, which is never loaded: it could run code")
    if not reader.binary:
        return reader.array() if reader.peek(64).lstrip(b" \t")[:1] == b"[" else _read_line(reader)
    return _read_compressed(reader, sizes_only) if reader.peek(2) == b"CM" else reader.array()


def _read_line(reader: Reader) -> Ints:
    line = _LINE_OF_INTEGERS.match(reader.buffer, reader.position)
    if not line:
        raise InputError("cut short or corrupt: expected a matrix, or a whole line of integers")
    reader.position = line.end()
    return np.array([parse_integer(word) for word in line[0].split()], np.int32)


def _read_compressed(reader: Reader, sizes_only: bool) -> Floats:
    start = reader.position - len(BINARY_MARK)
    column_bytes, value_bytes = _COMPRESSED_SIZES[reader.expect(*_COMPRESSED_SIZES)]
    _, _, rows, columns = reader.unpack("<ffii")
    count = count_values((rows, columns))
    reader.take(columns * (column_bytes + rows * value_bytes))
    if sizes_only or not count:
        return np.zeros((rows, columns), np.float32)
    data = np.frombuffer(reader.buffer, np.uint8)
    matrix, _ = kernels.read_matrices(data, np.array([start]), 1)
    if not matrix.size:
        raise InputError("corrupt: the header of a compressed matrix is damaged")
    return matrix


def _encode_integers(values: Ints) -> bytes:
    sized = np.empty(count_values(values.shape), _SIZED_INTEGER)
    sized["size"], sized["value"] = 4, values
    return _INTEGERS_HEADER.pack(_INTEGERS_MARK, len(values)) + sized.tobytes()


def _cut(matrix: NDArray[Any], rows: str, columns: str) -> NDArray[Any]:
    if matrix.ndim != 2:
        raise InputError("only a matrix can have a range")
    parts = []
    for text, size, slack in zip(
        (rows, columns), matrix.shape, (ROWS_PAST_END_ALLOWED, 0), strict=True
    ):
        first, last = (0, size - 1) if text == ":" else map(int, text.split(":"))
        if not (first <= last < size + slack and first < size):
            raise InputError(f"the range {text} lies outside a matrix of size {matrix.shape}")
        parts.append(slice(first, last + 1))
    return np.ascontiguousarray(matrix[tuple(parts)])
