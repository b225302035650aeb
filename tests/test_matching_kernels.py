"""The default verifier's kernels against plain NumPy and brute force."""

import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pyspk import kernels
from pyspk.kernels import cues

generators = st.integers(0, 2**32 - 1).map(np.random.default_rng)


def normal(random, *shape):
    return random.normal(size=shape).astype(np.float32)


@given(generators, st.integers(1, 9), st.integers(1, 3))
def test_flooring(random, length, takes):
    floor, slopes = np.exp(8 * normal(random, 32)), normal(random, length, 32)
    spectra = floor * (np.exp(3 * normal(random, takes, length, 32)) - np.float32(0.9))
    logs = np.log(np.maximum(spectra + floor, floor / 2))
    edged = np.pad(logs[0], ((2, 2), (0, 0)), "edge")
    regression = sum(k * edged[2 + k : 2 + k + length] for k in range(-2, 3)) / 10
    np.testing.assert_allclose(
        kernels.floored_frames(spectra[0], floor), np.hstack([logs[0], regression]), atol=2e-5
    )
    states, by_take = kernels.floored_states(spectra, slopes, floor)
    np.testing.assert_allclose(by_take, logs.reshape(-1, 32), atol=2e-5)
    expected = np.hstack([logs.mean(axis=0), slopes / (spectra + floor).mean(axis=0)])
    np.testing.assert_allclose(states, expected, rtol=1e-4, atol=2e-5)


@given(generators, st.integers(1, 9), st.integers(1, 40))
def test_projection(random, length, dim):
    rows, matrix = normal(random, length, dim), normal(random, dim, 32)
    np.testing.assert_allclose(kernels.project(rows, matrix), rows @ matrix, atol=1e-4)


@given(generators, st.integers(1, 5), st.integers(1, 9), st.integers(0, 1))
def test_the_phrase_is_found_on_the_cheapest_of_all_paths(random, length, count, slack):
    frames, states = normal(random, length, 3), normal(random, count + 1, 3)
    distances = np.linalg.norm(frames[:, None] - states, axis=2)
    stay, skip, outside, usable = 0.2, 0.3, 2.0, min(slack, (count - 1) // 4)

    def cost(path):  # -1 is before the phrase, and `count` after it
        total = min((j * skip + step(j - 1, path[0]) for j in range(usable + 1)), default=np.inf)
        total += sum(itertools.starmap(step, itertools.pairwise(path)))
        total += max(count - 1 - path[-1], 0) * skip if path[-1] >= count - 1 - usable else np.inf
        return total + sum(
            distances[t, j] if 0 <= j < count else min(distances[t, -1], outside)
            for t, j in enumerate(path)
        )

    def step(a, b):
        inside = 0 <= b < count
        return {0: stay * inside, 1: 0, 2: skip if inside else np.inf}.get(b - a, np.inf)

    best = min(itertools.combinations_with_replacement(range(-1, count + 1), length), key=cost)
    expected = [j if j < count and np.isfinite(cost(best)) else -1 for j in best]
    path, along = kernels.find_phrase(frames, states, stay, skip, outside, slack)
    assert path.tolist() == expected
    np.testing.assert_allclose(
        along, np.where(path >= 0, distances[range(length), path], 0), atol=1e-3
    )


@given(generators, st.integers(2, 30), st.integers(2, 20), st.integers(1, 3))
def test_cues(random, length, count, takes):
    frames, states = 2 * normal(random, length, 64) + 1, 2 * normal(random, count + 1, 64) + 1
    states[-1] = -1
    path = np.sort(random.integers(count, size=length, dtype=np.int32))
    bands, durations = np.full(32, 1 / 32, np.float32), random.integers(1, 4, count).astype("f")
    heard, expected = (np.maximum(x[:, :32].mean(axis=1) + 1, 0) for x in (frames, states[:-1]))

    partly, is_speech = np.r_[np.int32(-1), path[1:]], np.full(length, 1, "f")
    counts = np.bincount(partly[1:], minlength=count)
    timing = (
        heard[0] ** 2 / (heard**2).sum(),
        np.log(
            heard[1:].clip(max=cues.PLAINLY_HEARD).sum()
            / (durations @ expected.clip(max=cues.PLAINLY_HEARD))
        ),
        expected @ abs(counts / (expected @ counts) - durations / (expected @ durations)),
    )
    assert kernels.timing_cues(
        frames, states, partly, durations, is_speech, bands
    ) == pytest.approx(timing, abs=5e-3)

    levelled, shares = frames.copy(), np.minimum(np.maximum(heard, expected[path]) / 3, 1) + 1e-3
    weights = kernels.level_and_weigh(levelled, states, path, bands, 3.0)
    np.testing.assert_allclose(weights, shares / shares.sum(), rtol=1e-4)
    frames[:, :32] -= weights @ (heard - expected[path])
    np.testing.assert_allclose(levelled, frames, atol=1e-4)

    metric, codebook, logs = (
        normal(random, 64, 32) / 8,
        normal(random, 7, 64),
        normal(random, takes * count, 32),
    )
    x, model, sounds = frames @ metric, states[:-1] @ metric, codebook @ metric
    y, sounds = model[path], sounds + cues.CODEBOOK_SHIFT * (weights @ x - sounds.mean(axis=0))

    def tail(errors):
        return np.log1p((errors**2).sum(axis=-1) / cues.TAIL)

    spread = (
        (logs.reshape(takes, count, 32) - states[:-1, :32])
        @ metric[:32]
        * np.sqrt(takes / max(takes - 1, 1))
    )
    low = np.r_[: cues.LOW_CEPSTRA, 16 : 16 + cues.LOW_CEPSTRA]
    a, b = ((v - weights @ v)[:, low] for v in (x, y))
    energies = [weights @ (v**2).sum(axis=1) + 0.01 for v in (a, b)]
    lengths = np.sqrt(
        ((x[:, 16:] ** 2).sum(1) + cues.STILL) * ((y[:, 16:] ** 2).sum(1) + cues.STILL)
    )
    spectral = (
        weights @ tail(x[:, None] - model).min(axis=1),
        weights @ tail(x[:, None] - sounds).min(axis=1),
        weights @ tail(x - y),
        weights @ tail(spread).mean(axis=0)[path] * (takes > 1),
        np.log1p(weights @ ((a - b) ** 2).sum(axis=1) ** 2),
        np.arctanh(0.999 * (weights @ (a * b).sum(axis=1)) / np.sqrt(np.prod(energies))),
        weights @ ((x * y)[:, 16:].sum(axis=1) / lengths),
    )
    found = kernels.spectral_cues(frames, states, logs, path, weights, metric, codebook)
    assert found == pytest.approx(spectral, abs=1e-3)
