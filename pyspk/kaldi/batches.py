"""Tables of feature matrices, many at a time, which is how they are fast to read and write."""

import itertools
import mmap
import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import nullcontext, suppress

import numpy as np

from pyspk import kernels
from pyspk.arrays import Floats, Ints, Utterances, is_finite
from pyspk.errors import InputError, concerning
from pyspk.kaldi.stream import MAX_TOKEN_BYTES, MAX_VALUES, Buffer, MappedFile, Reader, count_values
from pyspk.kaldi.table import (
    Encoded,
    Guard,
    open_archive,
    open_table,
    read_entries,
    read_locations,
    require_key,
)

BYTES_AT_ONCE = 2**18  # so that a batch is still in the cache when it is used
MOST_VALUES = 2**20  # in a batch from an scp file
MOST_DIGITS = 18  # of an offset that fits in 64 bits
LINES_AT_ONCE = 512  # of an scp file; its archives are mapped anew for each such part


def read_batches(specifier: str) -> Iterator[Utterances]:
    """As `read_table`."""
    source, name, tolerate = open_table(specifier)
    if isinstance(source, Reader):
        with tolerate():
            yield from _read_in_order(source, name, tolerate)
    else:
        yield from read_located(source, tolerate)


def read_located(locations: Mapping[str, str], guard: Guard = nullcontext) -> Iterator[Utterances]:
    """The matrices that the lines of an scp file point to, in order."""
    lines = iter(locations.items())
    while some := dict(itertools.islice(lines, LINES_AT_ONCE)):
        yield from _read_lines(some, guard)


def _read_lines(locations: Mapping[str, str], guard: Guard) -> Iterator[Utterances]:
    keys, parts = list(locations), [location.rpartition(":") for location in locations.values()]
    archives = [name if len(at) < MOST_DIGITS and at.isdecimal() else "" for name, _, at in parts]
    starts = np.array(
        [int(part[2]) if name else 0 for name, part in zip(archives, parts, strict=True)], np.int64
    )
    first = 0
    for name, run in itertools.groupby(archives):
        end, data = first + len(list(run)), _bytes_of(b"")
        if name:
            with suppress(InputError):  # which the general reader will meet again, and explain
                data = _bytes_of(open_archive(name))
        while first < end:
            frames, offsets = kernels.read_matrices(data, starts[first:end], MOST_VALUES)
            if count := len(offsets) - 1:
                yield Utterances(keys[first : first + count], frames, offsets)
            else:
                with guard():
                    yield _alone(*next(read_locations({keys[first]: locations[keys[first]]})))
            first += count or 1


def _read_in_order(reader: Reader, name: str, guard: Guard) -> Iterator[Utterances]:
    buffer = reader.buffer
    while True:
        first = reader.position
        if isinstance(buffer, MappedFile):  # copying is several times faster than mapping
            data = _bytes_of(os.pread(buffer.descriptor, BYTES_AT_ONCE, first))
        else:
            data = _bytes_of(reader.peek(BYTES_AT_ONCE))
        joined, places = kernels.find_matrices(data)
        keys = joined.tobytes().decode(errors="surrogateescape").split(" ")
        if not len(places):
            if reader.at_end():
                return
            entry = next(read_entries(reader, name))
            with guard(), concerning(name):
                yield _alone(*entry)
            if isinstance(buffer, MappedFile):
                buffer.madvise(mmap.MADV_DONTNEED)  # or its pages would count as our memory
        while len(places):
            frames, offsets = kernels.read_matrices(data, places[:, 0].copy(), BYTES_AT_ONCE // 2)
            count = len(offsets) - 1
            yield Utterances(keys[:count], frames, offsets)
            reader.position = first + int(places[count - 1, 1])
            keys, places = keys[count:], places[count:]


def in_batches(entries: Iterable[tuple[str, Floats]]) -> Iterator[Utterances]:
    batch, size = {}, 0
    for key, matrix in entries:
        batch[key], size = matrix, size + matrix.nbytes
        if size > BYTES_AT_ONCE:
            yield Utterances.stack(batch)
            batch, size = {}, 0
    if batch:
        yield Utterances.stack(batch)


def encode_batch(batch: Utterances, compresses: bool = False) -> Encoded:
    keys = list(batch.keys)
    joined = " ".join(keys) + " "
    is_short = 4 * max(map(len, keys), default=0) <= MAX_TOKEN_BYTES
    has_plain_keys = is_short and joined.isprintable() and joined.split() == keys
    fits = batch.frames.size <= MAX_VALUES and batch.lengths.all()
    if not (has_plain_keys and fits and is_finite(batch.frames)):
        for key, matrix in batch.items():
            require_key(key)
            with concerning(key):
                if not (count_values(matrix.shape) and is_finite(matrix)):
                    raise InputError("refusing to write a matrix that is empty, NaN or infinite")
    data, starts = kernels.write_matrices(
        _bytes_of(joined.encode(errors="surrogateescape")), batch.frames, batch.offsets, compresses
    )
    return Encoded(keys, data, starts.tolist())


def _alone(key: str, matrix: Floats) -> Utterances:
    if matrix.ndim != 2 or not matrix.size:
        raise InputError(f"the features of {key} are empty, or not a matrix")
    with np.errstate(all="ignore"):  # too large a double becomes infinite, which callers refuse
        return Utterances.stack({key: matrix})


def _bytes_of(buffer: Buffer) -> Ints:
    return np.frombuffer(buffer, np.uint8)
