"""Sufficient statistics of Gaussians, for training, state tying and adaptation alike."""

import functools
import operator
from dataclasses import dataclass

import numpy as np

from pyspk import kernels
from pyspk.acoustic.affine import square, transformed
from pyspk.arrays import Floats, Ints
from pyspk.kaldi.model import Mixtures
from pyspk.parallel import thread_map

SHARD_FRAMES = 1 << 15  # fixed, so that sums do not depend on the number of threads
SCATTER_ROWS = 256  # so that their products stay in the cache
RELATIVE_VARIANCE_FLOOR = 0.01  # of the variance of all frames
SMALLEST_VARIANCE = 1e-6  # for dimensions that are constant


@dataclass(frozen=True)
class Statistics:
    counts: Floats  # (gaussians,)
    sums: Floats  # (gaussians, dim)
    squares: Floats  # (gaussians, dim)
    log_likelihood: float

    def __add__(self, other: "Statistics") -> "Statistics":
        return Statistics(
            self.counts + other.counts,
            self.sums + other.sums,
            self.squares + other.squares,
            self.log_likelihood + other.log_likelihood,
        )

    @property
    def sums_and_counts(self) -> Floats:
        """The sums of frames with a 1 appended."""
        return np.column_stack([self.sums, self.counts])

    def pooled(self) -> tuple[Floats, Floats]:
        """The mean and variance of all frames."""
        mean = self.sums.sum(axis=0) / self.counts.sum()
        variance = self.squares.sum(axis=0) / self.counts.sum() - mean**2
        return mean, np.maximum(variance, SMALLEST_VARIANCE)

    def variance_floor(self) -> Floats:
        return RELATIVE_VARIANCE_FLOOR * self.pooled()[1]


@dataclass(frozen=True)
class TransformStatistics:
    """All that any transform needs. Frames have a 1 appended, and no speaker's transform."""

    sums: Floats  # (gaussians, dim + 1)
    # (classes, dim, dim + 1, dim + 1): outer products, weighted by each dimension's precision.
    scatter: Floats

    def __add__(self, other: "TransformStatistics") -> "TransformStatistics":
        return TransformStatistics(self.sums + other.sums, self.scatter + other.scatter)

    @property
    def frames(self) -> float:
        return float(self.sums[:, -1].sum())


def accumulate(mixtures: Mixtures, frames: Floats, pdfs: Ints, threads: int = 1) -> Statistics:
    """Statistics of float32 `frames`, where frame t belongs to the pdf `pdfs[t]`."""
    parameters, pdfs = mixtures.kernel_form, pdfs.astype(np.int32, copy=False)

    def accumulate_shard(first: int) -> Statistics:
        shard, unwanted = slice(first, first + SHARD_FRAMES), (frames[:0], frames[:0])
        sums = kernels.accumulate_gaussians(frames[shard], *parameters, pdfs[shard], *unwanted)
        return Statistics(*sums)

    shards = thread_map(accumulate_shard, range(0, len(frames), SHARD_FRAMES), threads)
    return functools.reduce(operator.add, shards)


def accumulate_classes(frames: Floats, classes: Ints, count: int, threads: int = 1) -> Statistics:
    """Statistics of `count` classes of frames, before there is a model of them."""
    shape = (count, frames.shape[1])
    return accumulate(Mixtures.single(np.zeros(shape), np.ones(shape)), frames, classes, threads)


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
    precisions, weights = (1 / mixtures.variances).astype(np.float32), np.zeros_like(frames)
    parameters, pdfs = (adapted or mixtures).kernel_form, pdfs.astype(np.int32, copy=False)
    moments = kernels.accumulate_gaussians(seen, *parameters, pdfs, precisions, weights)
    sums = Statistics(*moments).sums_and_counts
    if transform is not None:
        sums = sums @ np.linalg.inv(square(transform)).T
    if classes is None:
        return TransformStatistics(sums, weighted_scatter(frames, weights)[None])
    members = [classes[pdfs] == number for number in range(classes.max() + 1)]
    scatters = [weighted_scatter(frames[rows], weights[rows]) for rows in members]
    return TransformStatistics(sums, np.array(scatters))


def weighted_scatter(rows: Floats, weights: Floats) -> Floats:
    """For each column of `weights`, the weighted sum of the outer products of [row, 1]."""
    size = rows.shape[1] + 1
    entry_of = _triangle_entries(size)
    total = np.zeros((weights.shape[1], entry_of.max() + 1))
    for first in range(0, len(rows), SCATTER_ROWS):
        block = slice(first, first + SCATTER_ROWS)
        total += weights[block].T @ kernels.triangle_products(rows[block]).T
    return total[:, entry_of]


@functools.cache
def _triangle_entries(size: int) -> Ints:
    entry_of, (left, right) = np.zeros((size, size), np.int64), np.triu_indices(size)
    entry_of[left, right] = entry_of[right, left] = np.arange(len(left))
    return entry_of
