"""Training the model of clean speech that noise compensation needs. It takes no transcripts."""

import functools
import operator

import numpy as np

from pyspk.acoustic.statistics import Statistics, accumulate_classes
from pyspk.acoustic.update import first_mixtures, split_mixtures, update_mixtures
from pyspk.arrays import Floats, Utterances
from pyspk.features.vts import Compensator, normalised, relative_likelihoods, relative_to_peak
from pyspk.kaldi.model import Mixtures

FRAMES_PER_GAUSSIAN = 400  # more would only take longer
FRAMES_AT_ONCE = 512
ITERATIONS_PER_SIZE = 4
FRAMES_FOR_TRANSITIONS = 200_000
UNSEEN_TRANSITION_COUNT = 0.01


def train_compensator(cepstra: Utterances, dct: Floats, size: int) -> Compensator:
    features = relative_to_peak(cepstra)
    clean = _grow_mixture(features.frames, size)
    counts = np.full((len(clean.weights),) * 2, UNSEEN_TRANSITION_COUNT)
    for index in range(0, len(features), 1 + len(features.frames) // FRAMES_FOR_TRANSITIONS):
        posteriors = _posteriors(features[index], clean)
        counts += posteriors[:-1].T @ posteriors[1:]
    return Compensator(clean, normalised(counts), dct)


def _grow_mixture(frames: Floats, size: int) -> Mixtures:
    mixture = first_mixtures(accumulate_classes(frames, np.zeros(len(frames), np.int32), 1))
    doublings = [min(2**power, size) for power in range(1, (size - 1).bit_length() + 1)]
    for target in [*doublings, size, size]:
        sample = frames[:: 1 + len(frames) // (FRAMES_PER_GAUSSIAN * target)].copy()
        blocks = np.array_split(sample, 1 + len(sample) // FRAMES_AT_ONCE)
        for _ in range(ITERATIONS_PER_SIZE):
            statistics = functools.reduce(operator.add, (_gather(b, mixture) for b in blocks))
            mixture = update_mixtures(mixture, statistics)
        mixture = split_mixtures(mixture, statistics.counts, target)
    return mixture


def _gather(frames: Floats, mixture: Mixtures) -> Statistics:
    """With all frames in one large mixture, matrix products are far faster than `accumulate`."""
    shares = _posteriors(frames, mixture).T
    moments = (shares.sum(axis=1), shares @ frames, shares @ frames**2)
    counts, sums, squares = (moment.astype(np.float64) for moment in moments)
    return Statistics(counts, sums, squares, log_likelihood=np.nan)


def _posteriors(frames: Floats, mixture: Mixtures) -> Floats:
    return normalised(relative_likelihoods(frames, mixture, 1.0))
