"""Scoring and statistics for mixtures of diagonal Gaussians.

Both take a model as four arrays. Gaussians `starts[p]` to `starts[p + 1]` make up pdf `p`, and
`log p(x) = constants[g] - sum(((x - means[g]) * scales[g]) ** 2)`.
"""

import numpy as np

from pyspk.arrays import Floats, Ints
from pyspk.kernels.jit import kernel
from pyspk.kernels.simd import LANES, Lanes, clamp, load, splat, store

FRAMES_AT_ONCE = 4 * LANES
NEGLIGIBLE_LOG_RATIO = -16.0  # below float32's precision


@kernel
def _exp(x: Lanes) -> Lanes:
    """For x up to 0: a series for x / 8, squared three times."""
    y = clamp(x, splat(NEGLIGIBLE_LOG_RATIO), splat(0.0)) * splat(-1 / 8)
    series = splat(1 / 24) + y * (splat(1 / 120) + y * splat(1 / 720))
    series = splat(1.0) + y * (splat(1.0) + y * (splat(1 / 2) + y * (splat(1 / 6) + y * series)))
    root = series * series
    root = root * root
    return splat(1.0) / (root * root)


@kernel
def _log_add(a: Lanes, b: Lanes) -> Lanes:
    larger, smaller = clamp(a, b, splat(np.inf)), clamp(a, splat(-np.inf), b)
    ratio = _exp(smaller - larger)
    z = ratio / (splat(2.0) + ratio)  # log(1 + ratio) is 2 atanh(z)
    w = z * z
    series = splat(2 / 5) + w * (splat(2 / 7) + w * splat(2 / 9))
    return larger + z * (splat(2.0) + w * (splat(2 / 3) + w * series))


@kernel
def score_mixtures(
    frames: Floats, means: Floats, scales: Floats, constants: Floats, starts: Ints, pdfs: Ints
) -> Floats:
    """Log-likelihoods (frames, pdfs), stored column by column. Each lane takes one frame."""
    num_frames, dim = frames.shape
    num_blocks = (num_frames + FRAMES_AT_ONCE - 1) // FRAMES_AT_ONCE
    # The spare lanes keep the columns from competing for the same cache lines.
    scores = np.empty((len(pdfs), num_blocks * FRAMES_AT_ONCE + LANES), np.float32)
    block = np.zeros((dim, FRAMES_AT_ONCE), np.float32)
    shifts = np.empty(means.shape, np.float32)
    for pdf in pdfs:
        for g in range(starts[pdf], starts[pdf + 1]):
            for d in range(dim):
                shifts[g, d] = means[g, d] * scales[g, d]
    for first in range(0, num_frames, FRAMES_AT_ONCE):
        for t in range(min(FRAMES_AT_ONCE, num_frames - first)):
            for d in range(dim):
                block[d, t] = frames[first + t, d]
        for column, pdf in enumerate(pdfs):
            total0 = total1 = total2 = total3 = splat(0.0)
            for g in range(np.uint32(starts[pdf]), np.uint32(starts[pdf + 1])):
                sum0 = sum1 = sum2 = sum3 = splat(constants[g])
                for d in range(dim):
                    scale, shift = splat(scales[g, d]), splat(shifts[g, d])
                    z0 = load(block, (d, 0)) * scale - shift
                    z1 = load(block, (d, LANES)) * scale - shift
                    z2 = load(block, (d, 2 * LANES)) * scale - shift
                    z3 = load(block, (d, 3 * LANES)) * scale - shift
                    sum0, sum1 = sum0 - z0 * z0, sum1 - z1 * z1
                    sum2, sum3 = sum2 - z2 * z2, sum3 - z3 * z3
                if g > starts[pdf]:
                    sum0, sum1 = _log_add(total0, sum0), _log_add(total1, sum1)
                    sum2, sum3 = _log_add(total2, sum2), _log_add(total3, sum3)
                total0, total1, total2, total3 = sum0, sum1, sum2, sum3
            store(scores, (column, first), total0)
            store(scores, (column, first + LANES), total1)
            store(scores, (column, first + 2 * LANES), total2)
            store(scores, (column, first + 3 * LANES), total3)
    return scores[:, :num_frames].T


@kernel
def _log_sum(scores: Floats, first: int, end: int) -> float:
    best = scores[first]
    for g in range(first + 1, end):
        best = max(best, scores[g])
    total = np.float32(0.0)
    for g in range(first, end):
        if scores[g] - best > NEGLIGIBLE_LOG_RATIO:
            total += np.exp(scores[g] - best)
    return best + np.log(total)


@kernel
def accumulate_gaussians(
    frames: Floats,
    means: Floats,
    scales: Floats,
    constants: Floats,
    starts: Ints,
    pdfs: Ints,
    precisions: Floats,
    frame_precisions: Floats,
) -> tuple[Floats, Floats, Floats, float]:
    """Each Gaussian's count, sum and sum of squares, and the log-likelihood of all frames.

    Frame t belongs to `pdfs[t]` and is shared among its Gaussians by their posteriors. Unless
    `frame_precisions` is empty, its row t gains their `precisions`, in the same shares.
    """
    num_gaussians, dim = means.shape
    counts = np.zeros(num_gaussians)
    sums = np.zeros((num_gaussians, dim))
    squares = np.zeros((num_gaussians, dim))
    scores = np.empty(num_gaussians, np.float32)
    log_likelihood = 0.0
    for t in range(len(frames)):
        first, end = starts[pdfs[t]], starts[pdfs[t] + 1]
        frame = frames[t]
        for g in range(first, end):
            mean, scale = means[g], scales[g]
            distance = np.float32(0.0)
            for d in range(dim):
                z = (frame[d] - mean[d]) * scale[d]
                distance += z * z
            scores[g] = constants[g] - distance
        total = scores[first] if end == first + 1 else _log_sum(scores, first, end)
        log_likelihood += total
        for g in range(first, end):
            if scores[g] - total > NEGLIGIBLE_LOG_RATIO:
                posterior = np.float64(np.exp(scores[g] - total))
                counts[g] += posterior
                sum_row, square_row = sums[g], squares[g]
                for d in range(dim):
                    sum_row[d] += posterior * frame[d]
                    square_row[d] += posterior * frame[d] * frame[d]
                if len(frame_precisions):
                    for d in range(dim):
                        frame_precisions[t, d] += np.float32(posterior) * precisions[g, d]
    return counts, sums, squares, log_likelihood


@kernel
def triangle_products(rows: Floats) -> Floats:
    """Column t is the upper triangle of the outer product of [rows[t], 1] with itself."""
    count, dim = rows.shape
    columns = np.ones((dim + 1, count), rows.dtype)
    for t in range(count):
        for d in range(dim):
            columns[d, t] = rows[t, d]
    products = np.empty(((dim + 1) * (dim + 2) // 2, count), rows.dtype)
    entry = 0
    for i in range(dim + 1):
        for j in range(i, dim + 1):
            for t in range(count):
                products[entry, t] = columns[i, t] * columns[j, t]
            entry += 1
    return products
