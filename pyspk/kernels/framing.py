"""Cutting samples into windowed frames, in Kaldi's order of operations, one in each lane.

A framing is a tuple (window, shift, whether to remove the mean, pre-emphasis, whether energy is
taken before pre-emphasis and the window).
"""

import numpy as np

from pyspk.arrays import Floats, Ints
from pyspk.kernels.jit import helper, inner, kernel
from pyspk.kernels.matrices import cleared, lay_down, padded, scratch
from pyspk.kernels.simd import LANES, Lanes, load, splat, store, store_first, transpose

Framing = tuple[Floats, int, bool, float, bool]

# Of the sum of a random word's four bytes, which is near enough to Gaussian.
BYTES_MEAN, BYTES_DEVIATION = 4 * 127.5, (4 * (256**2 - 1) / 12) ** 0.5


@inner
def count_frames(samples: Floats, framing: Framing) -> int:
    return max(0, (len(samples) - len(framing[0])) // framing[1] + 1)


@helper
def dithered(samples: Floats, framing: Framing, dither: float, seed: int) -> Floats:
    """With white noise, and zeros after the end so that the last frames fill their vector."""
    result = np.empty(len(samples) + LANES * (framing[1] + 1), np.float32)
    result[len(samples) :] = 0.0
    gain = np.float32(dither / BYTES_DEVIATION)
    for n in range(len(samples)):
        noise = np.float32(0.0)
        if dither:  # a hash of the position, since a generator's state would not vectorise
            bits = np.uint32(np.uint32(np.uint32(n) * np.uint32(0x9E3779B1)) ^ np.uint32(seed))
            bits = np.uint32(np.uint32(bits ^ bits >> np.uint32(16)) * np.uint32(0x85EBCA6B))
            bits = np.uint32(np.uint32(bits ^ bits >> np.uint32(13)) * np.uint32(0xC2B2AE35))
            bits = np.uint32(bits ^ bits >> np.uint32(16))
            pairs = np.uint32(
                (bits & np.uint32(0xFF00FF)) + (bits >> np.uint32(8) & np.uint32(0xFF00FF))
            )
            noise = np.float32(np.int32((pairs & np.uint32(0xFFFF)) + (pairs >> np.uint32(16))))
        result[n] = samples[n] + gain * (noise - np.float32(BYTES_MEAN))
    return result


@inner
def cut_across(
    samples: Floats, first: int, framing: Framing, raw: Floats, places: Ints, windowed: Floats
) -> Lanes:
    """Puts sample n of LANES frames from `first` on in row `places[n]`, and returns their energy.

    `samples` come from `dithered`, and `raw` is scratch of (padded length, LANES).
    """
    window, shift, removes_mean, preemphasis, has_raw_energy = framing
    for n in range(0, len(window), LANES):
        transpose(samples, (first * shift + n,), shift, raw, (n, 0))
    # Several sums in turn hide the latency of each.
    sum0 = sum1 = sum2 = splat(0.0)
    for n in range(len(window) if removes_mean else 0):
        sum0, sum1, sum2 = sum1, sum2, sum0 + load(raw, (n, 0))
    mean = (sum0 + sum1 + sum2) / len(window)
    before = load(raw, (0, 0)) - mean  # the first sample is pre-emphasised against itself
    sum0 = sum1 = sum2 = splat(0.0)
    for n in range(len(window)):
        centred = load(raw, (n, 0)) - mean
        value, before = (centred - before * preemphasis) * window[n], centred
        store(windowed, (places[n], 0), value)
        measured = centred if has_raw_energy else value
        sum0, sum1, sum2 = sum1, sum2, sum0 + measured * measured
    return sum0 + sum1 + sum2


@kernel
def cut_frames(
    samples: Floats, framing: Framing, dither: float, seed: int
) -> tuple[Floats, Floats]:
    """Every whole frame, windowed, and each one's energy."""
    num_frames, length = count_frames(samples, framing), len(framing[0])
    frames, energies = np.empty((num_frames, length), np.float32), np.empty(num_frames, np.float32)
    raw, windowed = scratch(padded(length), LANES), cleared(padded(length), LANES)
    noisy, in_order = dithered(samples, framing, dither, seed), np.arange(length).astype(np.uint32)
    square = scratch(LANES, length)
    for first in range(0, num_frames, LANES):
        energy = cut_across(noisy, first, framing, raw, in_order, windowed)
        store_first(energies, (first,), energy, num_frames - first)
        lay_down(windowed, min(LANES, num_frames - first), square, frames, first)
    return frames, energies
