"""The Infomax update by the natural gradient: dW = (I - 2 E[tanh(u) u']) W, with u = W x."""

import numpy as np

from pyspk.arrays import Floats
from pyspk.kernels.elementary import tanh
from pyspk.kernels.jit import kernel, plain
from pyspk.kernels.matrices import cleared, multiply, scratch
from pyspk.kernels.simd import LANES, load, splat, store

FRAMES_AT_ONCE = 72
BLOCKS_PER_FLUSH = 16  # float32 sums move to float64 before their rounding reaches the tolerance
FIRST_RATE = 0.4
LARGEST_STEP = 0.3  # Frobenius norm; below 1, so that W stays invertible


@kernel
def infomax_moments(frames: Floats, unmixing: Floats) -> tuple[Floats, Floats]:
    """The relative gradient I - 2 E[y u'] for y = tanh(u), and the rows E[u²], E[y²], E[y² u²]."""
    num_frames, dim = frames.shape
    weights, sums = cleared(dim, dim), cleared(dim + 3, dim)
    for i in range(dim):
        for j in range(dim):
            weights[j, i] = unmixing[i, j]
    sources, squashed = scratch(FRAMES_AT_ONCE, dim), scratch(FRAMES_AT_ONCE, dim)
    gradient, powers = np.zeros((dim, dim)), np.zeros((3, dim))
    for block, first in enumerate(range(0, num_frames, FRAMES_AT_ONCE), 1):
        count = min(FRAMES_AT_ONCE, num_frames - first)
        multiply(sources, frames[first : first + count], weights, False)
        for d in range(0, dim, LANES):
            of_u = of_y = of_both = splat(0.0)
            for t in range(count):
                u = load(sources, (t, d))
                y = tanh(u)
                store(squashed, (t, d), y)
                of_u, of_y, of_both = of_u + u * u, of_y + y * y, of_both + (u * u) * (y * y)
            for row, part in enumerate((of_u, of_y, of_both), dim):
                store(sums, (row, d), load(sums, (row, d)) + part)
        multiply(sums, squashed[:count, :dim].T, sources, True)
        if block % BLOCKS_PER_FLUSH == 0 or first + count == num_frames:
            for j in range(dim):
                for i in range(dim):
                    gradient[i, j] -= 2.0 * sums[i, j] / num_frames
                for row in range(3):
                    powers[row, j] += sums[dim + row, j] / num_frames
            sums[:] = 0.0
    for i in range(dim):
        gradient[i, i] += 1.0
    return gradient, powers


@plain
def _inner(first: Floats, second: Floats) -> float:
    total = 0.0
    for i in range(len(first)):
        for j in range(len(first)):
            total += first[i, j] * second[i, j]
    return total


@kernel
def infomax(
    frames: Floats, start: Floats, tolerance: float, max_iterations: int
) -> tuple[Floats, int, float]:
    """Iterates from `start` until no entry of I - 2 E[tanh(u) u'] exceeds `tolerance`.

    `frames` is (N, D) with zero mean. Returns W, the updates made, and the largest entry left.

    Nearly Gaussian sources leave the objective almost flat along rotations, so steps carry
    momentum, which is dropped whenever it points downhill. The fixed points are the plain rule's.
    """
    dim = len(start)
    unmixing, step = start.copy(), np.zeros((dim, dim))
    rate, run, iteration = FIRST_RATE, 0, 0
    while True:
        gradient, _ = infomax_moments(frames, unmixing)
        residual = 0.0
        for i in range(dim):
            for j in range(dim):
                residual = max(residual, abs(gradient[i, j]))
        if residual <= tolerance or iteration == max_iterations:
            return unmixing, iteration, residual
        if _inner(gradient, step) < 0.0:
            if run <= 2:  # overshooting with hardly any momentum: the rate is too high
                rate *= 0.7
            run = 0
        momentum = run / (run + 3.0)
        for i in range(dim):
            for j in range(dim):
                step[i, j] = momentum * step[i, j] + rate * gradient[i, j]
        shrink = min(1.0, LARGEST_STEP / np.sqrt(_inner(step, step)))
        before = unmixing.copy()
        for i in range(dim):
            for j in range(dim):
                step[i, j] *= shrink
                for k in range(dim):
                    unmixing[i, k] += step[i, j] * before[j, k]
        run, iteration = run + 1, iteration + 1
