"""Feature-space MLLR: frame' = A frame + b, and its prior from the training speakers."""

from collections.abc import Sequence

import numpy as np

from pyspk.acoustic.affine import Prior, fit_transform, free_entries, identity
from pyspk.acoustic.speaker_spread import SpeakerSpread
from pyspk.acoustic.statistics import TransformStatistics, accumulate_for_transforms
from pyspk.arrays import Floats, Ints
from pyspk.kaldi.model import Mixtures
from pyspk.parallel import thread_map

MAX_SPEAKERS = 200  # that a prior is learned from
MAX_DIRECTIONS = 40
# A speaker with this many frames is half believed; the rest is what is typical.
HALF_BELIEVED_FRAMES = 1000


def estimate_fmllr(
    mixtures: Mixtures, statistics: TransformStatistics, form: str, prior: Prior
) -> Floats:
    """D x (D + 1), with the bias last."""
    linear = (mixtures.means / mixtures.variances).T @ statistics.sums
    free = free_entries(form, mixtures.dim)
    return fit_transform(statistics.scatter.sum(axis=0), linear, statistics.frames, free, prior)


def training_transforms(
    mixtures: Mixtures,
    frames: Floats,
    pdfs: Ints,
    speakers: Sequence[Ints],
    current: Sequence[Floats | None],
    threads: int,
    form: str = "full",
) -> list[Floats]:
    """A new transform for the speaker of each set of rows, held back only by a weak prior."""
    prior = SpeakerSpread.typical(mixtures).prior(frame_weight=1.0)

    def estimate(index: int) -> Floats:
        rows = speakers[index]
        statistics = accumulate_for_transforms(mixtures, frames[rows], pdfs[rows], current[index])
        return estimate_fmllr(mixtures, statistics, form, prior)

    return list(thread_map(estimate, range(len(speakers)), threads))


def learn_spread(
    mixtures: Mixtures,
    frames: Floats,
    pdfs: Ints,
    speakers: Sequence[Ints],
    current: Sequence[Floats | None],
    threads: int,
) -> SpeakerSpread:
    """The spread of the transforms of the speakers with the most speech."""
    chosen = sorted(range(len(speakers)), key=lambda index: -len(speakers[index]))[:MAX_SPEAKERS]
    speakers, current = [speakers[i] for i in chosen], [current[i] for i in chosen]
    transforms = np.array(training_transforms(mixtures, frames, pdfs, speakers, current, threads))
    typical, count = SpeakerSpread.typical(mixtures), len(speakers)
    # The typical spread counts as one more speaker, so that a single one teaches no certainty.
    mean = (transforms.sum(axis=0) + typical.mean) / (count + 1)
    deviations = (transforms - mean) / np.sqrt(count + 1)
    doubt = 1 + sum(HALF_BELIEVED_FRAMES / (HALF_BELIEVED_FRAMES + len(rows)) for rows in speakers)
    variances = np.sum(deviations**2, axis=0) + doubt / (count + 1) * typical.variances
    variances = _pooled_off_diagonal(variances)
    mixing, _, _ = np.linalg.svd((deviations / np.sqrt(variances)).reshape(count, -1), False)
    directions = np.tensordot(mixing[:, :MAX_DIRECTIONS].T, deviations, 1)
    return SpeakerSpread(mean, variances, directions)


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
