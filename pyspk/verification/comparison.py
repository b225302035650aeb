"""Comparing a recording with a voiceprint: their shared conditions, and the alignment."""

from typing import NamedTuple

from pyspk import kernels
from pyspk.arrays import Floats, Ints
from pyspk.verification.design import Channel, Design
from pyspk.verification.speech import Speech
from pyspk.verification.voiceprint import Voiceprint

CUES = (
    "nearest", "rarity", "distance", "scatter", "outliers", "correlation", "movement",
    "shortfall", "rhythm", "path_cost", "takes",
)  # fmt: skip
LOW_CUT = 3.0  # the loss of log energy in the low bands that marks a telephone


class Comparison(NamedTuple):
    floor: Floats
    frames: Floats  # those within the phrase
    states: Floats
    take_logs: Floats
    path: Ints
    weights: Floats
    along: Floats  # each frame's distance to its state, as the search measured it
    pace: float  # the log of the speech's length over that of the phrase
    rhythm: float


def lacks_low_bands(voiceprint: Voiceprint, speech: Speech) -> bool:
    """Whether just one of the two went through a telephone, or something like it."""
    return abs(speech.bass - voiceprint.bass) > LOW_CUT


def compare(
    voiceprint: Voiceprint, speech: Speech, is_narrow: bool, design: Design
) -> Comparison | None:
    """None if the recording holds far less speech than the phrase, or far more."""
    found = _compared(voiceprint, speech, design.channel(is_narrow))
    return found if len(found.frames) else None


def trace(
    voiceprint: Voiceprint, speech: Speech, design: Design
) -> tuple[Comparison, Floats, Ints, Floats]:
    """The comparison, even if it has no frames. Then all the frames of `speech`, the state of
    each or -1 outside the phrase, and its distance to that state.
    """
    channel = design.channel(lacks_low_bands(voiceprint, speech))
    found = _compared(voiceprint, speech, channel)
    frames = kernels.floored_frames(speech.spectra, found.floor)
    return found, frames, *kernels.find_phrase(frames, found.states, channel.search)


def _compared(voiceprint: Voiceprint, speech: Speech, channel: Channel) -> Comparison:
    forms = speech.kernel_form, voiceprint.kernel_form
    return Comparison(*kernels.compare(*forms, channel.search, channel.rules))
