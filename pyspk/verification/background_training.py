"""Training a background model from recordings labelled with their speaker and phrase.

Practice trials are drawn from clean and degraded copies. True trials give each bandwidth its
space. The fusions and the calibration are then fitted to cues measured in spaces that never saw
the trial's speakers, because new users will be strangers too.
"""

import functools
import itertools
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from pyspk.acoustic.statistics import accumulate_classes
from pyspk.arrays import Floats, Ints
from pyspk.errors import InputError
from pyspk.features.audio import Audio
from pyspk.features.noise import generator_for
from pyspk.parallel import progress
from pyspk.verification.augmentation import DEGRADATIONS, at_another_pace
from pyspk.verification.background import RIVALS, Background, Fusion, Space, against_all
from pyspk.verification.calibration import Calibration, logistic_regression
from pyspk.verification.comparison import CUES, Comparison, compare
from pyspk.verification.design import Channel, Design
from pyspk.verification.speech import Speech, UnusableAudio, analyse
from pyspk.verification.trial_plan import IMPOSTOR, PARTIAL, TARGET, Enrolment, Label, plan_trials
from pyspk.verification.voiceprint import Voiceprint

LEAST_SPEAKERS = 4
LEAST_TRIALS = 10  # of each kind, in each band
MAX_PHRASES = 1500
TAKE_COUNTS = (1, 2, 3, 3)
RIVALS_PER_ENROLMENT = 3
SPEAKER_FOLDS = 5
CODEBOOK_SOUNDS = 256
CODEBOOK_FRAMES = 20_000
KMEANS_ITERATIONS = 6
# How a phrase is paced and articulated varies too much to say who is speaking.
VOICE_CUES = ("nearest", "rarity", "takes")
SHRINKAGE = 0.01  # of a covariance, towards equal variances
FUSION_PENALTY = 0.002
CAP_QUANTILE = 0.99


@dataclass(frozen=True)
class _Trial:
    kind: int
    degradation: int
    speakers: tuple[str, str]
    voiceprint: Voiceprint
    speech: Speech

    @property
    def is_narrow(self) -> bool:
        return DEGRADATIONS[self.degradation].is_narrow


@dataclass(frozen=True)
class _TrueTrial:
    """What a space needs from a true trial."""

    speaker: str
    is_narrow: bool
    error_covariance: Floats
    sample_frames: Floats  # of the voiceprint, if the trial is clean


class _Corpus:
    def __init__(
        self, recordings: Sequence[Audio], labels: Sequence[Label], design: Design
    ) -> None:
        self.labels, self.design = labels, design
        self._whole: list[list[Speech | None]] = []
        self._halves: list[list[Speech | None]] = []
        for index, audio in progress(enumerate(recordings), "degrading", len(recordings)):
            random, clean = generator_for(str(index), "background"), analyse(audio, design)
            middle = (
                (clean.first_frame + (clean.span.start + clean.span.stop) // 2) * audio.rate // 100
            )
            copies = [degradation.apply(audio, random) for degradation in DEGRADATIONS]
            half = slice(middle) if index % 2 else slice(middle, None)
            degraded = map(self._analyse, copies[1:])
            self._whole.append([clean, *(s and at_another_pace(s, random) for s in degraded)])
            self._halves.append([self._analyse(Audio(c.samples[half], c.rate)) for c in copies])

    def _analyse(self, audio: Audio) -> Speech | None:
        try:
            return analyse(audio, self.design)
        except UnusableAudio:
            return None  # the verifier would refuse it too

    def trials(self, enrolment: Enrolment, only_targets: bool = False) -> Iterator[_Trial]:
        takes = [take for index in enrolment.takes if (take := self._whole[index][0])]
        voiceprint = Voiceprint.build(takes, self.design)
        true_test = enrolment.tests[0]
        tests = [true_test] if only_targets else [*enrolment.tests, (PARTIAL, true_test[1])]
        for kind, index in tests:
            speakers = enrolment.speaker, self.labels[index].speaker
            copies = self._halves[index] if kind == PARTIAL else self._whole[index]
            for number, speech in enumerate(copies):
                if speech:
                    yield _Trial(kind, number, speakers, voiceprint, speech)


@dataclass(frozen=True)
class Measurements:
    """The spaces, and a row for each practice trial."""

    design: Design
    spaces: Sequence[Space]
    cues: Floats
    kinds: Ints
    degradations: Ints
    is_narrow: Ints
    has_several_takes: Ints


def measure_trials(
    recordings: Sequence[Audio], labels: Sequence[Label], design: Design
) -> Measurements:
    speakers = sorted({label.speaker for label in labels})
    if len(speakers) < LEAST_SPEAKERS:
        raise InputError(
            f"a background needs {LEAST_SPEAKERS} speakers or more, not {len(speakers)}"
        )
    random = np.random.default_rng(0)
    plan = list(plan_trials(labels, TAKE_COUNTS, RIVALS_PER_ENROLMENT, MAX_PHRASES, random))
    corpus = _Corpus(recordings, labels, design)
    several = [enrolment for enrolment in plan if len(enrolment.takes) > 1]
    if not several:
        raise InputError("a background needs phrases that one speaker says three times or more")
    true_trials = [
        _summarise(trial, comparison, design)
        for enrolment in progress(several, "true trials", len(several))
        for trial in corpus.trials(enrolment, only_targets=True)
        if (comparison := compare(trial.voiceprint, trial.speech, trial.is_narrow, design))
    ]
    fold_of = {speaker: index % SPEAKER_FOLDS for index, speaker in enumerate(speakers)}

    @functools.cache
    def space(is_narrow: bool, unseen_folds: frozenset[int]) -> Space:
        chosen = [
            t
            for t in true_trials
            if t.is_narrow == is_narrow and fold_of[t.speaker] not in unseen_folds
        ]
        _require_trials(len(chosen), "true")
        return _fit_space(chosen, design.channel(is_narrow), design)

    cues, rows = [], []
    for trial in itertools.chain.from_iterable(
        map(corpus.trials, progress(plan, "trials", len(plan)))
    ):
        unseen, channel = (
            frozenset(map(fold_of.__getitem__, trial.speakers)),
            design.channel(trial.is_narrow),
        )
        voiceprint, blind = trial.voiceprint, space(trial.is_narrow, unseen)
        for whole in blind.cues(voiceprint, trial.speech, channel, with_words=False):
            cues.append(whole)
            rows.append((trial.kind, trial.degradation, trial.is_narrow, voiceprint.num_takes > 1))
    spaces = [space(is_narrow, frozenset()) for is_narrow in (False, True)]
    return Measurements(design, spaces, np.array(cues), *np.array(rows).T)


def fit_fusions(measured: Measurements, without: Collection[str] = ()) -> Background:
    """The cues named in `without` get no weight."""
    cues, kinds = measured.cues * [name not in without for name in CUES], measured.kinds
    fusions, scores = [], np.empty(len(cues))
    for is_narrow in (False, True):
        groups = [
            (measured.is_narrow == is_narrow) & (measured.has_several_takes == n) for n in (0, 1)
        ]
        parts = [_fit_rivals(cues[group], kinds[group]) for group in groups]
        fusions.append(Fusion(*map(np.array, zip(*parts, strict=True))))
        for flag, group in enumerate(groups):
            scores[group] = against_all(fusions[-1].ratios(cues[group], bool(flag)))
    rival_sets = [
        scores[(kinds == kind) & (measured.degradations == degradation)]
        for kind in np.setdiff1d(kinds, [TARGET, PARTIAL])
        for degradation in range(len(DEGRADATIONS))
    ]
    calibration = Calibration.fit(scores[kinds == TARGET], rival_sets)
    return Background(measured.design, measured.spaces, fusions, calibration)


def _require_trials(count: int, kind: str) -> None:
    if count < LEAST_TRIALS:
        raise InputError(
            f"too few {kind} trials: a background needs about 50 phrases that one speaker says "
            "three times or more, and that other speakers say too"
        )


def _summarise(trial: _Trial, comparison: Comparison, design: Design) -> _TrueTrial:
    cepstra = design.channel(trial.is_narrow).for_scoring
    errors, weights = (
        (comparison.frames - comparison.states[comparison.path]) @ cepstra,
        comparison.weights,
    )
    loud = comparison.states[comparison.path[weights > weights.max() / 3]]
    samples = loud[::2] if DEGRADATIONS[trial.degradation].snr_range is None else loud[:0]
    return _TrueTrial(trial.speakers[0], trial.is_narrow, (errors.T * weights) @ errors, samples)


def _fit_space(trials: Sequence[_TrueTrial], channel: Channel, design: Design) -> Space:
    covariance = sum((trial.error_covariance for trial in trials), np.zeros(1)) / len(trials)
    identity = np.eye(len(covariance))
    # Cepstra and slopes are whitened apart, and in order, so that the cues can take parts of them.
    shapes = {
        "within_speaker": covariance * np.kron(np.eye(2), np.ones((design.cepstra,) * 2)),
        "diagonal": covariance * identity,
        "euclidean": covariance.diagonal().mean() * identity,
    }
    regular = shapes[design.metric] + SHRINKAGE * covariance.diagonal().mean() * identity
    whitening = np.linalg.inv(np.linalg.cholesky(regular)).T
    whitening[:, design.cepstra :] *= design.slope_weight

    metric = np.ascontiguousarray(channel.for_scoring @ whitening, np.float32)
    frames = np.concatenate([trial.sample_frames for trial in trials])
    sounds = _kmeans(frames[:: 1 + len(frames) // CODEBOOK_FRAMES], metric)
    energies = np.exp(sounds[:, : design.bands])
    return Space(metric, energies[None], sounds[:, design.bands :] * energies)


def _kmeans(frames: Floats, metric: Floats) -> Floats:
    """The mean frames of CODEBOOK_SOUNDS clusters, found in the space of `metric`."""
    points = frames @ metric
    sounds = frames[np.arange(CODEBOOK_SOUNDS) * len(frames) // CODEBOOK_SOUNDS]
    for _ in range(KMEANS_ITERATIONS):
        centres = sounds @ metric
        nearest = np.argmin((centres**2).sum(axis=1) - points @ (2 * centres.T), axis=1)
        statistics = accumulate_classes(frames, nearest, CODEBOOK_SOUNDS)
        used = statistics.counts > 0
        sounds[used] = statistics.sums[used] / statistics.counts[used, None]
    return sounds


def _fit_rivals(cues: Floats, kinds: Ints) -> tuple[Floats, Floats, Floats]:
    is_target = kinds == TARGET
    _require_trials(is_target.sum(), "true")
    _require_trials((kinds == IMPOSTOR).sum(), "impostor")
    fits = []
    for kind in range(1, len(RIVALS) + 1):
        # With one phrase for all there are no wrong phrases, and impostors must stand in.
        used = is_target | (kinds == (kind if (kinds == kind).sum() >= LEAST_TRIALS else IMPOSTOR))
        is_relevant = [kind != IMPOSTOR or name in VOICE_CUES for name in CUES]
        fits.append(logistic_regression(cues[used] * is_relevant, is_target[used], FUSION_PENALTY))
    weights, biases = map(np.array, zip(*fits, strict=True))
    return weights, np.quantile(cues[is_target, None] * weights, CAP_QUANTILE, axis=0), biases
