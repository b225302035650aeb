"""Kaldi's serialisation of tokens, numbers, vectors and matrices.

Both the binary and the text form are read. The binary form is written.
"""

import io
import math
import mmap
import os
import re
import struct
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO, TypeVar

import numpy as np
from numpy.typing import DTypeLike, NDArray

from pyspk.arrays import Floats, Ints
from pyspk.errors import InputError, concerning
from pyspk.kaldi.pipes import spooled
from pyspk.output import depend_on

Buffer = bytes | mmap.mmap
Number = TypeVar("Number", int, float)

BINARY_MARK = b"\0B"
MAX_VALUES = 2**28  # in one matrix or vector
MAX_TEXT_BYTES = 2**28  # of one matrix or vector that is written as text
MAX_TOKEN_BYTES = 4096  # keys are tokens too
_TOKEN = re.compile(rb"\s*([^\0- ]{1,%d})(?:[ \t]|(?!\S))" % MAX_TOKEN_BYTES)
_SPACE = re.compile(rb"\s*")
_BRACKETED = re.compile(rb"\s*\[([^\]\0]{0,%d})\]" % MAX_TEXT_BYTES)
_INTEGER = struct.Struct("<bi")
_PRECISIONS = {"F": np.float32, "D": np.float64}


def parse_number(kind: Callable[[Any], Number], word: str | bytes) -> Number:
    try:
        return kind(word)
    except ValueError:
        raise InputError(f"expected a number, found {word[:40]!r}") from None


def parse_integer(word: str | bytes) -> int:
    if not -(2**31) <= (value := parse_number(int, word)) < 2**31:
        raise InputError("holds an integer that does not fit in 32 bits")
    return value


def count_values(shape: Sequence[int]) -> int:
    """Of a matrix or vector, which is refused if it is over the limit."""
    count = math.prod(shape)
    if 0 < count <= MAX_VALUES and shape[0] > 0:
        return count
    if min(shape) < 0:
        raise InputError(f"corrupt: declares the size {list(shape)}")
    if max(count, *shape) > MAX_VALUES:
        size = " x ".join(map(str, shape))
        raise InputError(f"the size {size} is over the limit of {MAX_VALUES:,} values")
    return 0


class MappedFile(mmap.mmap):
    descriptor: int  # for reading it in the plain way too


def buffer_of(file: BinaryIO) -> Buffer:
    """All of a file, which this closes. However large it is, it takes little memory."""
    with file:
        if isinstance(file, io.BytesIO):
            return file.getvalue()
        if not os.fstat(file.fileno()).st_size:  # as for a named pipe, which cannot be mapped
            return buffer_of(spooled(file))
        mapped = MappedFile(file.fileno(), 0, access=mmap.ACCESS_READ)
        mapped.descriptor = os.dup(file.fileno())
    weakref.finalize(mapped, os.close, mapped.descriptor)
    return mapped


class Reader:
    """A position in a buffer. No read goes past the end, whatever size the data declares."""

    def __init__(self, buffer: Buffer, position: int = 0) -> None:
        self.buffer = buffer
        self.position = position
        self.binary = False

    def begin_object(self) -> None:
        self.binary = self.peek(2) == BINARY_MARK
        self.position += 2 * self.binary

    def at_end(self) -> bool:
        space = _SPACE.match(self.buffer, self.position)
        return space is None or space.end() >= len(self.buffer)

    def peek(self, size: int) -> bytes:
        return self.buffer[self.position : self.position + size]

    def take(self, size: int) -> bytes:
        start, end = self.position, self.position + size
        if not start <= end <= len(self.buffer):
            remaining = max(0, len(self.buffer) - start)
            raise InputError(f"cut short or corrupt: needs {size} bytes where {remaining} remain")
        self.position = end
        return self.buffer[start:end]

    def unpack(self, layout: str) -> tuple[Any, ...]:
        return struct.unpack(layout, self.take(struct.calcsize(layout)))

    def raw_array(self, dtype: DTypeLike, count: int) -> NDArray[Any]:
        return np.frombuffer(bytearray(self.take(count * np.dtype(dtype).itemsize)), dtype)

    def token(self) -> str:
        match = _TOKEN.match(self.buffer, self.position)
        if not match:
            if self.at_end():
                raise InputError("cut short: the data ends too early")
            raise InputError(
                f"corrupt at byte {self.position}: expected a key or a word, of at most "
                f"{MAX_TOKEN_BYTES} bytes and without control characters; found {self.peek(20)!r}"
            )
        self.position = match.end()
        return match[1].decode(errors="surrogateescape")

    def expect(self, *accepted: str) -> str:
        token = self.token()
        if token not in accepted:
            raise InputError(f"expected {' or '.join(accepted)}, found {token[:40]!r}")
        return token

    def integer(self) -> int:
        if not self.binary:
            return parse_integer(self.token())
        size, value = _INTEGER.unpack(self.take(_INTEGER.size))
        if abs(size) != 4:  # Kaldi negates the size of unsigned types
            raise InputError("corrupt: expected a 4-byte integer")
        return value

    def real(self) -> float:
        if not self.binary:
            return parse_number(float, self.token())
        return self.unpack("<d" if self.take(1) == b"\x08" else "<f")[0]

    def integers(self) -> list[int]:
        if self.binary:
            return self.raw_array(np.int32, count_values([self.integer()])).tolist()
        return [parse_integer(word) for word in self._bracketed().split()]

    def array(self) -> Floats:
        """A vector or an uncompressed matrix."""
        if not self.binary:
            return self._text_array()
        precision, kind = tuple(self.expect("FM", "FV", "DM", "DV"))
        shape = (self.integer(), self.integer()) if kind == "M" else (self.integer(),)
        return self.raw_array(_PRECISIONS[precision], count_values(shape)).reshape(shape)

    def _bracketed(self) -> bytes:
        match = _BRACKETED.match(self.buffer, self.position)
        if not match:
            raise InputError(
                f"expected numbers between [ and ], at most {MAX_TEXT_BYTES >> 20} MiB of text; "
                f"found {self.peek(20)!r}"
            )
        self.position = match.end()
        return match[1]

    def _text_array(self) -> Floats:
        body = self._bracketed()
        lines = (line.split() for line in body.splitlines() if line.strip())
        try:
            with np.errstate(over="raise"):
                rows = [np.array([parse_number(float, w) for w in line], "f") for line in lines]
        except FloatingPointError:
            raise InputError("holds a number that does not fit in 32 bits") from None
        if len({len(row) for row in rows}) > 1:
            raise InputError("the rows of a matrix differ in length")
        matrix = np.array(rows, np.float32)
        return matrix if b"\n" in body else matrix.ravel()


@contextmanager
def open_object(path: Path) -> Iterator[Reader]:
    """A reader for a file that holds one object, such as a model or a tree."""
    depend_on(path)
    reader = Reader(buffer_of(path.open("rb")))
    reader.begin_object()
    # Callers refuse NaN and infinity, but even converting those would give a warning first.
    with concerning(path), np.errstate(all="ignore"):
        yield reader


def encode_integers(values: Sequence[int] | Ints) -> bytes:
    return encode(len(values)) + np.asarray(values, "<i4").tobytes()


def encode(*items: str | int | float | bytes | Floats) -> bytes:
    """The binary form of tokens (str), numbers, vectors and matrices; bytes pass through."""
    parts = []
    for item in items:
        if isinstance(item, str):
            parts.append(item.encode(errors="surrogateescape") + b" ")
        elif isinstance(item, int):
            parts.append(_INTEGER.pack(4, item))
        elif isinstance(item, float):
            parts.append(struct.pack("<bf", 4, item))
        elif isinstance(item, bytes):
            parts.append(item)
        else:
            count_values(item.shape)
            if not np.isfinite(item).all():
                raise InputError("refusing to write values that are NaN or infinite")
            precision = "D" if item.dtype == np.float64 else "F"
            parts.append(encode(precision + ("M" if item.ndim == 2 else "V"), *item.shape))
            parts.append(item.astype(_PRECISIONS[precision], copy=False).tobytes())
    return b"".join(parts)
