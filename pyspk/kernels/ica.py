"""The Infomax update by the natural gradient: dW = (I - 2 E[tanh(u) u']) W, with u = W x."""

from typing import Any

import numpy as np

from pyspk.arrays import Floats
from pyspk.kernels.jit import kernel
from pyspk.kernels.simd import LANES, clamp, load, splat, store

BLOCK = 4 * LANES  # frames in registers at once
BLOCKS_PER_FLUSH = 64  # float32 sums move to float64 before their rounding reaches the tolerance
TANH_SATURATES = 7.5
FIRST_RATE = 0.4
LARGEST_STEP = 0.3  # Frobenius norm; below 1, so that W stays invertible


@kernel
def _tanh(u: Any) -> Any:
    """A minimax ratio of polynomials, within 3e-6 of tanh everywhere."""
    u = clamp(u, splat(-TANH_SATURATES), splat(TANH_SATURATES))
    s = u * u
    above = (splat(3.72881735e-6) * s + splat(2.23624256e-3)) * s + splat(1.22587860e-1)
    below = (splat(1.37813171e-4) * s + splat(2.08871736e-2)) * s + splat(4.55910629e-1)
    return u * (above * s + splat(1.0)) / (below * s + splat(1.0))


@kernel
def _blocks(frames: Floats) -> Floats:
    """(blocks, D, BLOCK). The zeros that pad the last block add nothing to any sum."""
    num_frames, dim = frames.shape
    blocks = np.zeros(((num_frames + BLOCK - 1) // BLOCK, dim, BLOCK), np.float32)
    for t in range(num_frames):
        for d in range(dim):
            blocks[t // BLOCK, d, t % BLOCK] = frames[t, d]
    return blocks


@kernel
def _relative_gradient(blocks: Floats, num_frames: int, unmixing: Floats) -> Floats:
    dim = len(unmixing)
    weights = unmixing.astype(np.float32)
    sources = np.empty((dim, BLOCK), np.float32)
    products = np.zeros((dim, dim, LANES), np.float32)
    gradient = np.eye(dim)
    for block in range(len(blocks)):
        for i in range(dim):
            u0 = u1 = u2 = u3 = splat(0.0)
            for j in range(dim):
                weight = splat(weights[i, j])
                u0 = u0 + weight * load(blocks, (block, j, 0))
                u1 = u1 + weight * load(blocks, (block, j, LANES))
                u2 = u2 + weight * load(blocks, (block, j, 2 * LANES))
                u3 = u3 + weight * load(blocks, (block, j, 3 * LANES))
            store(sources, (i, 0), u0)
            store(sources, (i, LANES), u1)
            store(sources, (i, 2 * LANES), u2)
            store(sources, (i, 3 * LANES), u3)
        for i in range(dim):
            y0, y1 = _tanh(load(sources, (i, 0))), _tanh(load(sources, (i, LANES)))
            y2, y3 = _tanh(load(sources, (i, 2 * LANES))), _tanh(load(sources, (i, 3 * LANES)))
            for j in range(dim):
                total = load(products, (i, j, 0))
                total = total + y0 * load(sources, (j, 0)) + y1 * load(sources, (j, LANES))
                total = total + y2 * load(sources, (j, 2 * LANES))
                store(products, (i, j, 0), total + y3 * load(sources, (j, 3 * LANES)))
        if (block + 1) % BLOCKS_PER_FLUSH == 0 or block + 1 == len(blocks):
            for i in range(dim):
                for j in range(dim):
                    for lane in range(LANES):
                        gradient[i, j] -= 2.0 * products[i, j, lane] / num_frames
                        products[i, j, lane] = 0.0
    return gradient


@kernel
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
    blocks = _blocks(frames)
    unmixing, step = start.copy(), np.zeros((dim, dim))
    rate, run, iteration = FIRST_RATE, 0, 0
    while True:
        gradient = _relative_gradient(blocks, len(frames), unmixing)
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
