"""Checking the takes of an enrolment before they become a voiceprint."""

import itertools
import logging
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from pyspk.arrays import Floats
from pyspk.errors import InputError, listing
from pyspk.features.audio import Audio
from pyspk.verification.background import PHRASE, Background
from pyspk.verification.comparison import compare
from pyspk.verification.design import Design
from pyspk.verification.speech import Speech, UnusableAudio, analyse
from pyspk.verification.trial_plan import Label
from pyspk.verification.voiceprint import Voiceprint

log = logging.getLogger(__name__)

MAX_TAKES = 20
MAX_PHRASE_FRAMES = 1000
LEAST_SPEECH_FRAMES = 10
MAX_CLIPPED_SHARE = 0.15  # of the samples of the speech
# A typical frame's error in log energy. A steady voice can come near, but not in the same rhythm.
EXACT_COPY, NEAR_COPY, SAME_RHYTHM = 0.15, 0.55, 0.06
OTHER_PHRASE, OTHER_VOICE = -0.5, -8.0  # log-likelihood ratios between two takes
OUTSIDER = -3.0  # a take's raw score against the others; about 1% of sound enrolments go lower


class BadTakes(InputError):
    """`problems` says what is wrong with each take that is at fault, by its name."""

    def __init__(self, problems: Mapping[str, str]) -> None:
        super().__init__("\n".join(f"{name} {problem}" for name, problem in problems.items()))
        self.problems = dict(problems)

    def __reduce__(self) -> tuple[type, tuple[dict[str, str]]]:
        return type(self), (self.problems,)  # so that it can leave a worker process


def analyse_take(audio: Audio, design: Design) -> Speech | str:
    """The speech of a take, or what is wrong with it."""
    try:
        speech = analyse(audio, design)
    except UnusableAudio as error:
        return str(error)
    spoken = int(speech.is_speech.sum())
    levels = np.abs(audio.samples)
    if (levels > 0.98 * levels.max()).sum() > MAX_CLIPPED_SHARE * spoken * audio.rate / 100:
        return "is clipped beyond use; record it more quietly"
    if spoken < LEAST_SPEECH_FRAMES:
        return f"is too short: it has {10 * spoken} ms of speech"
    if speech.span.stop - speech.span.start > MAX_PHRASE_FRAMES:
        return f"is too long: a passphrase may last {MAX_PHRASE_FRAMES // 100} s"
    return speech


def require_few_takes(count: int) -> None:
    if count > MAX_TAKES:
        raise InputError(
            f"has {count} takes; a voiceprint holds at most {MAX_TAKES}. utt2model can group them"
        )


def sort_takes(
    takes: Mapping[str, Speech | str], background: Background
) -> tuple[list[Speech], dict[str, str]]:
    """The takes that make a sound voiceprint together, and the problem of each other one."""
    problems = {name: take for name, take in takes.items() if isinstance(take, str)}
    speech = {name: take for name, take in takes.items() if not isinstance(take, str)}
    alone = {name: Voiceprint.build([take], background.design) for name, take in speech.items()}
    problems |= find_copies(speech, background.design)

    names = [name for name in speech if name not in problems]
    groups = [{name} for name in names]
    for a, b in itertools.combinations(names, 2):
        if _agree(background.ratios(alone[a], speech[b]), background.ratios(alone[b], speech[a])):
            joined = [group for group in groups if a in group or b in group]
            groups = [set().union(*joined), *(group for group in groups if group not in joined)]
    # Without a majority there is no telling which phrase was meant.
    majority = next((group for group in groups if 2 * len(group) > len(names)), set())
    kept = {name: speech[name] for name in names if name in majority}
    if len(kept) >= 3:
        # Single takes judge each other poorly, so the rest together judge each one again.
        scores = {
            name: background.raw_score(
                Voiceprint.build([kept[k] for k in kept if k != name], background.design), take
            )
            for name, take in kept.items()
        }
        if scores[worst := min(scores, key=scores.__getitem__)] < OUTSIDER:
            del kept[worst]
    for name in names:
        if name not in kept:
            problems[name] = "is a different phrase or voice from the other takes"
    return list(kept.values()), {name: problems[name] for name in takes if name in problems}


def find_copies(takes: Mapping[str, Speech], design: Design) -> dict[str, str]:
    """The problem of each take of one phrase that repeats an earlier recording."""
    originals: dict[str, Voiceprint] = {}
    problems = {}
    for name, take in takes.items():
        if twin := next(
            (n for n, other in originals.items() if is_copy(take, other, design)), None
        ):
            problems[name] = f"is a copy of {twin}"
        else:
            originals[name] = Voiceprint.build([take], design)
    return problems


def _agree(first: Floats, second: Floats) -> bool:
    """From the ratios of each of two takes against the other."""
    ratios = np.maximum(first, second)
    return bool(ratios[PHRASE] > OTHER_PHRASE and ratios.min() > OTHER_VOICE)


def is_copy(speech: Speech, voiceprint: Voiceprint, design: Design) -> bool:
    """Whether it is the recording behind one of the takes, even if re-encoded or trimmed."""
    energies = voiceprint.spectra + voiceprint.floor
    for spectra, share in zip(voiceprint.spectra, energies / energies.mean(axis=0), strict=True):
        alone = replace(voiceprint, spectra=spectra[None], slopes=voiceprint.slopes * share)
        if found := compare(alone, speech, False, design):
            errors = (found.frames - found.states[found.path])[:, : design.bands]
            distance = np.median(errors.std(axis=1)[found.weights > found.weights.max() / 2])
            if distance < (NEAR_COPY if found.rhythm < SAME_RHYTHM else EXACT_COPY):
                return True
    return False


def screen(
    takes: Mapping[str, Speech | str], labels: Mapping[str, Label], design: Design
) -> tuple[dict[str, Speech], dict[str, str]]:
    """The takes that are fit to train or calibrate on, and the problem of each other one.

    Copies would make true trials too easy.
    """
    groups: dict[Label, dict[str, Speech]] = {}
    problems = {name: take for name, take in takes.items() if isinstance(take, str)}
    for name, take in takes.items():
        if isinstance(take, Speech):
            groups.setdefault(labels[name], {})[name] = take
    for group in groups.values():
        problems |= find_copies(group, design)
    if lines := [f"{name} {problem}" for name, problem in problems.items()]:
        log.debug("all that are left out: %s", ", ".join(lines))
        log.warning("left out %d takes: %s", len(lines), listing(lines))
    usable = {
        n: take for n, take in takes.items() if n not in problems and isinstance(take, Speech)
    }
    return usable, problems
