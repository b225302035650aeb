"""Hearing each of a user's recordings once, before the long stages."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from folder_files import Take
from folder_splits import grouped
from folder_words import Lexicon, unknown_words
from preparation import Preparation

from pyspk.cli.step import local_workers
from pyspk.errors import InputError, listing
from pyspk.features.audio import Audio
from pyspk.features.audio_source import RecordingSource, map_audio
from pyspk.features.padding import without_padding
from pyspk.kaldi.dictionary import RESERVED_WORDS
from pyspk.output import digest
from pyspk.skipping import Fault, Skipped
from pyspk.verification.design import Design
from pyspk.verification.enrolment import MAX_PHRASE_FRAMES
from pyspk.verification.speech import UnusableAudio, analyse

LEAST_SECONDS = 0.12  # a whole-word model has a state for each 10 ms of this
MOST_MINUTES = 45  # within the search's limit, at the published frame shift too


class Heard(NamedTuple):
    start: float  # seconds of digital silence lie before this, and after the end
    end: float
    is_trimmed: bool
    rate: int
    digest: str
    may_be_passphrase: bool


def hear(rate: int, key: str, audio: Audio) -> Heard:
    audio.require_finite()
    audio.require_rate(rate)
    first, end, _ = without_padding(audio).indices(len(audio.samples))
    if first == end or not np.ptp(audio.samples):
        raise InputError("is empty or silent")
    if end - first < LEAST_SECONDS * audio.rate:
        raise InputError(f"has {1000 * (end - first) / audio.rate:.0f} ms of sound: too little")
    if end - first > 60 * MOST_MINUTES * audio.rate:
        raise InputError(
            f"lasts over {MOST_MINUTES} minutes, the most for one utterance; cut it up"
        )
    content, is_trimmed = (
        digest(audio.samples[first:end].tobytes()),
        end - first < len(audio.samples),
    )
    is_short = _is_short(Audio(audio.samples[first:end], audio.rate))
    return Heard(first / audio.rate, end / audio.rate, is_trimmed, audio.rate, content, is_short)


def _is_short(audio: Audio) -> bool:
    if 100 * len(audio.samples) <= MAX_PHRASE_FRAMES * audio.rate:
        return True
    try:
        span = analyse(audio, Design()).span
    except UnusableAudio as error:
        return error.reason != "too_long"
    return span.stop - span.start <= MAX_PHRASE_FRAMES


def examine(
    takes: Sequence[Take], lexicon: Lexicon, preparation: Preparation, skipped: Skipped
) -> dict[str, Heard]:
    sources = [
        RecordingSource(name, own[0].entry, {take.id: take.segment for take in own})
        for name, own in grouped(takes, lambda take: take.segment.recording).items()
    ]
    work = partial(hear, preparation.settings.sample_rate)
    results = dict(map_audio(work, sources, "reading", local_workers(preparation.nj)))
    for take in takes:
        if lexicon and (unknown := unknown_words(take.phrase, lexicon)):
            results[take.id] = Fault(f"the lexicon lacks {listing(unknown)}")
        if reserved := set(take.phrase.split()) & set(RESERVED_WORDS):
            results[take.id] = Fault(f"its transcript has {min(reserved)}, which Kaldi reserves")
    sound = dict(skipped.sift((take.name, results[take.id]) for take in takes))
    return {take.id: sound[take.name] for take in takes if take.name in sound}


def copies_among(takes: Sequence[Take], heard: Mapping[str, Heard]) -> dict[str, str]:
    """A copy would be tested against itself. By its name, the reason to leave it out."""
    reasons = {}
    for first, *others in grouped(takes, lambda take: heard[take.id].digest).values():
        for take in others:
            reasons[take.name] = f"is a copy of {first.name}"
            if (take.speaker, take.phrase) != (first.speaker, first.phrase):
                reasons[first.name] = f"is also {take.name}, so one of them has the wrong label"
    return reasons
