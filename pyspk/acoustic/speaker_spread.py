"""How the training speakers' feature transforms vary: the prior that a model directory keeps."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from pyspk.acoustic.affine import Prior, identity
from pyspk.arrays import Floats
from pyspk.errors import InputError
from pyspk.kaldi.model import Mixtures
from pyspk.kaldi.table import read_archive, write_archive
from pyspk.output import Output

FILE_NAME = "speaker_prior.ark"
# Neighbouring frames say much the same, so one counts for this much of an observation.
FRAME_WEIGHT = 0.1
# The variance of a transform's entry, where the feature that it takes in has a mean square of 1
# and the one that it gives out has a variance of 1 within a Gaussian.
TYPICAL_VARIANCE = 0.01
MAX_SPEAKERS = 200  # that a prior is learned from
MAX_DIRECTIONS = 40
# A speaker with this many frames is half believed; the rest is what is typical.
HALF_BELIEVED_FRAMES = 1000


@dataclass(frozen=True)
class SpeakerSpread:
    mean: Floats  # (D, D + 1)
    variances: Floats  # (D, D + 1), of each entry alone
    directions: Floats  # (K, D, D + 1): the main ways in which all entries move together

    @classmethod
    def typical(cls, mixtures: Mixtures) -> Self:
        """What to expect without training speakers, from the scales of the features alone."""
        within, dim = mixtures.variances.mean(axis=0), mixtures.dim
        mean_squares = np.append(within + np.mean(mixtures.means**2, axis=0), 1.0)
        variances = TYPICAL_VARIANCE * np.outer(within, 1 / mean_squares)
        return cls(identity(dim), variances, np.zeros((0, dim, dim + 1)))

    @classmethod
    def learn(cls, mixtures: Mixtures, speakers: Sequence[tuple[Floats, float]]) -> Self:
        """From each speaker's transform, and the number of frames behind it."""
        transforms = np.array([transform for transform, _ in speakers], np.float64)
        typical, count = cls.typical(mixtures), len(speakers)
        # The typical spread counts as one more speaker, so that a single one teaches no certainty.
        mean = (transforms.sum(axis=0) + typical.mean) / (count + 1)
        deviations = (transforms - mean) / np.sqrt(count + 1)
        doubt = 1 + sum(HALF_BELIEVED_FRAMES / (HALF_BELIEVED_FRAMES + n) for _, n in speakers)
        variances = np.sum(deviations**2, axis=0) + doubt / (count + 1) * typical.variances
        variances = _pooled_off_diagonal(variances)
        mixing, _, _ = np.linalg.svd((deviations / np.sqrt(variances)).reshape(count, -1), False)
        return cls(mean, variances, np.tensordot(mixing[:, :MAX_DIRECTIONS].T, deviations, 1))

    def prior(self, frame_weight: float = FRAME_WEIGHT) -> Prior:
        precisions = np.eye(self.mean.shape[1]) / (frame_weight * self.variances[:, :, None])
        return Prior(self.mean, precisions, np.sqrt(frame_weight) * self.directions)

    @classmethod
    def read(cls, directory: Path, dim: int) -> Self:
        entries = dict(read_archive(directory / FILE_NAME))
        matrices = [matrix.astype(np.float64) for matrix in entries.values()]
        fit = all(m.shape == (dim, dim + 1) and np.isfinite(m).all() for m in matrices)
        if not fit or list(entries)[:2] != ["mean", "variances"] or matrices[1].min() <= 0:
            raise InputError(f"{directory / FILE_NAME} does not fit the model")
        return cls(matrices[0], matrices[1], np.reshape(matrices[2:], (-1, dim, dim + 1)))

    def write(self, output: Output, folder: Path) -> None:
        entries = {"mean": self.mean, "variances": self.variances}
        entries |= {f"direction{n:02d}": matrix for n, matrix in enumerate(self.directions, 1)}
        write_archive(
            output, folder / FILE_NAME, ((k, m.astype(np.float32)) for k, m in entries.items())
        )


def _pooled_off_diagonal(variances: Floats) -> Floats:
    """Speakers are too few for a variance of each entry, so it is a row's times a column's."""
    off = identity(len(variances)) == 0
    off[:, -1] = False
    if not off.any():
        return variances
    by_row = np.ones((len(variances), 1))
    for _ in range(10):
        by_column = np.ones(variances.shape[1])
        by_column[:-1] = (variances / by_row)[:, :-1].mean(axis=0, where=off[:, :-1])
        by_row = (variances / by_column).mean(axis=1, where=off, keepdims=True)
    return np.where(off, by_row * by_column, variances)
