"""Conjugate gradients for an affine transform W = [A b] under a quadratic plus frames * log|det A|.

An operator is a tuple (rows, coupling, core). It multiplies row i of a step by `rows[i]`, and
adds `coupling.T @ core @ coupling` times the flattened step.
"""

import numpy as np

from pyspk.arrays import Bools, Floats
from pyspk.kernels.jit import helper, inner, kernel, plain
from pyspk.kernels.simd import LANES, load, load_first, splat_double, store, store_first

Operator = tuple[Floats, Floats, Floats]

STEP = LANES // 2
MAX_STEPS = 100
SMALLEST_GAIN = 1e-5  # in log-likelihood per frame
MAX_HALVINGS = 30


@plain
def _dot(first: Floats, second: Floats) -> float:
    total = 0.0
    for n in range(len(first)):
        total += first[n] * second[n]
    return total


@plain
def _add(target: Floats, factor: float, other: Floats) -> None:
    for n in range(len(target)):
        target[n] += factor * other[n]


@inner
def _combine(weights: Floats, rows: Floats, result: Floats) -> None:
    """`result = weights @ rows`, for as many columns as `result` has."""
    for j in range(0, len(result), STEP):
        even = odd = splat_double(0.0)
        for k in range(len(weights)):
            even, odd = odd, even + weights[k] * load_first(rows, (k, j), len(result) - j)
        store_first(result, (j,), even + odd, len(result) - j)


@kernel
def apply_operator(operator: Operator, step: Floats) -> Floats:
    (rows, coupling, core), result = operator, np.empty(step.shape)
    for i in range(len(step)):
        _combine(step[i], rows[i], result[i])
    along = np.array([_dot(coupling[k], step.ravel()) for k in range(len(core))], np.float64)
    for k in range(len(core)):
        _add(result.ravel(), _dot(core[k], along), coupling[k])
    return result


@helper
def _inverted(matrix: Floats) -> tuple[Floats, float, float]:
    """The inverse of the square on the left, then the sign and the log of its determinant.

    The inverse is wider than it is high, to whole vectors.
    """
    size, sign, log_size = len(matrix), 1.0, 0.0
    work, swaps = np.zeros((size, (size + STEP - 1) // STEP * STEP)), np.empty(size, np.int64)
    for i in range(size):
        _add(work[i, :size], 1.0, matrix[i])
    for k in range(size):
        pivot = k
        for i in range(k + 1, size):
            pivot = i if abs(work[i, k]) > abs(work[pivot, k]) else pivot
        swaps[k], value, work[pivot, k] = pivot, work[pivot, k], 1.0
        sign *= np.sign(value) * (1 if pivot == k else -1)
        log_size += np.log(abs(value))
        for j in range(0, size, STEP):
            scaled = load(work, (pivot, j)) * (1 / value)
            store(work, (pivot, j), load(work, (k, j)))
            store(work, (k, j), scaled)
        work[k, k] += 1.0  # so that each row's entry in this column gives way to its new value
        for i in range(size):
            factor = work[i, k] * (i != k)
            for j in range(0, size, STEP):
                store(work, (i, j), load(work, (i, j)) - factor * load(work, (k, j)))
        work[k, k] = 1 / value
    for k in range(size - 1, -1, -1):
        for i in range(size if swaps[k] != k else 0):
            work[i, k], work[i, swaps[k]] = work[i, swaps[k]], work[i, k]
    return work, sign, log_size


@kernel
def ascend(
    start: Floats, slope: Floats, frames: float, free: Bools, curvature: Operator, inverse: Operator
) -> Floats:
    """`slope` and `curvature` are those of the quadratic at `start`, and `inverse` is near that of
    the whole curvature. Every step gains.
    """
    transform, slope, dim = start.copy(), slope.copy(), len(start)
    step, last_gradient, last_size = np.zeros(start.shape), np.zeros(start.shape), np.inf
    undone, sign, log_size = _inverted(transform)
    relative = np.empty((dim, dim))
    for _ in range(MAX_STEPS):
        gradient = slope.copy()
        for i in range(dim):
            for j in range(dim):
                gradient[i, j] += frames * undone[j, i] * free[i, j]
        scaled = apply_operator(inverse, gradient)
        size = _dot(gradient.ravel(), scaled.ravel())
        if not size > SMALLEST_GAIN * frames:
            break
        kept = max((size - _dot(last_gradient.ravel(), scaled.ravel())) / last_size, 0.0)
        if size + kept * _dot(gradient.ravel(), step.ravel()) > 0:
            _add(scaled.ravel(), kept, step.ravel())
        step, last_gradient, last_size = scaled, gradient, size
        bent, twist = apply_operator(curvature, step), 0.0
        for i in range(dim):
            _combine(undone[i, :dim], step, relative[i])
        for i in range(dim):
            for j in range(dim):
                twist += relative[i, j] * relative[j, i]
        rise, bend = _dot(slope.ravel(), step.ravel()), _dot(step.ravel(), bent.ravel())
        length = _dot(gradient.ravel(), step.ravel()) / (bend + frames * abs(twist))
        for _ in range(MAX_HALVINGS):
            moved = transform.copy()
            _add(moved.ravel(), length, step.ravel())
            undone, new_sign, new_log_size = _inverted(moved)
            gain = length * (rise - length * bend / 2) + frames * (new_log_size - log_size)
            if new_sign == sign and gain > 0:
                break
            length /= 2
        else:
            break
        transform, log_size = moved, new_log_size
        _add(slope.ravel(), -length, bent.ravel())
    return transform
