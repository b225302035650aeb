"""Checking the takes of an enrolment before they become a voiceprint."""

import itertools
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from pyspk.arrays import Floats
from pyspk.errors import InputError
from pyspk.features.audio import Audio
from pyspk.verification.background import PHRASE, Background
from pyspk.verification.comparison import compare
from pyspk.verification.design import Design
from pyspk.verification.speech import Speech, UnusableAudio, analyse
from pyspk.verification.voiceprint import Voiceprint

MAX_TAKES = 20
MAX_PHRASE_FRAMES = 1000
LEAST_SPEECH_FRAMES = 10
MAX_CLIPPED_SHARE = 0.15  # of the samples of the speech
# A typical frame's error in log energy. A steady voice can come near, but not in the same rhythm.
EXACT_COPY, NEAR_COPY, SAME_RHYTHM = 0.15, 0.55, 0.06
OTHER_PHRASE, OTHER_VOICE = -0.5, -8.0  # log-likelihood ratios between two takes


class BadTakes(InputError):
    """`problems` says what is wrong with each take that is at fault, by its name."""

    def __init__(self, problems: Mapping[str, str]) -> None:
        super().__init__("\n".join(f"{name} {problem}" for name, problem in problems.items()))
        self.problems = dict(problems)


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


def sort_takes(
    takes: Mapping[str, Speech | str], background: Background
) -> tuple[list[Speech], dict[str, str]]:
    """The takes that make a sound voiceprint together, and the problem of each other one."""
    if len(takes) > MAX_TAKES:
        raise InputError(f"has {len(takes)} takes; a voiceprint holds at most {MAX_TAKES}")
    problems = {name: take for name, take in takes.items() if isinstance(take, str)}
    speech = {name: take for name, take in takes.items() if not isinstance(take, str)}
    alone = {name: Voiceprint.build([take], background.design) for name, take in speech.items()}
    for earlier, later in itertools.combinations(speech, 2):
        if later not in problems and is_copy(speech[later], alone[earlier], background.design):
            problems[later] = f"is a copy of {earlier}"

    names = [name for name in speech if name not in problems]
    groups = [{name} for name in names]
    for a, b in itertools.combinations(names, 2):
        if _agree(background.ratios(alone[a], speech[b]), background.ratios(alone[b], speech[a])):
            joined = [group for group in groups if a in group or b in group]
            groups = [set().union(*joined), *(group for group in groups if group not in joined)]
    # Without a majority there is no telling which phrase was meant.
    majority = next((group for group in groups if 2 * len(group) > len(names)), set())
    for name in names:
        if name not in majority:
            problems[name] = "is a different phrase or voice from the other takes"
    usable = [speech[name] for name in names if name in majority]
    return usable, {name: problems[name] for name in takes if name in problems}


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
