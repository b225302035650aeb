"""The default verifier's front end: finding the speech in a recording, and the noise under it."""

import functools
import math
from dataclasses import dataclass

import numpy as np

from pyspk.arrays import Bools, Floats
from pyspk.errors import InputError
from pyspk.features.audio import Audio
from pyspk.features.mfcc import mel_energies
from pyspk.features.padding import without_padding
from pyspk.verification.design import EDGE_FRAMES, Design

MAX_SECONDS = 30
NOISE_SHARE = 0.1  # of the frames, the quietest, are taken for noise
STEADY_FRAMES, STEADY_RANGE = 12, 0.5  # real noise gives so many frames within so much log energy
TRIMMED_NOISE = 0.05  # of the quietest frames' energy, where there is no sign of real noise
LOUD_FRAMES = 20  # give the level and the spectrum of the speech
DETECTION_MARGIN = 1.2  # a floor above the noise hides its flutter while speech is looked for
LEAST_HEIGHT = 0.45  # mean log energy over the floor; steady noise stays below this
# A syllable stays within 15 dB of its peak for longer than a click or a tap does.
SYLLABLE_FRAMES, SYLLABLE_DROP = 6, 3.5
TAP_ATTACK, TAP_DECAY, TAP_REBOUND = 3, 1.0, 1.0  # frames, then log power
SYLLABLE_HEIGHT = 0.35  # of the peak
LONGEST_CLOSURE = 25  # frames of quiet between a burst and the syllable that it belongs to
LOW_BANDS = 3  # up to 200 Hz
CONTEXT_FRAMES = 30  # kept on each side, for the search to place the ends and for the noise


class UnusableAudio(InputError):
    """A recording that cannot be scored. `reason` is `no_speech` or `too_long`."""

    def __init__(self, reason: str, message: str) -> None:
        super().__init__(message)
        self.reason = reason


@dataclass(frozen=True)
class Speech:
    """Band energies, scaled so that all recordings are equally loud."""

    spectra: Floats  # (frames, bands), less the noise
    floor: Floats  # (bands,), the lowest floor that hides this recording's noise
    average: Floats  # (bands,), of the loudest frames
    is_speech: Floats  # (frames,), 1 in syllables
    span: slice  # of the frames, from the first sound of the phrase to its last
    first_frame: int  # where `spectra` starts in the recording

    @functools.cached_property
    def kernel_form(self) -> tuple[Floats, Floats, Floats]:
        return self.spectra, self.floor, self.is_speech

    @functools.cached_property
    def bass(self) -> float:
        return bass_of(self.average)


def bass_of(average: Floats) -> float:
    """The log energy of the bands that a telephone takes out."""
    return math.log(average[:LOW_BANDS].sum())


def analyse(audio: Audio, design: Design) -> Speech:
    energies, first = _band_energies(audio, design)
    noise = _noise(energies)
    span, is_speech = _locate(energies, noise, design)
    start, end = max(span.start - CONTEXT_FRAMES, 0), span.stop + CONTEXT_FRAMES
    if start > 0 or end < len(energies):
        # The noise that matters is next to the speech; an app's padding may differ from it.
        energies = energies[start:end]
        noise = _noise(energies)
        span, is_speech = _locate(energies, noise, design)
    loudness = np.log(energies) @ design.narrow.band_weights
    loudest = np.argsort(np.where(is_speech, loudness, -np.inf))[
        -min(LOUD_FRAMES, is_speech.sum()) :
    ]
    average = np.maximum(energies[loudest].mean(axis=0) - noise, 0.05 * noise)
    level = np.exp(np.log(average) @ design.narrow.band_weights)
    average /= level
    lowest = 10 ** (1 - design.dynamic_range / 10) * np.sqrt(average)
    floor = np.maximum(design.floor_margin * noise / level, lowest)
    spectra = (energies - noise) / level
    return Speech(spectra, floor, average, is_speech.astype(np.float32), span, first + start)


def _band_energies(audio: Audio, design: Design) -> tuple[Floats, int]:
    """Without any digital silence at the ends, and the number of frames that went at the start."""
    if len(audio.samples) > MAX_SECONDS * audio.rate:
        raise UnusableAudio("too_long", f"is longer than {MAX_SECONDS} s")
    if not np.isfinite(audio.samples).all():
        raise UnusableAudio("no_speech", "holds samples that are NaN or infinite")
    options, kept = design.front_end, without_padding(audio)
    samples = audio.samples[kept]
    if np.count_nonzero(samples) * 1000 < audio.rate * 2 * design.frame_length:
        raise UnusableAudio("no_speech", "is silent or empty")
    scaled = Audio(samples / np.abs(samples).max(), audio.rate)
    return mel_energies(scaled, options) + np.float32(1e-10), round(kept.start * 100 / audio.rate)


def _smoothed(values: Floats) -> Floats:
    padded = np.concatenate([values[:1], values, values[-1:]])
    return (padded[:-2] + values + padded[2:]) / 3


def _noise(energies: Floats) -> Floats:
    """The mean of the quietest frames, discounted if they are too few to be a steady noise.

    In a recording that was trimmed to its speech, they are just the softest speech.
    """
    loudness = _smoothed(np.log(energies).mean(axis=1))
    quietest = np.argsort(loudness)[: max(3, int(NOISE_SHARE * len(energies)))]
    steady = int((loudness < loudness[quietest].mean() + STEADY_RANGE).sum())
    doubt = min(max(STEADY_FRAMES - steady, 0) / (STEADY_FRAMES - 3), 1)
    return energies[quietest].mean(axis=0) * TRIMMED_NOISE**doubt


def _is_syllable(power: Floats) -> bool:
    """Whether a loud stretch lasts, and does more than ring out from a sudden start."""
    top = int(power.argmax())
    after = power[top:]
    if (power > after[0] - SYLLABLE_DROP).sum() < SYLLABLE_FRAMES:
        return False
    falls_at_once = top <= TAP_ATTACK and after[: SYLLABLE_FRAMES + 1][-1] < after[0] - TAP_DECAY
    return not (falls_at_once and (after - np.minimum.accumulate(after)).max() < TAP_REBOUND)


def _locate(energies: Floats, noise: Floats, design: Design) -> tuple[slice, Bools]:
    """The span of the phrase, and which frames belong to syllables."""
    floor = np.maximum(DETECTION_MARGIN * noise, 1e-5 * energies.mean(axis=0))
    logs = np.log(np.maximum((energies - noise) / floor + 1, 0.5))
    heights = _smoothed(logs @ design.wide.band_weights)
    power = np.log((energies / floor) @ design.wide.band_weights)
    # The peak that lasts, so that a tap does not set the threshold.
    peak = np.sort(heights)[-min(SYLLABLE_FRAMES, len(heights))]
    is_loud = np.concatenate([[False], heights > design.speech_threshold * peak, [False]])
    runs = np.flatnonzero(is_loud[1:] != is_loud[:-1]).reshape(-1, 2).tolist()

    if peak < LEAST_HEIGHT or not runs:
        raise UnusableAudio("no_speech", "holds no speech that stands out of its noise")

    is_speech = np.zeros(len(heights), bool)
    for start, end in runs:
        if heights[start:end].max() > SYLLABLE_HEIGHT * peak:
            is_speech[start:end] = _is_syllable(power[start:end])
    if not is_speech.any():  # a short, clipped word
        is_speech[slice(*max(runs, key=lambda run: heights[slice(*run)].sum()))] = True
    first, last = np.flatnonzero(is_speech)[[0, -1]].tolist()
    for start, end in reversed(runs):
        if start < first and first - end <= (LONGEST_CLOSURE if end - start > 3 else 5):
            first = start
    for start, end in runs:
        if end - 1 > last and start - last <= (LONGEST_CLOSURE if end - start > 3 else 5):
            last = end - 1
    return slice(max(first - EDGE_FRAMES, 0), min(last + 1 + EDGE_FRAMES, len(heights))), is_speech
