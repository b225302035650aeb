"""Filtering features along time, with each utterance's edge frames repeated."""

import numpy as np

from pyspk.arrays import Floats, Ints
from pyspk.kernels.jit import kernel


@kernel
def add_deltas(frames: Floats, offsets: Ints, filters: Floats) -> Floats:
    """(N, D) frames through (K, taps) centred filters, side by side as (N, K * D)."""
    dim = frames.shape[1]
    num_filters, taps = filters.shape
    result = np.empty((len(frames), num_filters * dim), np.float32)
    longest = 0
    for i in range(len(offsets) - 1):
        longest = max(longest, offsets[i + 1] - offsets[i])
    # Flat copies turn each tap into one long vectorised loop, whatever D is.
    padded = np.empty((longest + taps) * dim, np.float32)
    filtered = np.empty(longest * dim, np.float32)
    for i in range(len(offsets) - 1):
        first, length = offsets[i], offsets[i + 1] - offsets[i]
        for t in range(length + taps - 1 if length else 0):
            source, copy = frames[first + min(max(t - taps // 2, 0), length - 1)], padded[t * dim :]
            for d in range(dim):
                copy[d] = source[d]
        for k in range(num_filters):
            filtered[: length * dim] = 0.0
            for tap in range(taps):
                weight, shifted = filters[k, tap], padded[tap * dim :]
                if weight != 0.0:
                    for n in range(length * dim):
                        filtered[n] += weight * shifted[n]
            for t in range(length):
                source, copy = filtered[t * dim :], result[first + t, k * dim :]
                for d in range(dim):
                    copy[d] = source[d]
    return result
