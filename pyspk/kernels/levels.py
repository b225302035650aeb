"""Level building: the best split of a sequence into a given number of segments.

The plain table of (frames, levels) is too large for a long recording, and nearly all of it is
far from the best path. So each segment is first given a price, and their number is left free,
which needs no levels and few starts. If some price yields the wanted number, that split is the
best. Otherwise the priced costs are a lower bound on every path through a cell, and levels are
built over just the cells that the bound cannot rule out. Either way the result is exact.
"""

import numpy as np

from pyspk.arrays import Floats, Ints
from pyspk.kernels.jit import helper, inner, kernel
from pyspk.kernels.simd import (
    LANES,
    bits_where_less,
    load,
    maximum,
    minimum,
    smallest,
    splat_double,
    store,
    where_less,
)

STEP = LANES // 2
ROUNDING = 1e-12  # of the cost of one segment for all frames: smaller differences are ties
SLACK_GROWTH = 4.0


@helper
def _running_sums(frames: Floats) -> Floats:
    """(D + 2, N + 1 and more): of each feature, of the squares, and of the frames' number."""
    num_frames, dim = frames.shape
    sums, means = np.zeros((dim + 2, num_frames + 1 + STEP)), np.zeros(dim)
    for t in range(num_frames):
        for d in range(dim):
            means[d] += frames[t, d]
    for t in range(num_frames):
        square = 0.0
        for d in range(dim):
            centred = frames[t, d] - means[d] / num_frames  # so that differences keep precision
            sums[d, t + 1], square = sums[d, t] + centred, square + centred * centred
        sums[dim, t + 1] = sums[dim, t] + square
    for t in range(sums.shape[1]):
        sums[dim + 1, t] = t
    return sums


@inner
def _cost(sums: Floats, start: int, end: int) -> float:
    spread = 0.0
    for d in range(len(sums) - 2):
        spread += (sums[d, end] - sums[d, start]) ** 2
    return sums[-2, end] - sums[-2, start] - spread / (end - start)


@inner
def _differs(frames: Floats, t: int) -> bool:
    """From the frame before."""
    differs = False
    for d in range(frames.shape[1]):
        differs |= frames[t, d] != frames[t - 1, d]
    return differs


@helper
def _priced(sums: Floats, price: float, tie: float, best: Floats, last_start: Ints) -> int:
    """Fills in the least cost of each number of frames, and returns the segments of them all."""
    dim, num_frames = len(sums) - 2, sums.shape[1] - 1 - STEP
    # Starts are tried STEP at a time. These are the groups that may still begin a last segment.
    groups, num_groups, tried = np.empty(len(best) // STEP, np.int64), 0, np.empty(len(best))
    best[:] = np.inf
    best[0] = 0.0
    for end in range(1, num_frames + 1):
        if (end - 1) % STEP == 0:
            groups[num_groups], num_groups = end - 1, num_groups + 1
        least, starts, at = splat_double(np.inf), splat_double(0.0), np.uint64(end)
        for n in range(num_groups):
            first = groups[n]
            even = odd = splat_double(0.0)  # two sums hide some of the latency
            for d in range(dim):
                gain = sums[d, at] - load(sums, (d, first))
                even, odd = odd, even + gain * gain
            own = load(sums, (dim + 1, first))
            cost = sums[dim, at] - load(sums, (dim, first)) - (even + odd) / maximum(end - own, 1.0)
            reached = cost + load(best, (first,))
            starts, least = where_less(reached, least, own, starts), minimum(reached, least)
            store(tried, (n * STEP,), reached)
        lowest = smallest(least)
        best[at] = lowest + price
        last_start[at] = smallest(where_less(lowest, least, np.inf, starts))
        # A cut costs just its price. So a start that is this far behind can never catch up.
        if end % STEP == 0:
            alive = 0
            for n in range(num_groups):
                groups[alive] = groups[n]
                alive += bits_where_less(load(tried, (n * STEP,)), lowest + price - tie) != 0
            num_groups = alive
    count, end = 0, num_frames
    while end:
        count, end = count + 1, last_start[end]
    return count


@helper
def _within_slack(
    sums: Floats, before: Floats, after: Floats, price: float, slack: float, boundaries: Ints
) -> bool:
    """Builds levels over the paths whose priced cost is within `slack` of the least.

    Frame n keeps the levels from `lowest[n]`, in the cells `cells_at[n]` to `cells_at[n + 1]`.
    """
    num_frames, num_segments = len(after) - 1, len(boundaries) - 1
    limit = before[num_frames] + slack
    lowest, cells_at = np.zeros(num_frames + 1, np.int64), np.zeros(num_frames + 2, np.int64)
    best, last_start, cells_at[1] = [0.0], [0], 1
    level_best, level_start = (
        np.full(num_segments + 2, np.inf),
        np.zeros(num_segments + 2, np.int64),
    )
    for end in range(1, num_frames + 1):
        low, high = num_segments + 1, 0
        for start in range(end - 1 if before[end] + after[end] <= limit else -1, -1, -1):
            if cells_at[start] == cells_at[start + 1]:
                continue
            cost = _cost(sums, start, end) + price
            if before[start] + cost - price + after[end] > limit:
                break
            for cell in range(cells_at[start], cells_at[start + 1]):
                level, reached = lowest[start] + cell - cells_at[start] + 1, best[cell] + cost
                if level <= num_segments and reached <= min(level_best[level], limit - after[end]):
                    level_best[level], level_start[level] = reached, start
                    low, high = min(low, level), max(high, level)
        for level in range(low, high + 1):
            best.append(level_best[level])
            last_start.append(level_start[level])
            level_best[level] = np.inf
        lowest[end], cells_at[end + 1] = low, len(best)
    for level in range(num_segments, 0, -1):
        end = boundaries[level]
        cell = cells_at[end] + level - lowest[end]
        if not cells_at[end] <= cell < cells_at[end + 1] or best[cell] == np.inf:
            return False
        boundaries[level - 1] = last_start[cell]
    return True


@kernel
def level_building(frames: Floats, num_segments: int) -> tuple[float, Ints]:
    """Splits (N, D) frames so that their squared distance to their segment's mean is least.

    Returns that distance and the `num_segments + 1` boundaries, from 0 to N. Needs
    1 <= num_segments <= N.
    """
    num_frames, sums = len(frames), _running_sums(frames)
    boundaries = np.full(num_segments + 1, num_frames, np.int64)
    best, last_start = np.empty(sums.shape[1]), np.zeros(sums.shape[1], np.int64)
    few, few_cost = 1, _cost(sums, 0, num_frames)
    tie = ROUNDING * few_cost + 1e-300
    many, many_cost, count, boundaries[0] = 1, 0.0, 1, 0
    for t in range(1, num_frames):
        many += _differs(frames, t)
    if many <= num_segments:  # runs of equal frames cost nothing, wherever else they are cut
        spare = num_segments - many
        for t in range(1, num_frames):
            spare -= not _differs(frames, t)
            if _differs(frames, t) or spare >= 0:
                boundaries[count], count = t, count + 1
        return 0.0, boundaries

    is_guess, price = True, few_cost / (8 * num_segments) + tie
    while num_segments > 1:
        count = _priced(sums, price, tie, best, last_start)
        if count == num_segments or not (is_guess or few < count < many):
            break
        is_guess, cost = few < count < many, best[num_frames] - price * count
        if few < count < num_segments:
            few, few_cost = count, cost
        elif num_segments < count < many:
            many, many_cost = count, cost
        # Where the two known splits tie, the price either finds one between them or shows that
        # there is none. That is slow from far off, where the count goes roughly as 1 / price.
        is_guess &= many > 2 * few
        even = (few_cost - many_cost) / (many - few)
        price = max(price * (count / num_segments) ** 1.5 if is_guess else even, tie)

    if count == num_segments:
        for level in range(num_segments, 1, -1):
            boundaries[level - 1] = last_start[boundaries[level]]
    else:
        after, slack = np.empty_like(best), price / 64 + 100 * tie
        _priced(_running_sums(frames[::-1].copy()), price, tie, after, last_start)
        while not _within_slack(sums, best, after[num_frames::-1], price, slack, boundaries):
            slack *= SLACK_GROWTH
    total = 0.0
    for level in range(num_segments):
        total += _cost(sums, boundaries[level], boundaries[level + 1])
    return total, boundaries
