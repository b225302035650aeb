"""Kaldi's serialisation of tokens, numbers, vectors and matrices.

Both the binary and the text form are read. The binary form is written.
"""

import mmap
import re
import struct
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from numpy.typing import DTypeLike, NDArray

from pyspk.arrays import Floats, Ints
from pyspk.errors import InputError, concerning
from pyspk.output import read_bytes

Buffer = bytes | mmap.mmap
Number = TypeVar("Number", int, float)

BINARY_MARK = b"\0B"
_TOKEN = re.compile(rb"\s*(\S+)[ \t]?")
_SPACE = re.compile(rb"\s*")
_BRACKETED = re.compile(rb"\s*\[([^\]]*)\]")
_PRECISIONS = {"F": np.float32, "D": np.float64}


def parse_number(kind: Callable[[Any], Number], word: str | bytes) -> Number:
    try:
        return kind(word)
    except ValueError:
        raise InputError(f"expected a number, found {word[:40]!r}") from None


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
        remaining = max(0, len(self.buffer) - self.position)
        if not 0 <= size <= remaining:
            raise InputError(f"cut short or corrupt: needs {size} bytes where {remaining} remain")
        self.position += size
        return self.buffer[self.position - size : self.position]

    def unpack(self, layout: str) -> tuple[Any, ...]:
        return struct.unpack(layout, self.take(struct.calcsize(layout)))

    def raw_array(self, dtype: DTypeLike, count: int) -> NDArray[Any]:
        return np.frombuffer(self.take(count * np.dtype(dtype).itemsize), dtype).copy()

    def token(self) -> str:
        match = _TOKEN.match(self.buffer, self.position)
        if not match:
            raise InputError("cut short: the data ends too early")
        self.position = match.end()
        return match[1].decode(errors="backslashreplace")

    def expect(self, *accepted: str) -> str:
        token = self.token()
        if token not in accepted:
            raise InputError(f"expected {' or '.join(accepted)}, found {token[:40]!r}")
        return token

    def integer(self) -> int:
        if not self.binary:
            return parse_number(int, self.token())
        size, value = self.unpack("<bi")
        if abs(size) != 4:  # Kaldi negates the size of unsigned types
            raise InputError("corrupt: expected a 4-byte integer")
        return value

    def real(self) -> float:
        if not self.binary:
            return parse_number(float, self.token())
        return self.unpack("<d" if self.take(1) == b"\x08" else "<f")[0]

    def integers(self) -> list[int]:
        if self.binary:
            return self.raw_array(np.int32, self.integer()).tolist()
        return [parse_number(int, word) for word in self._bracketed().split()]

    def array(self) -> Floats:
        """A vector or an uncompressed matrix."""
        if not self.binary:
            return self._text_array()
        precision, kind = tuple(self.expect("FM", "FV", "DM", "DV"))
        shape = [self.integer() for _ in range(2 if kind == "M" else 1)]
        if min(shape) < 0:
            raise InputError(f"corrupt: declares the size {shape}")
        count = shape[0] * shape[1] if kind == "M" else shape[0]
        return self.raw_array(_PRECISIONS[precision], count).reshape(shape)

    def _bracketed(self) -> bytes:
        match = _BRACKETED.match(self.buffer, self.position)
        if not match:
            raise InputError(f"expected numbers between [ and ], found {self.peek(20)!r}")
        self.position = match.end()
        return match[1]

    def _text_array(self) -> Floats:
        body = self._bracketed()
        lines = [line.split() for line in body.splitlines() if line.strip()]
        rows = [[parse_number(float, word) for word in line] for line in lines]
        if len({len(row) for row in rows}) > 1:
            raise InputError("the rows of a matrix differ in length")
        matrix = np.array(rows, np.float32)
        return matrix if b"\n" in body else matrix.ravel()


@contextmanager
def open_object(path: Path) -> Iterator[Reader]:
    """A reader for a file that holds one object, such as a model or a tree."""
    reader = Reader(read_bytes(path))
    reader.begin_object()
    with concerning(path):
        yield reader


def encode_integers(values: Sequence[int] | Ints) -> bytes:
    return encode(len(values)) + np.asarray(values, "<i4").tobytes()


def encode(*items: str | int | float | bytes | Floats) -> bytes:
    """The binary form of tokens (str), numbers, vectors and matrices; bytes pass through."""
    parts = []
    for item in items:
        if isinstance(item, str):
            parts.append(item.encode() + b" ")
        elif isinstance(item, int):
            parts.append(struct.pack("<bi", 4, item))
        elif isinstance(item, float):
            parts.append(struct.pack("<bf", 4, item))
        elif isinstance(item, bytes):
            parts.append(item)
        else:
            if not np.isfinite(item).all():
                raise InputError("refusing to write values that are NaN or infinite")
            precision = "D" if item.dtype == np.float64 else "F"
            parts.append(encode(precision + ("M" if item.ndim == 2 else "V"), *item.shape))
            parts.append(item.astype(_PRECISIONS[precision], copy=False).tobytes())
    return b"".join(parts)
