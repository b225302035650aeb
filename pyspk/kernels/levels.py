"""Level building: the best split of a sequence into a given number of segments."""

import numpy as np

from pyspk.arrays import Floats, Ints
from pyspk.kernels.jit import kernel


@kernel
def level_building(frames: Floats, num_segments: int) -> tuple[float, Ints]:
    """Splits (N, D) frames so that their squared distance to their segment's mean is least.

    Returns that distance and the `num_segments + 1` boundaries, from 0 to N. Needs
    1 <= num_segments <= N.
    """
    num_frames, dim = frames.shape
    # Running sums, of centred frames so that subtracting two of them loses no precision.
    sums = np.zeros((dim, num_frames + 1))
    squares = np.zeros(num_frames + 1)
    for d in range(dim):
        mean = 0.0
        for t in range(num_frames):
            mean += frames[t, d] / num_frames
        square = 0.0
        for t in range(num_frames):
            sums[d, t + 1] = sums[d, t] + (frames[t, d] - mean)
            square += (frames[t, d] - mean) ** 2
            squares[t + 1] += square

    # best[n, l] is the least cost of n frames in l segments. Levels are the inner axis, so one
    # segment's cost is worked out once and applied to all levels in a vectorised loop.
    best = np.full((num_frames + 1, num_segments + 1), np.inf)
    last_start = np.zeros((num_frames + 1, num_segments + 1), np.int32)
    best[0, 0] = 0.0
    cost = np.empty(num_frames)
    for end in range(1, num_frames + 1):
        cost[:end] = 0.0
        for d in range(dim):
            running, at_end = sums[d], sums[d, end]
            for start in range(end):
                cost[start] += (at_end - running[start]) ** 2
        for start in range(end):
            cost[start] = squares[end] - squares[start] - cost[start] / (end - start)
        now, now_start = best[end, 1:], last_start[end, 1:]
        for start in range(end):
            before, segment = best[start], cost[start]
            for level in range(min(num_segments, start + 1)):
                candidate = before[level] + segment
                better = candidate < now[level]
                now[level] = candidate if better else now[level]
                now_start[level] = start if better else now_start[level]

    boundaries = np.full(num_segments + 1, num_frames, np.int64)
    for level in range(num_segments, 0, -1):
        boundaries[level - 1] = last_start[boundaries[level], level]
    return best[num_frames, num_segments], boundaries
