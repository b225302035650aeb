"""Measuring an aligned recording against a voiceprint. docs/verifier.md explains each cue."""

import numpy as np

from pyspk.arrays import Floats, Ints
from pyspk.kernels.jit import kernel
from pyspk.kernels.matching import project, squared_distances, take_logs

TAIL = 20.0  # squared distances beyond this count only by their logarithm
CODEBOOK_SHIFT = 0.5  # of the way to the recording's mean
PLAINLY_HEARD = 1.5  # the height from which a frame counts fully towards the length of the speech
LOW_CEPSTRA = 12
STILL = 10.0  # slopes with a squared length below this have no direction to speak of


@kernel
def _heavy_tailed(rows: Floats) -> Floats:
    """log(1 + |row|^2 / TAIL): the shape of a Student's t log density."""
    values = np.empty(len(rows), np.float32)
    for t in range(len(rows)):
        total = np.float32(0.0)
        for d in range(rows.shape[1]):
            total += rows[t, d] * rows[t, d]
        values[t] = 1.0 + total / TAIL
    take_logs(values)
    return values


@kernel
def _dot(values: Floats, weights: Floats) -> float:
    total = 0.0
    for n in range(len(weights)):
        total += values[n] * weights[n]
    return total


@kernel
def _centre(rows: Floats, weights: Floats) -> Floats:
    """The weighted mean row. Weights sum to 1."""
    centre = np.zeros(rows.shape[1], np.float32)
    for t in range(len(rows)):
        for d in range(len(centre)):
            centre[d] += weights[t] * rows[t, d]
    return centre


@kernel
def _phrase_cues(heard: Floats, expected: Floats, weights: Floats) -> tuple[float, float, float]:
    """The cues outliers, correlation and movement, from frames and their states, whitened.

    The first two use only the low cepstra and their slopes, which follow the
    sounds more than the voice.
    """
    dim = heard.shape[1]
    is_low, is_slope = np.zeros(dim, np.float32), np.zeros(dim, np.float32)
    is_slope[dim // 2 :] = 1.0
    is_low[:LOW_CEPSTRA] = is_low[dim // 2 : dim // 2 + LOW_CEPSTRA] = 1.0
    heard_centre, expected_centre = _centre(heard, weights), _centre(expected, weights)
    outliers = movement = both = heard_energy = expected_energy = 0.0
    for t in range(len(heard)):
        xy = xx = yy = slope_xy = slope_xx = slope_yy = np.float32(0.0)
        for d in range(dim):
            x, y = heard[t, d], expected[t, d]
            slope_xy += is_slope[d] * x * y
            slope_xx += is_slope[d] * x * x
            slope_yy += is_slope[d] * y * y
            x, y = is_low[d] * (x - heard_centre[d]), is_low[d] * (y - expected_centre[d])
            xy, xx, yy = xy + x * y, xx + x * x, yy + y * y
        outliers += weights[t] * (xx + yy - 2 * xy) ** 2
        movement += weights[t] * slope_xy / np.sqrt((slope_xx + STILL) * (slope_yy + STILL))
        both += weights[t] * xy
        heard_energy += weights[t] * xx
        expected_energy += weights[t] * yy
    correlation = both / np.sqrt((heard_energy + 0.01) * (expected_energy + 0.01))
    return np.log(outliers + 1.0), np.arctanh(0.999 * correlation), movement


@kernel
def _nearest(rows: Floats, others: Floats) -> Floats:
    """The heavy-tailed distance from each row to the nearest of the others."""
    squares, values = squared_distances(others, rows), np.full(len(rows), np.inf, np.float32)
    for j in range(len(others)):
        row = squares[j]
        for t in range(len(rows)):
            values[t] = values[t] if values[t] < row[t] else row[t]
    for t in range(len(rows)):
        values[t] = 1.0 + values[t] / TAIL
    take_logs(values)
    return values


@kernel
def _heights(frames: Floats, background: Floats, band_weights: Floats) -> Floats:
    """How far each frame stands above the noise floor, in mean log energy."""
    heights = np.empty(len(frames), np.float32)
    for t in range(len(frames)):
        total = np.float32(0.0)
        for b in range(len(band_weights)):
            total += band_weights[b] * (frames[t, b] - background[b])
        heights[t] = total if total > 0 else 0.0
    return heights


@kernel
def level_and_weigh(
    frames: Floats, states: Floats, path: Ints, band_weights: Floats, audible: float
) -> Floats:
    """Brings `frames` to the level of their states, in place. Returns weights that sum to 1.

    A frame has full weight if it or its state is `audible` above the floor, so that pauses,
    which always match, do not count as evidence.
    """
    heard = _heights(frames, states[-1], band_weights)
    expected = _heights(states, states[-1], band_weights)
    weights = np.zeros(len(frames), np.float32)
    total = gain = 0.0
    for t in range(len(frames)):
        if path[t] >= 0:
            weights[t] = min(max(float(heard[t]), float(expected[path[t]])) / audible, 1.0) + 1e-3
            total += weights[t]
            gain += weights[t] * (heard[t] - expected[path[t]])
    for t in range(len(frames)):
        weights[t] /= total
        for b in range(len(band_weights)):
            frames[t, b] -= np.float32(gain / total)
    return weights


@kernel
def timing_cues(
    frames: Floats,
    states: Floats,
    path: Ints,
    durations: Floats,
    is_speech: Floats,
    band_weights: Floats,
) -> tuple[float, float, float]:
    """The share of speech left outside the phrase, the log of its relative length, and `rhythm`.

    Each counts frames by their height, so pauses may be as long as they like.
    """
    heard = _heights(frames, states[-1], band_weights)
    expected = _heights(states[:-1], states[-1], band_weights)
    counts = np.zeros(len(durations), np.float32)
    outside = inside = length = usual_length = 1e-3
    for t in range(len(frames)):
        if path[t] >= 0:
            counts[path[t]] += 1.0
            inside += heard[t] ** 2
            length += min(float(heard[t]), PLAINLY_HEARD)
        else:
            outside += is_speech[t] * heard[t] ** 2
    usual, given = _dot(expected, durations) + 1e-3, _dot(expected, counts) + 1e-3
    rhythm = 0.0
    for j in range(len(durations)):
        rhythm += expected[j] * abs(counts[j] / given - durations[j] / usual)
        usual_length += durations[j] * min(float(expected[j]), PLAINLY_HEARD)
    return outside / (outside + inside), np.log(length / usual_length), rhythm


@kernel
def spectral_cues(
    frames: Floats,
    states: Floats,
    take_logs_by_state: Floats,
    path: Ints,
    weights: Floats,
    metric: Floats,
    codebook: Floats,
) -> tuple[float, ...]:
    """The cues from nearest to movement, for frames that all lie within the phrase."""
    length, bands = len(states) - 1, take_logs_by_state.shape[1]
    heard, expected = project(frames, metric), project(states[:-1], metric)
    paired, state_weights = np.empty_like(heard), np.zeros(length, np.float32)
    for t in range(len(frames)):
        state_weights[path[t]] += weights[t]
        for d in range(metric.shape[1]):
            paired[t, d] = expected[path[t], d]

    takes, scatter = len(take_logs_by_state) // length, 0.0
    if takes > 1:
        deviations = np.empty((length, bands), np.float32)
        unbiased = np.float32(np.sqrt(takes / (takes - 1)))
        for take in range(takes):
            for j in range(length):
                own = take_logs_by_state[take * length + j]
                for b in range(bands):
                    deviations[j, b] = unbiased * (own[b] - states[j, b])
            whitened = project(deviations, metric[:bands])
            scatter += _dot(_heavy_tailed(whitened), state_weights) / takes
    # On a microphone unlike the background's, every sound would seem rare, and so a good match.
    sounds = project(codebook, metric)
    evenly = np.full(len(sounds), 1 / len(sounds), np.float32)
    sounds += np.float32(CODEBOOK_SHIFT) * (_centre(heard, weights) - _centre(sounds, evenly))
    return (
        _dot(_nearest(heard, expected), weights),
        _dot(_nearest(heard, sounds), weights),
        _dot(_heavy_tailed(heard - paired), weights),
        scatter,
        *_phrase_cues(heard, paired, weights),
    )
