"""Archives and scp files of matrices, vectors and integer vectors.

This reads and writes any entry, one at a time. `batches` is faster for features.
"""

import functools
import gzip
import hashlib
import io
import itertools
import logging
import mmap
import os
import re
import struct
import sys
import weakref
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
from pyspk.kaldi.pipes import is_pipe, run_pipe, split_offset
from pyspk.kaldi.stream import BINARY_MARK, Buffer, Reader, encode, parse_number
from pyspk.kaldi.text import decode_text, numbered_lines, parse_keyed, read_text
from pyspk.output import Output, depend_on, depend_on_unknown, read_bytes

log = logging.getLogger(__name__)

Entry = tuple[str, NDArray[Any]]
Guard = Callable[[], AbstractContextManager[None]]

OPEN_ARCHIVES = 32
GZIP_BUFFER = 2**16
CHECKSUM_DIGITS = 12
ROWS_PAST_END_ALLOWED = 3  # as in Kaldi, whose ranges often come from rounded times
_RANGE = re.compile(r"(.+)\[(\d+:\d+|:)(?:,(\d+:\d+|:))?\]")
_INTEGERS_MARK, _INTEGERS_HEADER = BINARY_MARK + b"\x04", struct.Struct("<3si")
_SIZED_INTEGER = np.dtype([("size", "i1"), ("value", "<i4")])
# For each compressed format: bytes of header for each column, and bytes for each value.
_COMPRESSED_SIZES = {"CM": (8, 1), "CM2": (0, 2), "CM3": (0, 1)}
_OTHER_OPTIONS = {"b", "t", "s", "ns", "cs", "ncs", "o", "no", "bg", "p", "np"}


class MappedFile(mmap.mmap):
    descriptor: int  # for reading it in the plain way too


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
    text = decode_text(reader.buffer[reader.position :], Path(name))
    return parse_keyed(numbered_lines(io.StringIO(text, None)), name), name, tolerate


def read_archive(path: Path) -> Iterator[Entry]:
    return read_entries(Reader(open_archive(str(path))), path)


def read_by_job(directory: Path, pattern: str) -> dict[str, NDArray[Any]]:
    """The archives that a step wrote with `num_jobs` jobs, such as `ali.{}.gz`."""
    with concerning(directory / "num_jobs"):
        jobs = range(1, parse_number(int, read_text(directory / "num_jobs")) + 1)
    return dict(entry for job in jobs for entry in read_archive(directory / pattern.format(job)))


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
    reader = Reader(read_bytes(path))
    with concerning(path):
        matrix = _read_value(reader)
        if matrix.ndim != 2 or not np.isfinite(matrix).all():
            raise InputError("expected a matrix of finite numbers")
        return matrix.astype(np.float64)


def encode_matrix(matrix: Floats) -> bytes:
    return BINARY_MARK + encode(matrix.astype(np.float32))


def require_key(key: str) -> None:
    if key.split() != [key]:
        raise InputError(f"the key {key!r} is empty or holds white space")


def encode_entry(key: str, value: NDArray[Any]) -> bytes:
    require_key(key)
    if value.dtype.kind == "i":
        return key.encode() + b" " + _encode_integers(value)
    with concerning(key):
        return encode(key, BINARY_MARK, value)


def one_by_one(entries: Iterable[Entry]) -> Iterator[Encoded]:
    for key, value in entries:
        yield Encoded([key], encode_entry(key, value), [len(key.encode()) + 1])


def decode_archive(content: bytes) -> dict[str, NDArray[Any]]:
    return dict(read_entries(Reader(content), "the archive"))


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
    depend_on(name)
    try:
        if name.endswith(".gz"):
            return gzip.decompress(Path(name).read_bytes())
        if os.path.getsize(name) == 0:  # as it is for a named pipe, which cannot be mapped
            return Path(name).read_bytes()
        with open(name, "rb") as file:
            mapped = MappedFile(file.fileno(), 0, access=mmap.ACCESS_READ)
            mapped.descriptor = os.dup(file.fileno())
        weakref.finalize(mapped, os.close, mapped.descriptor)
        return mapped
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"cannot read {name}: {getattr(error, 'strerror', 0) or error}") from None


def _reader_of(name: str, opened: Callable[[str], Buffer] = open_archive) -> Reader:
    if is_pipe(name):
        return Reader(run_pipe(name).read())
    if name in ("-", ""):
        depend_on_unknown()
        return Reader(sys.stdin.buffer.read())
    file_name, offset = split_offset(name)
    return Reader(opened(file_name), offset)


@contextmanager
def _warning() -> Iterator[None]:
    try:
        yield
    except InputError as error:
        log.warning("left out: %s", error)


def read_entries(reader: Reader, source: object, guard: Guard = nullcontext) -> Iterator[Entry]:
    with guard():
        while not reader.at_end():
            key = reader.token()
            with concerning(f"{source}: {key[:100]}"):
                yield key, _read_value(reader)


def _read_value(reader: Reader, sizes_only: bool = False) -> NDArray[Any]:
    if reader.peek(3) == _INTEGERS_MARK:  # first, because alignments are many and short
        _, count = _INTEGERS_HEADER.unpack(reader.take(_INTEGERS_HEADER.size))
        content = reader.take(count * _SIZED_INTEGER.itemsize)
        return np.frombuffer(content, _SIZED_INTEGER)["value"].copy()
    reader.begin_object()
    if reader.peek(3) == b"PKL":
        raise InputError("holds a pickle, which is never loaded: it could run code")
    if not reader.binary:
        return reader.array() if reader.peek(64).lstrip(b" \t")[:1] == b"[" else _read_line(reader)
    return _read_compressed(reader, sizes_only) if reader.peek(2) == b"CM" else reader.array()


def _read_line(reader: Reader) -> Ints:
    end = reader.buffer.find(b"\n", reader.position)
    if end < 0:
        raise InputError("cut short or corrupt: expected a matrix, or a whole line of integers")
    values = [parse_number(int, word) for word in reader.take(end - reader.position).split()]
    if any(abs(value) >= 2**31 for value in values):
        raise InputError("holds an integer that does not fit in 32 bits")
    return np.array(values, np.int32)


def _read_compressed(reader: Reader, sizes_only: bool) -> Floats:
    start = reader.position - len(BINARY_MARK)
    column_bytes, value_bytes = _COMPRESSED_SIZES[reader.expect(*_COMPRESSED_SIZES)]
    _, _, rows, columns = reader.unpack("<ffii")
    if min(rows, columns) < 0:
        raise InputError(f"corrupt: declares the size {[rows, columns]}")
    reader.take(columns * (column_bytes + rows * value_bytes))
    if sizes_only or not rows * columns:
        return np.zeros((rows, columns), np.float32)
    data = np.frombuffer(reader.buffer, np.uint8)
    matrix, _ = kernels.read_matrices(data, np.array([start]), 1)
    if not matrix.size:
        raise InputError("corrupt: the header of a compressed matrix is damaged")
    return matrix


def _encode_integers(values: Ints) -> bytes:
    sized = np.empty(len(values), _SIZED_INTEGER)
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
