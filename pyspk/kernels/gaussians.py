"""Scoring and statistics for mixtures of diagonal Gaussians.

Both take a model as four arrays. Gaussians `starts[p]` to `starts[p + 1]` make up pdf `p`, and
`log p(x) = constants[g] - sum(((x - means[g]) * scales[g]) ** 2)`.
"""

import numpy as np

from pyspk.arrays import Floats, Ints
from pyspk.kernels.jit import kernel
from pyspk.kernels.simd import LANES, load, splat, store

FRAMES_AT_ONCE = 4
NEGLIGIBLE_LOG_RATIO = -16.0  # below float32's precision


@kernel
def _pack(means: Floats, scales: Floats, constants: Floats, chosen: Ints) -> tuple[Floats, Floats]:
    """Lays the chosen Gaussians side by side, one in each lane."""
    dim = means.shape[1]
    num_blocks = (len(chosen) + LANES - 1) // LANES
    packed = np.zeros((num_blocks, dim, 2, LANES), np.float32)
    packed_constants = np.zeros((num_blocks, LANES), np.float32)
    for position in range(len(chosen)):
        block, lane, gaussian = position // LANES, position % LANES, chosen[position]
        packed_constants[block, lane] = constants[gaussian]
        for d in range(dim):
            packed[block, d, 0, lane] = scales[gaussian, d]
            packed[block, d, 1, lane] = scales[gaussian, d] * means[gaussian, d]
    return packed, packed_constants


@kernel
def _score_packed(frames: Floats, packed: Floats, constants: Floats) -> Floats:
    num_frames, dim = frames.shape
    scores = np.empty((num_frames, len(packed) * LANES), np.float32)
    last = num_frames - 1
    for t0 in range(0, num_frames, FRAMES_AT_ONCE):
        t1, t2, t3 = min(t0 + 1, last), min(t0 + 2, last), min(t0 + 3, last)
        x0, x1, x2, x3 = frames[t0], frames[t1], frames[t2], frames[t3]
        for block in range(len(packed)):
            sum0 = sum1 = sum2 = sum3 = load(constants, (block, 0))
            for d in range(dim):
                scale, shift = load(packed, (block, d, 0, 0)), load(packed, (block, d, 1, 0))
                z0, z1 = splat(x0[d]) * scale - shift, splat(x1[d]) * scale - shift
                z2, z3 = splat(x2[d]) * scale - shift, splat(x3[d]) * scale - shift
                sum0, sum1 = sum0 - z0 * z0, sum1 - z1 * z1
                sum2, sum3 = sum2 - z2 * z2, sum3 - z3 * z3
            store(scores, (t0, block * LANES), sum0)
            store(scores, (t1, block * LANES), sum1)
            store(scores, (t2, block * LANES), sum2)
            store(scores, (t3, block * LANES), sum3)
    return scores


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
def score_mixtures(
    frames: Floats, means: Floats, scales: Floats, constants: Floats, starts: Ints, pdfs: Ints
) -> Floats:
    """Log-likelihoods (frames, columns): column i is for `pdfs[i]`, and any more are padding."""
    ends = np.zeros(len(pdfs) + 1, np.int64)
    for i in range(len(pdfs)):
        ends[i + 1] = ends[i] + starts[pdfs[i] + 1] - starts[pdfs[i]]
    chosen = np.empty(ends[-1], np.int64)
    for i in range(len(pdfs)):
        for position in range(ends[i], ends[i + 1]):
            chosen[position] = starts[pdfs[i]] + position - ends[i]
    packed, packed_constants = _pack(means, scales, constants, chosen)
    scores = _score_packed(frames, packed, packed_constants)
    if len(chosen) > len(pdfs):
        for t in range(len(frames)):
            row = scores[t]
            for i in range(len(pdfs)):
                row[i] = _log_sum(row, ends[i], ends[i + 1])  # i <= ends[i]: safe in place
    return scores


@kernel
def accumulate_gaussians(
    frames: Floats, means: Floats, scales: Floats, constants: Floats, starts: Ints, pdfs: Ints
) -> tuple[Floats, Floats, Floats, float]:
    """Each Gaussian's count, sum and sum of squares, and the log-likelihood of all frames.

    Frame t belongs to `pdfs[t]` and is shared among its Gaussians by their posteriors.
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
    return counts, sums, squares, log_likelihood
