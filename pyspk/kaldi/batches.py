"""Tables of feature matrices, many at a time, which is how they are fast to read and write."""

import itertools
import mmap
from collections.abc import Iterable, Iterator, Mapping
from contextlib import nullcontext, suppress

import numpy as np

from pyspk import kernels
from pyspk.arrays import Floats, Ints, Utterances, is_finite
from pyspk.errors import InputError
from pyspk.kaldi.stream import Buffer, Reader
from pyspk.kaldi.table import (
    Encoded,
    Guard,
    open_archive,
    open_table,
    read_entries,
    read_locations,
    require_key,
)

BYTES_AT_ONCE = 2**19  # so that a batch is still in the cache when it is used
LINES_AT_ONCE = 512  # of an scp file; its archives are mapped anew for each such part
BYTES_BETWEEN_RELEASES = 2**26


def read_batches(specifier: str) -> Iterator[Utterances]:
    """As `read_table`."""
    source, name, tolerate = open_table(specifier)
    if isinstance(source, Reader):
        with tolerate():
            yield from _read_in_order(source, name)
    else:
        yield from read_located(source, tolerate)


def read_located(locations: Mapping[str, str], guard: Guard = nullcontext) -> Iterator[Utterances]:
    """The matrices that the lines of an scp file point to, in order."""
    lines = iter(locations.items())
    while some := dict(itertools.islice(lines, LINES_AT_ONCE)):
        yield from _read_lines(some, guard)


def _read_lines(locations: Mapping[str, str], guard: Guard) -> Iterator[Utterances]:
    keys, parts = list(locations), [location.rpartition(":") for location in locations.values()]
    # Eighteen digits fit in 64 bits.
    archives = [name if len(at) < 18 and at.isdecimal() else "" for name, _, at in parts]
    first = 0
    for name, run in itertools.groupby(archives):
        end, data = first + len(list(run)), _bytes_of(b"")
        if name:
            with suppress(InputError):  # which the general reader will meet again, and explain
                data = _bytes_of(open_archive(name))
        while first < end:
            some = parts[first:end] if name else []
            starts = np.array([int(part[2]) for part in some], np.int64)
            frames, offsets = kernels.read_matrices(data, starts, BYTES_AT_ONCE)
            if count := len(offsets) - 1:
                yield Utterances(keys[first : first + count], frames, offsets)
            else:
                with guard():
                    yield from itertools.starmap(
                        _alone, read_locations({keys[first]: locations[keys[first]]})
                    )
            first += count or 1


def _read_in_order(reader: Reader, name: str) -> Iterator[Utterances]:
    """The matrices of an archive."""
    data, released = _bytes_of(reader.buffer), 0
    while not reader.at_end():
        joined, places = kernels.find_matrices(data, reader.position, BYTES_AT_ONCE // 2)
        keys = joined.tobytes().decode(errors="backslashreplace").split(" ")
        if not len(places):
            yield _alone(*next(read_entries(reader, name)))
        while len(places):
            frames, offsets = kernels.read_matrices(data, places[:, 0].copy(), BYTES_AT_ONCE)
            count = len(offsets) - 1
            yield Utterances(keys[:count], frames, offsets)
            keys, reader.position, places = keys[count:], int(places[count - 1, 1]), places[count:]
        # Mapped pages count as our memory until we let go of them.
        if (
            isinstance(reader.buffer, mmap.mmap)
            and reader.position > released + BYTES_BETWEEN_RELEASES
        ):
            reader.buffer.madvise(mmap.MADV_DONTNEED)
            released = reader.position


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
    if joined.split() != keys or not is_finite(batch.frames) or not batch.lengths.all():
        for key, matrix in batch.items():
            require_key(key)
            if not (matrix.size and is_finite(matrix)):
                raise InputError(
                    f"{key}: refusing to write a matrix that is empty, NaN or infinite"
                )
    data, starts = kernels.write_matrices(
        _bytes_of(joined.encode()), batch.frames, batch.offsets, compresses
    )
    return Encoded(keys, data, starts.tolist())


def _alone(key: str, matrix: Floats) -> Utterances:
    if matrix.ndim != 2 or not matrix.size:
        raise InputError(f"the features of {key} are empty, or not a matrix")
    return Utterances.stack({key: matrix})


def _bytes_of(buffer: Buffer) -> Ints:
    return np.frombuffer(buffer, np.uint8)
