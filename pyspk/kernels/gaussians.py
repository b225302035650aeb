"""Scoring mixtures of diagonal Gaussians, with one frame in each vector lane.

A model is a tuple (shifts, scales, constants, starts). Gaussians `starts[p]` to `starts[p + 1]`
make up pdf `p`, and `log p(x) = constants[g] - sum((x * scales[g] - shifts[g]) ** 2)`.
"""

import numpy as np

from pyspk.arrays import Floats, Ints
from pyspk.kernels.elementary import exp, log
from pyspk.kernels.jit import helper, inner, kernel
from pyspk.kernels.matrices import cleared, lay_across, lay_down, padded, scratch
from pyspk.kernels.simd import (
    LANES,
    WIDE,
    Lanes,
    load_wide,
    maximum,
    splat_wide,
    store,
)

Model = tuple[Floats, Floats, Floats, Ints]


@helper
def largest_mixture(model: Model) -> int:
    starts, largest = model[3], 1
    for pdf in range(len(starts) - 1):
        largest = max(largest, np.int64(starts[pdf + 1] - starts[pdf]))
    return largest


@inner
def _score_gaussian(model: Model, g: int, block: Floats) -> Lanes:
    shifts, scales, constants, _ = model
    score = splat_wide(constants[g])
    for d in range(shifts.shape[1]):
        distance = load_wide(block, (d, 0)) * scales[g, d] - shifts[g, d]
        score -= distance * distance
    return score


@inner
def score_pdf(model: Model, pdf: int, block: Floats, each: Floats) -> Lanes:
    """Of the WIDE frames in the columns of `block`. `each` is scratch, with a row a Gaussian."""
    first, end = model[3][pdf], model[3][pdf + 1]
    best = splat_wide(-np.inf)
    for g in range(first, end):
        score = _score_gaussian(model, g, block)
        best = maximum(score, best)
        store(each, (g - first, 0), score)
    if end - first == 1:
        return best
    relative = splat_wide(0.0)
    for row in range(end - first):
        relative += exp(load_wide(each, (row, 0)) - best)
    return best + log(relative)


@kernel
def score_mixtures(frames: Floats, model: Model) -> Floats:
    """Log-likelihoods, (frames, pdfs)."""
    (num_frames, dim), num_pdfs = frames.shape, len(model[3]) - 1
    scores = np.empty((num_frames, num_pdfs), np.float32)
    square, block = scratch(LANES, dim), cleared(padded(dim), WIDE)
    each, by_pdf = scratch(largest_mixture(model), WIDE), cleared(padded(num_pdfs), WIDE + LANES)
    by_frame = scratch(LANES, num_pdfs)
    for first in range(0, num_frames, WIDE):
        end = min(first + WIDE, num_frames)
        lay_across(frames, first, end, square, block)
        for pdf in range(num_pdfs):
            store(by_pdf, (pdf, 0), score_pdf(model, pdf, block, each))
        lay_down(by_pdf, end - first, by_frame, scores, first)
    return scores
