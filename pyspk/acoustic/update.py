"""Re-estimating a model from statistics, and growing its mixtures."""

import heapq
import itertools

import numpy as np

from pyspk.acoustic.statistics import Statistics
from pyspk.arrays import Floats, Ints, offsets_of
from pyspk.kaldi.model import Mixtures
from pyspk.kaldi.transitions import Transitions

MIN_FRAMES_TO_UPDATE = 10.0
MIN_FRAMES_PER_GAUSSIAN = 20.0
WEIGHT_FLOOR = 1e-5
TRANSITION_FLOOR = 0.01
OCCUPANCY_POWER = 0.25  # Gaussians are shared out by this power of each pdf's frames
SPLIT_DISTANCE = 0.2  # standard deviations


def first_mixtures(statistics: Statistics) -> Mixtures:
    """One Gaussian for each class. A class with too few frames gets the Gaussian of all frames."""
    everywhere = (np.tile(moment, (len(statistics.counts), 1)) for moment in statistics.pooled())
    return update_mixtures(Mixtures.single(*everywhere), statistics)


def update_mixtures(old: Mixtures, statistics: Statistics) -> Mixtures:
    """The most likely parameters. A Gaussian with too few frames keeps its old ones."""
    counts = statistics.counts[:, None]
    has_enough, divisor = counts >= MIN_FRAMES_TO_UPDATE, np.maximum(counts, 1.0)
    means = statistics.sums / divisor
    variances = np.maximum(statistics.squares / divisor - means**2, statistics.variance_floor())
    return Mixtures(
        _shares(statistics.counts, old.pdfs, old.weights, WEIGHT_FLOOR),
        np.where(has_enough, means, old.means),
        np.where(has_enough, variances, old.variances),
        old.starts,
    )


def update_transitions(old: Transitions, counts: Ints) -> Transitions:
    """From how often each transition-id was taken."""
    shares = _shares(
        counts.astype(float), old.triple_index + 1, np.exp(old.log_probs), TRANSITION_FLOOR
    )
    return Transitions(old.topology, old.first_id, np.log(shares))


def split_mixtures(old: Mixtures, counts: Floats, target: int) -> Mixtures:
    """Splits the heaviest Gaussians until there are `target`, or their frames run out."""
    if target <= len(old.weights):
        return old
    sizes = _share_out(np.diff(old.starts), np.add.reduceat(counts, old.starts[:-1]), target)
    gaussians = []
    for size, (first, end) in zip(sizes, itertools.pairwise(old.starts), strict=True):
        pdf = [(old.weights[g], old.means[g], old.variances[g]) for g in range(first, end)]
        while len(pdf) < size:
            weight, mean, variance = pdf.pop(int(np.argmax([gaussian[0] for gaussian in pdf])))
            offset = SPLIT_DISTANCE * np.sqrt(variance)
            pdf += [(weight / 2, mean + offset, variance), (weight / 2, mean - offset, variance)]
        gaussians += pdf
    weights, means, variances = map(np.array, zip(*gaussians, strict=True))
    return Mixtures(weights, means, variances, offsets_of(sizes))


def _shares(counts: Floats, groups: Ints, fallback: Floats, floor: float) -> Floats:
    """Each count as a floored share of its group, or `fallback` where the group is too small."""
    totals = np.bincount(groups, counts)[groups]
    shares = np.where(totals >= MIN_FRAMES_TO_UPDATE, counts / np.maximum(totals, 1.0), fallback)
    shares = np.maximum(shares, floor)
    return shares / np.bincount(groups, shares)[groups]


def _share_out(current: Ints, frames: Floats, target: int) -> list[int]:
    sizes, claims = current.tolist(), frames**OCCUPANCY_POWER
    queue = [(-claims[pdf] / size, pdf) for pdf, size in enumerate(sizes)]
    heapq.heapify(queue)
    remaining = target - sum(sizes)
    while queue and remaining:
        _, pdf = heapq.heappop(queue)
        if frames[pdf] >= (sizes[pdf] + 1) * MIN_FRAMES_PER_GAUSSIAN:
            sizes[pdf] += 1
            remaining -= 1
            heapq.heappush(queue, (-claims[pdf] / sizes[pdf], pdf))
    return sizes
