"""Power spectra through a filter bank, with one frame in each vector lane.

A bank is a tuple (places, twiddles, filters, extents) for an FFT of N samples, taken as N / 2
complex points. Sample n goes to row `places[n]`, which puts those points in bit-reversed order.
`twiddles[k]` is exp(-2 pi i k / N) as a pair, for k below N / 2. Band b weighs the bins
`extents[b, 0]` to `extents[b, 1]` by `filters[b]`. The Nyquist bin is left out, as in Kaldi.
"""

import numpy as np

from pyspk.arrays import Floats, Ints
from pyspk.kernels.elementary import log
from pyspk.kernels.framing import Framing, count_frames, cut_across, dithered
from pyspk.kernels.jit import inner, kernel
from pyspk.kernels.matrices import cleared, lay_down, multiply, padded, scratch
from pyspk.kernels.simd import LANES, Lanes, load, maximum, splat, store

Bank = tuple[Ints, Floats, Floats, Ints]
Complex = tuple[Lanes, Lanes]


@inner
def _point(values: Floats, n: int) -> Complex:
    return load(values, (2 * n, 0)), load(values, (2 * n + 1, 0))


@inner
def _put(values: Floats, n: int, point: Complex) -> None:
    store(values, (2 * n, 0), point[0])
    store(values, (2 * n + 1, 0), point[1])


@inner
def _butterfly(a: Complex, b: Complex, cosine: float, sine: float) -> tuple[Complex, Complex]:
    re, im = a[0] + b[0] * cosine - b[1] * sine, a[1] + b[0] * sine + b[1] * cosine
    return (re, im), (a[0] * 2.0 - re, a[1] * 2.0 - im)


@inner
def _fft(values: Floats, twiddles: Floats) -> None:
    """In place. Two stages at a time halve the loads and stores, which are what it waits for."""
    points, span = len(twiddles), 1
    while 4 * span <= points:
        for k in range(span):
            turn = k * (points // (2 * span))
            cosine, sine = twiddles[2 * turn, 0], twiddles[2 * turn, 1]
            half_cosine, half_sine = twiddles[turn, 0], twiddles[turn, 1]
            for n in range(k, points, 4 * span):
                a, b = _butterfly(_point(values, n), _point(values, n + span), cosine, sine)
                c, d = _point(values, n + 2 * span), _point(values, n + 3 * span)
                c, d = _butterfly(c, d, cosine, sine)
                a, c = _butterfly(a, c, half_cosine, half_sine)
                b, d = _butterfly(b, d, half_sine, -half_cosine)
                for place, point in enumerate((a, b, c, d)):
                    _put(values, n + place * span, point)
        span *= 4
    for k in range(span if span < points else 0):
        a, b = _point(values, k), _point(values, k + span)
        a, b = _butterfly(a, b, twiddles[2 * k, 0], twiddles[2 * k, 1])
        _put(values, k, a)
        _put(values, k + span, b)


@inner
def _real_power(values: Floats, twiddles: Floats, power: Floats) -> None:
    """Four times the power spectrum of the real samples. `power` has a row for the Nyquist bin."""
    points = len(twiddles)
    for k in range(points // 2 + 1):
        (re, im), mirror = _point(values, k), _point(values, (points - k) & (points - 1))
        even, odd = (re + mirror[0], im - mirror[1]), (im + mirror[1], mirror[0] - re)
        low, high = _butterfly(even, odd, twiddles[k, 0], twiddles[k, 1])
        store(power, (points - k, 0), high[0] * high[0] + high[1] * high[1])
        store(power, (k, 0), low[0] * low[0] + low[1] * low[1])


@kernel
def mel_features(
    samples: Floats,
    framing: Framing,
    dither: float,
    seed: int,
    bank: Bank,
    floors: Floats,
    mixing: Floats,
) -> Floats:
    """For each frame, `mixing` times the logs of its band energies and of its own energy, each
    over its floor. With no `mixing`, the band energies themselves.
    """
    places, twiddles, filters, extents = bank
    num_frames, length, bands = count_frames(samples, framing), len(framing[0]), len(filters)
    result = np.empty((num_frames, len(mixing) or bands), np.float32)
    noisy = dithered(samples, framing, dither, seed)
    # The raw samples and the power spectrum share one array, so that all stays in the first cache.
    values, power = (
        scratch(len(places), LANES),
        scratch(max(padded(length), len(twiddles) + 1), LANES),
    )
    energies, mixed = cleared(padded(bands + 1), LANES), cleared(padded(len(mixing)), LANES)
    square = scratch(LANES, result.shape[1])
    for first in range(0, num_frames, LANES):
        store(energies, (bands, 0), cut_across(noisy, first, framing, power, places, values))
        for place in places[length:]:
            store(values, (place, 0), splat(0.0))
        _fft(values, twiddles)
        _real_power(values, twiddles, power)
        for b in range(bands):
            even = odd = splat(0.0)
            for k in range(extents[b, 0], extents[b, 1]):
                even, odd = odd, even + load(power, (k, 0)) * filters[b, k]
            store(energies, (b, 0), (even + odd) * 0.25)
        if len(mixing):
            for b in range(bands + 1):
                store(energies, (b, 0), log(maximum(load(energies, (b, 0)), floors[b])))
            multiply(mixed, mixing, energies, False)
        lay_down(
            mixed if len(mixing) else energies,
            min(LANES, num_frames - first),
            square,
            result,
            first,
        )
    return result
