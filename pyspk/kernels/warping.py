"""Dynamic time warping.

A strip of LANES rows advances along its anti-diagonals, on which no cell depends on another. So
`totals[strip, step, lane]` is the cell of row `strip * LANES + lane` and column `step - lane`.
"""

import numpy as np

from pyspk.arrays import Floats, Ints
from pyspk.kernels.jit import helper, inner, kernel
from pyspk.kernels.matrices import padded, scratch, transposed
from pyspk.kernels.simd import LANES, load, minimum, shifted, splat, sqrt, store

STEPS_AT_ONCE = 4  # whose distances are summed together
MARGIN = 2 * LANES  # of columns that are infinitely far, on each side


@helper
def _backwards(frames: Floats) -> Floats:
    """(D, MARGIN + N + MARGIN or more), with the last frame first."""
    count, dim = frames.shape
    columns = scratch(dim, count + 2 * MARGIN)
    columns[:] = np.inf
    for t in range(count):
        for d in range(dim):
            columns[d, np.uint64(MARGIN + count - 1 - t)] = frames[t, d]
    return columns


@helper
def _room(rows: int, columns: int) -> Floats:
    strips, steps = padded(rows) // LANES, columns + 2 * LANES + STEPS_AT_ONCE
    return scratch(strips * steps, LANES).reshape(strips, steps, LANES)


@inner
def _fill(first: Floats, rows: int, second: Floats, columns: int, totals: Floats) -> float:
    """From `transposed` and `_backwards` frames. Returns the last cell."""
    far = splat(np.inf)
    for strip in range(padded(rows) // LANES):
        current, above = far, shifted(splat(np.inf if strip else 0.0), far)
        for start in range(0, columns + LANES - 1, STEPS_AT_ONCE):
            sum0 = sum1 = sum2 = sum3 = splat(0.0)
            place = MARGIN + columns - 1 - start
            for d in range(len(second)):
                own = load(first, (d, strip * LANES))
                gap0, gap1 = own - load(second, (d, place)), own - load(second, (d, place - 1))
                gap2, gap3 = own - load(second, (d, place - 2)), own - load(second, (d, place - 3))
                sum0, sum1 = sum0 + gap0 * gap0, sum1 + gap1 * gap1
                sum2, sum3 = sum2 + gap2 * gap2, sum3 + gap3 * gap3
            for step in range(start, start + STEPS_AT_ONCE):
                has_above = strip > 0 and step < columns
                edge = load(totals, (strip - 1, step + LANES - 1, 0)) if has_above else far
                nearer, above = minimum(current, above), shifted(edge, current)
                current = minimum(nearer, above) + sqrt(sum0)
                store(totals, (strip, step, 0), current)
                sum0, sum1, sum2 = sum1, sum2, sum3
    return _cell(totals, rows - 1, columns - 1)


@inner
def _cell(totals: Floats, row: int, column: int) -> float:
    lane = row & (LANES - 1)
    return totals[np.uint64(row) // np.uint64(LANES), np.uint64(column + lane), lane]


@kernel
def dtw(first: Floats, second: Floats) -> tuple[float, Ints]:
    """The cheapest warping of (N, D) onto (M, D): its summed Euclidean distance, and its path.

    The path is (steps, 2) frame pairs from (0, 0) to (N - 1, M - 1). A step advances either
    sequence or both, and ties go to both.
    """
    rows, columns = len(first), len(second)
    totals = _room(rows, columns)
    cost = _fill(transposed(first), rows, _backwards(second), columns, totals)
    path = np.empty((rows + columns, 2), np.int64)
    i, j, position = rows - 1, columns - 1, len(path)
    while i >= 0 and j >= 0:
        position -= 1
        path[position, 0], path[position, 1] = i, j
        if i and j:
            both, up = _cell(totals, i - 1, j - 1), _cell(totals, i - 1, j)
            along = _cell(totals, i, j - 1)
            i, j = i - (min(both, up) <= along), j - (both <= up or along < up)
        else:
            i, j = (i - 1, j) if i else (i, j - 1)
    return cost, path[position:]


@kernel
def dtw_costs(frames: Floats, offsets: Ints) -> Floats:
    """The cost of `dtw` between every two sequences `frames[offsets[i] : offsets[i + 1]]`."""
    count, longest = len(offsets) - 1, 0
    for i in range(count):
        longest = max(longest, offsets[i + 1] - offsets[i])
    costs, totals = np.zeros((count, count)), _room(longest, longest)
    earlier = [transposed(frames[offsets[i] : offsets[i + 1]]) for i in range(count)]
    for j in range(1, count):
        second, columns = (
            _backwards(frames[offsets[j] : offsets[j + 1]]),
            offsets[j + 1] - offsets[j],
        )
        for i in range(j):
            rows = offsets[i + 1] - offsets[i]
            costs[i, j] = costs[j, i] = _fill(earlier[i], rows, second, columns, totals)
    return costs
