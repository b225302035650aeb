"""Statistics of frames that are each given a pdf, and shared among its Gaussians by posterior.

The frames of one pdf are taken together, which turns the sums into matrix products. A frame
whose pdf is -1 is left out.
"""

import numpy as np

from pyspk.arrays import Floats, Ints
from pyspk.kernels.elementary import exp, log
from pyspk.kernels.gaussians import Model, largest_mixture
from pyspk.kernels.jit import helper, inner, kernel
from pyspk.kernels.matrices import cleared, copy_row, multiply, padded, scratch
from pyspk.kernels.simd import (
    LANES,
    load,
    load_first,
    maximum,
    splat,
    store,
    store_first,
    total,
    transpose,
    where_less,
)

FRAMES_AT_ONCE = 32
GAUSSIANS_AT_ONCE = 48  # whose float32 sums are added before they join the float64 total


@helper
def _by_pdf(pdfs: Ints, num_pdfs: int) -> tuple[Ints, Ints]:
    """The frames in the order of their pdfs, and where each pdf's start."""
    starts = np.zeros(num_pdfs + 3, np.int64)
    for pdf in pdfs:
        starts[pdf + 3] += 1
    for place in range(3, len(starts)):
        starts[place] += starts[place - 1]
    order = np.empty(len(pdfs), np.uint32)
    for t, pdf in enumerate(pdfs):
        order[starts[pdf + 2]] = t
        starts[pdf + 2] += 1
    return order, starts[1:]


@helper
def _workspace(model: Model) -> tuple[Floats, Floats, Floats, Floats]:
    dim, lanes = model[0].shape[1], scratch(1, LANES)
    for lane in range(LANES):
        lanes[0, lane] = lane
    shares = scratch(largest_mixture(model), FRAMES_AT_ONCE)
    return shares, scratch(LANES, dim), cleared(padded(dim), LANES), lanes


@inner
def _share(
    frames: Floats, chosen: Ints, model: Model, pdf: int, workspace: tuple[Floats, ...]
) -> float:
    """Puts the chosen frames' posteriors in the first of `workspace`; returns their likelihood."""
    (shifts, scales, constants, starts), (shares, square, block, lanes) = model, workspace
    first, end, dim, log_likelihood = starts[pdf], starts[pdf + 1], shifts.shape[1], 0.0
    for t in range(0, len(chosen), LANES):
        for lane in range(LANES):
            copy_row(frames, chosen[min(t + lane, len(chosen) - 1)], square, lane)
        for d in range(0, dim, LANES):
            transpose(square, (0, d), square.shape[1], block, (d, 0))
        best = splat(-np.inf)
        for g in range(first, end):
            even, odd = splat(constants[g]), splat(0.0)  # two sums hide some of the latency
            for d in range(dim):
                distance = load(block, (d, 0)) * scales[g, d] - shifts[g, d]
                even, odd = odd, even - distance * distance
            best = maximum(even + odd, best)
            store(shares, (g - first, t), even + odd)
        relative = splat(0.0)
        for row in range(end - first):
            share = exp(load(shares, (row, t)) - best)
            relative += share
            store(shares, (row, t), share)
        is_used = where_less(load(lanes, (0, 0)), len(chosen) - t, 1.0, 0.0)
        scale = is_used / relative
        for row in range(end - first):
            store(shares, (row, t), load(shares, (row, t)) * scale)
        log_likelihood += total(is_used * (best + log(relative)))
    return log_likelihood


@kernel
def gaussian_moments(
    frames: Floats, pdfs: Ints, model: Model
) -> tuple[Floats, Floats, Floats, float]:
    """Each Gaussian's count, sum and sum of squares, and the log-likelihood of all frames."""
    (size, dim), starts, workspace = model[0].shape, model[3], _workspace(model)
    counts, sums, squares = np.zeros(size), np.zeros((size, dim)), np.zeros((size, dim))
    shares, log_likelihood = workspace[0], 0.0
    powers, moments = cleared(FRAMES_AT_ONCE + 1, 2 * dim + LANES), scratch(len(shares), 2 * dim)
    order, bounds = _by_pdf(pdfs, len(starts) - 1)
    for pdf in range(len(starts) - 1):
        if bounds[pdf] == bounds[pdf + 1]:
            continue
        # float32 sums are taken about one of the frames, so that a large mean costs no precision.
        first, count, origin = starts[pdf], starts[pdf + 1] - starts[pdf], order[bounds[pdf]]
        for start in range(bounds[pdf], bounds[pdf + 1], FRAMES_AT_ONCE):
            chosen = order[start : min(start + FRAMES_AT_ONCE, bounds[pdf + 1])]
            log_likelihood += _share(frames, chosen, model, pdf, workspace)
            for power in range(2):
                for d in range(0, dim, LANES):
                    centre = load_first(frames, (origin, d), dim - d)
                    for row, t in enumerate(chosen):
                        offset = load_first(frames, (t, d), dim - d) - centre
                        store(powers, (row, power * dim + d), offset * offset if power else offset)
            used = shares[:count, : len(chosen)]
            multiply(moments, used, powers[:, : moments.shape[1]], start > bounds[pdf])
            for row in range(count):
                for t in range(0, len(chosen), LANES):
                    counts[first + row] += total(load(shares, (row, t)))
        for row in range(count):
            g = first + row
            weight, linear, quadratic = counts[g], moments[row], moments[row, dim:]
            for d in range(dim):
                middle = np.float64(frames[origin, d])
                sums[g, d] = linear[d] + weight * middle
                squares[g, d] = quadratic[d] + middle * (2.0 * linear[d] + weight * middle)
    return counts, sums, squares, log_likelihood


@kernel
def cmvn_moments(frames: Floats, offsets: Ints) -> Floats:
    """Of each utterance, in Kaldi's layout."""
    dim = frames.shape[1]
    moments = np.zeros((len(offsets) - 1, 2, dim + 1))
    for i in range(len(moments)):
        moments[i, 0, dim] = offsets[i + 1] - offsets[i]
        for t in range(np.uint64(offsets[i]), np.uint64(offsets[i + 1])):
            for d in range(dim):
                moments[i, 0, d] += frames[t, d]
                moments[i, 1, d] += np.float64(frames[t, d]) ** 2
    return moments


@inner
def _triangle(extended: Floats, size: int, products: Floats, row: int) -> None:
    """The lower triangle of a vector's outer product with itself. Each line overruns the next."""
    for i in range(size):
        for j in range(0, i + 1, LANES):
            store(
                products, (row, i * (i + 1) // 2 + j), load(extended, (row, j)) * extended[row, i]
            )


@kernel
def transform_moments(
    frames: Floats, seen: Floats, pdfs: Ints, model: Model, precisions: Floats
) -> tuple[Floats, Floats]:
    """Statistics of `frames` with a 1 appended, shared out as the model shares `seen`.

    They are each Gaussian's sum, and for each dimension the lower triangle of the outer products
    under the Gaussians' `precisions` in it. Summing by Gaussian first spares most of the work.
    """
    (size, dim), starts, workspace = model[0].shape, model[3], _workspace(model)
    entries, shares = (dim + 1) * (dim + 2) // 2, workspace[0]
    sums, scatter = np.zeros((size, dim + 1)), np.zeros((dim, entries))
    extended, products = cleared(FRAMES_AT_ONCE, dim + 1), cleared(FRAMES_AT_ONCE, entries + LANES)
    room = GAUSSIANS_AT_ONCE + len(shares)
    by_gaussian, weights, part = scratch(room, entries), scratch(room, dim), scratch(dim, entries)
    order, bounds = _by_pdf(pdfs, len(starts) - 1)
    waiting = 0
    for pdf in range(len(starts) - 1):
        first, count = starts[pdf], np.int64(starts[pdf + 1] - starts[pdf])
        for start in range(bounds[pdf], bounds[pdf + 1], FRAMES_AT_ONCE):
            chosen = order[start : min(start + FRAMES_AT_ONCE, bounds[pdf + 1])]
            _share(seen, chosen, model, pdf, workspace)
            for row, t in enumerate(chosen):
                copy_row(frames, t, extended, row)
                extended[row, dim] = 1.0
            for row in range(len(chosen)):
                _triangle(extended, dim + 1, products, row)
            used, whole = shares[:count, : len(chosen)], products[:, : part.shape[1]]
            multiply(by_gaussian[waiting:], used, whole, start > bounds[pdf])
        for g in range(first, first + count * (bounds[pdf] < bounds[pdf + 1])):
            copy_row(precisions, g, weights, waiting)
            last_line = by_gaussian[waiting, entries - dim - 1 :]
            for d in range(dim + 1):
                sums[g, d] = last_line[d]
            waiting += 1
        if waiting >= GAUSSIANS_AT_ONCE or (waiting and pdf == len(starts) - 2):
            multiply(part, weights[:waiting, :dim].T, by_gaussian, False)
            for d in range(dim):
                for entry in range(entries):
                    scatter[d, entry] += part[d, entry]
            waiting = 0
    return sums, scatter


@kernel
def triangle_products(rows: Floats) -> Floats:
    """Row t is the lower triangle of the outer product of [rows[t], 1] with itself, in float64."""
    count, dim = rows.shape
    products, extended = np.empty((count, (dim + 1) * (dim + 2) // 2)), np.ones(dim + 1)
    for t in range(count):
        for d in range(dim):
            extended[d] = rows[t, d]
        for i in range(dim + 1):
            for j in range(0, i + 1, LANES // 2):
                line = load_first(extended, (j,), i + 1 - j) * extended[i]
                store_first(products, (t, i * (i + 1) // 2 + j), line, i + 1 - j)
    return products
