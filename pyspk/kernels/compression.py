"""Kaldi's compressed matrices, after their header of (least value, range, rows, columns).

With one byte a value, each column has four 16-bit knots (its extremes and quartiles) and then its
bytes, which run linearly from 0 to 64, to 192 and to 255 between them. The other two forms are
rows of 16-bit or 8-bit steps of the whole range.
"""

import numpy as np

from pyspk.arrays import Floats, Ints
from pyspk.kernels.jit import inner, plain
from pyspk.kernels.matrices import lay_across, lay_down
from pyspk.kernels.simd import (
    LANES,
    Lanes,
    load,
    load_bytes,
    load_first,
    maximum,
    minimum,
    rounded,
    splat,
    store,
    store_bytes,
    where_less,
)

BY_COLUMN, TWO_BYTES, ONE_BYTE = 1, 2, 3
KNOT_BYTES = 8  # of each column
STEPS = 65535
ROWS_AT_ONCE = 8 * LANES

Workspace = tuple[Floats, Floats, Floats]  # (LANES, dim), (padded dim, ROWS_AT_ONCE), (4, dim)


@inner
def _step(least: float, extent: float, steps: float) -> np.float32:
    return np.float32(least + np.float32(extent * np.float32(1 / STEPS)) * np.float32(steps))


@inner
def _two_bytes(data: Ints, place: int) -> int:
    return data[place] | data[place + 1] << 8


@plain
def expand(
    form: int, least: float, extent: float, data: Ints, matrix: Floats, workspace: Workspace
) -> None:
    rows, dim = matrix.shape
    if form != BY_COLUMN:
        for t in range(rows):
            for d in range(dim):
                n = t * dim + d
                steps = _two_bytes(data, 2 * n) if form == TWO_BYTES else data[n] * (STEPS // 255)
                matrix[t, d] = _step(least, extent, steps)
        return
    square, columns, _ = workspace
    for first in range(0, rows, ROWS_AT_ONCE):
        count = min(ROWS_AT_ONCE, rows - first)
        for d in range(dim):
            low = _step(least, extent, _two_bytes(data, KNOT_BYTES * d))
            lower = _step(least, extent, _two_bytes(data, KNOT_BYTES * d + 2))
            upper = _step(least, extent, _two_bytes(data, KNOT_BYTES * d + 4))
            high = _step(least, extent, _two_bytes(data, KNOT_BYTES * d + 6))
            for t in range(0, count, LANES):
                codes = load_bytes(data, (KNOT_BYTES * dim + d * rows + first + t,), count - t)
                below = low + codes * ((lower - low) / 64)
                within = lower + (codes - 64.0) * ((upper - lower) / 128)
                above = upper + (codes - 192.0) * ((high - upper) / 63)
                value = where_less(codes, 65.0, below, where_less(codes, 193.0, within, above))
                store(columns, (d, t), value)
        lay_down(columns, count, square, matrix, first)


@inner
def _in_steps(values: Lanes, least: float, extent: float) -> Lanes:
    return rounded(minimum(maximum((values - least) / extent, 0.0), 1.0) * STEPS - 0.001)


@inner
def _find_knots(matrix: Floats, least: float, extent: float, knots: Floats) -> None:
    """Quartiles matter only to 16 bits, so 16 halvings find them, for LANES columns at once."""
    rows, dim = matrix.shape
    for d in range(0, dim, LANES):
        low, high = splat(np.inf), splat(-np.inf)
        for t in range(rows):
            values = load_first(matrix, (t, d), dim - d)
            low, high = minimum(values, low), maximum(values, high)
        lower = upper = splat(0.0)
        for bit in range(15, -1, -1):
            try_lower, try_upper = lower + (1 << bit), upper + (1 << bit)
            edge_lower = (try_lower - 0.499) * (extent / STEPS)
            edge_upper = (try_upper - 0.499) * (extent / STEPS)
            under_lower = under_upper = splat(0.0)
            for t in range(rows):
                values = load_first(matrix, (t, d), dim - d) - least
                under_lower = where_less(values, edge_lower, under_lower + 1.0, under_lower)
                under_upper = where_less(values, edge_upper, under_upper + 1.0, under_upper)
            lower = where_less(rows // 4, under_lower, lower, try_lower)
            upper = where_less(3 * (rows // 4), under_upper, upper, try_upper)
        previous = splat(-1.0)
        found = _in_steps(low, least, extent), lower, upper, _in_steps(high, least, extent)
        for n, knot in enumerate(found):
            previous = minimum(maximum(knot, previous + 1.0), STEPS - 3 + n)
            store(knots, (n, d), previous)


@inner
def _codes(values: Lanes, low: float, high: float, count: int) -> Lanes:
    return minimum(maximum((values - low) / (high - low) * count, 0.0), count)  # NaN gives 0


@plain
def compress(
    form: int, least: float, extent: float, matrix: Floats, data: Ints, workspace: Workspace
) -> None:
    """`form` is BY_COLUMN or TWO_BYTES."""
    (rows, dim), (square, columns, knots) = matrix.shape, workspace
    if form == TWO_BYTES:
        for n in range(rows * dim):
            steps = int(min((matrix[n // dim, n % dim] - least) / extent, 1.0) * STEPS + 0.499)
            data[2 * n], data[2 * n + 1] = steps & 255, steps >> 8
        return
    _find_knots(matrix, least, extent, knots)
    for n in range(4 * dim):
        steps = int(knots[n % 4, n // 4])
        data[2 * n], data[2 * n + 1] = steps & 255, steps >> 8
        knots[n % 4, n // 4] = _step(least, extent, steps)
    for first in range(0, rows, ROWS_AT_ONCE):
        count = min(ROWS_AT_ONCE, rows - first)
        lay_across(matrix, first, first + count, square, columns)
        for d in range(dim):
            for t in range(0, count, LANES):
                values = load(columns, (d, t))
                codes = _codes(values, knots[0, d], knots[1, d], 64)
                codes += _codes(values, knots[1, d], knots[2, d], 128)
                codes += _codes(values, knots[2, d], knots[3, d], 63)
                place = KNOT_BYTES * dim + d * rows + first + t
                store_bytes(data, (place,), rounded(codes), count - t)
