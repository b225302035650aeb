"""Fitting an affine transform W = [A b]: the one solver behind MLLR, fMLLR and MLLT.

Each maximises, over the rows w of W,

    sum(w @ linear[i] - w @ normal[i] @ w / 2) + frames * log|det A| + log prior(W)

where `frames` is 0 for a transform of the model, which needs no Jacobian.
"""

from dataclasses import dataclass

import numpy as np

from pyspk import kernels
from pyspk.arrays import Bools, Floats

FORMS = ("full", "block", "diag")
NUM_BLOCKS = 3  # statics, deltas and delta-deltas
RIDGE = 1e-8  # relative; for statistics that span fewer dimensions than there are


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
    transform = np.ascontiguousarray(np.where(free, prior.mean, identity(dim)))
    pairs = free[:, :, None] & free[:, None, :]
    rows = np.multiply(normal + prior.row_precisions, pairs, order="C")
    # Marginalising the directions' weights takes a matrix of low rank off the rows' curvature.
    directions = (prior.directions * free).reshape(-1, linear.size)
    coupling = _by_row(prior.row_precisions, prior.directions * free) * free
    coupling = coupling.reshape(-1, linear.size)
    of_weights = np.eye(len(coupling)) + directions @ coupling.T
    slope = np.multiply(linear - _by_row(normal, transform), free, order="C")
    if not frames:
        return transform + kernels.apply_operator(_inverse(rows, coupling, of_weights), slope)
    cofactors = np.pad(np.linalg.inv(transform[:, :-1]).T, ((0, 0), (0, 1))) * free
    own_jacobian = frames * cofactors[:, :, None] * cofactors[:, None, :]
    curvature = rows, coupling, -np.linalg.inv(of_weights)
    inverse = _inverse(rows + own_jacobian, coupling, of_weights)
    return kernels.ascend(transform, slope, float(frames), free, curvature, inverse)


def _inverse(rows: Floats, coupling: Floats, of_weights: Floats) -> tuple[Floats, Floats, Floats]:
    """Of `rows - coupling.T @ inv(of_weights) @ coupling`, by Woodbury's identity."""
    diagonal = np.einsum("ijj->ij", rows)
    ridge = RIDGE * diagonal + (diagonal == 0)
    inverses = np.linalg.inv(rows + ridge[:, :, None] * np.eye(rows.shape[1]))
    solved = _by_row(inverses, coupling.reshape(-1, *diagonal.shape)).reshape(coupling.shape)
    return inverses, solved, np.linalg.inv(of_weights - coupling @ solved.T)


def _by_row(matrices: Floats, transforms: Floats) -> Floats:
    """Row i of each transform through `matrices[i]`."""
    return (matrices @ transforms[..., None])[..., 0]
