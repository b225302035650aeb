"""Laying a recording against a voiceprint, under a noise floor that both share.

Spectra are rows of B band energies, less their own noise. A frame is B log energies followed by
their B slopes over time. B, and the width of every matrix, is a multiple of LANES.
"""

import numpy as np

from pyspk.arrays import Floats, Ints
from pyspk.kernels.jit import kernel
from pyspk.kernels.simd import LANES, load, splat, store

SQRT_HALF_BITS = 0x3F3504F3  # the float32 nearest to sqrt(0.5)


@kernel
def take_logs(values: Floats) -> None:
    """In place, on positive float32 values; within 1e-6. Unlike np.log, it vectorises."""
    bits = values.view(np.int32)
    exponents = np.empty(len(values), np.int32)
    for n in range(len(values)):
        exponents[n] = np.int32(bits[n] - np.int32(SQRT_HALF_BITS)) >> np.int32(23)
        bits[n] -= exponents[n] << np.int32(23)
    one = np.float32(1.0)
    for n in range(len(values)):
        s = (values[n] - one) / (values[n] + one)
        series = (np.float32(2 / 7) * s * s + np.float32(2 / 5)) * s * s + np.float32(2 / 3)
        mantissa_log = (series * s * s + np.float32(2.0)) * s
        values[n] = np.float32(exponents[n]) * np.float32(np.log(2.0)) + mantissa_log


@kernel
def project(rows: Floats, matrix: Floats) -> Floats:
    """`rows[:, :len(matrix)] @ matrix`. BLAS is slower at this size, and would need SciPy."""
    result = np.empty((len(rows), matrix.shape[1]), np.float32)
    last = len(rows) - 1
    for t0 in range(0, len(rows), 4):
        t1, t2, t3 = min(t0 + 1, last), min(t0 + 2, last), min(t0 + 3, last)
        x0, x1, x2, x3 = rows[t0], rows[t1], rows[t2], rows[t3]
        for column in range(0, matrix.shape[1], LANES):
            sum0 = sum1 = sum2 = sum3 = splat(0.0)
            for d in range(len(matrix)):
                weights = load(matrix, (d, column))
                sum0, sum1 = sum0 + splat(x0[d]) * weights, sum1 + splat(x1[d]) * weights
                sum2, sum3 = sum2 + splat(x2[d]) * weights, sum3 + splat(x3[d]) * weights
            store(result, (t0, column), sum0)
            store(result, (t1, column), sum1)
            store(result, (t2, column), sum2)
            store(result, (t3, column), sum3)
    return result


@kernel
def floored_logs(spectra: Floats, floor: Floats) -> Floats:
    """The log energies that (N, B) spectra would have over the noise `floor`."""
    logs = np.empty(spectra.shape, np.float32)
    for t in range(len(spectra)):
        for b in range(len(floor)):
            total, least = spectra[t, b] + floor[b], np.float32(0.5) * floor[b]
            logs[t, b] = total if total > least else least
    take_logs(logs.reshape(-1))
    return logs


@kernel
def floored_frames(spectra: Floats, floor: Floats) -> Floats:
    """(T, 2B): log energies over `floor`, and their regression slopes over five frames."""
    logs, bands, last = floored_logs(spectra, floor), len(floor), len(spectra) - 1
    frames = np.empty((len(spectra), 2 * bands), np.float32)
    for t in range(len(spectra)):
        for b in range(0, bands, LANES):
            near = load(logs, (min(t + 1, last), b)) - load(logs, (max(t - 1, 0), b))
            far = load(logs, (min(t + 2, last), b)) - load(logs, (max(t - 2, 0), b))
            store(frames, (t, b), load(logs, (t, b)))
            store(frames, (t, bands + b), splat(0.1) * near + splat(0.2) * far)
    return frames


@kernel
def floored_states(spectra: Floats, slopes: Floats, floor: Floats) -> tuple[Floats, Floats]:
    """A voiceprint over `floor`: its (L, 2B) states, and each take's (K * L, B) log energies.

    `spectra` is (K, L, B) for K takes. `slopes` is (L, B) and in units of energy, so that
    dividing by a band's energy gives the slope of its log under any floor.
    """
    takes, length, bands = spectra.shape
    flat = spectra.reshape(takes * length, bands)
    logs = floored_logs(flat, floor)
    states = np.empty((length, 2 * bands), np.float32)
    for j in range(length):
        for b in range(0, bands, LANES):
            log_sum = energy_sum = splat(0.0)
            for row in range(j, takes * length, length):
                log_sum = log_sum + load(logs, (row, b))
                energy_sum = energy_sum + load(flat, (row, b)) + load(floor, (b,))
            store(states, (j, b), log_sum / splat(takes))
            store(states, (j, bands + b), load(slopes, (j, b)) * splat(takes) / energy_sum)
    return states, logs


@kernel
def squared_distances(frames: Floats, states: Floats) -> Floats:
    """From each of T frames to each of L states: (T, at least L)."""
    width, dim = (len(states) + LANES - 1) // LANES * LANES, states.shape[1]
    columns, norms = np.zeros((dim, width), np.float32), np.zeros(width, np.float32)
    for j in range(len(states)):
        for d in range(dim):
            columns[d, j] = np.float32(-2.0) * states[j, d]
            norms[j] += states[j, d] * states[j, d]
    distances = project(frames, columns)
    for t in range(len(frames)):
        norm, row = np.float32(0.0), distances[t]
        for d in range(dim):
            norm += frames[t, d] * frames[t, d]
        for j in range(width):
            row[j] = abs(row[j] + norms[j] + norm)
    return distances


@kernel
def find_phrase(
    frames: Floats, states: Floats, stay: float, skip: float, outside: float, slack: int
) -> tuple[Ints, Floats]:
    """Each frame's state on the cheapest path, or -1 around the phrase, and its distance to it.

    The last row of `states` is the background, which takes the frames before and after the phrase
    at a distance of at most `outside`, so that a click there costs little. Within the phrase a
    frame stays in its state, takes the next, or skips one. A recording that was trimmed may
    begin or end up to `slack` states inside the phrase. With no path, all are -1.
    """
    length, last = len(frames), len(states) - 1
    distances = np.sqrt(squared_distances(frames, states))
    stay_cost, skip_cost = np.float32(stay), np.float32(skip)
    # Column 0 is barred, 1 is "before", j + 2 is state j, and the last is "after".
    best = np.full((length + 1, last + 3), np.inf, np.float32)
    slack = min(slack, (last - 1) // 4)
    for j in range(slack + 1):
        best[0, 1 + j] = j * skip_cost
    for t in range(length):
        before, now, row = best[t], best[t + 1], distances[t]
        for j in range(last):
            staying, skipping = before[j + 2] + stay_cost, before[j] + skip_cost
            cost = staying if staying < skipping else skipping
            now[j + 2] = row[j] + (cost if cost < before[j + 1] else before[j + 1])
        idle = min(row[last], np.float32(outside))
        now[1], now[last + 2] = before[1] + idle, min(before[last + 1], before[last + 2]) + idle

    path, along = np.full(length, -1, np.int32), np.zeros(length, np.float32)
    column, least = last + 2, best[length, last + 2]
    for j in range(slack + 1):
        if best[length, last + 1 - j] + j * skip_cost <= least:
            column, least = last + 1 - j, best[length, last + 1 - j] + j * skip_cost
    if least == np.inf:
        return path, along
    for t in range(length - 1, -1, -1):
        before = best[t]
        if column == last + 2:
            if before[column - 1] <= before[column]:
                column -= 1
        elif column > 1:
            path[t], along[t] = column - 2, distances[t, column - 2]
            staying, skipping = before[column] + stay_cost, before[column - 2] + skip_cost
            if before[column - 1] <= min(staying, skipping):
                column -= 1
            elif skipping < staying:
                column -= 2
    return path, along
