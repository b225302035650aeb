"""Taking additive noise out of cepstra by a vector Taylor series (VTS).

A mixture of Gaussians describes clean speech, with transitions between the Gaussians. For each
utterance, noise is estimated from its quietest frames and refined by likelihood. The Gaussians are
moved to where that noise would put them, and each frame loses the shifts of those that explain it.
"""

import functools
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pyspk import kernels
from pyspk.arrays import Floats, Ints, Utterances
from pyspk.features.deltas import Deltas
from pyspk.kaldi.model import Mixtures

QUIET_SHARE = 0.1  # of the frames give the first estimate of the noise
MIN_QUIET_FRAMES = 3
NOISE_VARIANCE_FACTOR = 2.0  # frames chosen for being quiet vary less than the noise does
LIKELIHOOD_POWER = 0.35  # neighbouring frames overlap, so each is less than a full observation
SMALLEST_LOG_LIKELIHOOD = -27.0  # against the frame's best; keeps float32 products in range


def quietest(frames: Floats) -> Ints:
    """The rows that are taken to hold noise alone."""
    count = max(MIN_QUIET_FRAMES, int(QUIET_SHARE * len(frames)))
    return np.argsort(frames[:, 0], kind="stable")[:count]


def relative_to_peak(cepstra: Utterances) -> Utterances:
    """What the model of clean speech describes: C0 less its peak, the cepstra, and deltas."""
    frames = cepstra.frames.copy()
    peaks = np.maximum.reduceat(frames[:, 0], cepstra.offsets[:-1])
    frames[:, 0] -= np.repeat(peaks, cepstra.lengths)
    return Deltas(order=1).apply(cepstra.with_frames(frames))


def relative_likelihoods(frames: Floats, gaussians: Mixtures, power: float) -> Floats:
    """(frames, Gaussians), each against the best of its frame."""
    singly = np.arange(len(gaussians.weights) + 1, dtype=np.uint32)
    scores = kernels.score_mixtures(frames, (*gaussians.kernel_form[:3], singly))
    scores -= scores.max(axis=1, keepdims=True)
    scores *= power
    return np.exp(np.maximum(scores, SMALLEST_LOG_LIKELIHOOD, out=scores), out=scores)


def normalised(shares: Floats) -> Floats:
    return shares / shares.sum(axis=1, keepdims=True)


class _NoisySpeech(NamedTuple):
    """Each Gaussian of clean speech in one noise. The last axis runs over the Gaussians."""

    shifts: Floats  # (dim, K): what the noise adds to the static mean
    by_level: Floats  # (dim, K): the slopes of the noisy cepstra by clean C0
    by_noise: Floats  # (dim, dim, K): and by each cepstrum of the noise
    means: Floats  # (2, dim, K): statics and deltas
    variances: Floats  # (2, dim, K)


@dataclass(frozen=True)
class Compensator:
    clean: Mixtures  # one mixture, over `relative_to_peak`
    transitions: Floats  # (K, K)
    dct: Floats  # (mel bins, cepstra): log band energies times this are the features

    def compensate(self, cepstra: Floats) -> Floats:
        """(frames, dim) MFCCs with C0, as they would have been without the noise."""
        dim = cepstra.shape[1]
        frames = relative_to_peak(Utterances.stack({"": cepstra})).frames
        quiet = frames[quietest(frames)].reshape(-1, 2, dim)
        noise, level = quiet[:, 0].mean(axis=0), np.zeros(dim, np.float32)
        quiet[:, 0] -= noise
        spread = NOISE_VARIANCE_FACTOR * np.mean(quiet**2, axis=0) + self._least_noise_variance

        noisy = self._add_noise(level, noise, spread)
        shares = normalised(self._likelihoods(frames, noisy) * self._chain[0])
        step = self._refinement(frames[:, :dim], shares, noisy)
        level[0] = step[0]
        noisy = self._add_noise(level, noise + step[1:], spread)
        posteriors = kernels.forward_backward(self._likelihoods(frames, noisy), *self._chain)
        return cepstra - posteriors @ noisy.shifts.T

    def _add_noise(self, level: Floats, noise: Floats, noise_variances: Floats) -> _NoisySpeech:
        """Magnitudes are taken to add, which suited real speech better than powers adding."""
        (statics, deltas), variances = self._moments
        statics, dim = statics + level[:, None], len(noise)
        ratios = 1 + np.exp(np.minimum(self._inverse_dct @ (noise[:, None] - statics) / 2, 40))
        shifts = self.dct.T @ (2 * np.log(ratios))
        by_speech = (self._slope_basis @ (1 / ratios)).reshape(dim, dim, -1)
        by_noise = np.eye(dim, dtype=np.float32)[:, :, None] - by_speech
        noisy_variances = np.einsum("jik,jik,ojk->oik", by_speech, by_speech, variances)
        noisy_variances += np.tensordot(noise_variances, by_noise * by_noise, 1)
        means = np.stack([statics + shifts, np.einsum("jik,jk->ik", by_speech, deltas)])
        return _NoisySpeech(shifts, by_speech[0], by_noise, means, noisy_variances)

    def _likelihoods(self, frames: Floats, noisy: _NoisySpeech) -> Floats:
        size = len(self.transitions)
        gaussians = Mixtures.single(
            *(m.reshape(-1, size).T for m in (noisy.means, noisy.variances))
        )
        return relative_likelihoods(frames, gaussians, LIKELIHOOD_POWER)

    @staticmethod
    def _refinement(statics: Floats, posteriors: Floats, noisy: _NoisySpeech) -> Floats:
        """A damped Gauss-Newton step for the level of speech, then for the noise's cepstra."""
        dim, counts, precisions = statics.shape[1], posteriors.sum(axis=0), 1 / noisy.variances[0]
        slopes = np.concatenate([noisy.by_level[None], noisy.by_noise]).reshape(dim + 1, -1)
        residuals = (statics.T @ posteriors - counts * noisy.means[0]) * precisions
        curvature = (slopes * (counts * precisions).ravel()) @ slopes.T
        damping = np.diag(np.r_[precisions[0].mean(), precisions.mean(axis=1)])
        try:
            step = np.linalg.solve(curvature + damping, slopes @ residuals.ravel())
        except np.linalg.LinAlgError:  # far from any speech, rounding swallows the damping
            step = np.zeros(dim + 1)
        return step.astype(np.float32)

    @functools.cached_property
    def _moments(self) -> list[Floats]:
        parts = (self.clean.means, self.clean.variances)
        return [np.ascontiguousarray(p.T, np.float32).reshape(2, -1, len(p)) for p in parts]

    @functools.cached_property
    def _chain(self) -> list[Floats]:
        parts = (self.clean.weights, self.transitions, self.transitions.T)
        return [np.ascontiguousarray(part, np.float32) for part in parts]

    @functools.cached_property
    def _least_noise_variance(self) -> Floats:
        return 0.02 * self._moments[1].min(axis=2)

    @functools.cached_property
    def _inverse_dct(self) -> Floats:
        return np.linalg.pinv(self.dct.T)

    @functools.cached_property
    def _slope_basis(self) -> Floats:
        return np.einsum("bi,bj->jib", self.dct, self._inverse_dct).reshape(-1, len(self.dct))
