"""Recordings and voiceprints as they would be over a given noise floor.

Spectra are rows of B band energies, less their own noise. A frame is B log energies followed by
their B slopes over time. B is a multiple of LANES.
"""

import numpy as np

from pyspk.arrays import Floats
from pyspk.kernels.elementary import log
from pyspk.kernels.jit import inner, kernel
from pyspk.kernels.matrices import scratch
from pyspk.kernels.simd import LANES, Lanes, load, maximum, splat, store


@inner
def _floored_log(energies: Lanes, floor: Lanes) -> Lanes:
    return log(maximum(energies + floor, floor * 0.5))


@kernel
def floored_frames(spectra: Floats, floor: Floats) -> Floats:
    """(T, 2B): log energies over `floor`, and their regression slopes over five frames."""
    bands, last, frames = len(floor), len(spectra) - 1, scratch(len(spectra), 2 * len(floor))
    for b in range(0, bands, LANES):
        for t in range(len(spectra)):
            store(frames, (t, b), _floored_log(load(spectra, (t, b)), load(floor, (b,))))
        for t in range(len(spectra)):
            near = load(frames, (min(t + 1, last), b)) - load(frames, (max(t - 1, 0), b))
            far = load(frames, (min(t + 2, last), b)) - load(frames, (max(t - 2, 0), b))
            store(frames, (t, bands + b), 0.1 * near + 0.2 * far)
    return frames


@kernel
def floored_states(spectra: Floats, slopes: Floats, floor: Floats) -> tuple[Floats, Floats]:
    """A voiceprint over `floor`: its (L + 1, 2B) states, and each take's (K * L, B) log energies.

    `spectra` is (K, L, B) for K takes. `slopes` is (L, B) and in units of energy, so that
    dividing by a band's energy gives the slope of its log under any floor. The last state is the
    background: the floor itself.
    """
    takes, length, bands = spectra.shape
    states, logs = scratch(length + 1, 2 * bands), scratch(takes * length, bands)
    share = np.float32(1 / takes)
    for b in range(0, bands, LANES):
        lowest = load(floor, (b,))
        for take in range(takes):
            for j in range(length):
                store(
                    logs, (take * length + j, b), _floored_log(load(spectra, (take, j, b)), lowest)
                )
        for j in range(length):
            log_sum = energy_sum = splat(0.0)
            for take in range(takes):
                log_sum += load(logs, (take * length + j, b))
                energy_sum += load(spectra, (take, j, b)) + lowest
            store(states, (j, b), log_sum * share)
            store(states, (j, bands + b), load(slopes, (j, b)) / (energy_sum * share))
        store(states, (length, b), log(lowest))
        store(states, (length, bands + b), splat(0.0))
    return states, logs
