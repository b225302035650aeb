"""Maximum-likelihood linear regression of a model's means: mean' = A mean + b."""

from dataclasses import replace

import numpy as np

from pyspk.acoustic.statistics import Statistics
from pyspk.arrays import Floats
from pyspk.kaldi.model import Mixtures

FORMS = ("full", "diag")
# A full matrix has 1,560 parameters, which a few words cannot fix. So the speaker is credited
# with this many extra frames, spread over all Gaussians, that lie on the unadapted means.
PRIOR_FRAMES = 500.0
RIDGE = 1e-8  # relative; for models with fewer Gaussians than dimensions


class MeanRegression:
    """Estimates transforms [A b] of one model's means, with A full or diagonal."""

    def __init__(self, mixtures: Mixtures, form: str, prior_frames: float = PRIOR_FRAMES) -> None:
        self._mixtures = mixtures
        self._prior_count = prior_frames / len(mixtures.weights)
        self._extended = np.column_stack([mixtures.means, np.ones(len(mixtures.means))])
        size = mixtures.dim + 1
        # Row i of the transform has a normal matrix: a weighted sum of the extended means' outer
        # products. Only the entries that the form uses are worked out, and each only once.
        if form == "full":
            self._free = np.tile(np.arange(size), (size - 1, 1))
            left, right = np.triu_indices(size)
        else:
            self._free = np.column_stack([np.arange(size - 1), np.full(size - 1, size - 1)])
            left, right = np.nonzero(np.eye(size, dtype=bool) | (np.arange(size) == size - 1))
        self._products = self._extended[:, left] * self._extended[:, right]
        entry_of = np.zeros((size, size), np.int64)
        entry_of[left, right] = entry_of[right, left] = np.arange(len(left))
        self._rows = np.arange(size - 1)[:, None]
        self._entries = entry_of[self._free[:, :, None], self._free[:, None, :]]

    def estimate(self, statistics: Statistics) -> Floats:
        """D x (D + 1), with the bias last."""
        mixtures, counts = self._mixtures, statistics.counts[:, None]
        weights = (counts + self._prior_count) / mixtures.variances
        normal = (weights.T @ self._products)[self._rows[:, :, None], self._entries]
        diagonal = np.einsum("ijj->ij", normal)
        diagonal += RIDGE * (diagonal + RIDGE)
        # Solved for the change from the identity, which is what the prior and the ridge pull to.
        residuals = (statistics.sums - counts * mixtures.means) / mixtures.variances
        pull = (residuals.T @ self._extended)[self._rows, self._free]
        transform = np.eye(mixtures.dim, mixtures.dim + 1)
        transform[self._rows, self._free] += np.linalg.solve(normal, pull[:, :, None])[:, :, 0]
        return transform


def transform_means(mixtures: Mixtures, transform: Floats) -> Mixtures:
    return replace(mixtures, means=mixtures.means @ transform[:, :-1].T + transform[:, -1])
