"""Many binary float32 matrices of a Kaldi archive at once, plain or compressed.

Reading stops before anything else, or anything damaged, and leaves that to the general reader.
"""

import numpy as np

from pyspk.arrays import Floats, Ints
from pyspk.kernels.compression import (
    BY_COLUMN,
    KNOT_BYTES,
    ONE_BYTE,
    ROWS_AT_ONCE,
    TWO_BYTES,
    Workspace,
    compress,
    expand,
)
from pyspk.kernels.jit import helper, inner, kernel, plain
from pyspk.kernels.matrices import cleared, padded, scratch
from pyspk.kernels.simd import LANES, load, maximum, minimum, smallest, splat

OTHER, PLAIN = -1, 0
SPACE = ord(" ")
# The first four bytes, as a number. The plain form goes on with " \4", rows, "\4", columns.
PLAIN_MARK, COMPRESSED_MARK = (int.from_bytes(mark, "little") for mark in (b"\0BFM", b"\0BCM"))
PLAIN_HEADER, COMPRESSED_HEADER = 15, 21  # bytes; the latter without the digit of CM2 and CM3
MOST_ROWS_WITHOUT_KNOTS = 8
MAX_COLUMNS = 2**20
MAX_VALUES, MAX_KEY_BYTES = 2**28, 4096  # as in the general reader, which explains them


@inner
def _word(data: Ints, place: int) -> np.int32:
    low = data[place] | data[place + 1] << 8
    return np.int32(low | data[place + 2] << 16 | data[place + 3] << 24)


@inner
def _put_word(data: Ints, place: int, word: int) -> None:
    for n in range(4):
        data[place + n] = word >> 8 * n & 255


@inner
def _data_bytes(form: int, rows: int, columns: int) -> int:
    each = 4 if form == PLAIN else 2 if form == TWO_BYTES else 1
    return columns * (rows * each + KNOT_BYTES * (form == BY_COLUMN))


@plain
def _layout(data: Ints, start: int) -> tuple[int, int, int, int]:
    """The form, the rows, the columns, and where the values start."""
    form, rows, columns, values = OTHER, 0, 0, 0
    if start >= 0 and start + PLAIN_HEADER <= len(data):
        mark, after = _word(data, start), data[start + 4]
        if mark == PLAIN_MARK and after == SPACE and data[start + 5] == data[start + 10] == 4:
            form, values = PLAIN, start + PLAIN_HEADER
            rows, columns = _word(data, start + 6), _word(data, start + 11)
        elif mark == COMPRESSED_MARK and start + COMPRESSED_HEADER < len(data):
            digit, values = np.int64(after) - ord("0"), start + COMPRESSED_HEADER + (after != SPACE)
            is_numbered = TWO_BYTES <= digit <= ONE_BYTE and data[start + 5] == SPACE
            form = BY_COLUMN if after == SPACE else digit if is_numbered else OTHER
            rows, columns = _word(data, values - 8), _word(data, values - 4)
    fits = rows > 0 and 0 < columns <= MAX_COLUMNS and np.int64(rows) * columns <= MAX_VALUES
    fits = fits and values + _data_bytes(form, rows, columns) <= len(data)
    return form if fits else OTHER, rows, columns, values


@inner
def _copy(source: Ints, start: int, target: Ints, place: int, count: int) -> None:
    for n in range(np.uint64(count)):
        target[np.uint64(place) + n] = source[np.uint64(start) + n]


@helper
def _workspace(dim: int) -> Workspace:
    return scratch(LANES, dim), cleared(padded(dim), ROWS_AT_ONCE), scratch(4, dim)


@kernel
def find_matrices(data: Ints) -> tuple[Ints, Ints]:
    """Of the first entries: their keys, each followed by a space, and rows of where each matrix
    starts and ends.
    """
    count, used, position, limit = 0, 0, 0, len(data)
    keys, places = np.empty(limit, np.uint8), np.empty((limit // PLAIN_HEADER + 1, 2), np.int64)
    while position < limit:
        start = position
        while start < limit and data[start] > SPACE:
            start += 1
        form, rows, columns, values = _layout(data, start + 1)
        has_key = 0 < start - position <= MAX_KEY_BYTES and start < limit and data[start] == SPACE
        if not has_key or form == OTHER:
            break
        _copy(data, position, keys, used, start + 1 - position)
        used, position = used + start + 1 - position, values + _data_bytes(form, rows, columns)
        places[count, 0], places[count, 1] = start + 1, position
        count += 1
    return keys[:used], places[:count]


@kernel
def read_matrices(data: Ints, starts: Ints, most_values: int) -> tuple[Floats, Ints]:
    """The stacked rows and the offsets of the first matrices at `starts`: as many as have one
    width, or as first reach `most_values`.
    """
    offsets, count, dim = np.zeros(len(starts) + 1, np.int64), 0, 0
    while count < len(starts) and offsets[count] * dim < most_values:
        form, rows, columns, _ = _layout(data, starts[count])
        if form == OTHER or (count and columns != dim):
            break
        offsets[count + 1], count, dim = offsets[count] + rows, count + 1, columns
    frames, workspace = np.empty((offsets[count], dim), np.float32), _workspace(dim)
    raw = frames.reshape(-1).view(np.uint8)
    for n in range(count):
        form, rows, _, values = _layout(data, starts[n])
        if form == PLAIN:
            _copy(data, values, raw, 4 * dim * offsets[n], 4 * dim * rows)
        else:
            least = np.int32(_word(data, values - 16)).view(np.float32)
            extent = np.int32(_word(data, values - 12)).view(np.float32)
            expand(
                form, least, extent, data[values:], frames[offsets[n] : offsets[n + 1]], workspace
            )
    return frames, offsets[: count + 1]


@plain
def _extremes(values: Floats) -> tuple[np.float32, np.float32]:
    low = high = splat(values[0])
    whole = len(values) // LANES * LANES
    for n in range(0, whole, LANES):
        low, high = minimum(load(values, (n,)), low), maximum(load(values, (n,)), high)
    least, most = smallest(low), -smallest(0.0 - high)
    for n in range(whole, len(values)):
        least, most = min(least, values[n]), max(most, values[n])
    return least, most


@kernel
def write_matrices(
    keys: Ints, frames: Floats, offsets: Ints, compresses: bool
) -> tuple[Ints, Ints]:
    """The entries' bytes, and where each matrix starts. Each key is followed by a space.

    No matrix may be empty, or hold a value that is not finite.
    """
    count, dim, flat = len(offsets) - 1, frames.shape[1], frames.reshape(-1)
    data = np.empty(len(keys) + count * (COMPRESSED_HEADER + 1) + 4 * len(flat), np.uint8)
    starts, workspace, raw = np.empty(count, np.int64), _workspace(dim), flat.view(np.uint8)
    key, place = 0, 0
    for n in range(count):
        while True:
            data[place], key, place = keys[key], key + 1, place + 1
            if data[place - 1] == SPACE:
                break
        starts[n], first, rows = place, offsets[n], offsets[n + 1] - offsets[n]
        form = (BY_COLUMN if rows > MOST_ROWS_WITHOUT_KNOTS else TWO_BYTES) if compresses else PLAIN
        _put_word(data, place, COMPRESSED_MARK if compresses else PLAIN_MARK)
        if form == PLAIN:
            data[place + 4], data[place + 5], data[place + 10] = SPACE, 4, 4
            _put_word(data, place + 6, rows)
            _put_word(data, place + 11, dim)
            place += PLAIN_HEADER
            _copy(raw, 4 * dim * first, data, place, 4 * dim * rows)
        else:
            data[place + 4] = ord("2")
            place += COMPRESSED_HEADER + (form == TWO_BYTES)
            least, most = _extremes(flat[first * dim : (first + rows) * dim])
            extent = np.float32(most - least if most > least else 1 + abs(least))
            data[place - 17] = SPACE
            _put_word(data, place - 16, np.float32(least).view(np.int32))
            _put_word(data, place - 12, np.float32(extent).view(np.int32))
            _put_word(data, place - 8, rows)
            _put_word(data, place - 4, dim)
            compress(form, least, extent, frames[first : first + rows], data[place:], workspace)
        place += _data_bytes(form, rows, dim)
    return data[:place], starts
