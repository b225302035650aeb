"""Laying a recording against a voiceprint, under a noise floor that both share.

A recording is a tuple (spectra, floor, is_speech), and a voiceprint (spectra, slopes, durations,
floor). A search is (projection, cost of staying, of skipping, the most outside the phrase,
slack), and rules are (band weights, audible height, most leftover, least pace, matches floors).
"""

import numpy as np

from pyspk.arrays import Floats, Ints
from pyspk.kernels.elementary import log
from pyspk.kernels.floors import floored_frames, floored_states
from pyspk.kernels.jit import helper, inner, kernel, plain
from pyspk.kernels.matrices import multiply, scratch, transposed
from pyspk.kernels.simd import (
    LANES,
    load,
    maximum,
    minimum,
    shifted,
    splat,
    sqrt,
    store,
    total,
)

Recording = tuple[Floats, Floats, Floats]
Voiceprint = tuple[Floats, Floats, Floats, Floats]
Search = tuple[Floats, float, float, float, int]
Rules = tuple[Floats, float, float, float, bool]
# The floor, the frames within the phrase, the states, each take's log energies, then by frame its
# state, weight and distance, and last the log of the relative length, and the rhythm.
Comparison = tuple[Floats, Floats, Floats, Floats, Ints, Floats, Floats, float, float]

PLAINLY_HEARD = 1.5  # the height from which a frame counts fully towards the length of the speech


@helper
def project_halves(frames: Floats, matrix: Floats) -> Floats:
    """`frames @ matrix`, where that keeps log energies and slopes apart, each in whole vectors."""
    result, bands, half = (
        scratch(len(frames), matrix.shape[1]),
        len(matrix) // 2,
        matrix.shape[1] // 2,
    )
    multiply(result, frames[:, :bands], matrix[:bands, :half], False)
    multiply(result[:, half:], frames[:, bands:], matrix[bands:, half:], False)
    return result


@inner
def squared_length(rows: Floats, row: int) -> float:
    squares = splat(0.0)
    for d in range(0, rows.shape[1], LANES):
        squares += load(rows, (row, d)) * load(rows, (row, d))
    return total(squares)


@helper
def _distances(heard: Floats, expected: Floats) -> Floats:
    columns, distances = transposed(expected), scratch(len(heard), len(expected))
    multiply(distances, heard, columns, False)
    norms = scratch(1, len(expected))
    for j in range(0, len(expected), LANES):
        squares = splat(0.0)
        for d in range(expected.shape[1]):
            squares += load(columns, (d, j)) * load(columns, (d, j))
        store(norms, (0, j), squares)
    for t in range(len(heard)):
        own = squared_length(heard, t)
        for j in range(0, len(expected), LANES):
            squares = load(norms, (0, j)) + own - 2.0 * load(distances, (t, j))
            store(distances, (t, j), sqrt(maximum(squares, 0.0)))
    return distances


@kernel
def find_phrase(frames: Floats, states: Floats, search: Search) -> tuple[Ints, Floats]:
    """Each frame's state on the cheapest path, or -1 around the phrase, and its distance to it.

    The last row of `states` is the background, which takes the frames before and after the phrase
    at a bounded distance, so that a click there costs little. Within the phrase a frame stays in
    its state, takes the next, or skips one. A recording that was trimmed may begin or end up to
    `slack` states inside the phrase. With no path, all are -1.
    """
    projection, stay, skip, outside, slack = search
    length, last, slack = len(frames), len(states) - 1, min(slack, (len(states) - 2) // 4)
    distances = _distances(project_halves(frames, projection), project_halves(states, projection))
    stay_cost, skip_cost = np.float32(stay), np.float32(skip)
    # State j is in column LANES + j. The one below state 0 is "before", and the rest are barred.
    best, after = scratch(length + 1, LANES + last), np.empty(length + 1, np.float32)
    best[0], after[0] = np.inf, np.inf
    for j in range(slack + 1):
        best[0, LANES - 1 + j] = j * skip_cost
    for t in range(length):
        below = load(best, (t, 0))
        one_below = shifted(splat(np.inf), below)
        for j in range(0, last, LANES):
            staying = load(best, (t, LANES + j))
            stepping = shifted(below, staying)
            cost = minimum(staying + stay_cost, shifted(one_below, stepping) + skip_cost)
            store(best, (t + 1, LANES + j), minimum(cost, stepping) + load(distances, (t, j)))
            below, one_below = staying, stepping
        idle = min(distances[t, last], np.float32(outside))
        after[t + 1] = min(best[t, LANES + last - 1], after[t]) + idle
        store(best, (t + 1, 0), load(best, (t, 0)) + idle)

    path, along = np.full(length, -1, np.int32), np.zeros(length, np.float32)
    state, least = last, after[length]
    for j in range(slack + 1):
        if best[length, LANES + last - 1 - j] + j * skip_cost <= least:
            state, least = last - 1 - j, best[length, LANES + last - 1 - j] + j * skip_cost
    for t in range(length - 1 if least < np.inf else -1, -1, -1):
        stepping = best[t, LANES + state - 1]
        if state == last:
            state -= stepping <= after[t]
        elif state >= 0:
            path[t], along[t] = state, distances[t, state]
            staying = best[t, LANES + state] + stay_cost
            skipping = best[t, LANES + state - 2] + skip_cost
            state -= 1 if stepping <= min(staying, skipping) else 2 * (skipping < staying)
    return path, along


@helper
def _heights(frames: Floats, states: Floats, band_weights: Floats) -> Floats:
    """How far each frame stands above the noise floor, in mean log energy."""
    heights = np.empty(len(frames), np.float32)
    for t in range(len(frames)):
        above = splat(0.0)
        for b in range(0, len(band_weights), LANES):
            gap = load(frames, (t, b)) - load(states, (len(states) - 1, b))
            above += load(band_weights, (b,)) * gap
        heights[t] = max(total(above), np.float32(0.0))
    return heights


@helper
def _timing(
    heard: Floats, expected: Floats, path: Ints, durations: Floats, is_speech: Floats
) -> tuple[float, float, float]:
    """The share of speech left outside the phrase, the log of its relative length, and `rhythm`.

    Each counts frames by their height, so pauses may be as long as they like.
    """
    counts = np.zeros(len(durations), np.float32)
    outside = inside = length = usual_length = usual = given = 1e-3
    for t in range(len(heard)):
        if path[t] >= 0:
            counts[path[t]] += 1.0
            inside += heard[t] ** 2
            length += min(float(heard[t]), PLAINLY_HEARD)
        else:
            outside += is_speech[t] * heard[t] ** 2
    for j in range(len(durations)):
        usual, given = usual + expected[j] * durations[j], given + expected[j] * counts[j]
        usual_length += durations[j] * min(float(expected[j]), PLAINLY_HEARD)
    rhythm = 0.0
    for j in range(len(durations)):
        rhythm += expected[j] * abs(counts[j] / given - durations[j] / usual)
    return outside / (outside + inside), np.log(length / usual_length), rhythm


@plain
def _level_and_weigh(
    frames: Floats, heard: Floats, expected: Floats, path: Ints, audible: float, weights: Floats
) -> None:
    """Brings `frames` to the level of their states, and sets weights that sum to 1.

    A frame has full weight if it or its state is `audible` above the floor, so that pauses,
    which always match, do not count as evidence.
    """
    whole = gain = 0.0
    for t in range(len(frames)):
        weights[t] = min(max(float(heard[t]), float(expected[path[t]])) / audible, 1.0) + 1e-3
        whole += weights[t]
        gain += weights[t] * (heard[t] - expected[path[t]])
    for t in range(len(frames)):
        weights[t] /= whole
        for b in range(0, frames.shape[1] // 2, LANES):
            store(frames, (t, b), load(frames, (t, b)) - gain / whole)


@kernel
def compare(
    recording: Recording, voiceprint: Voiceprint, search: Search, rules: Rules
) -> Comparison:
    """It has no frames if the recording holds far less speech than the phrase, or far more."""
    (spectra, floor, is_speech), (takes, slopes, durations, own_floor) = recording, voiceprint
    band_weights, audible, most_leftover, least_pace, matches_floors = rules
    if matches_floors:
        floor = own_floor = _higher(floor, own_floor)
    frames, (states, take_logs) = (
        floored_frames(spectra, floor),
        floored_states(takes, slopes, own_floor),
    )
    for b in range(0, len(floor), LANES):
        store(states, (len(slopes), b), log(load(floor, (b,))))
    path, along = find_phrase(frames, states, search)
    first, end = 0, len(path)
    while first < end and path[first] < 0:
        first += 1
    while first < end and path[end - 1] < 0:
        end -= 1
    heard, expected = _heights(frames, states, band_weights), _heights(states, states, band_weights)
    leftover, pace, rhythm = _timing(heard, expected, path, durations, is_speech)
    if leftover > most_leftover or pace < least_pace:
        end = first
    frames, path, weights = frames[first:end], path[first:end], np.empty(end - first, np.float32)
    _level_and_weigh(frames, heard[first:end], expected, path, audible, weights)
    return floor, frames, states, take_logs, path, weights, along[first:end], pace, rhythm


@helper
def _higher(floor: Floats, other: Floats) -> Floats:
    higher = np.empty(len(floor), np.float32)
    for b in range(0, len(floor), LANES):
        store(higher, (b,), maximum(load(floor, (b,)), load(other, (b,))))
    return higher
