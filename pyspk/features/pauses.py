"""Frames that hold no speech: digital silence, and long pauses."""

import numpy as np

from pyspk.arrays import Bools, Floats
from pyspk.features.endpoints import NOISE_FLOOR_QUANTILE, loud_frames

PAUSE_FRAMES = 25  # of silence on each side of speech count as part of it
OVERLAPPING_FRAMES = 2
LOUD_SHARE = 0.4  # of the way from the noise floor to the peak
AUDIBLE_RISE = 1.5  # of the mean log band energy above the noise floor: 6.5 dB


def near(marked: Bools, reach: int) -> Bools:
    """The frames that are within `reach` of a marked one."""
    return np.convolve(marked, np.ones(2 * reach + 1))[reach : reach + len(marked)] > 0


def live_frames(c0: Floats, silent_c0: float) -> Bools:
    """Those without a stretch of zeros, which is not what the noise is like; or all, if none is."""
    live = ~near(c0 < silent_c0, OVERLAPPING_FRAMES)
    return live if live.any() else ~live


def long_pauses(c0: Floats, live: Bools, num_bands: int) -> Bools:
    """The frames that are far from anything that rises above the noise."""
    floor = np.quantile(c0[live], NOISE_FLOOR_QUANTILE)
    audible = live & (c0 > floor + AUDIBLE_RISE * np.sqrt(num_bands))
    return ~near(audible, PAUSE_FRAMES) & audible.any()


def centred_on_speech(cepstra: Floats) -> Floats:
    """Less their mean in and around the speech, which long pauses do not change."""
    spoken = near(loud_frames(cepstra[:, 0], LOUD_SHARE), PAUSE_FRAMES)
    return cepstra - cepstra[spoken].mean(axis=0)
