"""Sufficient statistics of Gaussians, for training, state tying and adaptation alike."""

import functools
from dataclasses import dataclass

import numpy as np

from pyspk import kernels
from pyspk.acoustic.affine import transformed
from pyspk.arrays import Additive, Floats, Ints
from pyspk.kaldi.model import Mixtures

SCATTER_ROWS = 96  # so that their products stay in the cache
RELATIVE_VARIANCE_FLOOR = 0.01  # of the variance of all frames
SMALLEST_VARIANCE = 1e-6  # for dimensions that are constant
RESOLUTION = 1e-5  # of a mean: what varies by less is mostly the rounding of float32


def least_variance(mean: Floats) -> Floats:
    return np.maximum((RESOLUTION * mean) ** 2, SMALLEST_VARIANCE)


@dataclass(frozen=True)
class Statistics(Additive):
    counts: Floats  # (gaussians,)
    sums: Floats  # (gaussians, dim)
    squares: Floats  # (gaussians, dim)
    log_likelihood: float

    @property
    def sums_and_counts(self) -> Floats:
        """The sums of frames with a 1 appended."""
        return np.column_stack([self.sums, self.counts])

    def pooled(self) -> tuple[Floats, Floats]:
        """The mean and variance of all frames."""
        mean = self.sums.sum(axis=0) / self.counts.sum()
        variance = self.squares.sum(axis=0) / self.counts.sum() - mean**2
        return mean, np.maximum(variance, least_variance(mean))

    def variance_floor(self) -> Floats:
        return RELATIVE_VARIANCE_FLOOR * self.pooled()[1]


@dataclass(frozen=True)
class TransformStatistics(Additive):
    """All that any transform needs. Frames have a 1 appended, and no speaker's transform."""

    sums: Floats  # (gaussians, dim + 1)
    # (classes, dim, dim + 1, dim + 1): outer products, weighted by each dimension's precision.
    scatter: Floats

    @property
    def frames(self) -> float:
        return float(self.sums[:, -1].sum())


def accumulate(mixtures: Mixtures, frames: Floats, pdfs: Ints) -> Statistics:
    """Statistics of float32 `frames`, where frame t belongs to the pdf `pdfs[t]`, or -1."""
    frames, pdfs = np.ascontiguousarray(frames), pdfs.astype(np.int32, copy=False)
    return Statistics(*kernels.gaussian_moments(frames, pdfs, mixtures.kernel_form))


def accumulate_classes(frames: Floats, classes: Ints, count: int) -> Statistics:
    """Statistics of `count` classes of frames, before there is a model of them."""
    ones = np.ones((count, frames.shape[1]), np.float32)
    return accumulate(Mixtures.single(ones, ones), frames, classes)


def accumulate_for_transforms(
    mixtures: Mixtures,
    frames: Floats,
    pdfs: Ints,
    transform: Floats | None = None,
    adapted: Mixtures | None = None,
    classes: Ints | None = None,
) -> TransformStatistics:
    """Statistics for transforming `mixtures` or `frames`, with a scatter for each class of pdfs.

    A frame is shared among its pdf's Gaussians as what is known of the speaker suggests: the
    frame through `transform`, under the `adapted` mixtures.
    """
    seen = frames if transform is None else transformed(frames, transform)
    precisions = np.ascontiguousarray(1 / mixtures.variances, np.float32)
    pdfs, model = pdfs.astype(np.int32, copy=False), (adapted or mixtures).kernel_form
    groups = [pdfs]
    if classes is not None:
        groups = [
            np.where(classes[pdfs] == number, pdfs, -1) for number in range(classes.max() + 1)
        ]
    sums, triangles = zip(
        *(kernels.transform_moments(frames, seen, group, model, precisions) for group in groups),
        strict=True,
    )
    scatter = np.array(triangles).take(_triangle_entries(mixtures.dim + 1), axis=-1)
    return TransformStatistics(functools.reduce(np.add, sums), scatter)


def weighted_scatter(rows: Floats, weights: Floats) -> Floats:
    """For each column of `weights`, the weighted sum of the outer products of [row, 1]."""
    entry_of, rows = _triangle_entries(rows.shape[1] + 1), np.ascontiguousarray(rows, np.float64)
    total = np.zeros((weights.shape[1], entry_of[-1, -1] + 1))
    for first in range(0, len(rows), SCATTER_ROWS):
        block = slice(first, first + SCATTER_ROWS)
        total += weights[block].T @ kernels.triangle_products(rows[block])
    return total.take(entry_of, axis=1)


@functools.cache
def _triangle_entries(size: int) -> Ints:
    entry_of, (left, right) = np.zeros((size, size), np.int64), np.tril_indices(size)
    entry_of[left, right] = entry_of[right, left] = np.arange(len(left))
    return entry_of
