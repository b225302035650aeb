"""Blind segmentation: cutting takes of one phrase into states, with no transcript.

A take is (N, D) float32 with log energy in column 0. Its boundaries are the L + 1 frame numbers,
from 0 to N, between its L segments.
"""

import functools
import logging
from collections.abc import Callable, Sequence

import numpy as np

from pyspk import kernels
from pyspk.arrays import Floats, Ints, Utterances
from pyspk.errors import InputError
from pyspk.verification.passphrase import Passphrase

log = logging.getLogger(__name__)

MAX_KMEANS_ITERATIONS = 100
MANY_PEAKS, FEW_HEIGHTS = 200, 50

Segmenter = Callable[[Sequence[Floats]], list[Ints]]


def spectral_variation(take: Floats) -> Floats:
    """The length of each frame's delta-cepstrum vector."""
    cepstra = np.concatenate([take[:1, 1:], take[:, 1:], take[-1:, 1:]])
    return np.linalg.norm(cepstra[2:] - cepstra[:-2], axis=1) / 2


def peaks_of(variation: Floats) -> Ints:
    inner = variation[1:-1]
    return 1 + np.flatnonzero((inner > variation[:-2]) & (inner >= variation[2:]))


def count_segments(take: Floats) -> int:
    """The number of local peaks of the spectral variation, and at least one."""
    variation = spectral_variation(take)
    peaks = variation[peaks_of(variation)]
    # A tone without dither repeats a few frames exactly. Its splits would all tie, and level
    # building would take minutes to try them.
    if len(peaks) > MANY_PEAKS and len(np.unique(peaks)) <= FEW_HEIGHTS:
        return 1
    return max(1, len(peaks))


def level_building(take: Floats, num_segments: int) -> Ints:
    """The boundaries that leave frames nearest to their segment's mean."""
    if not 1 <= num_segments <= len(take):
        raise InputError(f"cannot cut {len(take)} frames into {num_segments} segments")
    return kernels.level_building(np.ascontiguousarray(take, np.float32), num_segments)[1]


def _despite_short_takes(segment: Segmenter) -> Segmenter:
    """A click among the takes would leave the model a state or two, which fit any phrase.

    So a take with fewer frames than the median take has segments is only cut evenly.
    """

    @functools.wraps(segment)
    def guarded(takes: Sequence[Floats]) -> list[Ints]:
        by_length = sorted(takes, key=len)
        shortest, median = by_length[0], by_length[len(takes) // 2]
        # Peaks are two frames apart or more, which mostly spares counting them.
        if 2 * len(shortest) >= len(median) or len(shortest) >= (least := count_segments(median)):
            return segment(takes)
        log.warning(
            "a take has only %d frames of speech, the others %d", len(shortest), len(median)
        )
        found = segment([take for take in takes if len(take) >= least])
        edges = np.arange(len(found[0]))
        return [found.pop(0) if len(t) >= least else edges * len(t) // edges[-1] for t in takes]

    return guarded


@_despite_short_takes
def by_kmeans(takes: Sequence[Floats]) -> list[Ints]:
    """Starts from equal segments, then estimates and realigns until nothing moves."""
    edges = np.arange(_common_count(takes) + 1)
    stacked = _stacked(takes)
    boundaries: list[Ints] = [edges * len(take) // edges[-1] for take in takes]
    for _ in range(MAX_KMEANS_ITERATIONS):
        states, _ = Passphrase.estimate(takes, boundaries).align(stacked)
        previous = boundaries
        boundaries = [np.searchsorted(s, edges) for s in np.split(states, stacked.offsets[1:-1])]
        if np.array_equal(boundaries, previous):
            break
    return boundaries


@_despite_short_takes
def by_level_building(takes: Sequence[Floats]) -> list[Ints]:
    count = _common_count(takes)
    return [level_building(take, count) for take in takes]


@_despite_short_takes
def by_level_building_and_dtw(takes: Sequence[Floats]) -> list[Ints]:
    """Segments the take that is nearest to the others, and warps its boundaries onto them.

    A take that is faster than that one may get empty segments.
    """
    stacked = _stacked(takes)
    costs = kernels.dtw_costs(stacked.frames, stacked.offsets)
    distances = costs / np.add.outer(stacked.lengths, stacked.lengths)
    reference = takes[int(distances.sum(axis=1).argmin())]
    boundaries = level_building(reference, count_segments(reference))
    return [
        boundaries if take is reference else transfer(boundaries, kernels.dtw(reference, take)[1])
        for take in takes
    ]


def transfer(boundaries: Ints, path: Ints) -> Ints:
    """Each segment starts at the first frame that the path pairs with its own first frame."""
    return np.append(path[np.searchsorted(path[:, 0], boundaries[:-1]), 1], path[-1, 1] + 1)


def _common_count(takes: Sequence[Floats]) -> int:
    return min(round(float(np.mean([count_segments(take) for take in takes]))), *map(len, takes))


def _stacked(takes: Sequence[Floats]) -> Utterances:
    return Utterances.stack({str(index): take for index, take in enumerate(takes)})
