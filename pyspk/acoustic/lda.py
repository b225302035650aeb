"""Linear discriminant analysis of spliced frames, and the MLLT that follows it."""

import logging
from dataclasses import dataclass
from typing import Self

import numpy as np

from pyspk.acoustic.affine import fit_transform, flat_prior, free_entries
from pyspk.acoustic.statistics import TransformStatistics, accumulate_classes, least_variance
from pyspk.arrays import Additive, Floats, Ints, Utterances
from pyspk.features.splicing import Splice
from pyspk.kaldi.model import Mixtures

log = logging.getLogger(__name__)

ENOUGH_FRAMES_PER_DIMENSION = 10
SHRINKAGE = 1e-5  # of each total variance, added within classes in case they are singular
RIDGE = 1e-4  # the same for MLLT, of each Gaussian's own variance


@dataclass(frozen=True)
class LdaStatistics(Additive):
    counts: Ints  # of each pdf's spliced frames
    sums: Floats
    scatter: Floats  # of all frames, about zero

    @classmethod
    def gather(cls, statics: Utterances, splice: Splice, pdfs: Ints, num_pdfs: int) -> Self:
        centre = statics.frames.mean(axis=0)  # float32 products need it gone
        size, counts = splice.width * statics.dim, np.bincount(pdfs, minlength=num_pdfs)
        sums, scatter = np.zeros((num_pdfs, size)), np.zeros((size, size))
        for rows, spliced in splice.blocks(statics.with_frames(statics.frames - centre)):
            sums += accumulate_classes(spliced, pdfs[rows], num_pdfs).sums
            scatter += spliced.T @ spliced
        shift = np.tile(centre.astype(np.float64), splice.width)
        cross = np.outer(sums.sum(axis=0) + len(pdfs) * shift / 2, shift)
        return cls(counts, sums + np.outer(counts, shift), scatter + cross + cross.T)


def learn_lda(statistics: LdaStatistics, dim: int) -> Floats:
    """The `dim` rows that tell pdfs apart best. Within a pdf, each has a variance of 1."""
    counts, frames = statistics.counts, statistics.counts.sum()
    if frames < (enough := ENOUGH_FRAMES_PER_DIMENSION * len(statistics.scatter)):
        log.warning("LDA wants %d frames and has %d; deltas will recognise better", enough, frames)
    mean = statistics.sums.sum(axis=0) / frames
    sums = statistics.sums - np.outer(counts, mean)
    total = statistics.scatter / frames - np.outer(mean, mean)
    between = sums.T / np.maximum(counts, 1) @ sums / frames
    variances, floor = abs(np.diag(total)), least_variance(mean)
    within = total - between + np.diag(SHRINKAGE * variances + floor)
    whitening = np.linalg.inv(np.linalg.cholesky(_definite(within, variances + floor)))
    _, axes = np.linalg.eigh(whitening @ between @ whitening.T)
    return axes[:, ::-1][:, :dim].T @ whitening


def _definite(covariance: Floats, scales: Floats) -> Floats:
    """Where the frames span few dimensions, rounding can leave the others a negative variance."""
    least = np.linalg.eigvalsh(covariance / np.sqrt(np.outer(scales, scales)))[0]
    if least > SHRINKAGE / 10:
        return covariance
    return covariance + np.diag((SHRINKAGE - 2 * min(least, 0)) * scales)


def learn_mllt(mixtures: Mixtures, statistics: TransformStatistics) -> Floats:
    """The square matrix under which diagonal Gaussians fit the frames best."""
    dim = mixtures.dim
    # From the scatter about zero to the scatter about each Gaussian's mean.
    halfway = statistics.sums[:, :-1] - statistics.sums[:, -1:] * mixtures.means / 2
    cross = np.array([halfway.T / row @ mixtures.means for row in mixtures.variances.T])
    normal = statistics.scatter.sum(axis=0)
    normal[:, :-1, :-1] -= cross + cross.transpose(0, 2, 1)
    floor = (statistics.sums[:, -1] / mixtures.variances.T) @ mixtures.variances
    normal[:, :-1, :-1] += RIDGE * floor[:, :, None] * np.eye(dim)
    free = free_entries("full", dim, bias=False)
    return fit_transform(normal, np.zeros(free.shape), statistics.frames, free, flat_prior(dim))[
        :, :-1
    ]
