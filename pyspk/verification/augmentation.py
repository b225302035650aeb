"""Degraded copies of background recordings, so that the verifier is calibrated for poor audio."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from pyspk.arrays import Floats
from pyspk.features.audio import Audio
from pyspk.features.noise import add_noise, coloured_noise, telephone_band
from pyspk.verification.speech import Speech

PACE_SPREAD = 0.25  # of the log of the speed


class Degradation(NamedTuple):
    snr_range: tuple[float, float] | None = None  # dB
    is_narrow: bool = False

    def apply(self, audio: Audio, random: np.random.Generator) -> Audio:
        samples: Floats = audio.samples
        if self.snr_range:
            # From white to brown: most steady noises lie between the two.
            noise = coloured_noise(len(samples), audio.rate, random.uniform(0, 2), random)
            samples = add_noise(samples, random.uniform(*self.snr_range), random, noise)
        return Audio(telephone_band(samples, audio.rate) if self.is_narrow else samples, audio.rate)


DEGRADATIONS = (
    Degradation(),
    Degradation((15, 30)),
    Degradation((0, 15)),
    Degradation(None, is_narrow=True),
    Degradation((0, 25), is_narrow=True),
)


def at_another_pace(speech: Speech, random: np.random.Generator) -> Speech:
    """For use as a test. People vary their pace more between days than within one sitting."""
    kept = np.arange(0, len(speech.spectra), np.exp(random.normal(0, PACE_SPREAD))).astype(int)
    return replace(speech, spectra=speech.spectra[kept], is_speech=speech.is_speech[kept])
