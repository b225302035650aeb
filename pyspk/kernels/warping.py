"""Dynamic time warping."""

import numpy as np

from pyspk.arrays import Floats, Ints
from pyspk.kernels.jit import kernel


@kernel
def dtw(first: Floats, second: Floats) -> tuple[float, Ints]:
    """The cheapest warping of (N, D) onto (M, D): its summed Euclidean distance, and its path.

    The path is (steps, 2) frame pairs from (0, 0) to (N - 1, M - 1). A step advances either
    sequence or both, and ties go to both.
    """
    rows, columns, dim = len(first), len(second), first.shape[1]
    # Transposed, so that the distances of one row vectorise along the second sequence.
    by_dimension = np.empty((dim, columns), np.float32)
    for j in range(columns):
        for d in range(dim):
            by_dimension[d, j] = second[j, d]
    total = np.full((rows + 1, columns + 1), np.inf, np.float32)
    total[0, 0] = 0.0
    distance = np.empty(columns, np.float32)
    for i in range(rows):
        above, current = total[i], total[i + 1]
        distance[:] = 0.0
        for d in range(dim):
            value, others = first[i, d], by_dimension[d]
            for j in range(columns):
                distance[j] += (value - others[j]) * (value - others[j])
        for j in range(columns):
            distance[j] = np.sqrt(distance[j])
            current[j + 1] = distance[j] + (above[j] if above[j] < above[j + 1] else above[j + 1])
        # Only the step along the row depends on its own results, so only it is serial.
        left = np.float32(np.inf)
        for j in range(columns):
            left += distance[j]
            left = left if left < current[j + 1] else current[j + 1]
            current[j + 1] = left

    path = np.empty((rows + columns, 2), np.int64)
    i, j, position = rows - 1, columns - 1, len(path)
    while i >= 0 and j >= 0:
        position -= 1
        path[position, 0], path[position, 1] = i, j
        both, up, along = total[i, j], total[i, j + 1], total[i + 1, j]
        if both <= up and both <= along:
            i, j = i - 1, j - 1
        elif up <= along:
            i -= 1
        else:
            j -= 1
    return total[rows, columns], path[position:]
