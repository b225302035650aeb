"""Adapting to one speaker: the smoothed ICA matrix, the choice of alpha, and MLLR."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pyspk.acoustic.search import Aligner
from pyspk.acoustic.statistics import accumulate
from pyspk.adaptation.ica import learn_w_sd, smooth
from pyspk.adaptation.mllr import MeanRegression, transform_means
from pyspk.arrays import Floats, Ints, Utterances
from pyspk.features.chain import FeatureChain
from pyspk.kaldi.lang import Transcript
from pyspk.kaldi.model import AcousticModel, Mixtures

ALPHAS = (0.0, 0.25, 0.5, 0.75, 1.0)
MLLR_PASSES = 2  # the second aligns with the means that the first adapted
CROSS_VALIDATION_PARTS = 5


@dataclass(frozen=True)
class Speaker:
    """All that was estimated for a speaker. ICA and MLLR are each optional."""

    w_smooth: Floats | None = None
    mean_transform: Floats | None = None
    alpha: float | None = None

    def mixtures(self, unadapted: Mixtures) -> Mixtures:
        transform = self.mean_transform
        return unadapted if transform is None else transform_means(unadapted, transform)


@dataclass(frozen=True)
class Adapter:
    model: AcousticModel
    chain: FeatureChain
    aligner: Aligner
    regression: MeanRegression | None

    def adapt(
        self,
        statics: Utterances,
        transcripts: Sequence[Transcript],
        alphas: Sequence[float] = ALPHAS,
    ) -> Speaker:
        """Adapts on normalised static features. Of several alphas, it takes the likeliest.

        Likelihood on the speech that W_SD was fitted to favours large alphas, the more so the
        less speech there is. So each alpha is judged on speech that its transforms did not see.
        """
        w_si = self.chain.w_si
        if w_si is None:
            return self._fit(statics, transcripts, None, None)[0]
        w_sd = learn_w_sd(statics.frames, w_si) if any(alphas) else w_si
        if w_sd is w_si:
            alphas = [0.0]
        fits = [self._fit(statics, transcripts, smooth(w_si, w_sd, a), a) for a in alphas]
        if len(fits) == 1:
            return fits[0][0]

        num_frames = len(statics.frames)
        part_of = np.arange(num_frames) * CROSS_VALIDATION_PARTS // num_frames
        scores = np.zeros(len(alphas))
        for part in range(CROSS_VALIDATION_PARTS):
            held_out, seen = part_of == part, part_of != part
            w_seen = learn_w_sd(statics.frames[seen], w_si)
            for index, (alpha, (_, pdfs)) in enumerate(zip(alphas, fits, strict=True)):
                unmixing = smooth(w_si, w_seen, alpha)
                frames = self.chain.finish(statics, unmixing).frames
                transform = self._regress(self.model.mixtures, frames[seen], pdfs[seen])
                mixtures = Speaker(mean_transform=transform).mixtures(self.model.mixtures)
                scores[index] += accumulate(
                    mixtures, frames[held_out], pdfs[held_out]
                ).log_likelihood
                scores[index] += held_out.sum() * self.chain.log_jacobian(unmixing)
        return fits[int(np.argmax(scores))][0]

    def _fit(
        self,
        statics: Utterances,
        transcripts: Sequence[Transcript],
        w_smooth: Floats | None,
        alpha: float | None,
    ) -> tuple[Speaker, Ints]:
        """MLLR on the features that `w_smooth` gives. Also returns each frame's pdf."""
        features, transitions = self.chain.finish(statics, w_smooth), self.model.transitions
        speaker = Speaker(w_smooth, None, alpha)
        for _ in range(MLLR_PASSES if self.regression else 1):
            model = AcousticModel(transitions, speaker.mixtures(self.model.mixtures))
            pdfs = transitions.pdf[self.aligner.align(model, features, transcripts)]
            speaker = Speaker(w_smooth, self._regress(model.mixtures, features.frames, pdfs), alpha)
        return speaker, pdfs

    def _regress(self, mixtures: Mixtures, frames: Floats, pdfs: Ints) -> Floats | None:
        if self.regression is None:
            return None
        return self.regression.estimate(accumulate(mixtures, frames, pdfs))
