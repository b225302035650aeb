"""Generates the demo corpus: source-filter voices saying a few words, in the layout of ASC."""

import argparse
import logging
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray
from settings import Settings

from pyspk.arrays import Floats
from pyspk.errors import InputError, listing
from pyspk.features.audio import Audio, encode_wav
from pyspk.features.noise import generator_for
from pyspk.kaldi.text import read_transcripts
from pyspk.output import Output

log = logging.getLogger("pyspk.recipe")

NUM_SPEAKERS = 12
RATE = 8000
HOP = 64  # samples between updates of the filter
NUM_HOPS = 140
BANDWIDTHS = np.array([90.0, 130.0, 190.0])
# Three formants in Hz, the levels of voicing and of friction, and the duration in seconds.
PHONES = {
    "a": (720, 1240, 2500, 1.0, 0.0, 0.12),
    "e": (500, 1800, 2500, 0.9, 0.0, 0.11),
    "i": (300, 2200, 2900, 0.7, 0.0, 0.11),
    "o": (500, 900, 2450, 0.9, 0.0, 0.12),
    "u": (330, 850, 2250, 0.7, 0.0, 0.13),
    "l": (380, 1200, 2650, 0.45, 0.0, 0.07),
    "m": (260, 1100, 2200, 0.3, 0.0, 0.08),
    "n": (260, 1450, 2500, 0.3, 0.0, 0.08),
    "f": (1100, 2100, 3300, 0.0, 0.15, 0.09),
    "s": (2600, 3000, 3300, 0.0, 0.3, 0.10),
    "sh": (1900, 2400, 3000, 0.0, 0.35, 0.10),
}


@dataclass(frozen=True)
class Voice:
    formant_scales: Floats  # a shorter vocal tract raises them all; its shape moves each
    pitch: float
    tilt: float  # of the glottal spectrum
    pace: float

    @classmethod
    def draw(cls, random: np.random.Generator) -> Self:
        tract = random.uniform(0.82, 1.1)
        scales = tract * random.normal(1, 0.05, 3)
        pitch = 150 * tract**2.5 * random.uniform(0.85, 1.15)
        return cls(scales, pitch, random.uniform(0.3, 0.9), random.uniform(0.9, 1.15))


def tracks(voice: Voice, phones: Sequence[str], random: np.random.Generator) -> Floats:
    """(hops, 5): the formants and the two source levels, gliding from phone to phone."""
    targets = np.array([PHONES[phone] for phone in phones])
    targets[:, :3] *= voice.formant_scales * random.normal(1, 0.015, (len(phones), 3))
    durations = targets[:, 5] * voice.pace * random.uniform(0.75, 1.25, len(phones))
    ends = random.uniform(0.1, 0.2) + np.cumsum(durations)
    knots = np.column_stack([ends - 0.75 * durations, ends - 0.25 * durations]).ravel()
    times = np.arange(NUM_HOPS) * HOP / RATE
    result = np.column_stack([np.interp(times, knots, np.repeat(t, 2)) for t in targets.T[:5]])
    fade = [knots[0] - 0.03, knots[0], knots[-1], knots[-1] + 0.04]
    result[:, 3:] *= np.interp(times, fade, [0, 1, 1, 0])[:, None]
    return result


def synthesise(voice: Voice, phones: Sequence[str], random: np.random.Generator) -> Audio:
    controls = tracks(voice, phones, random)
    length = (NUM_HOPS + 1) * HOP
    pitch = voice.pitch * random.normal(1, 0.05) * np.linspace(1.1, 0.85, length)
    pulses = np.diff(np.floor(np.cumsum(pitch / RATE)), prepend=0) * np.sqrt(RATE / voice.pitch)
    window, size = np.hanning(2 * HOP + 1)[:-1], 8 * HOP

    def spectra(source: Floats) -> NDArray[np.complex128]:
        frames = np.lib.stride_tricks.sliding_window_view(source, 2 * HOP)[::HOP]
        return np.fft.rfft(frames * window, size)

    delay = np.exp(-2j * np.pi * np.fft.rfftfreq(size))
    poles = np.exp((2j * controls[:, :3] - BANDWIDTHS) * np.pi / RATE)[:, :, None]
    response = 1 / ((1 - poles * delay) * (1 - poles.conj() * delay)).prod(axis=1)
    response /= 1 - voice.tilt * delay
    response /= np.sqrt(np.mean(np.abs(response) ** 2, axis=1, keepdims=True))
    voicing, friction = controls[:, 3:4], controls[:, 4:5]
    source = voicing * spectra(pulses - pulses.mean()) + friction * spectra(
        random.normal(size=length)
    )

    samples = random.normal(0, 0.03, length + size)  # the room
    for hop, piece in enumerate(np.fft.irfft(source * response)):
        samples[hop * HOP : hop * HOP + size] += piece
    return Audio((samples[:length] * random.uniform(1500, 4000)).astype(np.float32), RATE)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("settings", type=Path)
    parser.add_argument("out", type=Path)
    args = parser.parse_args()
    settings = Settings.load(args.settings)
    lexicon = read_transcripts(Path(settings.lexicon))
    if unknown := {phone for phones in lexicon.values() for phone in phones} - PHONES.keys():
        raise InputError(
            f"{settings.lexicon}: the demo voices cannot say {listing(sorted(unknown))}"
        )

    with Output(args.out, "make-demo", {}) as output:
        for speaker in range(1, NUM_SPEAKERS + 1):
            voice = Voice.draw(generator_for(str(speaker), "voice"))
            for word, phones in lexicon.items():
                for take in settings.all_takes:
                    name = f"dataset/{word}/{speaker:08d}_NO_{take:02d}.wav"
                    output.write(
                        name, encode_wav(synthesise(voice, phones, generator_for(name, "take")))
                    )
    log.info("%s: %d voices say %d words", args.out, NUM_SPEAKERS, len(lexicon))


if __name__ == "__main__":
    main()
