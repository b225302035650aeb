"""Comparing a recording with a voiceprint: their shared conditions, the alignment, and the cues."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from pyspk import kernels
from pyspk.arrays import Floats, Ints
from pyspk.verification.design import Design
from pyspk.verification.speech import Speech
from pyspk.verification.voiceprint import Voiceprint, find_phrase, with_background

CUES = (
    "nearest", "rarity", "distance", "scatter", "outliers", "correlation", "movement",
    "shortfall", "rhythm", "path_cost", "takes",
)  # fmt: skip
WORD_FRAMES = 45
LOW_BANDS = 3  # up to 200 Hz
LOW_CUT = 3.0  # the loss of log energy there that marks a telephone
# No likeness makes up for these: trying many phrases in one recording, or a scrap of one.
MAX_LEFTOVER = 0.5
LEAST_RELATIVE_LENGTH = 0.33


@dataclass(frozen=True)
class Comparison:
    is_narrow: bool
    takes: int
    floor: Floats
    frames: Floats  # those within the phrase
    states: Floats
    take_logs: Floats
    path: Ints
    weights: Floats
    along: Floats  # each frame's distance to its state, as the search measured it
    shortfall: float  # the log of how many times shorter than the phrase the speech is
    rhythm: float

    def cues(self, metric: Floats, codebook: Floats) -> tuple[float, ...]:
        """The values of CUES."""
        spectral = kernels.spectral_cues(
            self.frames, self.states, self.take_logs, self.path, self.weights, metric, codebook
        )
        path_cost = math.log(self.along @ self.weights + 0.1)
        return (*spectral, self.shortfall, self.rhythm, path_cost, 1 / self.takes)

    def words(self) -> Iterator["Comparison"]:
        """Overlapping parts, each with about a word's worth of speech. None for a short phrase."""
        spoken = np.cumsum(self.weights) / self.weights.max()
        if spoken[-1] < 2 * WORD_FRAMES:
            return
        edges = np.searchsorted(
            spoken, np.linspace(0, spoken[-1], round(2 * spoken[-1] / WORD_FRAMES) + 1)
        )
        for part in map(slice, edges, edges[2:]):
            weights = self.weights[part] / self.weights[part].sum()
            yield replace(
                self,
                frames=self.frames[part],
                path=self.path[part],
                weights=weights,
                along=self.along[part],
            )


def lacks_low_bands(voiceprint: Voiceprint, speech: Speech) -> bool:
    """Whether just one of the two went through a telephone, or something like it."""
    ratio = speech.average[:LOW_BANDS].sum() / voiceprint.average[:LOW_BANDS].sum()
    return bool(abs(np.log(ratio)) > LOW_CUT)


def compare(
    voiceprint: Voiceprint, speech: Speech, is_narrow: bool, design: Design
) -> Comparison | None:
    """None if the recording holds far less speech than the phrase, or far more."""
    channel = design.channel(is_narrow)
    floor = np.maximum(voiceprint.floor, speech.floor)
    floors = (floor, floor) if design.matches_floors else (speech.floor, voiceprint.floor)
    frames = kernels.floored_frames(speech.spectra, floors[0])
    states, take_logs = kernels.floored_states(voiceprint.spectra, voiceprint.slopes, floors[1])
    states = with_background(states, floors[0])
    path, along = find_phrase(frames, states, channel, design)
    inside = np.flatnonzero(path >= 0)
    if not len(inside):
        return None

    bands, phrase = channel.band_weights, slice(inside[0], inside[-1] + 1)
    leftover, pace, rhythm = kernels.timing_cues(
        frames, states, path, voiceprint.durations, speech.is_speech, bands
    )
    if leftover > MAX_LEFTOVER or pace < math.log(LEAST_RELATIVE_LENGTH):
        return None
    frames, path = frames[phrase], path[phrase]
    weights = kernels.level_and_weigh(frames, states, path, bands, design.audible)
    return Comparison(
        is_narrow,
        voiceprint.num_takes,
        floors[0],
        frames,
        states,
        take_logs,
        path,
        weights,
        along[phrase],
        max(-pace, 0.0),
        rhythm,
    )
