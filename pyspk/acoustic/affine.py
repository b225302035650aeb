"""Fitting an affine transform W = [A b]: the one solver behind MLLR, fMLLR and MLLT.

Each maximises, over the rows w of W,

    sum(w @ linear[i] - w @ normal[i] @ w / 2) + frames * log|det A| + log prior(W)

where `frames` is 0 for a transform of the model, which needs no Jacobian.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from pyspk import kernels
from pyspk.arrays import Bools, Floats

FORMS = ("full", "block", "diag")
NUM_BLOCKS = 3  # statics, deltas and delta-deltas
RIDGE = 1e-8  # relative; for statistics that span fewer dimensions than there are
MAX_STEPS = 100
SMALLEST_GAIN = 1e-5  # in log-likelihood per frame
MAX_HALVINGS = 30


@dataclass(frozen=True)
class Prior:
    """W is `mean`, plus each direction times a standard normal number, plus noise in each row."""

    mean: Floats  # (D, D + 1)
    row_precisions: Floats  # (D, D + 1, D + 1), of the noise
    directions: Floats  # (K, D, D + 1)


def identity(dim: int) -> Floats:
    return np.eye(dim, dim + 1)


def flat_prior(dim: int) -> Prior:
    return Prior(identity(dim), np.zeros((dim, dim + 1, dim + 1)), np.zeros((0, dim, dim + 1)))


def free_entries(form: str, dim: int, bias: bool = True) -> Bools:
    count = {"full": 1, "block": NUM_BLOCKS, "diag": dim}[form]
    block_of = np.arange(dim) * count // dim
    return np.column_stack([block_of[:, None] == block_of, np.full(dim, bias)])


def transformed(rows: Floats, transform: Floats) -> Floats:
    if rows.dtype == np.float32:
        return kernels.project(np.ascontiguousarray(rows), np.ascontiguousarray(transform.T, "f"))
    return rows @ transform[:, :-1].T + transform[:, -1]


def square(transform: Floats) -> Floats:
    """The form that acts on vectors with a 1 appended, and so can be multiplied and inverted."""
    return np.vstack([transform, np.eye(len(transform) + 1)[-1]])


def fit_transform(
    normal: Floats, linear: Floats, frames: float, free: Bools, prior: Prior
) -> Floats:
    """Entries that are not `free` are those of the identity."""
    dim = len(linear)
    transform = np.where(free, prior.mean, identity(dim))
    pairs = free[:, :, None] & free[:, None, :]
    rows = (normal + prior.row_precisions) * pairs
    # Marginalising the directions' weights takes a matrix of low rank off the rows' curvature.
    directions = (prior.directions * free).reshape(-1, linear.size)
    coupling = _by_row(prior.row_precisions, prior.directions * free) * free
    coupling = coupling.reshape(-1, linear.size)
    of_weights = np.eye(len(coupling)) + directions @ coupling.T
    slope = (linear - _by_row(normal, transform)) * free
    if not frames:
        return transform + _inverse(rows, coupling, of_weights)(slope)

    weights_covariance = np.linalg.inv(of_weights)

    def curvature(step: Floats) -> Floats:
        shared = weights_covariance @ (coupling @ step.ravel()) @ coupling
        return _by_row(rows, step) - shared.reshape(step.shape)

    cofactors = _log_determinant_gradient(transform) * free
    own_jacobian = frames * cofactors[:, :, None] * cofactors[:, None, :]
    precondition = _inverse(rows + own_jacobian, coupling, of_weights)
    return _conjugate_gradients(transform, slope, frames, free, curvature, precondition)


def _conjugate_gradients(
    transform: Floats,
    slope: Floats,
    frames: float,
    free: Bools,
    curvature: Callable[[Floats], Floats],
    precondition: Callable[[Floats], Floats],
) -> Floats:
    """`slope` and `curvature` are those of the quadratic part. Every step gains."""
    step, last_gradient, last_size = np.zeros_like(slope), np.zeros_like(slope), np.inf
    for _ in range(MAX_STEPS):
        by_determinant = _log_determinant_gradient(transform)
        gradient = slope + frames * by_determinant * free
        scaled = precondition(gradient)
        if not (size := float(np.vdot(gradient, scaled))) > SMALLEST_GAIN * frames:
            break
        step = scaled + max(np.vdot(gradient - last_gradient, scaled) / last_size, 0) * step
        if np.vdot(gradient, step) <= 0:
            step = scaled
        last_gradient, last_size, bent = gradient, size, curvature(step)
        relative = by_determinant[:, :-1].T @ step[:, :-1]
        rise, bend = np.vdot(slope, step), np.vdot(step, bent)
        length = np.vdot(gradient, step) / (bend + frames * abs(np.vdot(relative, relative.T)))
        for _ in range(MAX_HALVINGS):
            sign, log_ratio = np.linalg.slogdet(np.eye(len(relative)) + length * relative)
            if sign > 0 and length * (rise - length * bend / 2) + frames * log_ratio > 0:
                break
            length /= 2
        else:
            break
        transform, slope = transform + length * step, slope - length * bent
    return transform


def _inverse(rows: Floats, coupling: Floats, of_weights: Floats) -> Callable[[Floats], Floats]:
    """Of `rows - coupling.T @ inv(of_weights) @ coupling`, by Woodbury's identity."""
    diagonal = np.einsum("ijj->ij", rows)
    ridge = RIDGE * diagonal + (diagonal == 0)
    inverses = np.linalg.inv(rows + ridge[:, :, None] * np.eye(rows.shape[1]))
    solved = _by_row(inverses, coupling.reshape(-1, *diagonal.shape)).reshape(coupling.shape)
    core = np.linalg.inv(of_weights - coupling @ solved.T)

    def solve(target: Floats) -> Floats:
        shared = core @ (solved @ target.ravel()) @ solved
        return _by_row(inverses, target) + shared.reshape(target.shape)

    return solve


def _by_row(matrices: Floats, transforms: Floats) -> Floats:
    """Row i of each transform through `matrices[i]`."""
    return (matrices @ transforms[..., None])[..., 0]


def _log_determinant_gradient(transform: Floats) -> Floats:
    gradient = np.zeros_like(transform)
    gradient[:, :-1] = np.linalg.inv(transform[:, :-1]).T
    return gradient
