"""Feature-space MLLR: frame' = A frame + b."""

from pyspk.acoustic.affine import Prior, fit_transform, free_entries
from pyspk.acoustic.speaker_spread import SpeakerSpread
from pyspk.acoustic.statistics import TransformStatistics, accumulate_for_transforms
from pyspk.arrays import Floats, Ints
from pyspk.kaldi.model import Mixtures


def estimate_fmllr(
    mixtures: Mixtures, statistics: TransformStatistics, form: str, prior: Prior
) -> Floats:
    """D x (D + 1), with the bias last."""
    linear = (mixtures.means / mixtures.variances).T @ statistics.sums
    free = free_entries(form, mixtures.dim)
    return fit_transform(statistics.scatter.sum(axis=0), linear, statistics.frames, free, prior)


def training_transform(
    mixtures: Mixtures, frames: Floats, pdfs: Ints, current: Floats | None, form: str = "full"
) -> Floats:
    """A new transform for a training speaker, held back only by a weak prior."""
    prior = SpeakerSpread.typical(mixtures).prior(frame_weight=1.0)
    statistics = accumulate_for_transforms(mixtures, frames, pdfs, current)
    return estimate_fmllr(mixtures, statistics, form, prior)
