"""Telling speech from silence by log energy."""

import numpy as np

from pyspk.arrays import Bools, Floats
from pyspk.features.options import VadOptions

NOISE_FLOOR_QUANTILE = 0.1


def find_endpoints(
    log_energy: Floats, threshold: float, margin: int = 0, within: slice = slice(None)
) -> slice:
    """From the first loud frame to the last, with `margin` more on each side."""
    first, end, _ = within.indices(len(log_energy))
    loud = first + np.flatnonzero(loud_frames(log_energy[within], threshold))
    return slice(max(int(loud[0]) - margin, first), min(int(loud[-1]) + 1 + margin, end))


def loud_frames(log_energy: Floats, threshold: float) -> Bools:
    floor, rise = floor_and_rise(log_energy, threshold)
    return log_energy - floor >= rise


def floor_and_rise(log_energy: Floats, threshold: float) -> tuple[float, float]:
    """A frame is loud from `threshold` of the way between the noise floor and the peak."""
    floor = np.sort(log_energy)[int(NOISE_FLOOR_QUANTILE * len(log_energy))]
    return floor, threshold * (log_energy.max() - floor)


def energy_vad(log_energy: Floats, options: VadOptions) -> Bools:
    """Kaldi's compute-vad: a frame is speech if enough of those around it are loud."""
    threshold = options.vad_energy_threshold + options.vad_energy_mean_scale * log_energy.mean()
    loud_before = np.append(0, np.cumsum(log_energy > threshold))
    frames, context = np.arange(len(log_energy)), options.vad_frames_context
    first, end = np.maximum(frames - context, 0), np.minimum(frames + context + 1, len(frames))
    # In float32, as in Kaldi: the rounding decides cases such as 3 of 5 against 0.6.
    needed = np.float32(options.vad_proportion_threshold) * (end - first).astype(np.float32)
    return loud_before[end] - loud_before[first] >= needed
