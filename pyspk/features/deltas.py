"""Delta features, as Kaldi's add-deltas computes them."""

import numpy as np

from pyspk import kernels
from pyspk.arrays import Floats, Utterances

WINDOW = 2


def delta_filters(order: int) -> Floats:
    """(order + 1, taps). Each filter is the one before it convolved with the regression slope."""
    slope = np.arange(-WINDOW, WINDOW + 1.0)
    slope /= np.sum(slope**2)
    filters = [np.ones(1)]
    for _ in range(order):
        filters.append(np.convolve(filters[-1], slope))
    return np.array([np.pad(taps, WINDOW * (order - k)) for k, taps in enumerate(filters)])


def add_deltas(utterances: Utterances, order: int) -> Utterances:
    filters = delta_filters(order).astype(np.float32)
    return utterances.with_frames(
        kernels.add_deltas(utterances.frames, utterances.offsets, filters)
    )
