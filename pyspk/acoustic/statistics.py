"""Sufficient statistics of Gaussians, for training, state tying and adaptation alike."""

import functools
import operator
from dataclasses import dataclass

import numpy as np

from pyspk import kernels
from pyspk.arrays import Floats, Ints
from pyspk.kaldi.model import Mixtures
from pyspk.parallel import thread_map

SHARD_FRAMES = 1 << 15  # fixed, so that sums do not depend on the number of threads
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

    def pooled(self) -> tuple[Floats, Floats]:
        """The mean and variance of all frames."""
        mean = self.sums.sum(axis=0) / self.counts.sum()
        variance = self.squares.sum(axis=0) / self.counts.sum() - mean**2
        return mean, np.maximum(variance, SMALLEST_VARIANCE)

    def variance_floor(self) -> Floats:
        return RELATIVE_VARIANCE_FLOOR * self.pooled()[1]


def accumulate(mixtures: Mixtures, frames: Floats, pdfs: Ints, threads: int = 1) -> Statistics:
    """Statistics of float32 `frames`, where frame t belongs to the pdf `pdfs[t]`."""
    parameters, pdfs = mixtures.kernel_form, pdfs.astype(np.int32, copy=False)

    def accumulate_shard(first: int) -> Statistics:
        shard = slice(first, first + SHARD_FRAMES)
        return Statistics(*kernels.accumulate_gaussians(frames[shard], *parameters, pdfs[shard]))

    shards = thread_map(accumulate_shard, range(0, len(frames), SHARD_FRAMES), threads)
    return functools.reduce(operator.add, shards)


def accumulate_classes(frames: Floats, classes: Ints, count: int, threads: int = 1) -> Statistics:
    """Statistics of `count` classes of frames, before there is a model of them."""
    shape = (count, frames.shape[1])
    return accumulate(Mixtures.single(np.zeros(shape), np.ones(shape)), frames, classes, threads)
