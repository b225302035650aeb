"""Features from each frame and its neighbours, with each utterance's edge frames repeated."""

import numpy as np
from numpy.lib.stride_tricks import as_strided

from pyspk.arrays import Floats, Ints
from pyspk.kernels.jit import kernel, plain
from pyspk.kernels.matrices import project_into, scratch, widened
from pyspk.kernels.simd import LANES, load, load_first, splat, store, store_first

FRAMES_AT_ONCE = 128


@plain
def _copy_with_edges(
    frames: Floats, first: int, end: int, start: int, count: int, flat: Floats
) -> None:
    """`count` frames from `start` on, of the utterance that runs from `first` to `end`."""
    dim = frames.shape[1]
    for t in range(count):
        source = min(max(start + t, first), end - 1)
        for d in range(0, dim, LANES):
            store(flat, (t * dim + d,), load_first(frames, (source, d), dim - d))


@kernel
def add_deltas(frames: Floats, offsets: Ints, filters: Floats) -> Floats:
    """(N, D) frames through (K, taps) centred filters, side by side as (N, K * D)."""
    dim, (num_filters, taps) = frames.shape[1], filters.shape
    result = np.empty((len(frames), num_filters * dim), np.float32)
    flat = np.zeros((FRAMES_AT_ONCE + taps) * dim + LANES, np.float32)
    for i in range(len(offsets) - 1):
        for start in range(offsets[i], offsets[i + 1], FRAMES_AT_ONCE):
            count = min(FRAMES_AT_ONCE, offsets[i + 1] - start)
            _copy_with_edges(
                frames, offsets[i], offsets[i + 1], start - taps // 2, count + taps, flat
            )
            for k in range(num_filters):
                for d in range(0, dim, LANES):
                    for t in range(count):
                        filtered = splat(0.0)
                        for tap in range(taps):
                            filtered += filters[k, tap] * load(flat, ((t + tap) * dim + d,))
                        store_first(result, (start + t, k * dim + d), filtered, dim - d)
    return result


@kernel
def project_spliced(frames: Floats, offsets: Ints, left: int, width: int, matrix: Floats) -> Floats:
    """`project` of each run of `width` frames, which starts `left` frames before its own."""
    dim, wide = frames.shape[1], widened(matrix)
    result = np.empty((len(frames), matrix.shape[1]), np.float32)
    flat = np.zeros((FRAMES_AT_ONCE + width) * dim + LANES, np.float32)
    part = scratch(FRAMES_AT_ONCE, matrix.shape[1])
    for i in range(len(offsets) - 1):
        for start in range(offsets[i], offsets[i + 1], FRAMES_AT_ONCE):
            count = min(FRAMES_AT_ONCE, offsets[i + 1] - start)
            _copy_with_edges(frames, offsets[i], offsets[i + 1], start - left, count + width, flat)
            spliced = as_strided(flat, (count, width * dim), (4 * dim, 4))
            project_into(result, start, spliced, wide, part)
    return result
