"""Measuring an aligned recording against a voiceprint. docs/verifier.md explains each cue.

A space is a tuple (metric, spectra, slopes), of which the last two are the codebook.
"""

import numpy as np

from pyspk.arrays import Floats, Ints
from pyspk.kernels.elementary import log
from pyspk.kernels.floors import floored_states
from pyspk.kernels.jit import helper, inner, kernel, plain
from pyspk.kernels.matching import (
    Recording,
    Rules,
    Search,
    Voiceprint,
    compare,
    project_halves,
    squared_length,
)
from pyspk.kernels.matrices import multiply, scratch, transposed
from pyspk.kernels.simd import (
    LANES,
    load,
    load_first,
    maximum,
    minimum,
    splat,
    sqrt,
    store,
    total,
)

Space = tuple[Floats, Floats, Floats]

NUM_CUES = 11
TAIL = 20.0  # squared distances beyond this count only by their logarithm
CODEBOOK_SHIFT = 0.5  # of the way between the two means
LOW_CEPSTRA = 12
STILL = 10.0  # slopes with a squared length below this have no direction to speak of
WORD_FRAMES = 45
OTHERS_AT_ONCE = 48


@inner
def _heavy_tailed(squares: Floats, weights: Floats) -> float:
    """The weighted sum of log(1 + square / TAIL): the shape of a Student's t log density."""
    weighted = splat(0.0)
    for t in range(0, len(weights), LANES):
        left = len(weights) - t
        tailed = log(1.0 + maximum(load_first(squares, (t,), left), 0.0) * (1 / TAIL))
        weighted += load_first(weights, (t,), left) * tailed
    return total(weighted)


@helper
def _centre(rows: Floats, weights: Floats) -> Floats:
    """The weighted mean, as one row. Weights sum to 1."""
    centre = scratch(1, rows.shape[1])
    for d in range(0, rows.shape[1], LANES):
        even = odd = splat(0.0)
        for t in range(len(weights)):
            even, odd = odd, even + load(rows, (t, d)) * weights[t]
        store(centre, (0, d), even + odd)
    return centre


@helper
def _nearest(columns: Floats, others: Floats) -> Floats:
    """The squared distance from each column to the nearest of the rows `others`."""
    width = columns.shape[1]
    least, products = np.full(width, np.inf, np.float32), scratch(OTHERS_AT_ONCE, width)
    for first in range(0, len(others), OTHERS_AT_ONCE):
        some = others[first : first + OTHERS_AT_ONCE]
        multiply(products, some, columns, False)
        for j in range(len(some)):
            norm = squared_length(some, j)
            for t in range(0, width, LANES):
                store(least, (t,), minimum(load(least, (t,)), norm - 2.0 * load(products, (j, t))))
    for t in range(0, width, LANES):
        squares = load(least, (t,))
        for d in range(len(columns)):
            squares += load(columns, (d, t)) * load(columns, (d, t))
        store(least, (t,), squares)
    return least


@helper
def _towards_codebook(columns: Floats, centre: Floats, usual: Floats) -> Floats:
    """On a microphone unlike the background's, every sound would seem rare, and so a good match.
    So the recording is moved from its `centre` towards the `usual` sound.
    """
    moved = scratch(len(columns), columns.shape[1])
    for d in range(len(columns)):
        shift = CODEBOOK_SHIFT * (usual[0, d] - centre[0, d])
        for t in range(0, columns.shape[1], LANES):
            store(moved, (d, t), load(columns, (d, t)) + shift)
    return moved


@helper
def _scatter(states: Floats, take_logs: Floats, metric: Floats) -> Floats:
    """(takes, L): each take's squared distance from each state, in log energies alone."""
    length, bands = len(states) - 1, take_logs.shape[1]
    takes, deviations = len(take_logs) // length, scratch(length, bands)
    squares, whitened = np.zeros((takes, length), np.float32), scratch(length, metric.shape[1] // 2)
    for take in range(takes if takes > 1 else 0):
        for j in range(length):
            for b in range(0, bands, LANES):
                store(
                    deviations,
                    (j, b),
                    load(take_logs, (take * length + j, b)) - load(states, (j, b)),
                )
        multiply(whitened, deviations, metric[:bands, : whitened.shape[1]], False)
        for j in range(length):
            squares[take, j] = squared_length(whitened, j) * np.float32(takes / (takes - 1))
    return squares


@plain
def _along_path(
    heard: Floats, paired: Floats, centres: tuple[Floats, Floats], weights: Floats, cues: Floats
) -> None:
    """Sets distance, outliers, correlation and movement, from frames and their states as columns.

    The second and third use only the low cepstra and their slopes, which follow the sounds more
    than the voice.
    """
    half = len(heard) // 2
    distance = outliers = movement = both = heard_energy = expected_energy = splat(0.0)
    for t in range(0, len(weights), LANES):
        apart = xy = xx = yy = slope_xy = slope_xx = slope_yy = splat(0.0)
        for d in range(len(heard)):
            x, y = load(heard, (d, t)), load(paired, (d, t))
            apart += (x - y) * (x - y)
            if d >= half:
                slope_xy, slope_xx, slope_yy = slope_xy + x * y, slope_xx + x * x, slope_yy + y * y
            if d < LOW_CEPSTRA or half <= d < half + LOW_CEPSTRA:
                x, y = x - centres[0][0, d], y - centres[1][0, d]
                xy, xx, yy = xy + x * y, xx + x * x, yy + y * y
        weight, low_apart = load_first(weights, (t,), len(weights) - t), xx + yy - 2.0 * xy
        distance += weight * log(1.0 + apart * (1 / TAIL))
        outliers += weight * low_apart * low_apart
        movement += weight * slope_xy / sqrt((slope_xx + STILL) * (slope_yy + STILL))
        both, heard_energy = both + weight * xy, heard_energy + weight * xx
        expected_energy += weight * yy
    energies = (total(heard_energy) + 0.01) * (total(expected_energy) + 0.01)
    cues[2], cues[4], cues[6] = total(distance), np.log(total(outliers) + 1.0), total(movement)
    cues[5] = np.arctanh(0.999 * total(both) / np.sqrt(energies))


@helper
def _parts(weights: Floats, with_words: bool) -> Ints:
    """The first frame and the end of the whole, and then of overlapping parts that each have about
    a word's worth of speech. A short phrase has none of those.
    """
    whole = largest = 0.0
    for weight in weights:
        whole, largest = whole + weight, max(largest, weight)
    halves = round(2 * whole / largest / WORD_FRAMES)
    has_words = with_words and whole / largest >= 2 * WORD_FRAMES
    parts, t, spoken = (
        np.zeros((halves if has_words else 1, 2), np.int64),
        0,
        np.float64(weights[0]),
    )
    parts[0, 1] = len(weights)
    for edge in range(1, len(parts) + 1 if has_words else 0):
        while t < len(weights) - 1 and spoken < whole * edge / halves:
            t, spoken = t + 1, spoken + weights[t + 1]
        if edge > 1:
            parts[edge - 1, 1] = t
        if edge + 1 < halves:
            parts[edge + 1, 0] = t
    return parts


@kernel
def trial_cues(
    recording: Recording,
    voiceprint: Voiceprint,
    search: Search,
    rules: Rules,
    space: Space,
    with_words: bool,
) -> Floats:
    """A row of cues for the whole phrase, and one for each word. None if they do not compare."""
    floor, frames, states, take_logs, path, all_weights, along, pace, rhythm = compare(
        recording, voiceprint, search, rules
    )
    if not len(frames):
        return np.empty((0, NUM_CUES))
    metric, parts = space[0], _parts(all_weights, with_words)
    all_heard, expected = project_halves(frames, metric), project_halves(states[:-1], metric)
    sounds = project_halves(floored_states(space[1], space[2], floor)[0][:-1], metric)
    usual = _centre(sounds, np.full(len(sounds), 1 / len(sounds), np.float32))
    scatter, cues = _scatter(states, take_logs, metric), np.zeros((len(parts), NUM_CUES))
    for row in range(len(parts)):
        first, end = parts[row, 0], parts[row, 1]
        heard, weights = all_heard[first:end], all_weights[first:end].copy()
        paired, by_state = scratch(len(heard), heard.shape[1]), np.zeros(len(expected), np.float32)
        whole = path_cost = 0.0
        for weight in weights:
            whole += weight
        for t in range(len(heard)):
            weights[t] /= whole
            by_state[path[first + t]] += weights[t]
            path_cost += weights[t] * along[first + t]
            for d in range(0, heard.shape[1], LANES):
                store(paired, (t, d), load(expected, (path[first + t], d)))
        columns, centres = transposed(heard), (_centre(heard, weights), _centre(paired, weights))
        cues[row, 0] = _heavy_tailed(_nearest(columns, expected), weights)
        moved = _towards_codebook(columns, centres[0], usual)
        cues[row, 1] = _heavy_tailed(_nearest(moved, sounds), weights)
        for take in range(len(scatter)):
            cues[row, 3] += _heavy_tailed(scatter[take], by_state) / len(scatter)
        _along_path(columns, transposed(paired), centres, weights, cues[row])
        cues[row, 7], cues[row, 8] = max(-pace, 0.0), rhythm
        cues[row, 9], cues[row, 10] = np.log(path_cost + 0.1), 1 / len(scatter)
    return cues
