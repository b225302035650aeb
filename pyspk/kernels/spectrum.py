"""Power spectra through a filter bank, with one frame in each vector lane."""

import numpy as np

from pyspk.arrays import Floats, Ints
from pyspk.kernels.jit import kernel
from pyspk.kernels.simd import LANES, load, splat, store

REAL, IMAGINARY = 0, 1


@kernel
def _fft(values: Floats, twiddles: Floats) -> None:
    """Radix 2, in place, on (points, 2, LANES) values that arrive in bit-reversed order."""
    points, span = len(values), 1
    while span < points:
        for k in range(span):
            turn = twiddles[k * (points // span)]
            cosine, sine = splat(turn[REAL]), splat(turn[IMAGINARY])
            for low in range(k, points, 2 * span):
                high = low + span
                re, im = load(values, (high, REAL, 0)), load(values, (high, IMAGINARY, 0))
                turned_re, turned_im = re * cosine - im * sine, re * sine + im * cosine
                re, im = load(values, (low, REAL, 0)), load(values, (low, IMAGINARY, 0))
                store(values, (low, REAL, 0), re + turned_re)
                store(values, (low, IMAGINARY, 0), im + turned_im)
                store(values, (high, REAL, 0), re - turned_re)
                store(values, (high, IMAGINARY, 0), im - turned_im)
        span *= 2


@kernel
def _real_power(values: Floats, twiddles: Floats, power: Floats) -> None:
    """The power spectrum of a real signal, from the FFT of its samples taken in complex pairs."""
    points = len(values)
    for k in range(points):
        mirror = (points - k) & (points - 1)
        re, im = load(values, (k, REAL, 0)), load(values, (k, IMAGINARY, 0))
        mirror_re, mirror_im = load(values, (mirror, REAL, 0)), load(values, (mirror, IMAGINARY, 0))
        odd_re, odd_im = im + mirror_im, mirror_re - re
        cosine, sine = splat(twiddles[k, REAL]), splat(twiddles[k, IMAGINARY])
        twice_re = re + mirror_re + odd_re * cosine - odd_im * sine
        twice_im = im - mirror_im + odd_re * sine + odd_im * cosine
        store(power, (k, 0), splat(0.25) * (twice_re * twice_re + twice_im * twice_im))


@kernel
def band_energies(frames: Floats, twiddles: Floats, filters: Floats, extents: Ints) -> Floats:
    """(T, bands) from (T, N) windowed frames, where N is a power of two.

    `twiddles[k]` is exp(-2 pi i k / N) as a pair, for k below N / 2. Band b weighs the bins
    `extents[b, 0]` to `extents[b, 1]` by `filters[b]`. The Nyquist bin is left out, as in Kaldi.
    """
    num_frames, points = len(frames), frames.shape[1] // 2
    reversed_bits = np.zeros(points, np.uint32)
    for n in range(1, points):
        reversed_bits[n] = reversed_bits[n >> 1] >> 1 | (points >> 1 if n & 1 else 0)
    values = np.zeros((points, 2, LANES), np.float32)
    power, band = np.empty((points, LANES), np.float32), np.empty((1, LANES), np.float32)
    energies = np.empty((num_frames, len(filters)), np.float32)
    for first in range(0, num_frames, LANES):
        for lane in range(LANES):
            frame = frames[min(first + lane, num_frames - 1)]
            for n in range(points):
                values[reversed_bits[n], REAL, lane] = frame[2 * n]
                values[reversed_bits[n], IMAGINARY, lane] = frame[2 * n + 1]
        _fft(values, twiddles)
        _real_power(values, twiddles, power)
        for b in range(len(filters)):
            total = splat(0.0)
            for k in range(extents[b, 0], extents[b, 1]):
                total = total + splat(filters[b, k]) * load(power, (k, 0))
            store(band, (0, 0), total)
            for lane in range(min(LANES, num_frames - first)):
                energies[first + lane, b] = band[0, lane]
    return energies
