"""Elementary functions of float32 vectors. Those of the C library do not vectorise."""

import math

from pyspk.kernels.jit import inner
from pyspk.kernels.simd import (
    Lanes,
    exponent,
    maximum,
    minimum,
    rounded,
    times_power_of_two,
)

LOG_2 = math.log(2)
# Products of a few such numbers are still normal, and so as fast as any.
SMALLEST_EXPONENT = -30.0
TANH_SATURATES = 7.5


@inner
def exp(x: Lanes) -> Lanes:
    """For x up to 0, within 1e-6 of the value; never below exp(SMALLEST_EXPONENT)."""
    x = maximum(x, SMALLEST_EXPONENT)
    whole = rounded(x * (1 / LOG_2))
    r = x - whole * LOG_2
    series = 1 / 6 + r * (1 / 24 + r * (1 / 120 + r * (1 / 720)))
    return times_power_of_two(1.0 + r * (1.0 + r * (0.5 + r * series)), whole)


@inner
def log(x: Lanes) -> Lanes:
    """For positive x, within 1e-6."""
    whole = exponent(x)
    mantissa = times_power_of_two(x, 0.0 - whole)
    s = (mantissa - 1.0) / (mantissa + 1.0)
    square = s * s
    return whole * LOG_2 + s * (2.0 + square * (2 / 3 + square * (2 / 5 + square * (2 / 7))))


@inner
def tanh(u: Lanes) -> Lanes:
    """A minimax ratio of polynomials, within 3e-6 everywhere."""
    u = minimum(maximum(u, -TANH_SATURATES), TANH_SATURATES)
    s = u * u
    above = (3.72881735e-6 * s + 2.23624256e-3) * s + 1.22587860e-1
    below = (1.37813171e-4 * s + 2.08871736e-2) * s + 4.55910629e-1
    return u * (above * s + 1.0) / (below * s + 1.0)
