"""The passphrase model: a left-to-right HMM whose states share one variance."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from pyspk import kernels
from pyspk.arrays import Floats, Ints, Utterances
from pyspk.kaldi.model import Mixtures

VARIANCE_FLOOR = 1e-6
LOUD = 0.5  # normalised log energy from which a frame has full weight
QUIET_WEIGHT = 0.5
# The score of a test that is too short to visit every state. It is finite because many tools
# for error rates refuse infinity.
REJECTED = -1e10


@dataclass(frozen=True)
class Passphrase:
    means: Floats  # (states, dim)
    variance: Floats  # (dim,)

    @classmethod
    def estimate(cls, takes: Sequence[Floats], boundaries: Sequence[Ints]) -> Self:
        """State j is the mean of segment j of every take; the variance is that of all frames."""
        if len(set(map(len, boundaries))) > 1:
            raise ValueError("a method must cut all takes into the same number of segments")
        frames = np.concatenate(takes, dtype=np.float64)
        states = np.concatenate([np.repeat(np.arange(len(b) - 1), np.diff(b)) for b in boundaries])
        membership = states == np.arange(len(boundaries[0]) - 1)[:, None]
        means = membership @ frames / membership.sum(axis=1, keepdims=True)
        return cls(means, np.maximum(frames.var(axis=0), VARIANCE_FLOOR))

    @property
    def num_states(self) -> int:
        return len(self.means)

    @functools.cached_property
    def _mixtures(self) -> Mixtures:
        return Mixtures.single(self.means, np.tile(self.variance, (self.num_states, 1)))

    def align(self, takes: Utterances) -> tuple[Ints, Floats]:
        """Each frame's state on the best path (-1 in too short a take), and its log-likelihood."""
        loglikes = kernels.score_mixtures(takes.frames, self._mixtures.kernel_form)
        states = kernels.align_left_to_right(loglikes, takes.offsets)
        return states, loglikes[np.arange(len(states)), states]

    def score(self, takes: Utterances, energy_weighted: bool) -> Floats:
        """Each take's mean log-likelihood along its best path. Weights do not affect the path."""
        _, along_path = self.align(takes)
        weights = np.ones(len(along_path))
        if energy_weighted:
            weights[takes.frames[:, 0] < LOUD] = QUIET_WEIGHT
        starts = takes.offsets[:-1]
        scores = np.add.reduceat(weights * along_path, starts) / np.add.reduceat(weights, starts)
        return np.where(takes.lengths < self.num_states, REJECTED, np.maximum(scores, REJECTED))
