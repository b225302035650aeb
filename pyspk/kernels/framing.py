"""Cutting samples into windowed frames, in Kaldi's order of operations."""

import numpy as np

from pyspk.arrays import Floats
from pyspk.kernels.jit import kernel


@kernel
def cut_frames(
    samples: Floats,
    window: Floats,
    shift: int,
    padded_length: int,
    remove_mean: bool,
    preemphasis: float,
) -> tuple[Floats, Floats]:
    """Every whole frame as (frames, padded_length), and each one's energy before pre-emphasis."""
    length = len(window)
    num_frames = max(0, (len(samples) - length) // shift + 1)
    frames = np.zeros((num_frames, padded_length), np.float32)
    energies = np.empty(num_frames, np.float32)
    coefficient = np.float32(preemphasis)
    centred = np.empty(length + 1, np.float32)
    for t in range(num_frames):
        source, frame = samples[t * shift : t * shift + length], frames[t]
        total = np.float32(0.0)
        if remove_mean:
            for n in range(length):
                total += source[n]
        mean, energy = total / np.float32(length), np.float32(0.0)
        for n in range(length):
            value = source[n] - mean
            centred[n + 1] = value
            energy += value * value
        centred[0] = centred[1]  # the first sample is pre-emphasised against itself
        for n in range(length):
            frame[n] = (centred[n + 1] - coefficient * centred[n]) * window[n]
        energies[t] = energy
    return frames, energies
