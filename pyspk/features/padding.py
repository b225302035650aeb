"""Digital silence around a recording's samples, which would be taken for its noise."""

import numpy as np

from pyspk.arrays import Floats
from pyspk.features.audio import Audio
from pyspk.features.endpoints import NOISE_FLOOR_QUANTILE

LEAST_PADDING = 0.1  # seconds of digital silence, unless it is all zeros
BLOCKS_PER_SECOND = 200  # in which the edge of padding is looked for
# Digital silence varies by less than half a 16-bit step, or than this share of the peak.
SILENT_SHARE, LEAST_16_BIT_PEAK = 3e-5, 100
SMEAR_BLOCKS = 30  # a lossy codec spreads a faint copy of the sound so far into padding
SMEAR_UNDER_NOISE, SMEAR_UNDER_PEAK = 0.15, 0.005  # in amplitude


def without_padding(audio: Audio) -> slice:
    samples, rate = audio.samples, audio.rate
    if not (peak := max(samples.max(initial=0), -samples.min(initial=0))):
        return slice(0, 0)
    # Samples may also come on a scale of 1, where there are no steps to go by.
    silent = max(SILENT_SHARE * peak, 0.5 if peak > LEAST_16_BIT_PEAK else 0)
    first, after = (_padding(each, rate, silent) for each in (samples, samples[::-1]))
    return slice(first, max(first, len(samples) - after))


def _padding(samples: Floats, rate: int, silent: float) -> int:
    """The length of the digital silence at the start.

    Zeros come back as a constant from A-law, and as tiny values from a lossy codec.
    """
    least, block = max(int(LEAST_PADDING * rate), 1), max(rate // BLOCKS_PER_SECOND, 1)
    zeros = 0 if samples[0] else int((samples != 0).argmax())
    if samples[:least].std() > silent:
        return zeros
    start = int((samples != samples[0]).argmax())
    start = start if start >= least else zeros
    rest = samples[start:]
    levels = rest[: len(rest) // block * block].reshape(-1, block).std(axis=1)
    sounding = np.flatnonzero(levels > silent)
    if not len(sounding) or rest[: block // 4 + 2].std() > silent:  # a clean edge
        return start
    levels = levels[sounding[0] : sounding[-1] + 1]
    margin = min(SMEAR_BLOCKS, len(levels) // 3)
    noise = np.quantile(levels[margin : len(levels) - margin], NOISE_FLOOR_QUANTILE)
    faint = min(SMEAR_UNDER_NOISE * noise, SMEAR_UNDER_PEAK * levels.max())
    edge = block * int(sounding[0] + (levels > faint).argmax())
    return start + edge + int((np.abs(rest[edge : edge + block] - rest[0]) > faint).argmax())
