"""Linear discriminant analysis of spliced frames, and the MLLT that follows it."""

import numpy as np

from pyspk.acoustic.affine import fit_transform, flat_prior, free_entries
from pyspk.acoustic.statistics import (
    SMALLEST_VARIANCE,
    accumulate_classes,
    accumulate_for_transforms,
)
from pyspk.arrays import Floats, Ints, Utterances
from pyspk.features.splicing import Splice
from pyspk.kaldi.model import Mixtures

SHRINKAGE = 1e-5  # of each total variance, added within classes in case they are singular
RIDGE = 1e-4  # the same for MLLT, of each Gaussian's own variance


def learn_lda(statics: Utterances, splice: Splice, pdfs: Ints, dim: int) -> Floats:
    """The `dim` rows that tell pdfs apart best. Within a pdf, each has a variance of 1."""
    centre = statics.frames.mean(axis=0, dtype=np.float64)  # float32 products need it gone
    size, counts = splice.width * statics.dim, np.bincount(pdfs)
    sums, total = np.zeros((len(counts), size)), np.zeros((size, size))
    for rows, spliced in splice.blocks(statics.with_frames(statics.frames - centre)):
        sums += accumulate_classes(spliced, pdfs[rows], len(counts)).sums
        total += spliced.T @ spliced
    of_means, mean = sums.T / np.maximum(counts, 1) @ sums / len(pdfs), sums.sum(axis=0) / len(pdfs)
    within, between = total / len(pdfs) - of_means, of_means - np.outer(mean, mean)
    within += np.diag(SHRINKAGE * np.diag(total) / len(pdfs) + SMALLEST_VARIANCE)
    whitening = np.linalg.inv(np.linalg.cholesky(within))
    _, axes = np.linalg.eigh(whitening @ between @ whitening.T)
    return axes[:, ::-1][:, :dim].T @ whitening


def learn_mllt(mixtures: Mixtures, frames: Floats, pdfs: Ints) -> Floats:
    """The square matrix under which diagonal Gaussians fit the frames best."""
    statistics, dim = accumulate_for_transforms(mixtures, frames, pdfs), mixtures.dim
    # From the scatter about zero to the scatter about each Gaussian's mean.
    halfway = statistics.sums[:, :-1] - statistics.sums[:, -1:] * mixtures.means / 2
    cross = np.array([halfway.T / row @ mixtures.means for row in mixtures.variances.T])
    normal = statistics.scatter.sum(axis=0)
    normal[:, :-1, :-1] -= cross + cross.transpose(0, 2, 1)
    floor = (statistics.sums[:, -1] / mixtures.variances.T) @ mixtures.variances
    normal[:, :-1, :-1] += RIDGE * floor[:, :, None] * np.eye(dim)
    free = free_entries("full", dim, bias=False)
    return fit_transform(normal, np.zeros(free.shape), len(frames), free, flat_prior(dim))[:, :-1]
