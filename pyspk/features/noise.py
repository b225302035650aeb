"""Mixing noise into speech."""

import hashlib

import numpy as np

from pyspk.arrays import Floats
from pyspk.errors import InputError


def generator_for(utterance: str, purpose: str) -> np.random.Generator:
    """Random numbers that depend on the id alone, and so not on file order or on jobs."""
    seed = hashlib.sha256(f"{purpose} {utterance}".encode()).digest()[:8]
    return np.random.default_rng(int.from_bytes(seed))


def add_noise(
    samples: Floats, snr: float, generator: np.random.Generator, recording: Floats | None = None
) -> Floats:
    """Adds noise `snr` dB below the mean power of `samples`.

    The noise is white and Gaussian, or a stretch of `recording` from a random start, repeated if
    it is too short.
    """
    if not samples.any():
        raise InputError("is empty or silent, so no level of noise gives the SNR")
    if recording is None:
        noise: Floats = generator.standard_normal(len(samples))
    else:
        spare = len(recording) - len(samples)
        start = generator.integers(spare + 1 if spare >= 0 else len(recording))
        noise = recording.take(np.arange(start, start + len(samples)), mode="wrap")
        if not noise.any():
            raise InputError("the stretch of the noise recording that it drew is silent")
    power, noise_power = (np.square(part, dtype=np.float64).mean() for part in (samples, noise))
    gain = np.sqrt(power / noise_power) * 10 ** (-snr / 20)
    return (samples + gain * noise).astype(np.float32)


def coloured_noise(length: int, rate: int, slope: float, generator: np.random.Generator) -> Floats:
    """Noise whose power falls as frequency to the power of `slope`, from 200 Hz up."""
    gains = np.maximum(np.fft.rfftfreq(length, 1 / rate) / 200, 1) ** (-slope / 2)
    return np.fft.irfft(np.fft.rfft(generator.standard_normal(length)) * gains, length)


def telephone_band(samples: Floats, rate: int) -> Floats:
    """Keeps 300 to 3400 Hz, with edges as steep as a sixth-order filter's at the low end."""
    frequencies = np.maximum(np.fft.rfftfreq(len(samples), 1 / rate), 1)
    gains = (1 + (300 / frequencies) ** 12 + (frequencies / 3400) ** 60) ** -0.5
    return np.fft.irfft(np.fft.rfft(samples) * gains, len(samples)).astype(np.float32)
