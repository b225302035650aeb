"""Adapting to a speaker's utterances: aligning them, choosing alpha, and estimating the rest."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from pyspk.acoustic.search import Aligner, Decoder
from pyspk.acoustic.statistics import TransformStatistics, accumulate
from pyspk.adaptation.estimator import Estimator
from pyspk.adaptation.ica import learn_w_sd, smooth, smooth_back
from pyspk.adaptation.mllr import estimate_mllr
from pyspk.adaptation.speaker import Speaker
from pyspk.arrays import Floats, Ints, Utterances
from pyspk.features.pauses import PAUSE_FRAMES, near
from pyspk.kaldi.lang import Transcript
from pyspk.kaldi.model import AcousticModel

ALPHAS = (0.0, 0.25, 0.5, 0.75, 1.0)
PASSES = 2  # the second labels the frames with what the first estimated
CROSS_VALIDATION_PARTS = 5
SMALLEST_CHANGE = 1e-4  # from one frame of speech to the next, in some feature

# Gives each frame a transition-id, or 0 if its utterance cannot be used.
Labeller = Callable[[AcousticModel, Utterances], Ints]


def supervised(aligner: Aligner, transcripts: Sequence[Transcript]) -> Labeller:
    return partial(aligner.align, transcripts=transcripts)


def unsupervised(decoder: Decoder) -> Labeller:
    return partial(_recognise, decoder)


def _recognise(decoder: Decoder, model: AcousticModel, features: Utterances) -> Ints:
    found = zip(decoder.decode(model.mixtures, features).values(), features.lengths, strict=True)
    return np.concatenate([best.alignment if best else np.zeros(n, int) for best, n in found])


@dataclass(frozen=True)
class Adapted:
    speaker: Speaker
    pdfs: Ints  # of each frame, or -1 where it was not used
    unused: Sequence[str]
    alpha: float | None = None

    @property
    def frames(self) -> int:
        return int(np.count_nonzero(self.pdfs >= 0))


@dataclass(frozen=True)
class Adapter:
    estimator: Estimator
    passes: int = PASSES

    def gather(
        self, speaker: Speaker, features: Utterances, label: Labeller
    ) -> tuple[TransformStatistics, Ints]:
        """Statistics of the feature chain's output, heard as `speaker`, and each frame's pdf."""
        model = speaker.model(self.estimator.model_dir)
        labels, transitions = label(model, speaker.transform(features)), model.transitions
        # Long pauses say nothing of the speaker, and would outweigh a few words.
        spoken = (labels > 0) & ~np.isin(transitions.phone[labels], self.estimator.silences)
        # apply_vts.sh makes them constant, which shows even where a phone has swallowed one.
        changes = abs(np.diff(features.frames, axis=0, prepend=features.frames[:1])).max(axis=1)
        moving = changes > SMALLEST_CHANGE
        spoken &= moving
        # An utterance that is constant throughout still differs from the one before it.
        kept = [
            near(spoken[first:end], PAUSE_FRAMES) & moving[first + 1 : end].any()
            for first, end in itertools.pairwise(features.offsets)
        ]
        pdfs = np.where(np.concatenate(kept), transitions.pdf[labels], -1)
        return self.estimator.gather(speaker, features.frames[pdfs >= 0], pdfs[pdfs >= 0]), pdfs

    def fit(self, statics: Utterances, label: Labeller, w_smooth: Floats | None = None) -> Adapted:
        """Adapts on normalised static features."""
        features = self.estimator.model_dir.chain.finish(statics, w_smooth)
        speaker = Speaker(w_smooth)
        for _ in range(self.passes):
            # MAP has learned the first pass's labels by heart, and would only repeat them.
            statistics, pdfs = self.gather(replace(speaker, mean_offsets=None), features, label)
            speaker = self.estimator.estimate(statistics, w_smooth)
        unused = itertools.compress(
            statics.keys, np.maximum.reduceat(pdfs, statics.offsets[:-1]) < 0
        )
        return Adapted(speaker, pdfs, list(unused))

    def fit_with_ica(
        self, statics: Utterances, label: Labeller, w_si: Floats, alphas: Sequence[float] = ALPHAS
    ) -> Adapted:
        """The same with W_smooth, and the likeliest of the alphas.

        Likelihood on the speech that W_SD was fitted to favours large alphas, the more so the
        less speech there is. So each alpha is judged on speech that its transforms did not see.
        """
        w_sd = learn_w_sd(statics.frames, w_si) if any(alphas) else w_si
        if w_sd is w_si:
            alphas = [0.0]
        model_dir = self.estimator.model_dir
        blend = partial(smooth_back if model_dir.chain.w_si is None else smooth, w_si)
        fits = [self.fit(statics, label, blend(w_sd, alpha)) for alpha in alphas]
        usable = np.flatnonzero(np.min([fit.pdfs for fit in fits], axis=0) >= 0)
        parts = np.array_split(usable, CROSS_VALIDATION_PARTS) if len(alphas) > 1 else []
        scores = np.zeros(len(alphas))
        for held_out in filter(len, parts):
            seen = np.setdiff1d(usable, held_out, assume_unique=True)
            w_seen = learn_w_sd(statics.frames[seen], w_si)
            for index, (alpha, fit) in enumerate(zip(alphas, fits, strict=True)):
                unmixing = blend(w_seen, alpha)
                frames = model_dir.chain.finish(statics, unmixing).frames
                model = self._regress(unmixing, frames[seen], fit.pdfs[seen]).model(model_dir)
                heard = accumulate(model.mixtures, frames[held_out], fit.pdfs[held_out])
                scores[index] += heard.log_likelihood
                scores[index] += len(held_out) * model_dir.chain.log_jacobian(unmixing)
        best = int(np.argmax(scores))
        return replace(fits[best], alpha=alphas[best])

    def _regress(self, w_smooth: Floats, frames: Floats, pdfs: Ints) -> Speaker:
        """One transform of the means stands in for all that will follow W_smooth."""
        plan, mixtures = self.estimator.plan, self.estimator.mixtures
        if not (form := plan.mllr or plan.fmllr):
            return Speaker(w_smooth)
        sums = accumulate(mixtures, frames, pdfs).sums_and_counts
        classes = np.zeros(mixtures.num_pdfs, np.int32)
        transforms = estimate_mllr(mixtures, sums, classes, form, self.estimator.mean_prior)
        return Speaker(w_smooth, classes=classes, mean_transforms=transforms)
