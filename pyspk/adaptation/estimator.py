"""From a speaker's statistics to fMLLR, MLLR and MAP, each on what the one before leaves."""

from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np

from pyspk.acoustic.affine import FORMS, Prior, free_entries, identity, square
from pyspk.acoustic.model_dir import ModelDir
from pyspk.acoustic.speaker_spread import SpeakerSpread
from pyspk.acoustic.statistics import TransformStatistics, accumulate_for_transforms
from pyspk.adaptation import mllr
from pyspk.adaptation.fmllr import estimate_fmllr
from pyspk.adaptation.speaker import Speaker
from pyspk.arrays import Floats, Ints
from pyspk.errors import InputError

# One word has quirks of its own, which no number of its frames averages out. With this many
# frames, fMLLR and the means go only half of the way from where they are for an unknown speaker.
HALF_TRUSTED_FRAMES = 100.0
HALF_NARROWED_FRAMES = 2000.0  # the same for the variances, from final.alimdl to final.mdl
HALF_SETTLED_FRAMES = 1000.0  # and for the cepstral mean of a speaker


@dataclass(frozen=True)
class Plan:
    """What to estimate. The defaults suit any amount of speech."""

    fmllr: str | None = "full"  # or "block", or "diag"
    mllr: str | None = "full"
    classes: int = 2  # the most regression classes
    variances: bool = False
    map_frames: float | None = 5.0  # the weight of each Gaussian's mean before MAP
    prior_frames: float | None = None  # in place of the learned prior; 0 is maximum likelihood

    def __post_init__(self) -> None:
        if not {self.fmllr, self.mllr} <= {*FORMS, None}:
            raise InputError(f"a transform's form is one of {', '.join(FORMS)}, or None")
        frames_fit = (self.prior_frames or 0) >= 0 and (
            self.map_frames is None or self.map_frames > 0
        )
        if self.classes < 1 or not frames_fit:
            raise InputError("classes and map_frames must be positive, prior_frames not negative")

    @property
    def changes_model(self) -> bool:
        return bool(self.mllr or self.variances or self.map_frames)

    def fits_fmllr(self, frames: float) -> bool:
        """Without a prior, too few frames would let the determinant grow without bound."""
        return self.prior_frames != 0 or frames >= mllr.MIN_FRAMES_WITHOUT_PRIOR

    def feature_only(self) -> "Plan":
        return replace(self, mllr=None, variances=False, map_frames=None)


class Estimator:
    """Serves any number of speakers. `with_ica` says that each will have a W_smooth."""

    def __init__(
        self, model_dir: ModelDir, silences: Collection[int], plan: Plan, with_ica: bool = False
    ) -> None:
        self.model_dir, self.plan, self.silences = model_dir, plan, list(silences)
        base = model_dir.base(bool(plan.fmllr), with_ica)
        self.mixtures = base.mixtures
        self._classes = mllr.regression_classes(base, silences, plan.classes)
        self._has_twin = base is not model_dir.unadapted
        if plan.prior_frames is None:
            self._feature_prior = (model_dir.spread or SpeakerSpread.typical(self.mixtures)).prior()
        else:
            self._feature_prior = mllr.prior_of_frames(self.mixtures, plan.prior_frames)
        # Moving the means one way is moving the features the other, so the spread is the same.
        self.mean_prior = replace(self._feature_prior, mean=identity(self.mixtures.dim))

    def gather(self, speaker: Speaker, frames: Floats, pdfs: Ints) -> TransformStatistics:
        """Statistics of frames from the feature chain, shared out as `speaker` explains them."""
        current = speaker.model(self.model_dir).mixtures if speaker.changes_model else None
        classes = self._classes if self.plan.variances else None
        return accumulate_for_transforms(
            self.mixtures, frames, pdfs, speaker.feature_transform, current, classes
        )

    def estimate(self, statistics: TransformStatistics, w_smooth: Floats | None = None) -> Speaker:
        plan, prior, classes = self.plan, self.mean_prior, self._classes
        if plan.prior_frames is None and statistics.frames:
            statistics = self._without_chance_offset(statistics, w_smooth)
        speaker = self._with_fmllr(statistics, Speaker(w_smooth))
        transform, mixtures = speaker.feature_transform, speaker.model(self.model_dir).mixtures
        if transform is None:
            transform = identity(mixtures.dim)
        else:
            prior = Prior(prior.mean, prior.row_precisions, prior.directions[:0])  # spent
        sums, means = statistics.sums @ square(transform).T, mixtures.means
        if plan.mllr:
            transforms = mllr.estimate_mllr(mixtures, sums, classes, plan.mllr, prior)
            speaker = replace(speaker, classes=classes, mean_transforms=transforms)
            means = mllr.regressed_means(mixtures, classes, transforms)
        if plan.variances:
            regressed = replace(self.mixtures, means=means)
            scales = mllr.estimate_variance_scales(regressed, statistics, classes, transform)
            scales *= np.mean(self.mixtures.variances / mixtures.variances, axis=0)  # backed off
            speaker = replace(speaker, classes=classes, variance_scales=scales)
        if plan.map_frames:
            offsets = (sums[:, :-1] - sums[:, -1:] * means) / (sums[:, -1:] + plan.map_frames)
            speaker = replace(speaker, mean_offsets=offsets)
        return speaker

    def _without_chance_offset(
        self, statistics: TransformStatistics, w_smooth: Floats | None
    ) -> TransformStatistics:
        """A speaker's mean over a few words depends on the words, and the test speech will be
        normalised by another. So the offset that normalisation leaves must not be learned.
        """
        effects = self.model_dir.chain.speaker_mean_effects(w_smooth)
        if not len(effects):
            return statistics
        mixtures, counts = self.model_dir.unadapted.mixtures, statistics.sums[:, -1:]
        precisions = np.sum(counts / mixtures.variances, axis=0)
        pull = np.sum((statistics.sums[:, :-1] - counts * mixtures.means) / mixtures.variances, 0)
        offset = (
            np.linalg.lstsq(effects * precisions @ effects.T, effects @ pull, None)[0] @ effects
        )
        shift = np.eye(mixtures.dim + 1)
        shift[:-1, -1] = -offset * HALF_SETTLED_FRAMES / (HALF_SETTLED_FRAMES + statistics.frames)
        return TransformStatistics(statistics.sums @ shift.T, shift @ statistics.scatter @ shift.T)

    def _with_fmllr(self, statistics: TransformStatistics, speaker: Speaker) -> Speaker:
        plan, prior, frames = self.plan, self._feature_prior, statistics.frames
        if not plan.fmllr:
            return speaker
        unknown = identity(self.mixtures.dim)
        transform, doubts = unknown, (1.0, 1.0)
        if plan.fits_fmllr(round(frames)):
            transform = estimate_fmllr(self.mixtures, statistics, plan.fmllr, prior)
            if plan.prior_frames is not None:
                return replace(speaker, feature_transform=transform)
            doubts = 1 / (1 + frames / HALF_TRUSTED_FRAMES), 1 / (1 + frames / HALF_NARROWED_FRAMES)
        if self._has_twin and plan.changes_model:
            speaker = replace(speaker, backoff=doubts)
        else:
            free = free_entries(plan.fmllr, len(unknown))
            unknown = np.where(free, self.model_dir.usual_transform, unknown)
        return replace(speaker, feature_transform=transform + doubts[0] * (unknown - transform))
